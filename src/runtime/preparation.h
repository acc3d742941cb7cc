#pragma once

#include <span>
#include <vector>

#include "plan/plan.h"

namespace flowstone {

// What shape rules found for an instruction's inputs. It holds until their shapes change, or one
// of the values that a rule looked at.
class Preparation {
 public:
  bool holds_for(std::span<Tensor* const> inputs) const {
    if (!is_made_) return false;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!*inputs[i] || inputs[i]->shape() != shapes_[i]) return false;
    }
    for (const auto& [input, value] : values_) {
      if (inputs[input]->device() != nullptr || !inputs[input]->is_identical_to(value))
        return false;
    }
    return true;
  }

  // Throws what the rules throw, blaming their nodes. Returns the inputs whose values a rule wants
  // and which are on a device; unless there are none, nothing is made.
  Ids make(const Plan& plan, const Instruction& instruction, std::span<Tensor* const> inputs);

  // For a map, one entry: all its outputs have that shape. For a kernel with an epilogue, its own
  // result and then that of each call.
  std::span<const TensorInfo> outputs() const { return outputs_; }

 private:
  bool is_made_ = false;
  std::vector<Shape> shapes_;
  std::vector<std::pair<int, Tensor>> values_;
  std::vector<TensorInfo> outputs_;
};

// The error for a slot that should hold a value and does not.
[[noreturn]] void fail_on_empty(const Plan& plan, int slot, int variable = kNone);

}  // namespace flowstone
