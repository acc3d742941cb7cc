// What plans do for the bodies of loops.

#include "plan/loops.h"

#include <algorithm>
#include <unordered_set>

#include "graph/op.h"
#include "graph/stacks.h"
#include "plan/passes.h"
#include "plan/uses.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

// Counters, predicates and shapes have no more elements than this.
constexpr int64_t kFewElements = 8;

bool are_tiny(const Plan& plan, const Ids& slots) {
  return std::all_of(slots.begin(), slots.end(), [&](int slot) {
    const Shape& shape = plan.slots[slot].info.shape;
    return shape.is_known() && shape.size() <= kFewElements;
  });
}

bool is_pure(const Instruction& instruction) {
  return instruction.computes() && instruction.node->op->effect == Effect::kNone &&
         !instruction.outputs.empty();
}

// The instructions stay where they are, under a flag that is set in the first iteration only. A
// loop that never iterates thus does none of their work, and raises none of their errors.
void hoist_from(Plan& plan, int begin, int end, std::vector<int>& made_at, Insertions& branches) {
  Instruction& repeat = plan.instructions[end];
  std::vector<int> invariants;
  bool is_worthwhile = false;
  for (int at = begin + 1; at < end; ++at) {
    const Instruction& instruction = plan.instructions[at];
    if (instruction.frame != repeat.frame || instruction.guard != repeat.guard ||
        !is_pure(instruction) ||
        std::any_of(instruction.inputs.begin(), instruction.inputs.end(),
                    [&](int slot) { return made_at[slot] >= begin; })) {
      continue;
    }
    invariants.push_back(at);
    for (int slot : instruction.outputs) made_at[slot] = begin - 1;
    is_worthwhile |= !are_tiny(plan, instruction.inputs) || !are_tiny(plan, instruction.outputs);
  }
  if (!is_worthwhile) return;

  const int is_first = add_slot(plan, {.dtype = DType::kBool, .shape = {}});
  plan.instructions[begin].inputs.push_back(add_constant(plan, Tensor::scalar(true)));
  plan.instructions[begin].outputs.push_back(is_first);
  repeat.inputs.push_back(add_constant(plan, Tensor::scalar(false)));
  repeat.outputs.push_back(is_first);
  const Ids flags = {plan.num_flags, plan.num_flags + 1};
  plan.num_flags += 2;
  branches.emplace_back(invariants[0], Instruction{.kind = Kind::kBranch,
                                                   .node = repeat.node,
                                                   .guard = repeat.guard,
                                                   .frame = repeat.frame,
                                                   .inputs = {is_first},
                                                   .flags = flags});
  for (int at : invariants) {
    plan.instructions[at].guard = flags[1];
    for (int slot : plan.instructions[at].outputs) plan.slots[slot].outlives_iteration = true;
  }
}

// Sorts a stretch of a body into phases: the even ones keep the books, and the odd ones do
// arithmetic. Each instruction goes into the first phase of its sort that has all it needs.
class Phases {
 public:
  explicit Phases(Plan& plan)
      : plan_(plan), of_slots_(plan.slots.size()), of_flags_(plan.num_flags) {}

  void run() {
    int first = 0;
    for (int at = 0; at < std::ssize(plan_.instructions); ++at) {
      if (may_move(plan_.instructions[at])) continue;
      if (at - first > 1) sort(first, at);
      first = at + 1;
    }
  }

 private:
  // Writes, assertions and whatever else the outside can see stay between the same instructions.
  static bool may_move(const Instruction& instruction) {
    if (instruction.frame == 0 || instruction.kind == Kind::kLoopBegin ||
        instruction.kind == Kind::kRepeat || instruction.kind == Kind::kLoopEnd) {
      return false;
    }
    if (!instruction.computes() || is_pure(instruction)) return true;
    const std::string& type = instruction.node->type();
    return instruction.node->op->effect == Effect::kStateful &&
           (type.starts_with("Stack") || type.starts_with("TensorArray") ||
            type.starts_with("Random"));
  }

  // Nothing else can reach such a stack within the loop.
  static bool has_own_stack(const Instruction& instruction) {
    return !instruction.is_required && (is_push(*instruction.node) || is_pop(*instruction.node));
  }

  int place(const Instruction& instruction) {
    int phase = std::max(base_, of_flags_[instruction.guard]);
    for (int flag : instruction.flags) phase = std::max(phase, of_flags_[flag]);
    for (int slot : instruction.inputs) {
      if (slot != kNone) phase = std::max(phase, of_slots_[slot]);
    }
    if (!is_pure(instruction)) {
      const bool keeps_order = instruction.computes() && !has_own_stack(instruction);
      if (keeps_order) phase = std::max(phase, of_state_);
      phase += phase % 2;
      if (keeps_order) of_state_ = phase;
    } else if (!are_tiny(plan_, instruction.outputs)) {
      phase |= 1;
    }
    for (int slot : instruction.outputs) of_slots_[slot] = phase;
    if (instruction.kind == Kind::kBranch) of_flags_[instruction.flags[0]] = phase;
    if (!instruction.flags.empty()) of_flags_[instruction.flags.back()] = phase;
    return phase;
  }

  void sort(int first, int last) {
    std::vector<std::vector<Instruction>> phases;
    for (int at = first; at < last; ++at) {
      const std::size_t phase = place(plan_.instructions[at]) - base_;
      phases.resize(std::max(phases.size(), phase + 1));
      phases[phase].push_back(std::move(plan_.instructions[at]));
    }
    for (std::vector<Instruction>& phase : phases) {
      for (Instruction& instruction : phase) plan_.instructions[first++] = std::move(instruction);
    }
    base_ += static_cast<int>(phases.size() + phases.size() % 2);
  }

  Plan& plan_;
  int base_ = 0;  // the first phase of this stretch
  int of_state_ = 0;
  std::vector<int> of_slots_;
  std::vector<int> of_flags_;
};

}  // namespace

void hoist_invariants(Plan& plan) {
  std::vector<int> made_at(plan.slots.size(), kNone);
  std::vector<int> open;
  Insertions branches;
  for (int at = 0; at < std::ssize(plan.instructions); ++at) {
    const Instruction& instruction = plan.instructions[at];
    if (instruction.kind == Kind::kLoopBegin) open.push_back(at);
    if (instruction.kind == Kind::kLoopEnd) open.pop_back();
    if (instruction.kind == Kind::kRepeat) {
      hoist_from(plan, open.back(), at, made_at, branches);
    } else {
      for (int slot : instruction.outputs) made_at[slot] = at;
    }
  }
  insert_all(plan, branches);
}

void order_bodies(Plan& plan) { Phases(plan).run(); }

Ids invariant_weights(const Plan& plan, int repeat) {
  std::unordered_set<int> varying;
  Ids weights;
  for (int at = plan.instructions[repeat].jump - 1; at < repeat; ++at) {
    const Instruction& instruction = plan.instructions[at];
    if (instruction.kind == Kind::kKernel && instruction.node->op->takes_epilogue != nullptr) {
      const int slot = instruction.inputs[1];
      const Slot& operand = plan.slots[slot];
      // Variables and constants are known to last already.
      if (operand.variable == kNone && operand.info.constant() == nullptr &&
          (operand.outlives_iteration || !varying.contains(slot))) {
        weights.push_back(slot);
      }
    }
    varying.insert(instruction.outputs.begin(), instruction.outputs.end());
  }
  return weights;
}

}  // namespace flowstone
