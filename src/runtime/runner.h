#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "plan/planner.h"
#include "runtime/plan_cache.h"

namespace flowstone {

// What a runner's plans are bound to.
class Storage : public StateStore {
 public:
  virtual std::shared_ptr<Variable> variable_of(const Node& node) = 0;
};

// Makes and keeps the plans of one graph: a session's own, or a function's body.
class Runner {
 public:
  Runner(Graph& graph, const PlanOptions& options, Storage& storage)
      : storage_(storage), planner_(graph, options), plans_(options.optimize) {}

  // Checks the feeds. Thread-safe.
  std::shared_ptr<Executable> executable_for(const Request& request, std::span<const Tensor> feeds);
  void forget_plans();

 private:
  Storage& storage_;
  std::mutex mutex_;
  Planner planner_;
  PlanCache plans_;
  int revision_ = 0;
};

}  // namespace flowstone
