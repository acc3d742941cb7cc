#include "runtime/session.h"

#include "core/allocator.h"
#include "core/denormals.h"
#include "core/out_of_memory.h"
#include "core/thread_pool.h"
#include "runtime/instance.h"
#include "runtime/trace.h"

namespace flowstone {

Session::Session(std::shared_ptr<Graph> graph, const SessionOptions& options)
    : graph_(std::move(graph)), options_(options), runner_(*graph_, options.plans, *this) {}

Session::~Session() {
  is_closed_ = true;
  free_state();
}

void Session::run(const Request& request, std::span<Tensor> feeds, std::span<Tensor> results,
                  RunOptions options) {
  require(results.size() == request.fetches.size(), "there is room for {} of {} results",
          results.size(), request.fetches.size());
  if (is_closed_) fail_as_closed();
  if (options.timeout_ms <= 0) options.timeout_ms = options_.timeout_ms;
  const ThreadLimit threads(options_.threads);
  const DenormalMode flushed(true);
  const std::unique_ptr<Trace> trace = Trace::is_wanted() ? std::make_unique<Trace>() : nullptr;
  RunControl control(options, is_closed_, trace.get());
  reporting_lack_of_memory([&] { runner_.run(request, feeds, results, control, trace.get()); });
}

std::string Session::explain(const Request& request, std::span<const Tensor> feeds) {
  return runner_.explain(request, feeds);
}

std::shared_ptr<Variable> Session::variable_of(const Node& node) {
  const std::string& shared_name = node.attr("shared_name").as_string();
  const std::string& name = shared_name.empty() ? node.name : shared_name;
  const std::lock_guard lock(variables_mutex_);
  if (!variables_) fail_as_closed();
  std::shared_ptr<Variable>& variable =
      (*variables_)[node.attr("container").as_string() + '\0' + name];
  if (!variable) variable = std::make_shared<Variable>();
  return variable;
}

Handle Session::state_of(const Node& node, FunctionRef<Handle()> make) {
  return states_.get(node, make);
}

std::shared_ptr<Callable> Session::instantiate(std::shared_ptr<const Function> function) {
  PlanOptions options = options_.plans;
  options.log_device_placement = false;
  options.devices.keeps_to_host = true;
  return std::make_shared<Instance>(std::move(function), options, static_cast<Storage&>(*this));
}

void Session::close() {
  if (!is_closed_.exchange(true)) free_state();
}

void Session::free_state() {
  runner_.forget_plans();
  states_.close();
  const std::lock_guard lock(variables_mutex_);
  variables_.reset();
  release_unused_memory();
}

}  // namespace flowstone
