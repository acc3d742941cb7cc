#include "autodiff/gradients.h"

#include <algorithm>

#include "autodiff/accumulate.h"
#include "autodiff/backward_loop.h"
#include "autodiff/branches.h"
#include "autodiff/paths.h"
#include "autodiff/twins.h"
#include "graph/loop.h"
#include "graph/op.h"
#include "graph/roles.h"

namespace flowstone {
namespace {

bool is_any_set(const std::vector<Gradient>& gradients) {
  return std::any_of(gradients.begin(), gradients.end(),
                     [](const Gradient& g) { return static_cast<bool>(g); });
}

void gate(GradientContext& g) {
  Site site = g.site();
  site.control_inputs.clear();
  std::vector<int> gated;
  for (int i = 0; i < g.num_inputs(); ++i) {
    if (!g.needs(i) || !g.of_inputs()[i]) continue;
    gated.push_back(i);
    Node* source = g.of_inputs()[i].values.node;
    if (site.control_inputs.empty() || site.control_inputs.back() != source)
      site.control_inputs.push_back(source);
  }
  if (gated.size() < 2) return;
  Builder builder(g.graph(), site);
  builder.site().control_inputs = {&builder.node("NoOp", {})};
  for (int i : gated) {
    Gradient gradient = g.of_inputs()[i];
    gradient.values =
        builder.op("Identity", {builder.term(gradient.values)}, {{std::string(kGateAttr), true}});
    g.set(i, gradient);
  }
}

class Backpropagation {
 public:
  Backpropagation(Graph& graph, const GradientRequest& request)
      : graph_(graph), request_(request), paths_(request), twins_(request, paths_) {}

  std::vector<Gradient> run() {
    for (std::size_t i = 0; i < request_.ys.size(); ++i) seed(i);
    differentiate_steps(nullptr, nullptr);
    std::vector<Gradient> results;
    results.reserve(request_.xs.size());
    for (const Output x : request_.xs) results.push_back(total(x));
    return results;
  }

 private:
  // Where the gradients of a context's nodes are built.
  FlowContext* mirror(FlowContext* forward) {
    FlowContext* base = request_.site.context;
    if (is_within(base, forward)) return base;
    if (const auto found = mirrors_.find(forward); found != mirrors_.end()) return found->second;
    if (is_within(forward, base) && paths_.region_of(forward) == nullptr) return forward;
    require(static_cast<bool>(forward->predicate), "the while loop '{}' has no condition",
            forward->name);
    Builder outside(graph_, site_for(*forward->predicate.node, forward->outer));
    const Term predicate = outside.op("Identity", {outside.term(forward->predicate)});
    const Term side = outside.outputs("Switch", {predicate, predicate})[forward->taken_if ? 1 : 0];
    Node* pivot = outside.op("Identity", {side}).node;
    return mirrors_[forward] = &graph_.add_context({.outer = outside.site().context,
                                                    .name = forward->name,
                                                    .predicate = predicate,
                                                    .taken_if = forward->taken_if,
                                                    .pivot = pivot});
  }

  Site site_for(const Node& node, FlowContext* forward_context) {
    Site site = request_.site;
    site.scope += node.name + kGradientScope;
    site.context = mirror(forward_context);
    if (!node.origin.empty()) site.origin = node.origin;
    if (request_.colocate) site.device = node.device;
    // A backward loop waits as a whole.
    if (paths_.region_of(forward_context) != nullptr) site.control_inputs.clear();
    return site;
  }

  void seed(std::size_t i) {
    const Output y = request_.ys[i];
    if (!paths_.varies(y)) return;
    Gradient gradient = request_.grad_ys.empty() ? Gradient() : request_.grad_ys[i];
    Builder builder(graph_, site_for(*y.node, y.node->context));
    if (!gradient) {
      const Term shape = shape_of(builder.term(y));
      gradient.values =
          builder.op("Fill", {shape, builder.constant(Tensor::scalar(gradient_dtype(y), 1))});
    }
    contribute(y, gradient, builder.site());
  }

