#include "plan/containers.h"

#include "graph/stacks.h"

namespace flowstone {

Ids Containers::add(Instruction instruction) {
  const Node& node = *instruction.node;
  if (is_pop(node)) return add_pop(std::move(instruction));
  if (node.type() == "TensorArraySizeV3" && sizes_.contains(instruction.inputs[0])) {
    return {sizes_.at(instruction.inputs[0])};
  }
  const int at = static_cast<int>(plan_.instructions.size());
  Ids outputs = simplifier_.add(std::move(instruction));
  if (at == std::ssize(plan_.instructions)) return outputs;

  const Instruction& added = plan_.instructions[at];
  if (is_push(node)) {
    pushes_[added.inputs[0]] = at;
  } else if (node.type().starts_with("TensorArray")) {
    note_array_op(added);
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

void Containers::note_array_op(const Instruction& instruction) {
  const Node& node = *instruction.node;
  const auto input = [&](int i) -> const TensorInfo& {
    return plan_.slots[instruction.inputs[i]].info;
  };
  if (node.type() == "TensorArrayV3") {
    const int handle = instruction.outputs[0];
    if (node.attr("identical_element_shapes").as_bool()) {
      uniform_arrays_[handle] = static_cast<int>(plan_.instructions.size()) - 1;
    }
    if (input(0).constant() != nullptr && !node.attr("dynamic_size").as_bool()) {
      sizes_[handle] = instruction.inputs[0];
    }
  } else if (node.type() == "TensorArrayGradV3") {
    if (!uniform_arrays_.contains(instruction.inputs[0])) return;
    uniform_arrays_[instruction.outputs[0]] = uniform_arrays_.at(instruction.inputs[0]);
  } else if (node.type() == "TensorArrayWriteV3") {
    note_write(instruction, input(2).shape);
  } else if (node.type() == "TensorArraySplitV3") {
    note_write(instruction, Shape::unknown());
  } else if (node.type() == "TensorArrayScatterV3") {
    note_write(instruction, input(2).shape.slice(1));
    learn_element_shape(instruction, input(2).shape.slice(1));
  } else if (node.type() == "TensorArrayGatherV3") {
    refine_gather(instruction);
  }
}

void Containers::note_write(const Instruction& write, const Shape& element) {
  Shape& common = written_.try_emplace(write.inputs[0], element).first->second;
  common = relax(common, element);
}

// An array's elements and their gradients share one shape, but only an instruction that is sure to
// run, and is not in a loop with later writes, can say which.
void Containers::learn_element_shape(const Instruction& witness, const Shape& element) {
  const auto found = uniform_arrays_.find(witness.inputs[0]);
  if (found == uniform_arrays_.end()) return;
  const Instruction& maker = plan_.instructions[found->second];
  if (witness.guard != maker.guard || witness.frame != maker.frame) return;
  for (const int handle : {maker.outputs[0], witness.inputs[0]}) {
    Shape& held = plan_.slots[handle].info.held_shape;
    if (held.is_compatible_with(element)) held = merge(held, element);
  }
}

// The rows have the shape of an earlier write, or else a declared one, or the gather fails.
void Containers::refine_gather(const Instruction& gather) {
  const int handle = gather.inputs[0];
  if (written_.contains(handle)) learn_element_shape(gather, written_.at(handle));
  const Shape known =
      plan_.slots[gather.inputs[1]].info.shape + plan_.slots[handle].info.held_shape;
  Shape& shape = plan_.slots[gather.outputs[0]].info.shape;
  if (shape.is_compatible_with(known)) shape = merge(shape, known);
}

}  // namespace flowstone
