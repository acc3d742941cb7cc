// Changes to messages and graphs that mostly leave them well formed, so that they reach kernels.

#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "fuzz.h"
#include "graph/op.h"

namespace flowstone::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Nodes = google::protobuf::RepeatedPtrField<proto::NodeDef>;

int64_t changed_int(int64_t value, Dice& dice) {
  constexpr int kBits[] = {7, 8, 15, 16, 20, 30, 31, 31, 31, 32, 32, 40, 61, 62, 63, 63, 63};
  if (dice.one_in(2)) return dice.below(9) - 2;
  const std::uint64_t near = dice.one_in(4) ? value : std::uint64_t{1} << dice.pick(kBits);
  const std::uint64_t result = near + dice.below(3) - 1;
  return static_cast<int64_t>(dice.one_in(4) ? -result : result);
}

double changed_float(Dice& dice) {
  constexpr double kValues[] = {NAN, INFINITY, -INFINITY, 3e38, -3e38, 1e-38, 1e-9, 0.5, -0.5};
  return dice.one_in(2) ? dice.pick(kValues) : static_cast<double>(changed_int(0, dice));
}

proto::DataType any_type(Dice& dice) {
  constexpr int kCommon[] = {1, 2, 3, 7, 9, 9, 10, 19};
  return static_cast<proto::DataType>(dice.one_in(2) ? dice.pick(kCommon) : 1 + dice.below(23));
}

void mutate_shape(proto::TensorShapeProto& shape, Dice& dice) {
  shape.set_unknown_rank(false);
  if (shape.dim().empty() || dice.one_in(6)) return shape.add_dim()->set_size(dice.below(3));
  if (dice.one_in(6)) return shape.mutable_dim()->RemoveLast();
  auto& dim = *shape.mutable_dim(dice.below(shape.dim_size()));
  const int64_t size = changed_int(dim.size(), dice);
  // Only an empty tensor can have a huge axis.
  if (size > 1 << 17) shape.mutable_dim(dice.below(shape.dim_size()))->set_size(0);
  dim.set_size(dice.one_in(4) ? 0 : size);
}

// Lists the elements, so that any shape and most types fit them.
void fit_elements(proto::TensorProto& tensor) {
  if (!tensor.tensor_content().empty()) {
    succeeds([&] { list_elements(from_proto(tensor), tensor); });
    tensor.clear_tensor_content();
  }
  double size = 1;
  for (const auto& dim : tensor.tensor_shape().dim()) size *= static_cast<double>(dim.size());
  const auto cut = [&](auto* list) {
    while (!list->empty() && list->size() > size) list->RemoveLast();
  };
  cut(tensor.mutable_float_val());
  cut(tensor.mutable_double_val());
  cut(tensor.mutable_half_val());
  cut(tensor.mutable_int_val());
  cut(tensor.mutable_int64_val());
  cut(tensor.mutable_bool_val());
  cut(tensor.mutable_string_val());
}

template <class List>
auto& any_item(List* list, Dice& dice) {
  if (list->empty() || dice.one_in(10)) list->Add();
  return *list->Mutable(dice.below(list->size()));
}

void mutate_tensor(proto::TensorProto& tensor, Dice& dice) {
  fit_elements(tensor);
  const DType dtype = dtype_numbered(tensor.dtype());
  if (dice.one_in(is_floating(dtype) ? 2 : 4)) {
    mutate_shape(*tensor.mutable_tensor_shape(), dice);
  } else if (dtype == DType::kString) {
    mutate_bytes(any_item(tensor.mutable_string_val(), dice), dice);
  } else if (dtype == DType::kFloat32) {
    any_item(tensor.mutable_float_val(), dice) = static_cast<float>(changed_float(dice));
  } else if (dtype == DType::kFloat64) {
    any_item(tensor.mutable_double_val(), dice) = changed_float(dice);
  } else if (dtype == DType::kBool) {
    any_item(tensor.mutable_bool_val(), dice) = dice.one_in(2);
  } else if (dtype == DType::kInt64) {
    auto& item = any_item(tensor.mutable_int64_val(), dice);
    item = changed_int(item, dice);
  } else {
    auto& item = any_item(tensor.mutable_int_val(), dice);
    item = static_cast<int32_t>(changed_int(item, dice));
  }
  fit_elements(tensor);
}

