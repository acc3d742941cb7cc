#pragma once

#include <array>
#include <atomic>
#include <span>

#include "plan/plan.h"
#include "runtime/profile.h"

namespace flowstone {

// Times one run, from its construction to its destruction, for the profiles that want it. Only the
// thread that makes the run may use it. Times are nanoseconds on the steady clock.
class Trace {
 public:
  // Sends all runs of the process to `profile`, which must then last as long as the process.
  static void record_process(Profile* profile);
  // Sends this thread's runs to `profile`, but not the runs within them. Null ends either.
  static void record_thread(Profile* profile);
  static bool is_wanted() { return listeners.load(std::memory_order_relaxed) > 0; }
  static int64_t now();

  Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  // Ends the planning. Other plans, those of functions, count towards the kernel that calls them.
  void follow(const Plan& plan);
  bool follows(const Plan& plan) const { return plan_ == &plan; }

  // Times an instruction, or its wait, until the end of the scope. Shapes are read then, from
  // `slots`, or from the plan for a slot that is empty. Only kernels and maps are recorded.
  class Scope {
   public:
    Scope(Trace& trace, const Instruction& instruction, std::span<const Tensor> slots,
          Profile::Activity activity = Profile::Activity::kInstruction);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Trace& trace_;
    const Instruction& instruction_;
    std::span<const Tensor> slots_;
    Profile::Activity activity_;
    int64_t covered_before_;
    int64_t start_;
  };

  // Records an instruction that ran in pieces within another, once they are all done.
  // `nanoseconds` is its share of the time on the clock, not the sum over threads. `shape_of` gives
  // a slot's whole shape. A timeline shows such instructions end to end.
  void add_inner(const Instruction& inner, int64_t nanoseconds,
                 FunctionRef<Shape(int slot)> shape_of);

 private:
  void add(Profile::Activity activity, const Instruction* instruction, int64_t start, int64_t end,
           int64_t nested, FunctionRef<Shape(int slot)> shape_of);
  void add(Profile::Activity activity, int64_t nested);

  static inline std::atomic<int> listeners = 0;

  std::array<Profile*, 2> profiles_;  // the process's and the thread's
  Trace* outer_;                      // the run whose py_func makes this one
  const Plan* plan_ = nullptr;
  int64_t start_;
  int64_t covered_ = 0;  // by the samples so far
  int64_t next_inner_start_ = 0;
  Profile::Sample sample_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
};

}  // namespace flowstone
