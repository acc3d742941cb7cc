#pragma once

#include <optional>
#include <span>
#include <vector>

#include "plan/plan.h"

namespace flowstone {

// What is fixed about a group of instructions that can run block by block. Reshapes give its values
// different numbers of rows, so blocks are measured in units: each value has whole rows in each.
struct RowLayout {
  struct Value {
    int slot = kNone;
    int64_t rows = 1;   // in a unit
    int64_t bytes = 0;  // likewise
    bool is_input = false;
    bool is_kept = false;    // something after the blocks needs it whole
    bool is_summed = false;  // so does a sum, if that runs after the blocks
  };

  struct Step {
    const Instruction* instruction = nullptr;
    Ids inputs;  // positions in `values`; kNone for what is given whole
    Ids outputs;
    Ids releases;
    int64_t product_rows = 0;  // in a unit, of a kernel's result before its epilogue
    int64_t summed_rows = 0;   // in a unit
    bool is_repeated = false;  // a reshape of what is kept, which is done again on the whole

    bool is_sum() const { return summed_rows > 0; }
  };

  struct Cut {
    int64_t units = 0;  // in all
    int64_t size = 0;   // of a block; the last takes what is left
    int64_t blocks = 0;
    bool has_sums = false;  // whether the sums run within the blocks
  };

  RowLayout(const Plan& plan, std::span<const Instruction> members);

  // Nothing if these inputs are better taken whole, or are wrong.
  std::optional<Cut> cut_for(std::span<const Tensor> slots, int threads) const;

  std::vector<Value> values;
  std::vector<Step> steps;

 private:
  void find_units(const Plan& plan);
  void find_kept();
  void weigh(const Plan& plan);
  int64_t units_in(std::span<const Tensor> slots) const;

  Ids whole_inputs_;
  int64_t least_units_ = 1;   // in a block, for the same bits
  int64_t ideal_units_ = 1;   // in a block, for speed
  int64_t summed_units_ = 0;  // that make whole pieces of every sum
  // Of a unit, in the time that a map takes for a byte.
  int64_t work_ = 0;
  int64_t heaviest_work_ = 0;  // of one step
};

}  // namespace flowstone
