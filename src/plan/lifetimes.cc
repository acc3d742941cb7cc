// Finds the instruction after which each slot can be released. Its memory then goes back to the
// pool while still in cache, or is overwritten in place by a map.

#include <algorithm>

#include "plan/passes.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

void link_jumps(std::vector<Instruction>& instructions) {
  std::vector<int> open;
  for (int at = 0; at < std::ssize(instructions); ++at) {
    const Kind kind = instructions[at].kind;
    if (kind == Kind::kLoopBegin) open.push_back(at);
    if (kind == Kind::kRepeat) instructions[at].jump = open.back() + 1;
    if (kind == Kind::kLoopEnd) {
      instructions[open.back()].jump = at;
      open.pop_back();
    }
  }
}

}  // namespace

void assign_lifetimes(Plan& plan) {
  std::vector<Instruction>& instructions = plan.instructions;
  link_jumps(instructions);

  std::vector<int> depth(plan.slots.size(), 0);  // of the loops in which a slot is made anew
  std::vector<int> last_use(plan.slots.size(), kNone);
  std::vector<int> loop_ends;
  const auto use = [&](int slot, int at) {
    const bool is_invariant = depth[slot] < std::ssize(loop_ends);
    last_use[slot] = std::max(last_use[slot], is_invariant ? loop_ends[depth[slot]] : at);
  };
  for (int at = 0; at < std::ssize(instructions); ++at) {
    const Instruction& instruction = instructions[at];
    for (int slot : instruction.inputs) {
      if (slot != kNone) use(slot, at);
    }
    if (instruction.kind == Kind::kLoopBegin) loop_ends.push_back(instruction.jump);
    if (instruction.kind == Kind::kLoopEnd) loop_ends.pop_back();
    if (instruction.kind == Kind::kRepeat) continue;
    for (int slot : instruction.outputs) {
      const bool stays = instruction.kind == Kind::kCopy || plan.slots[slot].outlives_iteration;
      depth[slot] = static_cast<int>(loop_ends.size()) - (stays ? 1 : 0);
      use(slot, instruction.kind == Kind::kLoopBegin ? at + 1 : at);
    }
  }
  for (const Plan::Fetch& fetch : plan.fetches) {
    if (fetch.slot != kNone) last_use[fetch.slot] = kNone;
  }
  for (int slot = 0; slot < std::ssize(plan.slots); ++slot) {
    if (last_use[slot] == kNone || plan.slots[slot].info.constant() != nullptr) continue;
    instructions[last_use[slot]].releases.push_back(slot);
  }
}

}  // namespace flowstone
