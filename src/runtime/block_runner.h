#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "runtime/row_layout.h"

namespace flowstone {

class Trace;

// Runs one group of instructions block by block, on the slots of one executor.
class BlockRunner {
 public:
  BlockRunner(const Plan& plan, std::span<const Instruction> members,
              std::span<const std::unique_ptr<CompiledMap>> maps, const Backend& backend,
              std::span<Tensor> slots);
  BlockRunner(const BlockRunner&) = delete;
  BlockRunner& operator=(const BlockRunner&) = delete;
  ~BlockRunner();

  // False if the members are to run one by one after all, which also raises any error of theirs.
  // Releases no slot.
  bool run(Trace* trace);
  // Whether the blocks have left this member to be run on the whole.
  bool has_left(int member) const;

 private:
  class Worker;

  bool is_gathered(const RowLayout::Value& value) const;
  Shape whole_shape(int slot, int64_t rows_in_unit) const;
  void allocate_results();
  void finish_sums();
  void report(Trace& trace, int workers, int64_t nanoseconds);

  const Plan& plan_;
  const RowLayout layout_;
  std::span<const std::unique_ptr<CompiledMap>> maps_;
  const Backend& backend_;
  std::span<Tensor> slots_;
  RowLayout::Cut cut_;
  std::vector<Tensor> partial_sums_;  // by step: a row for each piece
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace flowstone
