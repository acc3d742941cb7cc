#pragma once

#include <unordered_map>

#include "plan/simplify.h"

namespace flowstone {

// Follows what goes into stacks and tensor arrays, so that what comes out has a known shape. A
// stack that holds a constant, or whose values nothing uses, is not filled at all.
class Containers {
 public:
  Containers(Plan& plan, Simplifier& simplifier) : plan_(plan), simplifier_(simplifier) {}

  // As Simplifier::add.
  Ids add(Instruction instruction);

 private:
  Ids add_pop(Instruction pop);
  void note_array_op(const Instruction& instruction);
  void note_write(const Instruction& write, const Shape& element);
  void learn_element_shape(const Instruction& witness, const Shape& element);
  void refine_gather(const Instruction& gather);

  Plan& plan_;
  Simplifier& simplifier_;
  // These map a handle's slot to an instruction.
  std::unordered_map<int, int> pushes_;
  std::unordered_map<int, int> uniform_arrays_;
  // For the handle of a tensor array: the slot of its size, if that is constant and cannot grow.
  std::unordered_map<int, int> sizes_;
  // For the same: what all that is written to it so far has in common.
  std::unordered_map<int, Shape> written_;
};

}  // namespace flowstone
