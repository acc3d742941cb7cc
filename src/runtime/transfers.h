#pragma once

#include <span>
#include <vector>

#include "backend/backend.h"
#include "plan/plan.h"

namespace flowstone {

// What one executor keeps because its session has GPUs: the copies of its slots in other memories,
// and the instructions whose checks a GPU has yet to answer.
class Transfers {
 public:
  // `gpus` has a back end for each one that the plan uses.
  Transfers(const Plan& plan, std::span<Tensor> slots, std::span<const Backend* const> gpus);

  // The slot's value on the host. It is downloaded once, after the checks have been settled.
  Tensor& on_host(int slot);
  // Points `inputs` at the values or copies that the instruction is to work on.
  void gather_inputs(int at, std::span<Tensor*> inputs);
  // From now on, this input of the instruction is downloaded for its shape rule.
  void keep_on_host(int at, int input) { routes_[at][input] = Route::kHost; }
  // For slots whose values are gone or replaced.
  void forget(const Ids& slots) {
    for (const int slot : slots) copies_[slot].clear();
  }

  // Call after each instruction.
  void note_checks(const Instruction& instruction);
  // A failed check, and the instruction that left it.
  struct Failure {
    const Instruction* instruction;
    Error error;
  };
  // Throws a Failure. Afterwards no check is left in either case.
  void settle();
  // Drops the checks of a run that has failed otherwise.
  void abandon() noexcept;
  // Ends a run: drops the copies, and starts the queued work.
  void finish();
  void wait() const;

 private:
  enum class Route : char {
    kHost,
    kDevice,    // if it is large or on another GPU; small operands travel with a launch
    kIndices,   // a kernel may read or check them on the host, so they leave only another GPU
    kAnywhere,  // nothing reads the elements
  };

  Route route_of(const Instruction& instruction, int input) const;
  Tensor* find_copy(int slot, Device* device);
  Tensor& copy_on(int slot, Device* device);

  const Plan& plan_;
  std::span<Tensor> slots_;
  std::span<const Backend* const> gpus_;
  std::vector<SmallVector<Route, 4>> routes_;  // by instruction and input
  std::vector<std::vector<Tensor>> copies_;    // by slot
  std::vector<int> copied_constants_;
  std::vector<std::vector<const Instruction*>> unsettled_;  // by GPU and check
};

}  // namespace flowstone
