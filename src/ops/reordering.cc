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
  const Dims lengths = k.input(1).to_ints();
  for (int64_t i = 0; i < std::ssize(lengths); ++i) {
    require(lengths[i] >= 0 && lengths[i] <= steps, "seq_lengths[{}] = {} is not in [0, {}]", i,
            lengths[i], steps);
  }
  if (x.size() == 0) return k.set_output(0, x);
  // One gather along the two axes and those between them, taken as one.
  const int first = std::min(batch, time);
  const int last = std::max(batch, time);
  const Shape joined = x.shape().slice(first, last + 1);
  const Dims strides = strides_of(joined);
  const int64_t batch_stride = strides[batch - first];
  const int64_t time_stride = strides[time - first];
  const int64_t between = strides[0] / joined.dim(-1);
  Tensor sources = multiples_of(1, {joined.size()});
  for (int64_t i = 0; i < std::ssize(lengths); ++i) {
    for (int64_t middle = 0; middle < between; ++middle) {
      int64_t* sequence = sources.data<int64_t>() + i * batch_stride + middle * joined.dim(-1);
      for (int64_t step = 0; step < lengths[i]; ++step) {
        sequence[step * time_stride] += (lengths[i] - 1 - 2 * step) * time_stride;
      }
    }
  }
  const Shape shape = x.shape().slice(0, first) + sources.shape() + x.shape().slice(last + 1);
  Tensor out = k.allocate().reshaped(shape);
  k.backend().gather(x.reshaped(shape), first, sources, out);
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
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "InvertPermutation(x: T) -> (y: T); T: index = int32",
     .shape = [](ShapeContext& c) { c.set_output(0, c.with_rank(0, 1)); },
     .gradient = no_gradient,
     .kernel = invert_kernel,
     .runs_on_device = true},
    {.signature = "Reverse(tensor: T, dims: bool) -> (output: T); T: {number, bool, string}",
     .shape = reverse_rule,
     .gradient = reverse_gradient,
     .kernel = reverse_kernel,
     .is_identity = reverses_nothing,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "ReverseV2(tensor: T, axis: Tidx) -> (output: T); Tidx: index = int32; "
                  "T: {number, bool, string}",
     .shape = reverse_rule,
     .gradient = reverse_gradient,
     .kernel = reverse_kernel,
     .is_identity = reverses_nothing,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "ReverseSequence(input: T, seq_lengths: Tlen) -> (output: T); seq_dim: int; "
                  "batch_dim: int = 0; T: type; Tlen: index = int64",
     .shape = reverse_sequence_rule,
     .gradient = reverse_sequence_gradient,
     .kernel = reverse_sequence_kernel,
     .runs_on_device = true,
     .rearranges = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
