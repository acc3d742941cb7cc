// Ops that permute or reverse axes.

#include <algorithm>

#include "graph/row_context.h"
#include "ops/views.h"

namespace flowstone {
namespace {

Dims inverse_of(const Dims& permutation) {
  const int64_t size = std::ssize(permutation);
  Dims inverse(size, -1);
  for (int64_t i = 0; i < size; ++i) {
    const int64_t target = permutation[i];
    require(target >= 0 && target < size, "{} in the permutation is not in [0, {})", target, size);
    require(inverse[target] < 0, "{} is in the permutation twice", target);
    inverse[target] = i;
  }
  return inverse;
}

void transpose_rule(ShapeContext& c) {
  const Shape& input = c.input(0);
  const int64_t length = c.with_rank(1, 1)[0];
  require(!input.has_rank() || length == kUnknown || length == input.rank(),
          "a permutation of {} axes does not fit shape {}", length, input);
  Shape result = Shape::of_rank(input.has_rank() ? input.rank() : length);
  if (const std::optional<Dims> permutation = c.ints(1)) {
    const Dims inverse = inverse_of(*permutation);
    for (int axis = 0; axis < input.rank(); ++axis) result[inverse[axis]] = input[axis];
  }
  c.set_output(0, result);
}

void transpose_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  const Dims strides = strides_of(x.shape());
  View permuted(x);
  permuted.dims = k.output_shape().dims();
  for (int axis = 0; axis < x.rank(); ++axis) {
    permuted.strides[axis] = strides[k.input(1).int_at(axis)];
  }
  k.set_output(0, extract(k, x, permuted, k.output_shape()));
}

void transpose_gradient(GradientContext& g) {
  g.set(0, g.op("Transpose", {g.grad(), g.op("InvertPermutation", {g.input(1)})}));
}

bool keeps_axes(const ShapeContext& c) {
  const std::optional<Dims> permutation = c.ints(1);
  return permutation && c.input(0).has_rank() &&
         std::is_sorted(permutation->begin(), permutation->end());
}

void invert_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  k.set_output(0, Tensor::of_ints(x.dtype(), x.shape(), inverse_of(x.to_ints())));
}

// A flag for each axis. Reverse is given those, and ReverseV2 a list of axes.
Dims reversed_axes(const Tensor& axes, int rank) {
  if (axes.dtype() == DType::kBool) return axes.to_ints();
  Dims flags(rank, 0);
  for (int64_t axis : axes.to_ints()) {
    require(flags[normalize_axis(axis, rank)]++ == 0, "axis {} is given twice", axis);
  }
  return flags;
}

void reverse_rule(ShapeContext& c) {
  const Shape& input = c.input(0);
  const Shape axes = c.with_rank(1, 1);
  require(c.dtype(1) != DType::kBool || axes.is_compatible_with({input.rank()}),
          "{} flags do not match the axes of shape {}", axes[0], input);
  if (input.has_rank() && c.value(1) != nullptr) reversed_axes(*c.value(1), input.rank());
  c.set_output(0, input);
}

void reverse_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  const Dims flags = reversed_axes(k.input(1), x.rank());
  View window(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (flags[axis] != 0) window.narrow(axis, x.shape()[axis] - 1, x.shape()[axis], -1);
  }
  k.set_output(0, extract(k, x, window, x.shape()));
}

bool reverses_nothing(const ShapeContext& c) {
  const Shape& input = c.input(0);
  if (!input.has_rank() || c.value(1) == nullptr) return false;
  const Dims flags = reversed_axes(*c.value(1), input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (flags[axis] != 0 && input[axis] != 1) return false;
  }
  return true;
}

void reverse_gradient(GradientContext& g) {
  g.set(0, g.op(g.forward().type(), {g.grad(), g.input(1)}));
}

void reverse_sequence_rule(ShapeContext& c) {
  const int64_t count = c.with_rank(1, 1)[0];
  Shape result = c.input(0);
  if (!result.has_rank()) return;
  const int batch = normalize_axis(c.attr("batch_dim").as_int(), result.rank());
  require(batch != normalize_axis(c.attr("seq_dim").as_int(), result.rank()),
          "the batch and the sequence are both on axis {}", batch);
  result[batch] = merge_dim(result[batch], count);
  c.set_output(0, result);
}

void reverse_sequence_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  const int batch = normalize_axis(k.attr("batch_dim").as_int(), x.rank());
  const int time = normalize_axis(k.attr("seq_dim").as_int(), x.rank());
  const int64_t steps = x.shape()[time];
  const Tensor& out = k.allocate();
  for (int64_t i = 0; i < x.shape()[batch]; ++i) {
    const int64_t length = k.input(1).int_at(i);
    require(length >= 0 && length <= steps, "seq_lengths[{}] = {} is not in [0, {}]", i, length,
            steps);
    View from = View(x).narrow(batch, i, 1);
    View to = View(out).narrow(batch, i, 1);
    k.backend().copy(View(from).narrow(time, length - 1, length, -1),
                     View(to).narrow(time, 0, length));
    k.backend().copy(from.narrow(time, length, steps - length),
                     to.narrow(time, length, steps - length));
  }
}

void reverse_sequence_gradient(GradientContext& g) {
  g.set(0, g.op("ReverseSequence", {g.grad(), g.input(1)}, g.attrs({"seq_dim", "batch_dim"})));
}

void transpose_rows(RowContext& c) {
  const std::optional<Dims> permutation = c.ints(1);
  if (permutation && !permutation->empty() && (*permutation)[0] == 0) c.cut(0);
}

const OpDef kOps[] = {
    {.signature = "Transpose(x: T, perm: Tperm) -> (y: T); T: type; Tperm: index = int32",
     .shape = transpose_rule,
     .gradient = transpose_gradient,
     .kernel = transpose_kernel,
     .is_identity = keeps_axes,
     .rows = transpose_rows,
     .rearranges = true},
    {.signature = "InvertPermutation(x: T) -> (y: T); T: index = int32",
     .shape = [](ShapeContext& c) { c.set_output(0, c.with_rank(0, 1)); },
     .gradient = no_gradient,
     .kernel = invert_kernel},
    {.signature = "Reverse(tensor: T, dims: bool) -> (output: T); T: {number, bool, string}",
     .shape = reverse_rule,
     .gradient = reverse_gradient,
     .kernel = reverse_kernel,
     .is_identity = reverses_nothing,
     .rearranges = true},
    {.signature = "ReverseV2(tensor: T, axis: Tidx) -> (output: T); Tidx: index = int32; "
                  "T: {number, bool, string}",
     .shape = reverse_rule,
     .gradient = reverse_gradient,
     .kernel = reverse_kernel,
     .is_identity = reverses_nothing,
     .rearranges = true},
    {.signature = "ReverseSequence(input: T, seq_lengths: Tlen) -> (output: T); seq_dim: int; "
                  "batch_dim: int = 0; T: type; Tlen: index = int64",
     .shape = reverse_sequence_rule,
     .gradient = reverse_sequence_gradient,
     .kernel = reverse_sequence_kernel,
     .rearranges = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
