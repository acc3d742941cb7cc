#include "plan/uses.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory_resource>
#include <set>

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

bool sums_over_rows(const Plan& plan, const Instruction& product) {
  const Shape& a = plan.slots[product.inputs[0]].info.shape;
  const Shape& b = plan.slots[product.inputs[1]].info.shape;
  const Shape& result = plan.slots[product.outputs[0]].info.shape;
  if (a.rank() != 2 || b.rank() != 2 || a[0] != b[0] || !result.is_known()) return false;
  return a[0] == kUnknown || std::min(a.size(), b.size()) / 4 >= result.size();
}

int add_slot(Plan& plan, TensorInfo info) {
  plan.slots.push_back({std::move(info)});
  return static_cast<int>(plan.slots.size()) - 1;
}

int add_constant(Plan& plan, const Tensor& value) {
  return add_slot(plan, {.dtype = value.dtype(), .shape = value.shape(), .value = value});
}

void insert_all(Plan& plan, Insertions& insertions) {
  if (insertions.empty()) return;
  std::multimap<int, Instruction*> ordered;
  for (auto& [at, instruction] : insertions) ordered.emplace(at, &instruction);
  std::vector<Instruction> all;
  all.reserve(plan.instructions.size() + insertions.size());
  auto next = ordered.begin();
  for (int at = 0; at < std::ssize(plan.instructions); ++at) {
    for (; next != ordered.end() && next->first == at; ++next)
      all.push_back(std::move(*next->second));
    all.push_back(std::move(plan.instructions[at]));
  }
  plan.instructions = std::move(all);
}

void list_inputs(Instruction& map) {
  std::array<std::byte, 2048> room;  // spares all but a long AddN the heap
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
  std::pmr::set<int> known(&memory);
  map.inputs.clear();
  for (const MapCall& call : map.calls) {
    for (const int slot : call.inputs) {
      if (known.insert(slot).second) map.inputs.push_back(slot);
    }
    known.insert(call.output);
  }
}

Instruction vacate(Instruction& instruction) {
  return std::exchange(instruction, {.frame = kNone});
}

void erase_vacated(Plan& plan) {
  std::erase_if(plan.instructions, [](const Instruction& gap) { return gap.frame == kNone; });
}

}  // namespace flowstone
