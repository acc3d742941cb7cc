// What the simplifier can do where sizes are unknown, but known to be equal. Nothing is dropped
// that could fail.

#include <algorithm>

#include "graph/op.h"
#include "plan/simplify.h"

namespace flowstone {
namespace {

// The axes to sum over in the gradient of `own`, which was broadcast with `other` to `whole`. They
// are those of BroadcastGradientArgs, but for axes of size 1.
std::optional<Dims> stretched_axes(const Dims& own, const Dims& other, const Dims& whole) {
  const auto is_size = [](int64_t size) {
    return size >= 0 || (size != Symbols::kOpaque && !Symbols::is_number(size));
  };
  if (!std::all_of(own.begin(), own.end(), is_size) || broadcast_symbols(own, other) != whole)
    return std::nullopt;
  Dims axes;
  const int64_t added = std::ssize(whole) - std::ssize(own);
  for (int64_t axis = 0; axis < std::ssize(whole); ++axis) {
    if (axis < added || own[axis - added] != whole[axis]) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

const Instruction* Simplifier::producer_of(int slot, std::string_view type) const {
  if (producer_at(slot) == kNone) return nullptr;
  const Instruction& producer = plan_.instructions[producer_at(slot)];
  return producer.node->type() == type ? &producer : nullptr;
}

void Simplifier::set_if_numbers(int& slot, const Dims& elements) {
  if (!std::all_of(elements.begin(), elements.end(), Symbols::is_number)) return;
  const TensorInfo& old = plan_.slots[slot].info;
  slot = add_constant(Tensor::of_ints(old.dtype, old.shape, elements));
}

int Simplifier::rewrite(Instruction& instruction) {
  const std::string& type = instruction.node->type();
  if (type == "Shape" || type == "ShapeN" || type == "Size") {
    for (int& slot : instruction.inputs) {
      const Shape& shape = plan_.slots[slot].info.shape;
      if (shape.is_known() || !shape.has_rank()) continue;
      plan_.slots[slot].is_checked = true;
      slot = symbols_.feed_like(slot);
    }
  }
  if (type == "Slice") settle_slice(instruction);
  if (type != "Reshape" && type != "BroadcastTo") return kNone;

  const std::optional<Dims> target = symbols_.elements_of(instruction.inputs[1]);
  if (!target || plan_.slots[instruction.inputs[1]].info.shape.rank() != 1) return kNone;
  if (type == "Reshape") settle_unbroadcast(instruction, *target);
  const std::optional<Dims> shape = symbols_.shape_of(instruction.inputs[0]);
  if (!shape) return kNone;
  if (*shape == *target) return instruction.inputs[0];
  std::optional<Dims> resolved =
      type == "Reshape" ? reshaped_symbols(*shape, *target) : std::nullopt;
  if (!resolved) return kNone;
  if (*shape == *resolved) return instruction.inputs[0];
  if (int64_t* open = std::find_if_not(resolved->begin(), resolved->end(), Symbols::is_number);
      open != resolved->end()) {
    *open = -1;
    set_if_numbers(instruction.inputs[1], *resolved);
  }
  return kNone;
}

void Simplifier::settle_slice(Instruction& slice) {
  const std::optional<Dims> shape = symbols_.shape_of(slice.inputs[0]);
  const std::optional<Dims> begins = symbols_.elements_of(slice.inputs[1]);
  std::optional<Dims> sizes = symbols_.elements_of(slice.inputs[2]);
  if (!shape || !begins || !sizes || begins->size() != shape->size() ||
      sizes->size() != shape->size()) {
    return;
  }
  for (std::size_t axis = 0; axis < shape->size(); ++axis) {
    int64_t& size = (*sizes)[axis];
    if (!Symbols::is_number(size) && size == (*shape)[axis] && (*begins)[axis] == 0) size = -1;
  }
  set_if_numbers(slice.inputs[2], *sizes);
}

// In Reshape(Sum(x, BroadcastGradientArgs(own, other)), own), gives the sum constant axes.
void Simplifier::settle_unbroadcast(Instruction& reshape, const Dims& target) {
  const Instruction* sum = producer_of(reshape.inputs[0], "Sum");
  if (sum == nullptr || sum->frame != reshape.frame) return;
  const Instruction* args = producer_of(sum->inputs[1], "BroadcastGradientArgs");
  if (args == nullptr) return;
  const int side = args->outputs[0] == sum->inputs[1] ? 0 : 1;
  for (const int slot : args->inputs) {
    if (plan_.slots[slot].info.shape.rank() != 1) return;
  }
  const std::optional<Dims> other = symbols_.elements_of(args->inputs[1 - side]);
  const std::optional<Dims> whole = symbols_.shape_of(sum->inputs[0]);
  if (!other || !whole || symbols_.elements_of(args->inputs[side]) != target) return;
  const std::optional<Dims> axes = stretched_axes(target, *other, *whole);
  if (!axes) return;

  Instruction settled{.node = sum->node,
                      .guard = reshape.guard,
                      .gpu = sum->gpu,
                      .frame = reshape.frame,
                      .inputs = sum->inputs};
  const DType dtype = plan_.slots[settled.inputs[1]].info.dtype;
  settled.inputs[1] = add_constant(Tensor::of_ints(dtype, {std::ssize(*axes)}, *axes));
  reshape.inputs[0] = add(std::move(settled))[0];
}

}  // namespace flowstone
