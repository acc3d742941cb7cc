#include "runtime/restore_guard.h"

#include "graph/op.h"

namespace flowstone {

std::vector<int> restored_variables(const Plan& plan) {
  bool restores = false;
  std::vector<int> overwritten;
  for (const Instruction& instruction : plan.instructions) {
    if (instruction.kind != Instruction::Kind::kKernel) continue;
    restores |= instruction.node->type().starts_with("Restore");
    if (instruction.node->op->effect != Effect::kOverwrite) continue;
    for (const int variable : instruction.variables) {
      if (variable != kNone) overwritten.push_back(variable);
    }
  }
  if (!restores) return {};
  return overwritten;
}

RestoreGuard::RestoreGuard(const Plan& plan, std::span<const std::shared_ptr<Variable>> variables,
                           std::span<const int> restored) {
  for (const int i : restored) {
    const std::lock_guard lock(variables[i]->mutex);
    kept_.push_back({plan.variables[i].node, variables[i].get(), variables[i]->value});
  }
}

RestoreGuard::~RestoreGuard() {
  for (Kept& kept : kept_) {
    const std::lock_guard lock(kept.variable->mutex);
    kept.variable->value = std::move(kept.value);
  }
}

void RestoreGuard::accept() {
  for (const Kept& kept : kept_) {
    if (kept.node->type() != "VarHandleOp") continue;
    const Shape& declared = kept.node->outputs[0].held_shape;
    const std::lock_guard lock(kept.variable->mutex);
    const Tensor& value = kept.variable->value;
    require(!value || declared.covers(value.shape()),
            "the variable {} has shape {}, but the restored value has shape {}", kept.node->name,
            declared, value.shape());
  }
  kept_.clear();
}

}  // namespace flowstone
