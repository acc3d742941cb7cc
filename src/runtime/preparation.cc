#include "runtime/preparation.h"

#include <algorithm>

#include "graph/inference.h"
#include "graph/op.h"

namespace flowstone {
namespace {

TensorInfo describe_input(const Plan& plan, const Instruction& instruction, int i,
                          const Tensor& value) {
  const int slot = instruction.inputs[i];
  const int variable = slot == kNone ? instruction.variables[i] : plan.slots[slot].variable;
  if (value) {
    TensorInfo info{.dtype = value.dtype(), .shape = value.shape()};
    if (value.device() == nullptr) info.value = value;
    if (slot != kNone) info.held_shape = plan.slots[slot].info.held_shape;
    return info;
  }
  if (i != 0 || variable == kNone || !instruction.node->op->allows_uninitialized) {
    fail_on_empty(plan, slot, variable);
  }
  const Plan::Variable& declared = plan.variables[variable];
  return {.dtype = declared.node->attr("dtype").as_dtype(), .shape = declared.shape};
}

}  // namespace

Ids Preparation::make(const Plan& plan, const Instruction& instruction,
                      std::span<Tensor* const> inputs) {
  is_made_ = false;
  shapes_.clear();
  values_.clear();
  shapes_.reserve(inputs.size());
  std::vector<TensorInfo> infos;
  infos.reserve(inputs.size() + instruction.calls.size() + 1);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    infos.push_back(describe_input(plan, instruction, i, *inputs[i]));
    shapes_.push_back(*inputs[i] ? inputs[i]->shape() : Shape::unknown());
  }
  Ids lacking;
  const auto apply_rule = [&](const Node& node, const Ids& positions) {
    InputInfos args;
    for (int position : positions) args.push_back(&infos[position]);
    outputs_.clear();
    for (const TensorInfo& output : node.outputs) outputs_.push_back({.dtype = output.dtype});
    ShapeContext context(node, args, outputs_);
    try {
      apply_shape_rule(context);
    } catch (Error& error) {
      error.blame(node.id, "in " + node.describe());
      throw;
    }
    for (int read : context.values_read()) {
      const int position = positions[read];
      if (position >= std::ssize(inputs) || !*inputs[position]) continue;
      if (inputs[position]->device() == nullptr) {
        values_.emplace_back(position, inputs[position]->retained());
      } else if (instruction.inputs[position] != kNone) {
        lacking.push_back(position);
      }
    }
  };

  const bool is_map = instruction.kind == Instruction::Kind::kMap;
  if (!is_map) {
    Ids positions;
    for (int i = 0; i < std::ssize(instruction.node->inputs); ++i) positions.push_back(i);
    apply_rule(*instruction.node, positions);
  }
  Ids slots = instruction.inputs;
  if (instruction.has_epilogue()) {
    slots.push_back(instruction.epilogue.product);
    infos.push_back(outputs_[0]);
  }
  for (const MapCall& call : instruction.calls) {
    Ids positions;
    for (int slot : call.inputs) {
      positions.push_back(
          static_cast<int>(std::find(slots.begin(), slots.end(), slot) - slots.begin()));
    }
    apply_rule(*call.node, positions);
    slots.push_back(call.output);
    infos.push_back(outputs_[0]);
  }
  if (!lacking.empty()) return lacking;
  if (instruction.has_epilogue()) outputs_.assign(infos.begin() + std::ssize(inputs), infos.end());
  if (is_map) {
    for (const Shape& shape : shapes_) {
      if (broadcast(shape, outputs_[0].shape) == outputs_[0].shape) continue;
      fail(Code::kInvalidArgument, "an input of shape {} does not fit the result's {}", shape,
           outputs_[0].shape);
    }
  }
  is_made_ = true;
  return {};
}

void fail_on_empty(const Plan& plan, int slot, int variable) {
  if (variable == kNone) variable = plan.slots[slot].variable;
  if (variable == kNone) {
    fail(Code::kInvalidArgument,
         "a while loop gave no result: its body uses a tensor of a branch that was not taken");
  }
  fail(Code::kFailedPrecondition, "Attempting to use uninitialized value {}",
       plan.variables[variable].node->name);
}

}  // namespace flowstone
