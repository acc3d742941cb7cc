#pragma once

#include <map>

#include "plan/plan.h"

namespace flowstone {

// Where TensorFlow passes dead tensors around, a plan has flags: one for each side of a branch. A
// value's guard is the flag that is set exactly when the value is alive. This makes the flags, and
// knows which imply which.
class Guards {
 public:
  static constexpr int kNever = 1;  // the guard of what is known to be dead

  explicit Guards(Plan& plan);

  // The guards of the false and the true side. Under `guard`, `predicate` is alive.
  std::array<int, 2> branch(const Node& node, int predicate, int guard, int frame);
  int both(int a, int b, int frame);
  bool implies(int a, int b) const;
  // The guard that is set when one of `guards` is, if it exists already. Otherwise kNone.
  int known_union(const Ids& guards) const;
  // A new flag for that, which the caller sets.
  int add_union(const Ids& guards);

 private:
  struct Flag {
    std::array<int, 2> implied = {kAlways, kAlways};
    int predicate = kNone;  // a slot, if this is one side of a branch
    bool side = false;
    int depth = 0;  // the branches around it
  };

  int add(Flag flag);

  Plan& plan_;
  std::vector<Flag> flags_;
  std::map<std::array<int, 3>, int> branches_;  // the false side; the true one follows it
  std::map<std::array<int, 2>, int> conjunctions_;
};

}  // namespace flowstone
