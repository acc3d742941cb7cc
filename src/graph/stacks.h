#pragma once

#include <vector>

#include "graph/node.h"

namespace flowstone {

// Everything that the graph does with one stack.
struct StackUses {
  std::vector<Node*> pushes;
  std::vector<Node*> pops;
  bool is_complete = false;  // the handle goes nowhere that cannot be followed
};

bool is_push(const Node& node);
bool is_pop(const Node& node);
StackUses uses_of_stack(Output handle);

}  // namespace flowstone
