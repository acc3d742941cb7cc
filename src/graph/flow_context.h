#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "graph/builder.h"

namespace flowstone {

// Gradients recurse on contexts within contexts, and comparing two guards costs their depth.
constexpr int kDeepestNesting = 2000;

// One branch of a cond, or a loop. It only guides the building of nodes: what runs is decided by
// the Switch, Merge, Enter, Exit and NextIteration nodes themselves.
struct FlowContext {
  enum class Kind { kBranch, kLoop };

  Kind kind = Kind::kBranch;
  FlowContext* outer = nullptr;
  std::string name;
  Output predicate;
  bool taken_if = true;          // the predicate's value in this branch
  int parallel_iterations = 10;  // kept for TensorFlow; flowstone runs iterations in order
  // Runs exactly when the context does. Nodes that nothing else ties to the context wait for it.
  Node* pivot = nullptr;
  // Outer tensors, by key, as they are seen inside.
  std::unordered_map<int64_t, Output> captured;

  // For a context of a loop's gradient: the one whose iterations it retraces.
  const FlowContext* forward = nullptr;
  // For such a loop: gives a tensor of the forward loop, or of a branch in it, as it was in the
  // iteration being retraced.
  std::function<Output(Output value, const Site& user)> recall;

  bool is_loop() const { return kind == Kind::kLoop; }
};

// Whether `inner` is `outer` or lies within it. Null is the graph's top level.
bool is_within(const FlowContext* inner, const FlowContext* outer);

// The innermost loop around a context, which may be that context itself.
FlowContext* loop_of(FlowContext* context);

// Whether the node brings an outer tensor into every iteration of a loop.
bool is_loop_invariant(const Node& node);

// Whether the node is a Switch that brings an outer tensor into its branch.
bool brings_into_branch(const Node& node);

// Captures the inputs of a node-to-be, and returns the site with the control inputs it needs.
Site enter_context(Graph& graph, const std::string& name, std::vector<Output>& inputs,
                   const Site& site);

// `value` as the site's context sees it. Nodes that bring it in are named under the site's scope.
Output capture(Graph& graph, Output value, const Site& site);

}  // namespace flowstone