// Changes one type to another throughout, so that the nodes still agree.
void retype(Nodes& nodes, proto::DataType from, proto::DataType to) {
  for (proto::NodeDef& node : nodes) {
    for (auto& [name, attr] : *node.mutable_attr()) {
      if (attr.has_type() && attr.type() == from) attr.set_type(to);
      if (!attr.has_tensor() || attr.tensor().dtype() != from) continue;
      proto::TensorProto& tensor = *attr.mutable_tensor();
      fit_elements(tensor);
      tensor.set_dtype(to);
      if (tensor.int64_val().empty()) {
        tensor.mutable_int64_val()->Add(tensor.int_val().begin(), tensor.int_val().end());
      }
    }
  }
}

void mutate_attr(Nodes& nodes, proto::NodeDef& node, Dice& dice) {
  std::vector<std::string> names;
  for (const auto& attr : node.attr()) names.push_back(attr.first);
  if (names.empty()) return;
  std::sort(names.begin(), names.end());
  const std::string name = node.attr().count("value") != 0 ? "value" : dice.pick(names);
  proto::AttrValue& attr = (*node.mutable_attr())[name];
  const Op* op = find_op(node.op());
  const auto* spec = op != nullptr ? op->find_attr_spec(name) : nullptr;
  if (attr.has_tensor()) {
    mutate_tensor(*attr.mutable_tensor(), dice);
  } else if (attr.has_shape()) {
    mutate_shape(*attr.mutable_shape(), dice);
  } else if (attr.has_type() && !dice.one_in(4)) {
    retype(nodes, attr.type(), any_type(dice));
  } else if (name == "shared_name" || name == "frame_name") {
    attr.set_s(nodes[dice.below(nodes.size())].name());
  } else if (attr.has_s() && spec != nullptr && !spec->choices.empty()) {
    succeeds([&] { attr.set_s(dice.pick(spec->choices).as_string()); });
  } else if (attr.has_list() && spec != nullptr && spec->kind == Attr::Kind::kInt) {
    auto& item = any_item(attr.mutable_list()->mutable_i(), dice);
    item = changed_int(item, dice);
  } else {
    mutate_message(attr, dice);
  }
}

// Another op that takes as many arguments, with the attrs that it needs.
void change_op(proto::NodeDef& node, Dice& dice) {
  if (node.attr().count("value") != 0) {
    return node.set_op(node.op() == "Const" ? "Placeholder" : "Const");
  }
  static const std::vector<std::string> names = op_names();
  const Op* op = find_op(dice.pick(names));
  for (int i = 0; i < 50 && std::ssize(op->arguments) != node.input_size(); ++i) {
    op = find_op(dice.pick(names));
  }
  node.set_op(op->name);
  const auto old = node.attr();
  node.clear_attr();
  for (const Signature::AttrSpec& spec : op->attrs) {
    if (old.count(spec.name) == 0 && spec.default_value) continue;
    proto::AttrValue& attr = (*node.mutable_attr())[spec.name];
    if (old.count(spec.name) != 0) {
      attr = old.at(spec.name);
    } else if (spec.is_list) {
      attr.mutable_list();
    } else if (spec.kind == Attr::Kind::kType) {
      attr.set_type(any_type(dice));
    } else {
      attr.set_i(1);
    }
  }
}

