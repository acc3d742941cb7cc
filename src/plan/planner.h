#pragma once

#include <span>

#include "graph/graph.h"
#include "plan/feed_shapes.h"
#include "plan/folds.h"
#include "plan/place.h"
#include "plan/stages.h"

namespace flowstone {

struct NumericsReport;

struct PlanOptions {
  Devices devices;
  bool log_device_placement = false;
  // Folding, merging, fusion and plans for particular shapes. Results are the same without.
  bool optimize = true;
  // Checks every op for NaN and infinity, and is told of a fault. It needs `optimize` off.
  void (*on_bad_numerics)(const NumericsReport&) = nullptr;
};

// The work on a request that holds for all shapes.
struct Draft {
  int graph_revision = kNone;  // kNone before any
  Subgraph subgraph;
  Folds folds;
};

// Makes the plans of one session. Not thread-safe.
class Planner {
 public:
  Planner(Graph& graph, PlanOptions options) : graph_(graph), options_(std::move(options)) {}

  // Both bring the request's draft up to date. The plan holds for all feeds that fit the shapes.
  std::optional<Stages> split(const Request& request, Draft& draft);
  Plan plan(const Request& request, Draft& draft, const FeedShapes& feed_shapes);

  const Devices& devices() const { return options_.devices; }

  // Plans made under another revision may be wrong.
  int revision() const { return graph_.revision() + static_cast<int>(reshaped_.size()); }

 private:
  void update(const Request& request, Draft& draft);

  Graph& graph_;
  PlanOptions options_;
  ReshapedVariables reshaped_;
  std::unordered_set<const Node*> logged_;
};

}  // namespace flowstone
