#pragma once

#include <unordered_map>

#include "autodiff/paths.h"

namespace flowstone {

// After a node's name, this makes the scope of the nodes of its gradient.
inline constexpr const char* kGradientScope = "_grad/";

// The gradients of one y for several xs, asked for one at a time, repeat each other's nodes. To
// differentiate them again, one pass through such nodes serves for all. Nodes that a program made
// itself never count, since it may feed one and not the other.
class Twins {
 public:
  Twins(const GradientRequest& request, Paths& paths);

  // The first output that is certain to have the same value and the same derivatives.
  Output first_of(Output output) const;

 private:
  bool is_eligible(const Node& node) const;
  bool are_alike(const Node& a, const Node& b, int depth) const;

  const GradientRequest& request_;
  const Paths& paths_;
  std::unordered_set<const Node*> named_;  // by the request
  std::unordered_map<const Node*, Node*> firsts_;
};

}  // namespace flowstone
