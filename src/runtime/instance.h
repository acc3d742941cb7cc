#pragma once

#include "graph/function.h"
#include "runtime/node_states.h"
#include "runtime/runner.h"

namespace flowstone {

// A function within a session. It has its own random counters, and the session's variables and
// shared states. It must not outlive the session.
class Instance final : public Callable, private Storage {
 public:
  Instance(std::shared_ptr<const Function> function, const PlanOptions& options, Storage& session);

  std::vector<Tensor> call(std::vector<Tensor> arguments, Caller& caller) override;

 private:
  Handle state_of(const Node& node, FunctionRef<Handle()> make) override;
  std::shared_ptr<Callable> instantiate(std::shared_ptr<const Function> function) override;
  std::shared_ptr<Variable> variable_of(const Node& node) override;

  std::shared_ptr<const Function> function_;
  Storage& session_;
  Request request_;
  NodeStates states_;
  Runner runner_;
};

}  // namespace flowstone
