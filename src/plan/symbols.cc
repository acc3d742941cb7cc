#include "plan/symbols.h"

#include <algorithm>
#include <functional>

#include "graph/inference.h"
#include "graph/op.h"

namespace flowstone {
namespace {

constexpr int64_t kMostElements = 64;

bool holds_sizes(const TensorInfo& info) {
  return (info.dtype == DType::kInt32 || info.dtype == DType::kInt64) && info.shape.is_known() &&
         std::all_of(info.shape.begin(), info.shape.end(),
                     [](int64_t size) { return size <= kMostElements; }) &&
         info.shape.rank() <= 2 && info.shape.size() <= kMostElements;
}

}  // namespace

void Symbols::name_feeds(const FeedShapes& feeds) {
  std::unordered_map<int64_t, int64_t> by_label;
  for (std::size_t i = 0; i < feeds.labels.size(); ++i) {
    if (!feeds.shapes[i].has_rank()) continue;
    Dims shape;
    for (int axis = 0; axis < feeds.shapes[i].rank(); ++axis)
      shape.push_back(by_label.try_emplace(feeds.labels[i][axis], next_symbol_++).first->second);
    set_shape(plan_.feeds[i], shape);
  }
}

bool Symbols::concern(const Instruction& instruction) const {
  return instruction.node->op->effect == Effect::kNone &&
         std::any_of(instruction.inputs.begin(), instruction.inputs.end(), [&](int slot) {
           return !info(slot).shape.is_known() || (!elements_.empty() && elements_.contains(slot));
         });
}

void Symbols::set_shape(int slot, Dims shape) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (const int64_t known = info(slot).shape[axis]; known != kUnknown) {
      shape[axis] = known;
    } else if (shape[axis] == kOpaque || (is_number(shape[axis]) && shape[axis] < 0)) {
      shape[axis] = next_symbol_++;
    }
  }
  plan_.slots[slot].shape_class =
      shape_classes_.try_emplace({shape.begin(), shape.end()}, slot).first->second;
  shapes_[slot] = std::move(shape);
}

std::optional<Dims> Symbols::shape_of(int slot) {
  const Shape& plain = info(slot).shape;
  if (!plain.has_rank()) return std::nullopt;
  if (plain.is_known()) return plain.dims();
  if (!shapes_.contains(slot)) set_shape(slot, Dims(plain.rank(), kOpaque));
  return shapes_.at(slot);
}

std::optional<Dims> Symbols::elements_of(int slot) const {
  if (const auto found = elements_.find(slot); found != elements_.end()) return found->second;
  const TensorInfo& plain = info(slot);
  if (!holds_sizes(plain)) return std::nullopt;
  if (!plain.value) return Dims(plain.shape.size(), kOpaque);
  Dims numbers = plain.value.to_ints();
  std::replace_if(numbers.begin(), numbers.end(), std::not_fn(is_number), kOpaque);
  return numbers;
}

int Symbols::feed_like(int slot) {
  if (info(slot).shape.is_known() || !shape_of(slot)) return slot;
  const int first = plan_.slots[slot].shape_class;
  // The feeds got their slots in order.
  return std::binary_search(plan_.feeds.begin(), plan_.feeds.end(), first) ? first : slot;
}

std::vector<Dims> Symbols::derive_elements(const Instruction& instruction,
                                           std::span<const TensorInfo> outputs) {
  if (outputs.empty() || !std::all_of(outputs.begin(), outputs.end(), holds_sizes)) return {};
  const Node& node = *instruction.node;
  if (node.type() == "Shape" || node.type() == "ShapeN") {
    std::vector<Dims> shapes;
    for (const int slot : instruction.inputs) shapes.push_back(shape_of(slot).value_or(Dims()));
    return shapes;
  }
  if (node.type() == "Sub") return difference(instruction);
  if (node.type() == "ConcatOffset") return concat_offsets(instruction);
  if (node.op->rearranges) return rearranged(instruction, outputs);
  // Narrowing could wrap.
  if (node.type() != "Cast" || info(instruction.inputs[0]).dtype != DType::kInt32) return {};
  return rearranged(instruction, outputs);
}

