// Joins elementwise instructions, so that a chain of them passes over memory once. An instruction
// only ever moves later, into its first consumer. No result changes by a bit.

#include <algorithm>

#include "plan/passes.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

constexpr std::size_t kMostCalls = 64;
// More streams than this defeat the hardware's prefetchers.
constexpr std::size_t kMostOutputs = 8;

bool has(const Ids& ids, int id) { return std::count(ids.begin(), ids.end(), id) > 0; }

// A value that is broadcast would be computed again for every repetition.
bool is_worth_inlining(const Shape& producer, const Shape& consumer) {
  return producer == consumer || producer.size() == 1 ||
         (!producer.has_rank() && !consumer.has_rank());
}

// Puts the calls in running order, and lists what they take from outside.
void finish(Instruction& map) {
  std::reverse(map.calls.begin(), map.calls.end());
  Ids made;
  map.inputs.clear();
  for (const MapCall& call : map.calls) {
    for (int slot : call.inputs) {
      if (!has(made, slot) && !has(map.inputs, slot)) map.inputs.push_back(slot);
    }
    made.push_back(call.output);
  }
}

}  // namespace

void fuse_maps(Plan& plan) {
  std::vector<Instruction>& instructions = plan.instructions;
  const int end = static_cast<int>(instructions.size());
  // The first and the last instruction to use each slot, as they stand after fusion.
  std::vector<int> first_use(plan.slots.size(), end);
  std::vector<int> last_use(plan.slots.size(), kNone);
  for (const Plan::Fetch& fetch : plan.fetches) {
    if (fetch.slot != kNone) last_use[fetch.slot] = end;
  }

  const auto try_to_sink = [&](Instruction& producer) {
    if (producer.kind != Kind::kMap || producer.is_required) return false;
    const int slot = producer.outputs[0];
    if (first_use[slot] == end) return false;
    Instruction& consumer = instructions[first_use[slot]];
    if (consumer.kind != Kind::kMap || consumer.guard != producer.guard ||
        consumer.frame != producer.frame || consumer.calls.size() >= kMostCalls) {
      return false;
    }
    const Shape& shape = plan.slots[slot].info.shape;
    const Shape& consumer_shape = plan.slots[consumer.outputs[0]].info.shape;
    if (last_use[slot] != first_use[slot]) {
      if (!shape.is_known() || shape != consumer_shape || consumer.outputs.size() >= kMostOutputs)
        return false;
      consumer.outputs.push_back(slot);
    } else if (!is_worth_inlining(shape, consumer_shape)) {
      return false;
    }
    consumer.calls.push_back(producer.calls[0]);
    producer.calls.clear();
    return true;
  };

  for (int at = end - 1; at >= 0; --at) {
    Instruction& instruction = instructions[at];
    const int position = try_to_sink(instruction) ? first_use[instruction.outputs[0]] : at;
    for (int slot : instruction.inputs) {
      if (slot == kNone) continue;
      first_use[slot] = std::min(first_use[slot], position);
      last_use[slot] = std::max(last_use[slot], position);
    }
  }
  std::erase_if(instructions,
                [](const Instruction& map) { return map.kind == Kind::kMap && map.calls.empty(); });
  for (Instruction& instruction : instructions) {
    if (instruction.kind == Kind::kMap) finish(instruction);
  }
}

}  // namespace flowstone
