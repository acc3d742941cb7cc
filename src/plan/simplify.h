#pragma once

#include <unordered_map>

#include "plan/folds.h"
#include "plan/plan.h"

namespace flowstone {

// Appends nodes to a plan. On the way it folds those whose inputs are constant, drops those that
// change nothing, and merges duplicates.
class Simplifier {
 public:
  Simplifier(Plan& plan, Folds& folds, bool optimize)
      : plan_(plan), folds_(folds), optimize_(optimize) {}

  int add_slot(TensorInfo info, int variable = kNone);
  int add_constant(const Tensor& value);

  // Takes a kernel instruction without outputs, and returns the slots that hold its results.
  Ids add(Instruction instruction);

  // Makes sure that a slot is computed, for the errors that may raise.
  void require_slot(int slot);

 private:
  Ids append(Instruction instruction, std::vector<TensorInfo> outputs);
  const Instruction* find_duplicate(const Instruction& instruction, std::size_t hash) const;

  Plan& plan_;
  Folds& folds_;
  bool optimize_;
  std::unordered_multimap<std::size_t, int> constants_;
  std::unordered_multimap<std::size_t, int> pure_instructions_;
  std::unordered_map<int, int> producers_;
};

}  // namespace flowstone
