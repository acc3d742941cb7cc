// Drops the instructions that folding has left without a use.

#include <algorithm>

#include "plan/passes.h"

namespace flowstone {

void remove_unused(Plan& plan) {
  using Kind = Instruction::Kind;
  std::vector<bool> slot_is_used(plan.slots.size());
  std::vector<bool> flag_is_used(plan.num_flags);
  for (const Plan::Fetch& fetch : plan.fetches) {
    if (fetch.slot != kNone) slot_is_used[fetch.slot] = true;
    for (const Plan::Need& need : fetch.needs) flag_is_used[need.flag] = true;
  }
  const auto any_used = [](std::span<const int> ids, const std::vector<bool>& is_used) {
    return std::any_of(ids.begin(), ids.end(), [&](int id) { return is_used[id]; });
  };

  std::vector<Instruction> kept;
  for (auto at = plan.instructions.rbegin(); at != plan.instructions.rend(); ++at) {
    Instruction& instruction = *at;
    const std::span<const int> flags = instruction.flags;
    const std::size_t flags_set =
        instruction.kind == Kind::kBranch || flags.empty() ? flags.size() : 1;
    const bool shapes_loop = instruction.kind == Kind::kLoopBegin ||
                             instruction.kind == Kind::kRepeat ||
                             instruction.kind == Kind::kLoopEnd;
    const bool fills_used = instruction.fills != kNone && slot_is_used[instruction.fills];
    for (int slot : instruction.outputs) {
      if (!std::exchange(plan.slots[slot].is_checked, false)) continue;
      instruction.is_required |= !any_used(instruction.outputs, slot_is_used);
    }
    if (!instruction.is_required && !fills_used && !shapes_loop &&
        !any_used(instruction.outputs, slot_is_used) &&
        !any_used(flags.last(flags_set), flag_is_used)) {
      continue;
    }
    for (int slot : instruction.inputs) {
      if (slot != kNone) slot_is_used[slot] = true;
    }
    for (int flag : flags) flag_is_used[flag] = true;
    flag_is_used[instruction.guard] = true;
    if (instruction.kind == Kind::kMerge && !slot_is_used[instruction.outputs[1]])
      instruction.outputs.pop_back();
    kept.push_back(std::move(instruction));
  }
  std::reverse(kept.begin(), kept.end());
  plan.instructions = std::move(kept);
}

}  // namespace flowstone
