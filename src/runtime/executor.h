#pragma once

#include <forward_list>
#include <span>
#include <vector>

#include "runtime/block_runner.h"
#include "runtime/claim.h"
#include "runtime/executable.h"
#include "runtime/preparation.h"
#include "runtime/transfers.h"

namespace flowstone {

// Steps through a plan. It owns all that one run changes, and is kept for the next.
class Executor {
 public:
  explicit Executor(const Executable& executable);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  void run(std::span<Tensor> feeds, std::span<Tensor> results, Caller& caller);

 private:
  struct State {
    const Backend* backend = nullptr;
    Device* device = nullptr;
    SmallVector<Tensor*, 4> inputs;
    SmallVector<Tensor*, 2> outputs;
    SmallVector<Tensor*, 2> dying;  // inputs that nothing later needs
    SmallVector<Variable*, 3> locks;
    Preparation preparation;
    KernelCache cache;
    std::unique_ptr<BlockRunner> blocks;
    std::vector<const Tensor*> weights;  // of a kRepeat: those that its loop does not change
    bool is_done = false;  // before its turn: in blocks of rows, or while an earlier one waited
  };

  void execute();
  // For what does not jump. False if a kernel has to wait.
  bool step(int at, bool is_early);
  bool traced_step(int at, bool is_early);
  bool timed_step(int at, bool is_early);
  bool checked_step(int at, bool is_early);
  void run_blocks(int at);
  void settle(const Instruction& instruction, Handle attempt);
  void keep_claims();
  void wait_at(int at);
  bool run_early(const std::vector<int>& prerequisites, int waiting);
  void blame(const Instruction& instruction, Error& error);
  void run_kernel(const Instruction& instruction, State& state);
  void run_product(const Instruction& instruction, State& state, bool in_place);
  void run_writer(const Instruction& instruction, State& state);
  void run_map(const Instruction& instruction, State& state, const CompiledMap& map, bool in_place);
  void blame_within(const Instruction& map, Error& error);
  void read_variable(const Instruction& instruction);
  void branch(const Instruction& instruction);
  void merge(const Instruction& instruction);
  void pass_values(const Instruction& instruction);
  void release(const Instruction& instruction);
  const Tensor& value_in(int slot) const;
  const Tensor& host_value_in(int slot);
  void collect(std::span<Tensor> results);

  // In executor_devices.cc.
  void run_with_devices(std::span<Tensor> results);
  bool step_with_devices(int at, bool is_early);
  void prepare(const Instruction& instruction, State& state);
  void write_across_devices(const Instruction& instruction, State& state);
  bool reads_device(std::span<const Instruction> members) const;

  const Executable& executable_;
  const Plan& plan_;
  Caller* caller_ = nullptr;
  Trace* trace_ = nullptr;  // null unless this run is profiled
  bool is_plain_ = true;    // not profiled, not checked and without GPUs
  std::vector<Tensor> slots_;
  std::vector<char> flags_;
  // The latest comes first, and goes after any attempt in `states_`, so elements return in order.
  std::forward_list<std::shared_ptr<Claim>> claims_;
  std::vector<State> states_;
  std::vector<Tensor> in_transit_;
  std::unique_ptr<Transfers> transfers_;     // null unless the session has GPUs
  std::unique_ptr<NumericsCheck> numerics_;  // null unless they are checked
};

}  // namespace flowstone
