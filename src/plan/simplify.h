#pragma once

#include <unordered_map>

#include "plan/folds.h"
#include "plan/symbols.h"

namespace flowstone {

// Appends nodes to a plan. On the way it folds those whose inputs are constant, drops those that
// change nothing, and merges duplicates.
class Simplifier {
 public:
  Simplifier(Plan& plan, Folds& folds, bool optimize)
      : plan_(plan), folds_(folds), symbols_(plan), optimize_(optimize) {}

  int add_slot(TensorInfo info, int variable = kNone);
  int add_constant(const Tensor& value);
  void name_feeds(const FeedShapes& feeds) { symbols_.name_feeds(feeds); }

  // Takes a kernel instruction without outputs, and returns the slots that hold its results.
  Ids add(Instruction instruction);

  // Makes sure that a slot is computed, for the errors that may raise.
  void require_slot(int slot);

 private:
  int producer_at(int slot) const {
    return slot != kNone && slot < std::ssize(producers_) ? producers_[slot] : kNone;
  }
  Ids append(Instruction instruction, std::vector<TensorInfo> outputs);
  const Instruction* find_duplicate(const Instruction& instruction, std::size_t hash) const;

  // In simplify_symbolic.cc. `rewrite` gives the slot that holds the result already, or kNone.
  int rewrite(Instruction& instruction);
  void settle_slice(Instruction& slice);
  void settle_unbroadcast(Instruction& reshape, const Dims& target);
  void set_if_numbers(int& slot, const Dims& elements);
  const Instruction* producer_of(int slot, std::string_view type) const;

  Plan& plan_;
  Folds& folds_;
  Symbols symbols_;
  bool optimize_;
  std::unordered_multimap<std::size_t, int> constants_;
  std::unordered_multimap<std::size_t, int> pure_instructions_;
  std::vector<int> producers_;  // by slot
};

}  // namespace flowstone