  void contribute(Output x, Gradient gradient, const Site& site) {
    if (!gradient || !paths_.varies(x)) return;
    if (gradient.values.dtype() != gradient_dtype(x)) {
      throw TypeError(text("the gradient of '{}' must be {}, but is {}", x.name(),
                           gradient_dtype(x), gradient.values.dtype()));
    }
    // A gradient for a tensor of a branch must be dead when that branch is not taken.
    Site inside = site;
    inside.context = mirror(x.node->context);
    if (!is_within(inside.context, site.context)) inside.context = site.context;
    for (Output* part : {&gradient.values, &gradient.indices, &gradient.dense_shape}) {
      if (*part) *part = capture(graph_, *part, inside);
    }
    if (!gradient.is_sparse()) {
      require(gradient.values.shape().is_compatible_with(gradient_shape(x)),
              "the gradient of '{}' must have shape {}, but has shape {}", x.name(),
              gradient_shape(x), gradient.values.shape());
      graph_.refine_shape(gradient.values, gradient_shape(x));
    }
    parts_[twins_.first_of(x).key()].push_back(gradient);
  }

  Gradient total(Output x) {
    const auto found = parts_.find(x.key());
    if (found == parts_.end()) return {};
    if (found->second.size() > 1) {
      Builder builder(graph_, site_for(*x.node, x.node->context));
      found->second = {accumulate(builder, found->second)};
    }
    return found->second[0];
  }

  Gradient flowing_into(Output output) {
    return paths_.is_stopped(output) ? Gradient() : total(output);
  }

  void differentiate_steps(const FlowContext* region, BackwardLoop* backward) {
    for (const Paths::Step step : paths_.steps_in(region)) {
      if (step.loop != nullptr) {
        differentiate_loop(*step.loop, backward);
        continue;
      }
      const Role role = role_of(*step.node);
      const bool is_border =
          role == Role::kEnter || role == Role::kExit || back_edge_of(*step.node) >= 0;
      if (region == nullptr || !is_border) differentiate(*step.node);
    }
  }

  // The backward loop carries one gradient for each loop variable, and one sum for each tensor
  // that the forward loop takes from outside.
  void differentiate_loop(FlowContext& loop, BackwardLoop* outer) {
    std::vector<Node*> heads;
    std::vector<Node*> invariants;
    for (const Paths::Step step : paths_.steps_in(&loop)) {
      if (step.node != nullptr && back_edge_of(*step.node) >= 0) heads.push_back(step.node);
      if (step.node != nullptr && is_loop_invariant(*step.node)) invariants.push_back(step.node);
    }
    Builder outside(graph_, site_for(*loop.predicate.node, loop.outer));
    Site forward_site = outside.site();
    forward_site.context = &loop;
    std::vector<Output> exits;
    std::vector<Gradient> of_exits;
    for (Node* head : heads) {
      exits.push_back(exit_of(graph_, forward_site, {head, 0}));
      of_exits.push_back(flowing_into(exits.back()));
    }
    if (!is_any_set(of_exits)) return;

    BackwardLoop backward(graph_, loop, outside.site(), outer,
                          [this](FlowContext* branch) { return mirror(branch); });
    mirrors_[&loop] = backward.context();
    std::vector<BackwardLoop::Variable> variables;
    for (std::size_t i = 0; i < heads.size(); ++i) {
      variables.push_back(backward.add_variable(dense_or_zeros(outside, of_exits[i], exits[i]),
                                                gradient_shape({heads[i], 0})));
      contribute(heads[i]->inputs[back_edge_of(*heads[i])], {variables[i].in_body},
                 backward.inside());
    }
    differentiate_steps(&loop, &backward);

    Builder inside(graph_, backward.inside());
    for (std::size_t i = 0; i < heads.size(); ++i) {
      const Output head = {heads[i], 0};
      const Output result = backward.close(variables[i], dense_or_zeros(inside, total(head), head));
      const Node& enter = *head.node->inputs[1 - back_edge_of(*head.node)].node;
      contribute(enter.inputs[0], {result}, outside.site());
    }
    for (Node* enter : invariants) {
      const Gradient each = total({enter, 0});
      if (each)
        contribute(enter->inputs[0], sum_over_iterations(backward, outside, enter->inputs[0], each),
                   outside.site());
    }
  }

  static Output dense_or_zeros(Builder& builder, const Gradient& gradient, Output x) {
    return gradient ? to_dense(builder, gradient) : zeros_like(builder.term(x));
  }

