#pragma once

#include <string>
#include <unordered_map>

#include "graph/builder.h"

namespace flowstone {

// One branch of a cond, or a loop. It only guides the building of nodes: what runs is decided by
// the Switch, Merge, Enter, Exit and NextIteration nodes themselves.
struct FlowContext {
  enum class Kind { kBranch, kLoop };

  Kind kind = Kind::kBranch;
  FlowContext* outer = nullptr;
  std::string name;
  Output predicate;
  bool taken_if = true;  // the predicate's value in this branch
  // Runs exactly when the context does. Nodes that nothing else ties to the context wait for it.
  Node* pivot = nullptr;
  // Outer tensors, by key, as they are seen inside.
  std::unordered_map<int64_t, Output> captured;
};

// Whether `inner` is `outer` or lies within it. Null is the graph's top level.
bool is_within(const FlowContext* inner, const FlowContext* outer);

// `value` as the site's context sees it. Nodes that bring it in are named under the site's scope.
Output capture(Graph& graph, Output value, const Site& site);

}  // namespace flowstone
