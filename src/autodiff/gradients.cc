#include "autodiff/gradients.h"

#include <algorithm>
#include <queue>
#include <unordered_set>

#include "autodiff/accumulate.h"
#include "autodiff/branches.h"
#include "graph/graph.h"
#include "graph/op.h"
#include "graph/roles.h"

namespace flowstone {
namespace {

bool carries_gradient(Output x) {
  const DType dtype = gradient_dtype(x);
  return is_floating(dtype) || is_complex(dtype) || dtype == DType::kVariant;
}

class Backpropagation {
 public:
  Backpropagation(Graph& graph, const GradientRequest& request)
      : graph_(graph), request_(request) {}

  std::vector<Gradient> run() {
    find_paths();
    for (std::size_t i = 0; i < request_.ys.size(); ++i) seed(i);
    for (Node* node : reverse_order()) differentiate(*node);
    std::vector<Gradient> results;
    results.reserve(request_.xs.size());
    for (const Output x : request_.xs) results.push_back(total(x));
    return results;
  }

 private:
  bool varies(Output output) const { return varying_.contains(output.key()); }

  // Finds the tensors that depend on an x and on which a y depends.
  void find_paths() {
    std::unordered_set<int64_t> stopped;
    for (const Output output : request_.stop) stopped.insert(output.key());
    std::unordered_set<const Node*> ancestors;
    std::vector<Output> stack = request_.ys;
    while (!stack.empty()) {
      const Output output = stack.back();
      stack.pop_back();
      if (!carries_gradient(output) || stopped.contains(output.key())) continue;
      if (ancestors.insert(output.node).second) {
        stack.insert(stack.end(), output.node->inputs.begin(), output.node->inputs.end());
      }
    }
    stack = request_.xs;
    while (!stack.empty()) {
      const Output output = stack.back();
      stack.pop_back();
      if (!carries_gradient(output) || !varying_.insert(output.key()).second) continue;
      for (Node* consumer : output.node->consumers) {
        if (!ancestors.contains(consumer) || pending_.contains(consumer)) continue;
        if (std::count(consumer->inputs.begin(), consumer->inputs.end(), output) == 0) continue;
        pending_[consumer] = 0;
        for (int i = 0; i < std::ssize(consumer->outputs); ++i) {
          if (!stopped.contains(Output{consumer, i}.key())) stack.push_back({consumer, i});
        }
      }
    }
    stopped_ = std::move(stopped);
  }

  // Each node after all its consumers, and otherwise the newest first.
  std::vector<Node*> reverse_order() {
    const auto for_each_producer = [&](Node* node, auto visit) {
      for (const Output input : node->inputs) {
        const auto found = pending_.find(input.node);
        if (found != pending_.end()) visit(*found);
      }
    };
    for (auto& entry : pending_)
      for_each_producer(entry.first, [](auto& producer) { ++producer.second; });
    std::priority_queue<int> ready;
    for (const auto& [node, consumers] : pending_) {
      if (consumers == 0) ready.push(node->id);
    }
    std::vector<Node*> order;
    while (!ready.empty()) {
      order.push_back(&graph_.node(ready.top()));
      ready.pop();
      for_each_producer(order.back(), [&](auto& producer) {
        if (--producer.second == 0) ready.push(producer.first->id);
      });
    }
    if (order.size() != pending_.size())
      fail(Code::kUnimplemented, "gradients through while loops are not supported");
    return order;
  }

  // Where the gradients of a context's nodes are built.
  FlowContext* mirror(FlowContext* forward) {
    FlowContext* base = request_.site.context;
    if (is_within(base, forward)) return base;
    if (is_within(forward, base)) return forward;
    FlowContext*& known = mirrors_[forward];
    if (known != nullptr) return known;
    Builder outside(graph_, request_.site);
    outside.site().context = mirror(forward->outer);
    const Term predicate = outside.op("Identity", {outside.term(forward->predicate)});
    const Term side = outside.outputs("Switch", {predicate, predicate})[forward->taken_if ? 1 : 0];
    return known = &graph_.add_context({.outer = outside.site().context,
                                        .name = forward->name,
                                        .predicate = predicate,
                                        .taken_if = forward->taken_if,
                                        .pivot = outside.op("Identity", {side}).node});
  }

  Site site_for(const Node& node, FlowContext* forward_context) {
    Site site = request_.site;
    site.scope += node.name + "_grad/";
    site.context = mirror(forward_context);
    if (!node.origin.empty()) site.origin = node.origin;
    if (request_.colocate) site.device = node.device;
    return site;
  }

