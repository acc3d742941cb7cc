#pragma once

#include <deque>
#include <vector>

#include "backend/cpu/map_code.h"

namespace flowstone::cpu {

// What a program may assume of one input.
struct InputUse {
  Spread spread = Spread::kStrip;
  int overwritten_by = -1;  // the output that has its memory

  bool operator==(const InputUse&) const = default;
};

// A MapCode as instructions of its machine. The slots are the inputs, the constants, the results
// of `uniform_calls`, the outputs, and last the temporaries, which hold one step each.
struct LaneProgram {
  LaneProgram(const MapCode& code, std::span<const InputUse> inputs);
  LaneProgram(const LaneProgram&) = delete;
  LaneProgram& operator=(const LaneProgram&) = delete;

  std::vector<InputUse> inputs;
  std::vector<char> is_read;  // for each input
  // These give the same for every element, so they run once.
  std::vector<LaneCall> uniform_calls;
  std::vector<LaneInstruction> instructions;
  std::deque<LaneCall> calls;  // to which instructions point
  int first_output = 0;
  int first_temporary = 0;
  int slot_count = 0;
  bool only_calls = true;
  std::size_t widest_element = 1;
  int64_t cost = 0;  // of an element, as in MapKernel
};

}  // namespace flowstone::cpu
