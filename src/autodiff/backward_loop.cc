#include "autodiff/backward_loop.h"

#include "graph/loop.h"
#include "graph/roles.h"

namespace flowstone {
namespace {

Site site_in(const Site& like, FlowContext* context, Node* after = nullptr) {
  Site site{like.scope, like.device, like.origin, context, {}};
  if (after != nullptr) site.control_inputs = {after};
  return site;
}

FlowContext* common_context(FlowContext* a, const FlowContext* b) {
  while (!is_within(b, a)) a = a->outer;
  return a;
}

}  // namespace

BackwardLoop::BackwardLoop(Graph& graph, FlowContext& forward, const Site& outside,
                           BackwardLoop* outer, Mirror mirror)
    : graph_(graph),
      mirror_(std::move(mirror)),
      outside_(outside),
      stack_home_(outer != nullptr ? outer->stack_home_
                                   : common_context(forward.outer, outside.context)),
      is_repeated_(outer != nullptr ? outer->is_repeated_
                                    : loop_of(outside.context) != loop_of(stack_home_)),
      context_(&graph.add_context({.kind = FlowContext::Kind::kLoop,
                                   .outer = outside.context,
                                   .name = graph.unique_name(outside.scope + "while_context"),
                                   .parallel_iterations = forward.parallel_iterations,
                                   .forward = &forward})) {
  forward_.site = site_in(outside, &forward);
  Builder before(graph, site_in(outside, forward.outer));
  start_counter(forward_, before.integer(0),
                outer != nullptr ? outer->forward_.variable.in_body.node : nullptr);
  close_counter(forward_, 1);

  backward_.site = site_in(outside, context_);
  start_counter(backward_, forward_.result, nullptr);
  close_counter(backward_, -1);
  if (outer != nullptr) graph.add_control_input(*outer->backward_.all_done, *backward_.result.node);
  context_->recall = [this](Output value, const Site& user) { return recall(value, user); };
}

void BackwardLoop::start_counter(Counter& counter, Output initial, Node* after) {
  FlowContext* loop = counter.site.context;
  counter.variable.head =
      add_loop_variable(graph_, site_in(counter.site, loop, after), initial, {});
  Builder b(graph_, counter.site);
  if (loop == context_) {
    set_loop_condition(graph_, counter.site,
                       b.op("Greater", {b.term(counter.variable.head), b.integer(0)}));
  }
  counter.variable.in_body = enter_loop_body(graph_, counter.site, counter.variable.head);
}

void BackwardLoop::close_counter(Counter& counter, int step) {
  // Unlike a NoOp, this does not die with a push or pop whose branch is not taken.
  Builder b(graph_, site_in(counter.site, counter.site.context, counter.variable.in_body.node));
  counter.all_done = &b.node("ControlTrigger", {});
  b.site().control_inputs.clear();
  const Term amount = b.integer(step);
  b.site().control_inputs = {counter.all_done};
  const Term next = b.term(counter.variable.in_body) + amount;
  counter.result = close_loop_variable(graph_, counter.site, counter.variable.head, next);
}

BackwardLoop::Variable BackwardLoop::add_variable(Output initial, const Shape& shape) {
  Site site = outside_;
  site.context = context_;
  const Output head = add_loop_variable(graph_, site, initial, shape);
  return {head, enter_loop_body(graph_, inside(), head)};
}

Output BackwardLoop::close(const Variable& variable, Output next) {
  return close_loop_variable(graph_, inside(), variable.head, next);
}

Output BackwardLoop::recall(Output value, const Site& user) {
  const Node& node = *value.node;
  if (role_of(node) == Role::kConstant) {
    return Builder(graph_, site_in(user, user.context)).constant(node.attr("value").as_tensor());
  }
  const bool renames_handle = value.dtype() == DType::kResource && node.type() == "Identity";
  const bool opens_branch =
      role_of(node) == Role::kSwitch && role_of(*node.inputs[1].node) != Role::kLoopCond;
  if (is_loop_invariant(node) || opens_branch || renames_handle) return node.inputs[0];
  const auto found = saved_.find(value.key());
  if (found != saved_.end()) return found->second;
  const Output popped = save(value);
  return saved_[value.key()] = popped;
}

Output BackwardLoop::save(Output value) {
  const Attrs element = {{"elem_type", value.dtype()}};
  Builder home(graph_, site_in(outside_, stack_home_));
  const Term stack = home.op("StackV2", {home.integer(-1)}, element);
  if (is_repeated_) graph_.set_attr(*stack.node, "_rewinds", true);

  Builder there(graph_, site_in(outside_, value.node->context, forward_.variable.in_body.node));
  graph_.add_control_input(*forward_.all_done,
                           there.node("StackPushV2", {stack, there.term(value)}));

  Builder here(graph_,
               site_in(outside_, mirror_(value.node->context), backward_.variable.in_body.node));
  const Term popped = here.op("StackPopV2", {stack}, element);
  graph_.add_control_input(*backward_.all_done, *popped.node);
  graph_.refine_shape(popped, value.shape());
  return popped;
}

}  // namespace flowstone
