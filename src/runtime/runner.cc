#include "runtime/runner.h"

#include <algorithm>

#include "runtime/trace.h"

namespace flowstone {
namespace {

void check_feeds(const Request& request, std::span<const Tensor> feeds) {
  require(feeds.size() == request.feeds.size(), "{} values were given for {} feeds", feeds.size(),
          request.feeds.size());
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const Output fed = request.feeds[i];
    if (feeds[i].dtype() == fed.dtype() && fed.shape().covers(feeds[i].shape())) continue;
    fail(Code::kInvalidArgument, "cannot feed {} of shape {} to '{}', which is {} of shape {}",
         feeds[i].dtype(), feeds[i].shape(), fed.name(), fed.dtype(), fed.shape());
  }
}

}  // namespace

void Runner::run(const Request& request, std::span<Tensor> feeds, std::span<Tensor> results,
                 Caller& caller, Trace* trace) {
  const auto execute = [&](Executable& executable, std::span<Tensor> in, std::span<Tensor> out) {
    if (trace != nullptr) trace->follow(executable.plan());
    executable.run(in, out, caller);
  };
  const Choice choice = choose(request, feeds);
  if (choice.executable) return execute(*choice.executable, feeds, results);

  const Stages& stages = *choice.stages;
  std::vector<Tensor> all(feeds.begin(), feeds.end());
  all.resize(stages.second.feeds.size());
  execute(*choose_stage(stages.first, feeds, {}), feeds, std::span(all).subspan(feeds.size()));
  execute(*choose_stage(stages.second, all, stages.shapes), all, results);
}

std::string Runner::explain(const Request& request, std::span<const Tensor> feeds) {
  const Choice choice = choose(request, feeds);
  if (choice.executable) return choice.executable->plan().to_string();

  // The next elements' shapes cannot be had without taking them.
  const Stages& stages = *choice.stages;
  const std::string first = choose_stage(stages.first, feeds, {})->plan().to_string();
  const std::lock_guard lock(mutex_);
  PlanCache::Entry& entry = entry_for(stages.second, stages.shapes);
  std::shared_ptr<Executable> second = entry.first.executable;
  if (!second) second = make(stages.second, entry.draft, entry.generic_shapes);
  return first + "\n" + second->plan().to_string();
}

Runner::Choice Runner::choose(const Request& request, std::span<const Tensor> feeds) {
  check_feeds(request, feeds);
  const std::lock_guard lock(mutex_);
  PlanCache::Entry& entry = entry_for(request, {});
  // A check of numerics follows values within one plan.
  if (numerics_.stop == nullptr && !entry.stages && !entry.first.executable && !entry.generic) {
    if (std::optional<Stages> stages = planner_.split(request, entry.draft)) {
      entry.stages = std::make_shared<Stages>(std::move(*stages));
      entry.draft = {};
    }
  }
  if (entry.stages) return {.stages = entry.stages};
  return {plans_.choose(
      entry, feeds, [&](const FeedShapes& shapes) { return make(request, entry.draft, shapes); })};
}

std::shared_ptr<Executable> Runner::choose_stage(const Request& stage,
                                                 std::span<const Tensor> feeds,
                                                 std::span<const Shape> element_shapes) {
  const std::lock_guard lock(mutex_);
  PlanCache::Entry& entry = entry_for(stage, element_shapes);
  return plans_.choose(entry, feeds,
                       [&](const FeedShapes& shapes) { return make(stage, entry.draft, shapes); });
}

PlanCache::Entry& Runner::entry_for(const Request& request, std::span<const Shape> element_shapes) {
  if (const int revision = planner_.revision(); revision != revision_) {
    revision_ = revision;
    plans_.clear();
  }
  PlanCache::Entry& entry = plans_.entry_for(request);
  if (std::vector<Shape>& declared = entry.generic_shapes.shapes; declared.empty()) {
    for (const Output feed : request.feeds) declared.push_back(feed.shape());
    // The graph's shapes of the elements may rest on a wrong set_shape.
    std::copy_backward(element_shapes.begin(), element_shapes.end(), declared.end());
  }
  return entry;
}

std::shared_ptr<Executable> Runner::make(const Request& request, Draft& draft,
                                         const FeedShapes& feed_shapes) {
  Plan plan = planner_.plan(request, draft, feed_shapes);
  std::vector<std::shared_ptr<Variable>> variables;
  variables.reserve(plan.variables.size());
  for (const Plan::Variable& variable : plan.variables)
    variables.push_back(storage_.variable_of(*variable.node));
  std::unique_ptr<NumericsCheck::Subject> numerics;
  if (numerics_.stop != nullptr) {
    numerics = std::make_unique<NumericsCheck::Subject>(numerics_);
    numerics->request = request;
  }
  return std::make_shared<Executable>(std::move(plan), std::move(variables),
                                      planner_.devices().gpus, storage_, std::move(numerics));
}

void Runner::forget_plans() {
  const std::lock_guard lock(mutex_);
  plans_.clear();
}

}  // namespace flowstone
