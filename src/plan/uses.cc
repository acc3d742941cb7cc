#include "plan/uses.h"

namespace flowstone {

Uses::Uses(const Plan& plan) : producers_(plan.slots.size(), kNone), counts_(plan.slots.size()) {
  for (int at = 0; at < std::ssize(plan.instructions); ++at) {
    const Instruction& instruction = plan.instructions[at];
    for (int slot : instruction.inputs) {
      if (slot != kNone) ++counts_[slot];
    }
    if (instruction.kind == Instruction::Kind::kRepeat) continue;
    for (int slot : instruction.outputs) producers_[slot] = at;
  }
  for (const Plan::Fetch& fetch : plan.fetches) {
    if (fetch.slot != kNone) ++counts_[fetch.slot];
  }
}

int add_constant(Plan& plan, const Tensor& value) {
  plan.slots.push_back({{.dtype = value.dtype(), .shape = value.shape(), .value = value}});
  return static_cast<int>(plan.slots.size()) - 1;
}

Instruction vacate(Instruction& instruction) {
  return std::exchange(instruction, {.frame = kNone});
}

void erase_vacated(Plan& plan) {
  std::erase_if(plan.instructions, [](const Instruction& gap) { return gap.frame == kNone; });
}

}  // namespace flowstone
