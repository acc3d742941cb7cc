#pragma once

#include "graph/node.h"

namespace flowstone {

// The ops that passes over a graph must know by name. Each includes its Ref form.
enum class Role {
  kOrdinary,
  kConstant,
  kVariable,
  kSwitch,
  kMerge,
  kEnter,
  kExit,
  kNextIteration,
  kLoopCond,
  kControlTrigger,
};

Role role_of(const Node& node);

// Marks an Identity whose control inputs only keep TensorFlow from updating a variable while other
// gradients still read it. Plans order reads before writes anyway, and ignore those inputs.
inline constexpr std::string_view kGateAttr = "_gradient_gate";

// The control inputs that a plan must honour.
std::span<Node* const> awaited_by(const Node& node);

// For the Merge at the head of a loop, the position of the input that comes from the previous
// iteration. Otherwise -1.
int back_edge_of(const Node& node);

}  // namespace flowstone
