#include "graph/shape_context.h"

#include <algorithm>

#include "core/contains.h"

namespace flowstone {

Shape ShapeContext::with_rank(int i, int rank) const {
  if (!input(i).has_rank()) return Shape::of_rank(rank);
  require(input(i).rank() == rank, "input {} must have rank {}, but has rank {}", i, rank,
          input(i).rank());
  return input(i);
}

const Shape& ShapeContext::with_rank_at_least(int i, int rank) const {
  require(!input(i).has_rank() || input(i).rank() >= rank,
          "input {} must have at least rank {}, but has rank {}", i, rank, input(i).rank());
  return input(i);
}

const Tensor* ShapeContext::value(int i) const {
  if (!contains(values_read_, i)) {
    values_read_.push_back(i);
  }
  return inputs_[i]->constant();
}

std::optional<Dims> ShapeContext::ints(int i) const {
  const Tensor* known = value(i);
  if (known == nullptr) return std::nullopt;
  return known->to_ints();
}

std::optional<int64_t> ShapeContext::integer(int i) const {
  require(!input(i).is_known() || input(i).size() == 1,
          "input {} must be a single number, but has shape {}", i, input(i));
  const Tensor* known = value(i);
  if (known == nullptr) return std::nullopt;
  return known->int_at(0);
}

std::optional<Dims> ShapeContext::partial_ints(int i) const {
  require(input(i).rank() <= 1, "input {} must be a vector, but has shape {}", i, input(i));
  value(i);
  if (inputs_[i]->value) return inputs_[i]->value.to_ints();
  if (!input(i).has_rank()) {
    // Since it must be a vector, what was stacked are scalars, whatever is known of their ranks.
    const Node& source = *node().inputs[i].node;
    if (source.type() == "Pack") return Dims(source.inputs.size(), kUnknownElement);
  }
  constexpr int64_t kLongest = 1 << 16;
  if (!input(i).is_known() || input(i).size() > kLongest) return std::nullopt;
  return Dims(input(i).size(), kUnknownElement);
}

Shape ShapeContext::as_shape(int i) const {
  const std::optional<Dims> sizes = partial_ints(i);
  if (!sizes) return Shape::unknown();
  Shape shape = Shape::of_rank(std::ssize(*sizes));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t size = (*sizes)[axis];
    if (size == kUnknownElement && inputs_[i]->constant() == nullptr) continue;
    require(size >= 0, "a size cannot be negative, but is {}", size);
    shape[axis] = size;
  }
  return shape;
}

void ShapeContext::set_output_ints(int i, Shape shape, const Dims& values) {
  TensorInfo& output = outputs_[i];
  output.value = Tensor::of_ints(output.dtype, shape, values);
  output.is_partial = contains(values, kUnknownElement);
  output.shape = std::move(shape);
}

void ShapeContext::set_held(int i, DType dtype, Shape shape) {
  outputs_[i].held_dtype = dtype;
  outputs_[i].held_shape = std::move(shape);
}

void shape_of_input(ShapeContext& c) { c.set_output(0, c.input(0)); }

void same_shapes(ShapeContext& c) {
  Shape shape = Shape::unknown();
  for (int i = 0; i < c.num_inputs(); ++i) shape = merge(shape, c.input(i));
  c.set_output(0, shape);
}

void broadcast_shapes(ShapeContext& c) {
  Shape shape;
  for (int i = 0; i < c.num_inputs(); ++i) shape = broadcast(shape, c.input(i));
  c.set_output(0, shape);
}

void scalar_outputs(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, {});
}

bool always(const ShapeContext& /*c*/) { return true; }

bool when_shape_is_kept(const ShapeContext& c) {
  return c.input(0).is_known() && c.input(0) == c.output(0);
}

}  // namespace flowstone