std::vector<Dims> Symbols::rearranged(const Instruction& instruction,
                                      std::span<const TensorInfo> outputs) {
  const Node& node = *instruction.node;
  const int moved = node.op->arguments[0].count(node.attrs);
  std::vector<TensorInfo> operands;
  for (const int slot : instruction.inputs) {
    TensorInfo& operand = operands.emplace_back(info(slot));
    if (std::ssize(operands) > moved) continue;
    const std::optional<Dims> elements = elements_of(slot);
    if (!elements) return {};
    operand.value = Tensor::of_ints(operand.dtype, operand.shape, *elements);
    operand.is_partial = false;
  }
  InputInfos inputs;
  for (const TensorInfo& operand : operands) inputs.push_back(&operand);
  std::vector<TensorInfo> results;
  for (const TensorInfo& output : outputs)
    results.push_back({.dtype = output.dtype, .shape = output.shape});
  fold_outputs(node, inputs, results, {kMostElements, true});

  std::vector<Dims> elements;
  for (const TensorInfo& result : results) {
    if (!result.value) return {};
    elements.push_back(result.value.to_ints());
  }
  return elements;
}

std::vector<Dims> Symbols::difference(const Instruction& instruction) const {
  const int first = instruction.inputs[0];
  const int second = instruction.inputs[1];
  std::optional<Dims> a = elements_of(first);
  const std::optional<Dims> b = elements_of(second);
  if (!a || !b || info(first).shape != info(second).shape) return {};
  for (std::size_t i = 0; i < a->size(); ++i) {
    int64_t& size = (*a)[i];
    const int64_t less = (*b)[i];
    if (size == less && size != kOpaque) {
      size = 0;
    } else if (less != 0) {
      size = less > 0 && size > less ? size - less : kOpaque;
    }
  }
  return {*a};
}

std::vector<Dims> Symbols::concat_offsets(const Instruction& instruction) const {
  const std::optional<Dims> given = elements_of(instruction.inputs[0]);
  std::optional<Dims> others = elements_of(instruction.inputs[1]);
  if (!given || given->size() != 1 || !others) return {};
  const int64_t axis = (*given)[0] + ((*given)[0] < 0 ? std::ssize(*others) : 0);
  if (axis < 0 || axis >= std::ssize(*others)) return {};
  (*others)[axis] = 0;
  if (std::count(others->begin(), others->end(), kOpaque) > 0) return {};

  std::vector<Dims> offsets;
  Dims offset(others->size(), 0);
  for (std::size_t i = 1; i < instruction.inputs.size(); ++i) {
    std::optional<Dims> shape = elements_of(instruction.inputs[i]);
    if (!shape || shape->size() != others->size()) return {};
    const int64_t size = std::exchange((*shape)[axis], 0);
    if (size < 0 || size > INT32_MAX - offset[axis] || *shape != *others) return {};
    offsets.push_back(offset);
    offset[axis] += size;
  }
  return offsets;
}

void Symbols::record(const Instruction& instruction, std::vector<Dims> elements) {
  for (int i = 0; i < std::ssize(instruction.outputs); ++i) {
    const int slot = instruction.outputs[i];
    if (!elements.empty()) elements_[slot] = std::move(elements[i]);
    const Shape& plain = info(slot).shape;
    if (plain.is_known() || !plain.has_rank()) continue;
    const std::optional<Dims> shape = derive_shape(*this, instruction, i);
    const bool is_derived = shape && std::ssize(*shape) == plain.rank();
    set_shape(slot, is_derived ? *shape : Dims(plain.rank(), kOpaque));
  }
}

}  // namespace flowstone
