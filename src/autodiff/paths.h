#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "autodiff/gradients.h"

namespace flowstone {

// The part of a graph that lies between the xs and the ys, in the order of backpropagation.
class Paths {
 public:
  // A node, or a whole loop.
  struct Step {
    Node* node = nullptr;
    FlowContext* loop = nullptr;
  };

  explicit Paths(const GradientRequest& request);

  bool varies(Output output) const { return varying_.contains(output.key()); }
  bool is_stopped(Output output) const { return stopped_.contains(output.key()); }

  // What lies directly in a loop, each step after all its consumers. Null stands for the place
  // where the gradient was asked for, together with everything around it.
  const std::vector<Step>& steps_in(const FlowContext* loop) { return steps_[loop]; }

  // The loop to differentiate that holds this context, or null.
  FlowContext* region_of(FlowContext* context) const;

 private:
  std::unordered_set<Node*> find_ancestors(std::vector<std::pair<Output, Node*>>& saved) const;
  std::vector<Node*> find_descendants(const std::unordered_set<Node*>& ancestors);
  void put_in_order(const std::vector<Node*>& nodes);

  const GradientRequest& request_;
  std::unordered_set<int64_t> varying_;
  std::unordered_set<int64_t> stopped_;
  std::unordered_map<const FlowContext*, std::vector<Step>> steps_;
};

}  // namespace flowstone
