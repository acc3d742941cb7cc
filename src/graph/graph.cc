#include "graph/graph.h"

#include <algorithm>
#include <cctype>

#include "core/contains.h"
#include "graph/inference.h"
#include "graph/op.h"
#include "graph/opaque.h"
#include "graph/typing.h"

namespace flowstone {
namespace {

// Enough for the shapes, axes and paddings that shape rules ask for.
constexpr int64_t kLargestStaticValue = 256;

std::string lower_case(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name;
}

void infer_outputs(Node& node) {
  const auto arguments = arguments_of(node);
  std::deque<TensorInfo> variables;
  InputInfos inputs;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const TensorInfo& info = node.inputs[i].info();
    if (arguments[i]->is_var)
      variables.push_back({.dtype = info.held_dtype, .shape = info.held_shape});
    inputs.push_back(arguments[i]->is_var ? &variables.back() : &info);
  }
  ShapeContext context(node, inputs, node.outputs);
  apply_shape_rule(context);
  pass_held_info(inputs, node.outputs);
  fold_outputs(node, inputs, node.outputs, {kLargestStaticValue, true});
}

}  // namespace

Node* Graph::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

std::string Graph::unique_name(const std::string& name, bool mark_as_used) {
  const std::string key = lower_case(name);
  const auto found = name_uses_.find(key);
  int suffix = found == name_uses_.end() ? 0 : found->second;
  if (mark_as_used) name_uses_[key] = suffix + 1;
  if (suffix == 0) return name;
  while (name_uses_.contains(text("{}_{}", key, suffix))) ++suffix;
  if (mark_as_used) name_uses_[text("{}_{}", key, suffix)] = 1;
  return text("{}_{}", name, suffix);
}

Node& Graph::add_node(NodeSpec spec, const Site& site) {
  const Site inside = enter_context(*this, spec.name, spec.inputs, site);
  return add_border_node(std::move(spec), inside);
}

Node& Graph::add_border_node(NodeSpec spec, const Site& site) {
  Node made{.id = size(),
            .name = std::move(spec.name),
            .op = find_op(spec.type),
            .inputs = std::move(spec.inputs),
            .control_inputs = site.control_inputs,
            .attrs = std::move(spec.attrs),
            .device = site.device,
            .context = site.context,
            .origin = site.origin};
  if (made.op == nullptr) made.op = find_opaque_op(spec.type);
  if (made.op == nullptr) fail(Code::kNotFound, "flowstone has no op named '{}'", spec.type);
  require(find(made.name) == nullptr, "the graph already has a node named '{}'", made.name);
  try {
    assign_types(made);
    infer_outputs(made);
  } catch (Error& error) {
    error.blame(made.id, "in " + made.describe());
    throw;
  }

  const std::lock_guard lock(mutex_);
  Node& node = nodes_.emplace_back(std::move(made));
  by_name_.emplace(node.name, &node);
  name_uses_.try_emplace(lower_case(node.name), 1);
  for (const Output input : node.inputs) input.node->consumers.push_back(&node);
  return node;
}

FlowContext& Graph::add_context(FlowContext context) {
  int depth = 0;
  for (const FlowContext* level = &context; level != nullptr; level = level->outer) ++depth;
  require(depth <= kDeepestNesting, "branches and loops nest more than {} deep", kDeepestNesting);
  FlowContext& added = contexts_.emplace_back(std::move(context));
  // A branch's pivot has a value only in that branch, so it needs no Switch to be used there.
  if (!added.is_loop() && added.pivot != nullptr) added.pivot->context = &added;
  return added;
}

void Graph::refine_shape(Output output, const Shape& shape) {
  // Plans stay valid: they rely on no static shape but those of their feeds, which only narrow.
  const std::lock_guard lock(mutex_);
  output.node->outputs[output.index].shape = merge(output.shape(), shape);
}

void Graph::replace_input(Node& node, int i, Output input) {
  require(i >= 0 && i < std::ssize(node.inputs), "node '{}' has no input {}", node.name, i);
  const Output old = node.inputs[i];
  if (old.dtype() != input.dtype()) {
    throw TypeError(text("input {} of '{}' is {}, but '{}' is {}", i, node.name, old.dtype(),
                         input.name(), input.dtype()));
  }
  const auto lock = lock_for_editing(node);
  std::vector<Node*>& consumers = old.node->consumers;
  consumers.erase(std::find(consumers.begin(), consumers.end(), &node));
  node.inputs[i] = input;
  input.node->consumers.push_back(&node);
}

void Graph::add_control_input(Node& node, Node& input) {
  if (contains(node.control_inputs, &input)) return;
  const auto lock = lock_for_editing(node);
  node.control_inputs.push_back(&input);
}

void Graph::set_device(Node& node, std::string device) {
  const auto lock = lock_for_editing(node);
  node.device = std::move(device);
}

void Graph::set_attr(Node& node, const std::string& name, Attr value) {
  // Running kernels read attrs without a lock, and dtypes and shapes were derived from them.
  require(name.starts_with('_'), "attr '{}' of node '{}' cannot be changed", name, node.name);
  const auto lock = lock_for_editing(node);
  std::erase_if(node.attrs, [&](const NamedAttr& attr) { return attr.name == name; });
  node.attrs.push_back({name, std::move(value)});
}

std::unique_lock<std::mutex> Graph::lock_for_planning() {
  std::unique_lock lock(mutex_);
  planned_size_ = size();
  return lock;
}

std::unique_lock<std::mutex> Graph::lock_for_editing(const Node& node) {
  std::unique_lock lock(mutex_);
  if (node.id < planned_size_) ++revision_;
  return lock;
}

}  // namespace flowstone
