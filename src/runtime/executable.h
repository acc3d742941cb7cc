#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "graph/kernel_context.h"
#include "plan/plan.h"
#include "runtime/numerics_check.h"
#include "runtime/variable.h"

namespace flowstone {

class Executor;

// A plan bound to one session's variables, with its maps compiled. Threads may run it at once.
class Executable {
 public:
  // `gpus` are the session's, as in Devices. Only those that the plan uses are started.
  Executable(Plan plan, std::vector<std::shared_ptr<Variable>> variables, std::span<const int> gpus,
             StateStore& store, std::unique_ptr<NumericsCheck::Subject> numerics = nullptr);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  const Plan& plan() const { return plan_; }

  // One result for each fetch; that of a target stays empty.
  void run(std::span<Tensor> feeds, std::span<Tensor> results, Caller& caller);

 private:
  friend class Executor;

  const Backend& backend_of(const Instruction& instruction) const {
    return instruction.gpu == kNone ? cpu_backend() : *gpus_[instruction.gpu];
  }

  Plan plan_;
  std::vector<std::shared_ptr<Variable>> variables_;
  std::vector<const Backend*> gpus_;  // null for one that no instruction uses
  StateStore& store_;
  std::unique_ptr<NumericsCheck::Subject> numerics_;  // null unless they are checked
  std::vector<std::unique_ptr<CompiledMap>> maps_;    // by instruction
  std::vector<int> restored_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Executor>> idle_;
};

}  // namespace flowstone