  Gradient sum_over_iterations(BackwardLoop& backward, Builder& outside, Output x,
                               const Gradient& each) {
    Builder inside(graph_, backward.inside());
    if (!each.is_sparse()) {
      const auto sum = backward.add_variable(zeros_like(outside.term(x)), gradient_shape(x));
      return {backward.close(
          sum, inside.op("AddN", {inside.term(sum.in_body), inside.term(each.values)}))};
    }
    const Gradient none =
        no_slices(outside, gradient_dtype(x), shape_of(outside.term(x)), each.indices.dtype());
    const auto values =
        backward.add_variable(none.values, Shape{kUnknown} + gradient_shape(x).slice(1));
    const auto indices = backward.add_variable(none.indices, {kUnknown});
    const Gradient joined = accumulate(inside, {{values.in_body, indices.in_body, {}}, each});
    return {backward.close(values, joined.values), backward.close(indices, joined.indices),
            none.dense_shape};
  }

  void differentiate(Node& node) {
    std::vector<Gradient> of_outputs(node.outputs.size());
    for (int i = 0; i < std::ssize(of_outputs); ++i) of_outputs[i] = flowing_into({&node, i});
    if (!is_any_set(of_outputs)) return;
    std::vector<bool> needed;
    needed.reserve(node.inputs.size());
    for (const Output input : node.inputs) needed.push_back(paths_.varies(input));

    FlowContext* context = brings_into_branch(node) ? node.context->outer : node.context;
    GradientContext g(graph_, site_for(node, context), node, std::move(of_outputs), needed);
    try {
      apply_rule(g);
      if (request_.gate && role_of(node) == Role::kOrdinary) gate(g);
      for (int i = 0; i < g.num_inputs(); ++i)
        contribute(node.inputs[i], g.of_inputs()[i], g.site());
    } catch (Error& error) {
      error.blame(node.id, "in the gradient of " + node.describe());
      throw;
    }
  }

  void apply_rule(GradientContext& g) const {
    const Node& node = g.forward();
    const Role role = role_of(node);
    if (request_.is_overridden && request_.is_overridden(node)) {
      request_.override(g);
    } else if (role == Role::kSwitch) {
      apply_switch_rule(g);
    } else if (role == Role::kMerge) {
      apply_merge_rule(g);
    } else if (role == Role::kEnter || role == Role::kNextIteration) {
      pass_gradient(g);
    } else if (node.op->gradient != nullptr) {
      node.op->gradient(g);
    } else {
      fail(Code::kNotFound, "No gradient defined for operation '{}' (op type: {})", node.name,
           node.type());
    }
  }

  void apply_switch_rule(GradientContext& g) const {
    const Node& node = g.forward();
    if (role_of(*node.inputs[1].node) == Role::kLoopCond) {
      g.set(0, g.incoming(1));
    } else if (brings_into_branch(node) && is_within(request_.site.context, node.context)) {
      // Asked for within the branch, a gradient exists only there and needs no other side.
      g.set(0, g.incoming(node.context->taken_if ? 1 : 0));
    } else {
      switch_gradient(g);
    }
  }

  static void apply_merge_rule(GradientContext& g) {
    const Node& node = g.forward();
    for (int i = 0; i < g.num_inputs(); ++i) {
      if (!g.needs(i)) continue;
      const FlowContext* branch = node.inputs[i].node->context;
      if (branch != node.context && is_within(branch, node.context)) {
        g.set(i, g.incoming(0));
      } else {
        merge_gradient(g, i);
      }
    }
  }

  Graph& graph_;
  const GradientRequest& request_;
  Paths paths_;
  Twins twins_;
  std::unordered_map<int64_t, std::vector<Gradient>> parts_;
  std::unordered_map<const FlowContext*, FlowContext*> mirrors_;
};

}  // namespace

std::vector<Gradient> add_gradients(Graph& graph, const GradientRequest& request) {
  require(request.grad_ys.empty() || request.grad_ys.size() == request.ys.size(),
          "{} grad_ys were given for {} ys", request.grad_ys.size(), request.ys.size());
  // The scope names this call's gradients of tensor arrays, so no two calls may share one.
  GradientRequest scoped = request;
  const std::string first = request.site.scope + "call";
  if (const std::string name = graph.unique_name(first); name != first)
    scoped.site.scope = name + "/";
  return Backpropagation(graph, scoped).run();
}

}  // namespace flowstone
