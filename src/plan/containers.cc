#include "plan/containers.h"

#include "graph/stacks.h"

namespace flowstone {

Ids Containers::add(Instruction instruction) {
  const Node& node = *instruction.node;
  if (is_pop(node)) return add_pop(std::move(instruction));
  const int at = static_cast<int>(plan_.instructions.size());
  Ids outputs = simplifier_.add(std::move(instruction));
  if (at == std::ssize(plan_.instructions)) return outputs;

  const Instruction& added = plan_.instructions[at];
  if (is_push(node)) {
    pushes_[added.inputs[0]] = at;
  } else if (node.type() == "TensorArrayV3" && node.attr("identical_element_shapes").as_bool()) {
    uniform_arrays_[outputs[0]] = at;
  } else if (node.type() == "TensorArrayGradV3" && uniform_arrays_.contains(added.inputs[0])) {
    uniform_arrays_[outputs[0]] = uniform_arrays_.at(added.inputs[0]);
  } else if (node.type() == "TensorArrayScatterV3") {
    learn_element_shape(added);
  }
  return outputs;
}

Ids Containers::add_pop(Instruction pop) {
  const int handle = pop.inputs[0];
  const auto found = pushes_.find(handle);
  const StackUses uses = uses_of_stack(pop.node->inputs[0]);
  if (found == pushes_.end() || !uses.is_complete || uses.pushes.size() != 1 ||
      uses.pops.size() != 1) {
    return simplifier_.add(std::move(pop));
  }
  Instruction& push = plan_.instructions[found->second];
  const int pushed = push.inputs[1];
  if (plan_.slots[pushed].info.dtype != pop.node->outputs[0].dtype)
    return simplifier_.add(std::move(pop));
  push.is_required = false;
  push.fills = handle;
  if (plan_.slots[pushed].info.constant() != nullptr) return {pushed};
  Ids outputs = simplifier_.add(std::move(pop));
  plan_.instructions.back().is_required = false;
  plan_.slots[outputs[0]].info = plan_.slots[pushed].info;
  return outputs;
}

// An array's elements and their gradients share one shape, but only a write that is sure to
// happen can say which.
void Containers::learn_element_shape(const Instruction& scatter) {
  const auto found = uniform_arrays_.find(scatter.inputs[0]);
  if (found == uniform_arrays_.end()) return;
  const Instruction& maker = plan_.instructions[found->second];
  const Shape& rows = plan_.slots[scatter.inputs[2]].info.shape;
  if (scatter.guard != maker.guard || scatter.frame != maker.frame || rows.rank() < 1 ||
      rows[0] == 0)
    return;
  for (const int handle : {maker.outputs[0], scatter.inputs[0]}) {
    Shape& held = plan_.slots[handle].info.held_shape;
    if (held.is_compatible_with(rows.slice(1))) held = merge(held, rows.slice(1));
  }
}

}  // namespace flowstone
