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
  Runner(Graph& graph, const PlanOptions& options, Storage& storage, bool is_function = false)
      : storage_(storage),
        planner_(graph, options),
        plans_(options.optimize),
        numerics_{.stop = options.on_bad_numerics, .graph = &graph, .is_function = is_function} {}

  // Both check the feeds. Thread-safe.
  void run(const Request& request, std::span<Tensor> feeds, std::span<Tensor> results,
           Caller& caller, Trace* trace = nullptr);
  std::string explain(const Request& request, std::span<const Tensor> feeds);
  void forget_plans();

 private:
  // One of the two.
  struct Choice {
    std::shared_ptr<Executable> executable;
    std::shared_ptr<const Stages> stages;
  };

  Choice choose(const Request& request, std::span<const Tensor> feeds);
  std::shared_ptr<Executable> choose_stage(const Request& stage, std::span<const Tensor> feeds,
                                           std::span<const Shape> element_shapes);
  // These need the mutex.
  PlanCache::Entry& entry_for(const Request& request, std::span<const Shape> element_shapes);
  std::shared_ptr<Executable> make(const Request& request, Draft& draft,
                                   const FeedShapes& feed_shapes);

  Storage& storage_;
  std::mutex mutex_;
  Planner planner_;
  PlanCache plans_;
  NumericsCheck::Subject numerics_;
  int revision_ = 0;
};

}  // namespace flowstone