void rewire(Nodes& nodes, proto::NodeDef& node, Dice& dice) {
  const proto::NodeDef& other = nodes[dice.below(nodes.size())];
  std::string source = other.name();
  if (!other.input().empty() && dice.one_in(2)) source = dice.pick(other.input());
  if (dice.one_in(8)) source += text(":{}", dice.below(3));
  if (dice.one_in(8)) return node.add_input("^" + other.name());
  if (!node.input().empty() && dice.one_in(8)) return node.mutable_input()->RemoveLast();
  any_item(node.mutable_input(), dice) = source;
}

}  // namespace

void mutate_message(Message& message, Dice& dice) {
  const auto& access = *message.GetReflection();
  const auto& type = *message.GetDescriptor();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  if (type.field_count() == 0) return;
  const FieldDescriptor* field = fields.empty() || dice.one_in(12)
                                     ? type.field(dice.below(type.field_count()))
                                     : dice.pick(fields);
  if (dice.one_in(20)) return access.ClearField(&message, field);
  const int size = field->is_repeated() ? access.FieldSize(message, field) : 0;
  if (size > 0 && dice.one_in(8)) return access.RemoveLast(&message, field);
  const int at = size == 0 || dice.one_in(8) ? -1 : dice.below(size);  // -1 adds an item
  const auto put = [&](auto set, auto set_item, auto add, auto value) {
    if (!field->is_repeated()) return (access.*set)(&message, field, value);
    if (at < 0) return (access.*add)(&message, field, value);
    (access.*set_item)(&message, field, at, value);
  };
  using R = google::protobuf::Reflection;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return put(&R::SetInt32, &R::SetRepeatedInt32, &R::AddInt32,
                 static_cast<int32_t>(changed_int(0, dice)));
    case FieldDescriptor::CPPTYPE_INT64:
      return put(&R::SetInt64, &R::SetRepeatedInt64, &R::AddInt64, changed_int(8, dice));
    case FieldDescriptor::CPPTYPE_FLOAT:
      return put(&R::SetFloat, &R::SetRepeatedFloat, &R::AddFloat,
                 static_cast<float>(changed_float(dice)));
    case FieldDescriptor::CPPTYPE_BOOL:
      return put(&R::SetBool, &R::SetRepeatedBool, &R::AddBool, dice.one_in(2));
    case FieldDescriptor::CPPTYPE_ENUM:
      return put(&R::SetEnumValue, &R::SetRepeatedEnumValue, &R::AddEnumValue, any_type(dice));
    case FieldDescriptor::CPPTYPE_STRING: {
      std::string value;
      if (!field->is_repeated()) value = access.GetString(message, field);
      if (at >= 0) value = access.GetRepeatedString(message, field, at);
      mutate_bytes(value, dice);
      if (field->type() == FieldDescriptor::TYPE_STRING) {
        for (char& byte : value) byte &= 0x7f;  // other text would not parse
      }
      return put(&R::SetString, &R::SetRepeatedString, &R::AddString, value);
    }
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return mutate_message(!field->is_repeated() ? *access.MutableMessage(&message, field)
                            : at < 0              ? *access.AddMessage(&message, field)
                                     : *access.MutableRepeatedMessage(&message, field, at),
                            dice);
    default:
      return;
  }
}

void mutate_graph(std::string& input, Dice& dice) {
  proto::GraphDef graph;
  if (!parse(input, graph)) graph.Clear();
  do {
    Nodes* nodes = graph.mutable_node();
    if (!graph.library().function().empty() && dice.one_in(2)) {
      nodes = any_item(graph.mutable_library()->mutable_function(), dice).mutable_node_def();
    }
    const int kind = dice.below(20);
    if (nodes->empty() || kind == 0) {
      mutate_message(graph, dice);
      continue;
    }
    proto::NodeDef& node = *nodes->Mutable(dice.below(nodes->size()));
    if (kind <= 2) {
      change_op(node, dice);
    } else if (kind <= 4) {
      rewire(*nodes, node, dice);
    } else {
      mutate_attr(*nodes, node, dice);
    }
  } while (dice.one_in(3));
  input = serialize(graph);
}

}  // namespace flowstone::fuzz
