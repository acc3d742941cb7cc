// A run must not hang on a dequeue when its own enqueue comes later in the plan. This lists what
// each instruction that could end such a wait needs, so that the executor can run it early.

#include <algorithm>
#include <unordered_set>

#include "graph/op.h"
#include "plan/passes.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

bool is_barrier(const Instruction& instruction) {
  return instruction.kind == Kind::kKernel && instruction.node->op->effect == Effect::kBarrier;
}

bool is_collective(const Instruction& instruction) {
  return instruction.kind == Kind::kKernel && instruction.node->type().starts_with("Mpi");
}

void add_ancestors(const Subgraph& subgraph, const Node& node,
                   std::unordered_set<const Node*>& found) {
  for (std::vector<const Node*> stack = {&node}; !stack.empty();) {
    const Node* next = stack.back();
    stack.pop_back();
    if (!subgraph.unit_of.contains(next) || !found.insert(next).second) continue;
    for (const Output input : next->inputs) {
      if (!subgraph.is_fed(input)) stack.push_back(input.node);
    }
    for (const Node* control : awaited_by(*next)) stack.push_back(control);
  }
}

std::vector<int> prerequisites_of(const Plan& plan, const Subgraph& subgraph, int target) {
  std::unordered_set<const Node*> ancestors;
  add_ancestors(subgraph, *plan.instructions[target].node, ancestors);
  bool needs_collective = false;
  std::unordered_set<int> slots;
  std::unordered_set<int> flags;
  std::unordered_set<int> variables;
  const auto any_in = [](const Ids& ids, const std::unordered_set<int>& set) {
    return std::any_of(ids.begin(), ids.end(),
                       [&](int id) { return id != kNone && set.contains(id); });
  };
  std::vector<int> needed;
  for (int at = target; at >= 0; --at) {
    const Instruction& instruction = plan.instructions[at];
    // Collectives keep their order, because another rank may not have to wait.
    if (needs_collective && is_collective(instruction))
      add_ancestors(subgraph, *instruction.node, ancestors);
    const bool is_ancestor = instruction.kind != Kind::kRead && instruction.kind != Kind::kBlocks &&
                             ancestors.contains(instruction.node);
    if (!is_ancestor && !any_in(instruction.outputs, slots) && !any_in(instruction.flags, flags) &&
        !any_in(instruction.variables, variables)) {
      continue;
    }
    needed.push_back(at);
    needs_collective |= is_collective(instruction);
    slots.insert(instruction.inputs.begin(), instruction.inputs.end());
    flags.insert(instruction.flags.begin(), instruction.flags.end());
    if (instruction.guard != kAlways) flags.insert(instruction.guard);
    variables.insert(instruction.variables.begin(), instruction.variables.end());
  }
  std::reverse(needed.begin(), needed.end());
  return needed;
}

}  // namespace

void list_prerequisites(Plan& plan, const Subgraph& subgraph) {
  bool follows_a_wait = false;
  for (int at = 0; at < std::ssize(plan.instructions); ++at) {
    const Instruction& instruction = plan.instructions[at];
    if (!is_barrier(instruction)) continue;
    if (follows_a_wait) plan.early_runs.push_back(prerequisites_of(plan, subgraph, at));
    follows_a_wait |= instruction.node->op->may_wait;
  }
}

}  // namespace flowstone
