#include "plan/own_nodes.h"

#include <algorithm>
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
    if (kernel != nullptr)
      static_cast<OpDef&>(variant) = {.kernel = kernel, .runs_on_device = op.runs_on_device};
    variant.shape = shape;
  }
  return &variant;
}

}  // namespace

const Node& add_node(Plan& plan, const Node& original, std::string_view type, const Ids& inputs) {
  Node& node = add_node_like(plan, original, find_op(type));
  // Only their number matters: an instruction has its own.
  node.inputs.resize(inputs.size(), original.inputs[0]);
  const std::vector<Signature::Argument>& arguments = node.op->arguments;
  for (const Signature::AttrSpec& attr : node.op->attrs) {
    const auto typed = std::find_if(arguments.begin(), arguments.end(), [&](const auto& argument) {
      return argument.type_attr == attr.name;
    });
    node.attrs.push_back(
        {attr.name, typed == arguments.end()
                        ? Attr(static_cast<int>(inputs.size()))
                        : plan.slots[inputs[typed - arguments.begin()]].info.dtype});
  }
  node.outputs = {{.dtype = node.attr("T").as_dtype()}};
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
