#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/function_ref.h"
#include "plan/planner.h"
#include "runtime/executable.h"

namespace flowstone {

// Decides which shapes get plans of their own, and which plans are kept. A request's first shapes
// always do. Others share one generic plan, which assumes only what has held so far, until
// a plan of their own would have saved what it costs to make. For a large step that is so from the
// start. Not thread-safe.
class PlanCache {
 public:
  using Make = FunctionRef<std::shared_ptr<Executable>(const FeedShapes&)>;

  // What is known of one combination of fed shapes.
  struct Variant {
    FeedShapes shapes;
    std::shared_ptr<Executable> executable;
    double saving = 0;  // that a plan of its own would have brought, in nanoseconds
    std::size_t bytes = 0;
    int64_t saving_since = 0;
    int64_t last_used = 0;
  };

  // Estimates from the latest plan, with times in nanoseconds. They are not measured, so that a
  // program always gets the same plans.
  struct Costs {
    double planning = 0;
    double saving_per_run = 0;
    double saving_per_fed_element = 0;
    std::size_t bytes = 0;
  };

  // All that is kept for one request.
  struct Entry {
    Draft draft;
    std::shared_ptr<const Stages> stages;
    FeedShapes generic_shapes;  // at first, those that the feeds declare
    std::shared_ptr<Executable> generic;
    Variant first;
    // The latest plan that paid within one run. Its shapes may never come again.
    Variant passing;
    std::unordered_map<std::size_t, Variant> others;  // by a hash of the shapes
    Costs costs;
    std::size_t latest_hash = 0;  // of the last run's shapes; 0 for the first ones
    int64_t last_used = 0;
  };

  explicit PlanCache(bool specialize) : specialize_(specialize) {}

  // Empty if the request is new. It is valid until the next call.
  Entry& entry_for(const Request& request);
  std::shared_ptr<Executable> choose(Entry& entry, std::span<const Tensor> feeds, Make make);
  void clear() { entries_.clear(); }

 private:
  struct Hash {
    std::size_t operator()(const Request& request) const;
  };

  std::shared_ptr<Executable> choose_among_others(Entry& entry, std::span<const Tensor> feeds,
                                                  Make make);
  bool make_room(std::size_t bytes, int64_t idle_since);

  bool specialize_;
  std::unordered_map<Request, Entry, Hash> entries_;
  int64_t clock_ = 0;
};

}  // namespace flowstone
