#include "graph/graph_def_export.h"

#include <algorithm>
#include <unordered_set>

#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "graph/function.h"
#include "graph/op.h"
#include "graph/opaque.h"

namespace flowstone {
namespace {

constexpr int kProducerVersion = 38;  // TensorFlow 1.14's

// Spells a tensor, or a control input if the index is negative.
using Speller = std::function<std::string(Output)>;

std::string spell_in_graph(Output input) {
  if (input.index < 0) return "^" + input.node->name;
  return input.index == 0 ? input.node->name : input.name();
}

// "node:result:i".
std::string spell_in_function(Output input) {
  if (input.index < 0) return spell_in_graph(input);
  const Node& node = *input.node;
  std::vector<std::string_view> names;
  for (const Signature::Argument& result : node.op->results) {
    names.resize(names.size() + result.count(node.attrs), result.name);
  }
  const std::string_view name = names[input.index];
  return text("{}:{}:{}", node.name, name,
              std::count(names.begin(), names.begin() + input.index, name));
}

// Writes nodes, and the functions that their attrs hold.
class Writer {
 public:
  explicit Writer(proto::GraphDef& file) : file_(file) {}

  void write_node(const Node& node, const Speller& spell, proto::NodeDef& message) {
    const Attr* unread = is_opaque(node) ? find_attr(node.attrs, kUnreadAttr) : nullptr;
    require(unread == nullptr || parse(unread->as_string(), message),
            "the attrs of '{}' are damaged", node.name);
    message.set_name(node.name);
    message.set_op(node.type());
    message.set_device(node.device);
    for (const Output input : node.inputs) message.add_input(spell(input));
    for (Node* input : node.control_inputs) message.add_input(spell({input, -1}));
    for (const NamedAttr& attr : node.attrs) {
      if (attr.name == kUnreadAttr || attr.name == kRefusalAttr) continue;
      write_attr(attr.value, (*message.mutable_attr())[attr.name]);
    }
  }

 private:
  void write_single(const Attr& attr, proto::AttrValue& message) {
    switch (attr.kind()) {
      case Attr::Kind::kInt:
        return message.set_i(attr.as_int());
      case Attr::Kind::kFloat:
        return message.set_f(attr.as_float());
      case Attr::Kind::kBool:
        return message.set_b(attr.as_bool());
      case Attr::Kind::kString:
        return message.set_s(attr.as_string());
      case Attr::Kind::kType:
        return message.set_type(static_cast<proto::DataType>(attr.as_dtype()));
      case Attr::Kind::kShape:
        return to_proto(attr.as_shape(), *message.mutable_shape());
      case Attr::Kind::kTensor:
        return to_proto(attr.as_tensor(), *message.mutable_tensor());
      case Attr::Kind::kFunction:
        return message.mutable_func()->set_name(name_of(*attr.as_function()));
    }
  }

  void write_item(const Attr& attr, int i, proto::AttrValue::ListValue& list) {
    switch (attr.kind()) {
      case Attr::Kind::kInt:
        return list.add_i(attr.as_int(i));
      case Attr::Kind::kFloat:
        return list.add_f(attr.as_float(i));
      case Attr::Kind::kBool:
        return list.add_b(attr.as_bool(i));
      case Attr::Kind::kString:
        return list.add_s(attr.as_string(i));
      case Attr::Kind::kType:
        return list.add_type(static_cast<proto::DataType>(attr.as_dtype(i)));
      case Attr::Kind::kShape:
        return to_proto(attr.as_shape(i), *list.add_shape());
      case Attr::Kind::kTensor:
        return to_proto(attr.as_tensor(i), *list.add_tensor());
      case Attr::Kind::kFunction:
        return list.add_func()->set_name(name_of(*attr.as_function(i)));
    }
  }

  void write_attr(const Attr& attr, proto::AttrValue& message) {
    if (!attr.is_list()) return write_single(attr, message);
    proto::AttrValue::ListValue& list = *message.mutable_list();
    for (int i = 0; i < attr.size(); ++i) write_item(attr, i, list);
  }

  // Writes the function on first use. Different functions get different names.
  std::string name_of(const Function& function) {
    if (const auto found = names_.find(&function); found != names_.end()) return found->second;
    std::string name = function.name;
    for (int i = 1; !taken_.insert(name).second; ++i) name = text("{}_{}", function.name, i);
    names_[&function] = name;
    proto::FunctionDef message;
    message.mutable_signature()->set_name(name);
    write_function(function, message);
    *file_.mutable_library()->add_function() = std::move(message);
    return name;
  }

  void write_function(const Function& function, proto::FunctionDef& message) {
    proto::OpDef& signature = *message.mutable_signature();
    const auto describe = [&](proto::OpDef::ArgDef& argument, std::string name, Output value) {
      while (function.body->find(name) != nullptr) name += '_';
      argument.set_name(name);
      argument.set_type(static_cast<proto::DataType>(value.dtype()));
      return name;
    };
    std::unordered_map<const Node*, std::string> arguments;
    for (const Output argument : function.arguments) {
      const std::string name = text("arg{}", signature.input_arg_size());
      arguments[argument.node] = describe(*signature.add_input_arg(), name, argument);
    }
    const Speller spell = [&](Output input) {
      const auto found = arguments.find(input.node);
      if (found == arguments.end()) return spell_in_function(input);
      return (input.index < 0 ? "^" : "") + found->second;
    };
    for (int id = 0; id < function.body->size(); ++id) {
      const Node& node = function.body->node(id);
      if (arguments.contains(&node)) continue;
      write_node(node, spell, *message.add_node_def());
      if (node.op->effect != Effect::kNone) signature.set_is_stateful(true);
    }
    for (const Output result : function.results) {
      const std::string name = text("result{}", signature.output_arg_size());
      (*message.mutable_ret())[describe(*signature.add_output_arg(), name, result)] = spell(result);
    }
    for (const Node* target : function.targets) {
      if (arguments.contains(target) || message.control_ret().count(target->name) > 0) continue;
      signature.add_control_output(target->name);
      (*message.mutable_control_ret())[target->name] = target->name;
    }
  }

  proto::GraphDef& file_;
  std::unordered_map<const Function*, std::string> names_;
  std::unordered_set<std::string> taken_;
};

void write_shapes(const Node& node, proto::NodeDef& message) {
  // The number of an unknown op's outputs is a guess, unless its file gave their shapes.
  const auto has_rank = [](const TensorInfo& output) { return output.shape.has_rank(); };
  if (node.outputs.empty()) return;
  if (is_opaque(node) && std::none_of(node.outputs.begin(), node.outputs.end(), has_rank)) return;
  proto::AttrValue::ListValue& shapes = *(*message.mutable_attr())["_output_shapes"].mutable_list();
  shapes.Clear();
  for (const TensorInfo& output : node.outputs) to_proto(output.shape, *shapes.add_shape());
}

}  // namespace

std::string serialize_graph_def(const Graph& graph, bool add_shapes) {
  proto::GraphDef message;
  Writer writer(message);
  for (int id = 0; id < graph.size(); ++id) {
    proto::NodeDef& node = *message.add_node();
    writer.write_node(graph.node(id), spell_in_graph, node);
    if (add_shapes) write_shapes(graph.node(id), node);
  }
  message.mutable_versions()->set_producer(kProducerVersion);
  return serialize(message);
}

std::string serialize_node_def(const Node& node) {
  proto::NodeDef message;
  proto::GraphDef library;
  Writer(library).write_node(node, spell_in_graph, message);
  return serialize(message);
}

}  // namespace flowstone
