#include "graph/flow_context.h"

#include <algorithm>

#include "graph/graph.h"
#include "graph/roles.h"

namespace flowstone {
namespace {

Site moved_to(const Site& site, FlowContext* context) {
  return {site.scope, site.device, site.origin, context, {}};
}

// The innermost loop around `context` that retraces `forward_loop`.
FlowContext* loop_retracing(const FlowContext* forward_loop, FlowContext* context) {
  while (context != nullptr && context->forward != forward_loop) context = context->outer;
  return context;
}

void require_reachable(const Node& node, const FlowContext* loop, const FlowContext* user) {
  if (is_within(user, loop)) return;
  fail(Code::kInvalidArgument, "'{}' is inside the while loop '{}' and cannot be used outside it",
       node.name, loop->name);
}

Output cross_border(Graph& graph, Output outside, const Site& site) {
  const FlowContext& context = *site.context;
  const std::string prefix = outside.info().is_ref ? "Ref" : "";
  NodeSpec spec{.type = prefix + (context.is_loop() ? "Enter" : "Switch"), .inputs = {outside}};
  if (context.is_loop()) {
    spec.attrs = {{"frame_name", context.name},
                  {"is_constant", true},
                  {"parallel_iterations", context.parallel_iterations}};
  } else {
    spec.inputs.push_back(context.predicate);
  }
  spec.name = graph.unique_name(site.scope + (context.is_loop() ? spec.type : "Switch"));
  return {&graph.add_border_node(std::move(spec), moved_to(site, site.context)),
          !context.is_loop() && context.taken_if ? 1 : 0};
}

// Control edges cannot enter a loop, so one from outside travels in with a constant.
Node* capture_control(Graph& graph, Node* control, const Site& site) {
  FlowContext* source_loop = loop_of(control->context);
  if (source_loop == loop_of(site.context)) return control;
  require_reachable(*control, source_loop, site.context);
  Builder outside(graph, moved_to(site, source_loop));
  outside.site().control_inputs = {control};
  const Term token = outside.constant(Tensor::scalar(true));
  Builder inside(graph, moved_to(site, site.context));
  return inside.op("Identity", {token}).node;
}

// An imported branch has no pivot until it needs one.
Node* pivot_of(Graph& graph, const Site& site) {
  FlowContext& context = *site.context;
  if (context.pivot != nullptr) return context.pivot;
  require(!context.is_loop(), "nodes cannot be added to the imported loop '{}'", context.name);
  Builder outside(graph, moved_to(site, context.outer));
  const Term predicate = outside.term(context.predicate);
  const Term side = outside.outputs("Switch", {predicate, predicate})[context.taken_if ? 1 : 0];
  context.pivot = outside.op("Identity", {side}).node;
  context.pivot->context = &context;
  return context.pivot;
}

}  // namespace

bool is_within(const FlowContext* inner, const FlowContext* outer) {
  while (inner != outer && inner != nullptr) inner = inner->outer;
  return inner == outer;
}

FlowContext* loop_of(FlowContext* context) {
  while (context != nullptr && !context->is_loop()) context = context->outer;
  return context;
}

bool is_loop_invariant(const Node& node) {
  return (node.type() == "Enter" || node.type() == "RefEnter") &&
         node.attr("is_constant").as_bool();
}

bool brings_into_branch(const Node& node) {
  return role_of(node) == Role::kSwitch && node.context != nullptr && !node.context->is_loop() &&
         node.inputs[1] == node.context->predicate;
}

Output capture(Graph& graph, Output value, const Site& site) {
  FlowContext* home = value.node->context;
  FlowContext* loop = loop_of(home);
  if (!is_within(site.context, loop)) {
    const FlowContext* backward = loop_retracing(loop, site.context);
    if (backward != nullptr && backward->recall) {
      return capture(graph, backward->recall(value, site), site);
    }
    require_reachable(*value.node, loop, site.context);
  }
  // A tensor may leak out of a branch. Using it when the branch is not taken fails at run time.
  if (is_within(home, site.context)) return value;
  if (const auto found = site.context->captured.find(value.key());
      found != site.context->captured.end()) {
    return found->second;
  }
  const Output outside = capture(graph, value, moved_to(site, site.context->outer));
  return site.context->captured[value.key()] = cross_border(graph, outside, site);
}

Site enter_context(Graph& graph, const std::string& name, std::vector<Output>& inputs,
                   const Site& site) {
  Site inside = site;
  inside.scope = name + "/";
  for (Output& input : inputs) input = capture(graph, input, inside);
  for (Node*& control : inside.control_inputs) control = capture_control(graph, control, inside);
  if (site.context == nullptr) return inside;

  const auto is_tied = [&](const Node* node) {
    return is_within(node->context, site.context) && !is_loop_invariant(*node);
  };
  if (std::none_of(inputs.begin(), inputs.end(),
                   [&](Output input) { return is_tied(input.node); }) &&
      std::none_of(inside.control_inputs.begin(), inside.control_inputs.end(), is_tied)) {
    inside.control_inputs.push_back(pivot_of(graph, inside));
  }
  return inside;
}

}  // namespace flowstone