  void seed(std::size_t i) {
    const Output y = request_.ys[i];
    if (!varies(y) && !stopped_.contains(y.key())) return;
    Gradient gradient = request_.grad_ys.empty() ? Gradient() : request_.grad_ys[i];
    Builder builder(graph_, site_for(*y.node, y.node->context));
    builder.site().scope = request_.site.scope;
    if (!gradient) {
      const Term shape = shape_of(builder.term(y));
      gradient.values =
          builder.op("Fill", {shape, builder.constant(Tensor::scalar(gradient_dtype(y), 1))});
    }
    contribute(y, gradient, builder.site());
  }

  void contribute(Output x, Gradient gradient, const Site& site) {
    if (gradient.values.dtype() != gradient_dtype(x)) {
      throw TypeError(text("the gradient of '{}' must be {}, but is {}", x.name(),
                           gradient_dtype(x), gradient.values.dtype()));
    }
    if (!gradient.is_sparse()) {
      require(gradient.values.shape().is_compatible_with(gradient_shape(x)),
              "the gradient of '{}' must have shape {}, but has shape {}", x.name(),
              gradient_shape(x), gradient.values.shape());
      graph_.refine_shape(gradient.values, gradient_shape(x));
    }
    // A gradient for a tensor of a branch must be dead when that branch is not taken.
    Site inside = site;
    inside.context = mirror(x.node->context);
    if (is_within(inside.context, site.context)) {
      for (Output* part : {&gradient.values, &gradient.indices, &gradient.dense_shape}) {
        if (*part) *part = capture(graph_, *part, inside);
      }
    }
    parts_[x.key()].push_back(gradient);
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

  void differentiate(Node& node) {
    std::vector<Gradient> of_outputs(node.outputs.size());
    for (int i = 0; i < std::ssize(of_outputs); ++i) {
      if (!stopped_.contains(Output{&node, i}.key())) of_outputs[i] = total({&node, i});
    }
    if (std::none_of(of_outputs.begin(), of_outputs.end(),
                     [](const Gradient& g) { return static_cast<bool>(g); }))
      return;
    std::vector<bool> needed;
    needed.reserve(node.inputs.size());
    for (const Output input : node.inputs) needed.push_back(varies(input));

    FlowContext* context = brings_into_branch(node) ? node.context->outer : node.context;
    GradientContext g(graph_, site_for(node, context), node, std::move(of_outputs), needed);
    try {
      apply_rule(g);
      for (int i = 0; i < g.num_inputs(); ++i) {
        if (needed[i] && g.of_inputs()[i]) contribute(node.inputs[i], g.of_inputs()[i], g.site());
      }
    } catch (Error& error) {
      error.blame(node.id, "in the gradient of " + node.describe());
      throw;
    }
  }

  static bool brings_into_branch(const Node& node) {
    return role_of(node) == Role::kSwitch && node.context != nullptr && !node.context->is_loop() &&
           node.inputs[1] == node.context->predicate;
  }

  void apply_rule(GradientContext& g) {
    const Node& node = g.forward();
    const Role role = role_of(node);
    if (request_.is_overridden && request_.is_overridden(node)) {
      request_.override(g);
    } else if (role == Role::kSwitch) {
      // Asked for within the branch, a gradient exists only there and needs no other side.
      if (brings_into_branch(node) && is_within(request_.site.context, node.context)) {
        g.set(0, g.incoming(node.context->taken_if ? 1 : 0));
      } else {
        switch_gradient(g);
      }
    } else if (role == Role::kMerge) {
      for (int i = 0; i < g.num_inputs(); ++i) {
        if (!g.needs(i)) continue;
        const FlowContext* branch = node.inputs[i].node->context;
        if (branch != node.context && is_within(branch, node.context)) {
          g.set(i, g.incoming(0));
        } else {
          merge_gradient(g, i);
        }
      }
    } else if (node.op->gradient != nullptr) {
      node.op->gradient(g);
    } else {
      fail(Code::kNotFound, "No gradient defined for operation '{}' (op type: {})", node.name,
           node.type());
    }
  }

  Graph& graph_;
  const GradientRequest& request_;
  std::unordered_set<int64_t> varying_;
  std::unordered_set<int64_t> stopped_;
  std::unordered_map<Node*, int> pending_;  // the nodes on a path, with their consumers on one
  std::unordered_map<int64_t, std::vector<Gradient>> parts_;
  std::unordered_map<const FlowContext*, FlowContext*> mirrors_;
};

}  // namespace

std::vector<Gradient> add_gradients(Graph& graph, const GradientRequest& request) {
  require(request.grad_ys.empty() || request.grad_ys.size() == request.ys.size(),
          "{} grad_ys were given for {} ys", request.grad_ys.size(), request.ys.size());
  return Backpropagation(graph, request).run();
}

}  // namespace flowstone
