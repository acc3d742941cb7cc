#pragma once

#include "plan/plan.h"

// What passes that edit a plan's instructions have in common.

namespace flowstone {

// Who makes each slot and how often it is used, as the plan stood when this was made.
class Uses {
 public:
  explicit Uses(const Plan& plan);

  // kNone for what is fed or constant.
  int producer(int slot) const { return slot < std::ssize(producers_) ? producers_[slot] : kNone; }
  // A fetch counts as a use.
  int count(int slot) const { return counts_[slot]; }

 private:
  std::vector<int> producers_;
  std::vector<int> counts_;
};

// Whether a product sums over the many rows of both operands, as the gradient of a narrow layer's
// weights does. It is best left where those rows are in cache, and without an epilogue.
bool sums_over_rows(const Plan& plan, const Instruction& product);

int add_slot(Plan& plan, TensorInfo info);
int add_constant(Plan& plan, const Tensor& value);

// Sets a map's inputs to what its calls take from outside.
void list_inputs(Instruction& map);

// New instructions, each with the position of the one that it goes before.
using Insertions = std::vector<std::pair<int, Instruction>>;
// Moves them into the plan.
void insert_all(Plan& plan, Insertions& insertions);

// Takes the instruction, and leaves a gap for erase_vacated so that positions hold until then.
Instruction vacate(Instruction& instruction);
void erase_vacated(Plan& plan);

}  // namespace flowstone
