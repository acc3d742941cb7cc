#pragma once

#include <memory>
#include <span>
#include <vector>

#include "plan/plan.h"
#include "runtime/variable.h"

namespace flowstone {

// The variables that a plan overwrites, if it reads a checkpoint. Otherwise none.
std::vector<int> restored_variables(const Plan& plan);

// Makes a run that restores all or nothing: unless accept() returns, the `restored` variables get
// their old values back. It holds references to those, and copies nothing.
class RestoreGuard {
 public:
  RestoreGuard(const Plan& plan, std::span<const std::shared_ptr<Variable>> variables,
               std::span<const int> restored);
  RestoreGuard(const RestoreGuard&) = delete;
  RestoreGuard& operator=(const RestoreGuard&) = delete;
  ~RestoreGuard();

  // Refuses a value that does not fit its resource variable, which no op in the graph would.
  void accept();

 private:
  struct Kept {
    const Node* node;
    Variable* variable;
    Tensor value;
  };

  std::vector<Kept> kept_;
};

}  // namespace flowstone
