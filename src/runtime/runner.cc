#include "runtime/runner.h"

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

std::shared_ptr<Executable> Runner::executable_for(const Request& request,
                                                   std::span<const Tensor> feeds) {
  check_feeds(request, feeds);
  const std::lock_guard lock(mutex_);
  if (const int revision = planner_.revision(); revision != revision_) {
    revision_ = revision;
    plans_.clear();
  }
  return plans_.get(request, feeds, [&](std::span<const Shape> feed_shapes) {
    Plan plan = planner_.plan(request, feed_shapes);
    std::vector<std::shared_ptr<Variable>> variables;
    variables.reserve(plan.variables.size());
    for (const Plan::Variable& variable : plan.variables)
      variables.push_back(storage_.variable_of(*variable.node));
    return std::make_shared<Executable>(std::move(plan), std::move(variables), cpu_backend(),
                                        storage_);
  });
}

void Runner::forget_plans() {
  const std::lock_guard lock(mutex_);
  plans_.clear();
}

}  // namespace flowstone
