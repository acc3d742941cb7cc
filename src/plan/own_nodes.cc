#include "plan/own_nodes.h"

#include <map>
#include <mutex>

namespace flowstone {
namespace {

Node& add_node_like(Plan& plan, const Node& original, const Op* op) {
  auto node = std::make_shared<Node>();
  node->id = original.id;
  node->name = original.name;
  node->op = op;
  node->device = original.device;
  node->origin = original.origin;
  plan.nodes.push_back(node);
  return *node;
}

// Equal variants are one op, so that their nodes can merge. The registry does not know them.
const Op* variant_of(const Op& op, void (*shape)(ShapeContext&), void (*kernel)(KernelContext&)) {
  using Key = std::array<std::uintptr_t, 3>;
  static std::mutex mutex;
  // Never destroyed, like the registry.
  static auto* const variants = new std::map<Key, Op>;
  const Key key = {reinterpret_cast<std::uintptr_t>(&op), reinterpret_cast<std::uintptr_t>(shape),
                   reinterpret_cast<std::uintptr_t>(kernel)};
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = variants->try_emplace(key, op);
  Op& variant = entry->second;
  if (is_new) {
    if (kernel != nullptr) static_cast<OpDef&>(variant) = {.kernel = kernel};
    variant.shape = shape;
  }
  return &variant;
}

}  // namespace

const Node& add_elementwise_node(Plan& plan, const Node& original, std::string_view type,
                                 DType dtype, int num_inputs) {
  Node& node = add_node_like(plan, original, find_op(type));
  // Only their number matters: an instruction has its own.
  node.inputs.resize(num_inputs, original.inputs[0]);
  for (const Signature::AttrSpec& attr : node.op->attrs)
    node.attrs.push_back({attr.name, attr.name == "N" ? Attr(num_inputs) : Attr(dtype)});
  node.outputs = {{.dtype = dtype}};
  return node;
}

const Node& add_retyped_node(Plan& plan, const Node& original, DType dtype) {
  if (original.outputs[0].dtype == dtype) return original;
  Node& node = add_node_like(plan, original, original.op);
  node.inputs = original.inputs;
  node.attrs = original.attrs;
  node.outputs = {{.dtype = dtype}};
  return node;
}

const Node& add_variant_node(Plan& plan, const Node& original, void (*shape)(ShapeContext&),
                             void (*kernel)(KernelContext&)) {
  Node& node = add_node_like(plan, original, variant_of(*original.op, shape, kernel));
  node.inputs = original.inputs;
  node.attrs = original.attrs;
  node.outputs = original.outputs;
  return node;
}

}  // namespace flowstone
