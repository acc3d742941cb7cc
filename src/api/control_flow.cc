#include "api/access.h"
#include "flowstone/ops.h"
#include "graph/loop.h"

namespace flowstone::api {
namespace {

Site site_after(const Graph& graph, const std::vector<Operation>& operations) {
  Site site = Access::state(graph)->site;
  for (const Operation& operation : operations) {
    site.control_inputs.push_back(&Access::node(graph, operation));
  }
  return site;
}

// The nodes within follow the pivot, which has waited for the control inputs outside.
Site site_within(const Graph& graph, FlowContext context) {
  detail::GraphState& state = *Access::state(graph);
  context.outer = state.site.context;
  context.name = state.graph.unique_name(context.name);
  const std::string scope = context.name + "/";
  return {.scope = scope, .context = &state.graph.add_context(std::move(context))};
}

Tensor build_branch(const Tensor& predicate, const Operation& fork, bool taken_if,
                    const std::function<Tensor()>& build) {
  const Graph graph = predicate.graph();
  const Tensor pivot = identity(fork.output(taken_if ? 1 : 0));
  const SiteChange inside(graph, site_within(graph, {.name = taken_if ? "if_true" : "if_false",
                                                     .predicate = Access::output(graph, predicate),
                                                     .taken_if = taken_if,
                                                     .pivot = Access::output(graph, pivot).node}));
  return graph.op("Identity", {build()}).output();
}

void check_predicate(const Tensor& predicate) {
  const Output output = Access::output(predicate.graph(), predicate);
  check(predicate.dtype() == DType::kBool && output.shape().rank() <= 0,
        "a condition must be one bool, but '{}' is {} of shape {}", output.name(), output.dtype(),
        output.shape());
}

}  // namespace

Operation group(const std::vector<Operation>& operations) {
  check(!operations.empty(), "a group needs at least one operation");
  const Graph graph = operations[0].graph();
  const SiteChange later(graph, site_after(graph, operations));
  return graph.op("NoOp", {});
}

Tensor after(const std::vector<Operation>& operations, const std::function<Tensor()>& build) {
  if (operations.empty()) return build();
  const Graph graph = operations[0].graph();
  const SiteChange later(graph, site_after(graph, operations));
  return identity(build());
}

Tensor cond(const Tensor& predicate, const std::function<Tensor()>& if_true,
            const std::function<Tensor()>& if_false) {
  check_predicate(predicate);
  const Tensor choice = identity(predicate);
  const Operation fork = choice.graph().op("Switch", {choice, choice});
  const Tensor when_true = build_branch(choice, fork, true, if_true);
  const Tensor when_false = build_branch(choice, fork, false, if_false);
  return add_op("Merge", {when_false, when_true});
}

Tensors while_loop(const std::function<Tensor(const Tensors&)>& condition,
                   const std::function<Tensors(const Tensors&)>& body, const Tensors& variables) {
  check(!variables.empty(), "a loop needs at least one variable");
  const Graph graph = variables[0].graph();
  flowstone::Graph& engine = Access::state(graph)->graph;
  // Values, so that a Variable is read once, before the loop.
  std::vector<Output> heads;
  heads.reserve(variables.size());
  for (const Tensor& variable : variables) {
    heads.push_back(Access::output(graph, identity(variable)));
  }
  const Site site = site_within(graph, {.kind = FlowContext::Kind::kLoop, .name = "while"});
  const SiteChange inside(graph, site);
  return guarded([&] {
    Tensors current;
    for (Output& head : heads) {
      head = add_loop_variable(engine, site, head, head.shape());
      current.push_back(Access::tensor(graph, head));
    }
    const Tensor goes_on = condition(current);
    check_predicate(goes_on);
    set_loop_condition(engine, site, Access::output(graph, goes_on));
    for (std::size_t i = 0; i < heads.size(); ++i) {
      current[i] = Access::tensor(graph, enter_loop_body(engine, site, heads[i]));
    }
    const Tensors results = body(current);
    check(results.size() == heads.size(), "the body returns {} tensors for {} loop variables",
          results.size(), heads.size());
    for (std::size_t i = 0; i < heads.size(); ++i) {
      const Output next = Access::output(graph, results[i]);
      check(next.dtype() == heads[i].dtype() && heads[i].shape().covers(next.shape()),
            "loop variable {} is {} of shape {}, but the body returns {} of shape {}", i,
            heads[i].dtype(), heads[i].shape(), next.dtype(), next.shape());
      current[i] = Access::tensor(graph, close_loop_variable(engine, site, heads[i], next));
    }
    return current;
  });
}

}  // namespace flowstone::api
