#pragma once

#include <span>

#include "graph/graph.h"
#include "plan/place.h"
#include "plan/plan.h"

namespace flowstone {

struct PlanOptions {
  Devices devices;
  bool log_device_placement = false;
  // Folding, merging, fusion and plans for particular shapes. Results are the same without.
  bool optimize = true;
};

// Makes the plans of one session. Not thread-safe.
class Planner {
 public:
  Planner(Graph& graph, PlanOptions options) : graph_(graph), options_(std::move(options)) {}

  // The plan holds for all feeds that fit `feed_shapes`.
  Plan plan(const Request& request, std::span<const Shape> feed_shapes);

  // Plans made under another revision may be wrong.
  int revision() const { return graph_.revision() + static_cast<int>(reshaped_.size()); }

 private:
  Graph& graph_;
  PlanOptions options_;
  ReshapedVariables reshaped_;
  std::unordered_set<const Node*> logged_;
};

}  // namespace flowstone
