#include "graph/graph_def_export.h"

#include "formats/messages.h"
#include "formats/tensor_proto.h"

namespace flowstone {
namespace {

constexpr int kProducerVersion = 38;  // TensorFlow 1.14's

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
  }
}

void write_attr(const Attr& attr, proto::AttrValue& message) {
  if (!attr.is_list()) return write_single(attr, message);
  proto::AttrValue::ListValue& list = *message.mutable_list();
  for (int i = 0; i < attr.size(); ++i) write_item(attr, i, list);
}

void write_node(const Node& node, bool add_shapes, proto::NodeDef& message) {
  message.set_name(node.name);
  message.set_op(node.type());
  message.set_device(node.device);
  for (const Output& input : node.inputs) {
    message.add_input(input.index == 0 ? input.node->name : input.name());
  }
  for (const Node* input : node.control_inputs) message.add_input("^" + input->name);

  auto& attrs = *message.mutable_attr();
  for (const NamedAttr& attr : node.attrs) write_attr(attr.value, attrs[attr.name]);
  if (add_shapes && !node.outputs.empty()) {
    proto::AttrValue::ListValue& shapes = *attrs["_output_shapes"].mutable_list();
    shapes.Clear();
    for (const TensorInfo& output : node.outputs) to_proto(output.shape, *shapes.add_shape());
  }
}

}  // namespace

std::string serialize_graph_def(const Graph& graph, bool add_shapes) {
  proto::GraphDef message;
  for (int id = 0; id < graph.size(); ++id) {
    write_node(graph.node(id), add_shapes, *message.add_node());
  }
  message.mutable_versions()->set_producer(kProducerVersion);
  return serialize(message);
}

std::string serialize_node_def(const Node& node) {
  proto::NodeDef message;
  write_node(node, /*add_shapes=*/false, message);
  return serialize(message);
}

}  // namespace flowstone
