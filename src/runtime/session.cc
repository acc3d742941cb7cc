#include "runtime/session.h"

#include "core/allocator.h"
#include "core/denormals.h"
#include "core/thread_pool.h"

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

Session::Session(std::shared_ptr<Graph> graph, SessionOptions options)
    : graph_(std::move(graph)),
      options_(options),
      planner_(*graph_, options.plans),
      plans_(options.plans.optimize) {}

Session::~Session() { close(); }

void Session::run(const Request& request, std::span<Tensor> feeds, std::span<Tensor> results,
                  RunOptions options) {
  require(results.size() == request.fetches.size(), "there is room for {} of {} results",
          results.size(), request.fetches.size());
  if (options.timeout_ms <= 0) options.timeout_ms = options_.timeout_ms;
  const ThreadLimit threads(options_.threads);
  const DenormalMode flushed(true);
  const std::shared_ptr<Executable> executable = executable_for(request, feeds);
  RunControl control(options, is_closed_);
  executable->run(feeds, results, control);
}

std::string Session::explain(const Request& request, std::span<const Tensor> feeds) {
  return executable_for(request, feeds)->plan().to_string();
}

std::shared_ptr<Executable> Session::executable_for(const Request& request,
                                                    std::span<const Tensor> feeds) {
  check_feeds(request, feeds);
  const std::lock_guard lock(mutex_);
  if (is_closed_) fail(Code::kCancelled, "the session was closed");
  if (std::exchange(plans_revision_, planner_.revision()) != planner_.revision()) plans_.clear();
  return plans_.get(request, feeds, [&](std::span<const Shape> feed_shapes) {
    Plan plan = planner_.plan(request, feed_shapes);
    std::vector<std::shared_ptr<Variable>> variables;
    variables.reserve(plan.variables.size());
    for (const Plan::Variable& variable : plan.variables)
      variables.push_back(variable_of(*variable.node));
    return std::make_shared<Executable>(std::move(plan), std::move(variables), cpu_backend(),
                                        static_cast<StateStore&>(*this));
  });
}

std::shared_ptr<Variable> Session::variable_of(const Node& node) {
  const std::string& shared_name = node.attr("shared_name").as_string();
  const std::string& name = shared_name.empty() ? node.name : shared_name;
  std::shared_ptr<Variable>& variable =
      variables_[node.attr("container").as_string() + '\0' + name];
  if (!variable) variable = std::make_shared<Variable>();
  return variable;
}

Handle Session::state_of(const Node& node, FunctionRef<Handle()> make) {
  const std::lock_guard lock(mutex_);
  Handle& state = states_[&node];
  if (!state) state = make();
  return state;
}

void Session::close() {
  if (is_closed_.exchange(true)) return;
  const std::lock_guard lock(mutex_);
  plans_.clear();
  variables_.clear();
  states_.clear();
  release_unused_memory();
}

}  // namespace flowstone
