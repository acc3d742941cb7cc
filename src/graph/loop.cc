#include "graph/loop.h"

#include "core/function_ref.h"
#include "graph/roles.h"

namespace flowstone {
namespace {

Site without_controls(Site site) {
  site.control_inputs.clear();
  return site;
}

Node* consumer_in_role(const Node& node, Role role, FunctionRef<bool(const Node&)> accept) {
  for (Node* consumer : node.consumers) {
    if (role_of(*consumer) == role && accept(*consumer)) return consumer;
  }
  return nullptr;
}

Node* switch_of(const FlowContext& loop, Output variable) {
  return consumer_in_role(*variable.node, Role::kSwitch,
                          [&](const Node& node) { return node.inputs[1] == loop.predicate; });
}

}  // namespace

Output add_loop_variable(Graph& graph, const Site& site, Output initial, const Shape& shape) {
  FlowContext& loop = *site.context;
  Site outside = site;
  outside.context = loop.outer;
  NodeSpec spec{"Enter",
                graph.unique_name(site.scope + "Enter"),
                {initial},
                {{"frame_name", loop.name}, {"parallel_iterations", loop.parallel_iterations}}};
  Site border = enter_context(graph, spec.name, spec.inputs, outside);
  border.context = &loop;
  const Output entered = {&graph.add_border_node(std::move(spec), border), 0};
  graph.refine_shape(entered, shape);

  // The second input is a stand-in until the next value exists.
  Builder builder(graph, without_controls(site));
  const Term merged = builder.op("Merge", {builder.term(entered), builder.term(entered)});
  if (loop.pivot == nullptr) loop.pivot = merged.node;
  return merged;
}

void set_loop_condition(Graph& graph, const Site& site, Output condition) {
  Builder builder(graph, without_controls(site));
  site.context->predicate = builder.op("LoopCond", {builder.term(condition)});
}

Output enter_loop_body(Graph& graph, const Site& site, Output variable) {
  FlowContext& loop = *site.context;
  require(static_cast<bool>(loop.predicate), "the loop '{}' has no condition yet", loop.name);
  Builder builder(graph, without_controls(site));
  const Term inside = builder.op(
      "Identity",
      {builder.outputs("Switch", {builder.term(variable), builder.term(loop.predicate)})[1]});
  if (role_of(*loop.pivot) == Role::kMerge) loop.pivot = inside.node;
  return inside;
}

Output close_loop_variable(Graph& graph, const Site& site, Output variable, Output next) {
  Builder builder(graph, without_controls(site));
  // A value that the condition made is alive after the last iteration too.
  const bool is_early =
      next.node->context == site.context && next.node->id < site.context->pivot->id;
  if (is_early) builder.site().control_inputs = {site.context->pivot};
  graph.replace_input(*variable.node, 1, builder.op("NextIteration", {builder.term(next)}));
  return exit_of(graph, site, variable);
}

Output exit_of(Graph& graph, const Site& site, Output variable) {
  Node* gate = switch_of(*site.context, variable);
  require(gate != nullptr, "'{}' is not a variable of the loop '{}'", variable.name(),
          site.context->name);
  if (Node* exit = consumer_in_role(*gate, Role::kExit, [](const Node&) { return true; }))
    return {exit, 0};
  Site outside = without_controls(site);
  outside.context = site.context->outer;
  return {&graph.add_border_node({"Exit", graph.unique_name(site.scope + "Exit"), {{gate, 0}}},
                                 outside),
          0};
}

}  // namespace flowstone
