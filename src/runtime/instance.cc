#include "runtime/instance.h"

#include "core/denormals.h"

namespace flowstone {

Instance::Instance(std::shared_ptr<const Function> function, const PlanOptions& options,
                   Storage& session)
    : function_(std::move(function)),
      session_(session),
      runner_(*function_->body, options, *this, /*is_function=*/true) {
  request_.feeds.append(function_->arguments);
  request_.fetches.append(function_->results);
  for (Node* target : function_->targets) request_.fetches.push_back({target, Request::kTarget});
}

std::vector<Tensor> Instance::call(std::vector<Tensor> arguments, Caller& caller) {
  std::vector<Tensor> results(request_.fetches.size());
  const DenormalMode flushed(true);
  try {
    runner_.run(request_, arguments, results, caller);
  } catch (const Error& error) {
    // The message keeps the inner node, but its id means nothing in the caller's graph.
    throw Error(error.code(), error.what());
  }
  results.resize(function_->results.size());
  return results;
}

Handle Instance::state_of(const Node& node, FunctionRef<Handle()> make) {
  return shared_key(node).empty() ? states_.get(node, make) : session_.state_of(node, make);
}

std::shared_ptr<Callable> Instance::instantiate(std::shared_ptr<const Function> function) {
  return session_.instantiate(std::move(function));
}

std::shared_ptr<Variable> Instance::variable_of(const Node& node) {
  return session_.variable_of(node);
}

}  // namespace flowstone
