// Ops that give the same bytes another shape.

#include <algorithm>

#include "core/contains.h"
#include "graph/row_context.h"
#include "ops/common.h"

namespace flowstone {
namespace {

int64_t product_of_positive(const Shape& shape) {
  int64_t product = 1;
  for (int64_t size : shape) product = size > 0 ? multiply_dims(product, size) : product;
  return product;
}

void reshape_rule(ShapeContext& c) {
  c.with_rank(1, 1);
  const std::optional<Dims> sizes = c.partial_ints(1);
  if (!sizes) return;
  const bool is_complete = c.value(1) != nullptr;
  Shape result = Shape::of_rank(std::ssize(*sizes));
  for (int axis = 0; axis < result.rank(); ++axis) {
    const int64_t size = (*sizes)[axis];
    if (size == kUnknownElement && !is_complete) continue;
    require(size >= -1, "the new shape {} has a negative size", *sizes);
    result[axis] = size;
  }
  const auto open = std::count(result.begin(), result.end(), kUnknown);
  require(open <= 1 || !is_complete, "only one size may be -1, but the new shape is {}", *sizes);

  const Shape& input = c.input(0);
  const int64_t count = input.size();
  const int64_t known = product_of_positive(result);
  const bool is_empty = contains(result, 0);
  bool fits = true;
  if (count == kUnknown) {
    fits = open > 0 || result.size() % product_of_positive(input) == 0;
  } else if (open == 0 || is_empty) {
    fits = count == (is_empty ? 0 : known);
  }
  if (count != kUnknown && open == 1 && (is_complete || !is_empty)) {
    // Beside a zero any size would do, so there the zeros of both shapes are left out.
    const int64_t total = is_empty ? product_of_positive(input) : count;
    fits = fits && (is_empty || total % known == 0);
    if (fits) std::replace(result.dims().begin(), result.dims().end(), kUnknown, total / known);
  }
  require(fits, "cannot reshape a tensor of shape {} to {}", input,
          is_complete ? text("{}", *sizes) : result.to_string());
  c.set_output(0, result);
}

void expand_dims_rule(ShapeContext& c) {
  const std::optional<int64_t> axis = c.integer(1);
  Shape result = c.input(0);
  if (!axis || !result.has_rank()) return;
  result.dims().insert(normalize_axis(*axis, result.rank() + 1), 1);
  c.set_output(0, result);
}

void squeeze_rule(ShapeContext& c) {
  const Shape& input = c.input(0);
  const Dims& axes = c.attr("squeeze_dims").as_ints();
  if (!input.has_rank() || (axes.empty() && !input.is_known())) return;
  Dims is_listed(input.rank(), 0);
  for (int64_t axis : axes) {
    require(input.dim(axis) == 1 || input.dim(axis) == kUnknown,
            "cannot squeeze axis {} of shape {}: its size is not 1", axis, input);
    is_listed[normalize_axis(axis, input.rank())] = 1;
  }
  Dims kept;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axes.empty() ? input[axis] != 1 : is_listed[axis] == 0) kept.push_back(input[axis]);
  }
  c.set_output(0, kept);
}

void bitcast_rule(ShapeContext& c) {
  const DType type = c.attr("type").as_dtype();
  const auto from = static_cast<int64_t>(size_of(c.dtype(0)));
  const auto to = static_cast<int64_t>(size_of(type));
  const Shape& input = c.input(0);
  if (from >= to) {
    c.set_output(0, from == to ? input : input + Shape{from / to});
    return;
  }
  const int64_t last = c.with_rank_at_least(0, 1).dim(-1);
  require(last == kUnknown || last == to / from,
          "to view {} as {}, the last size of shape {} must be {}", c.dtype(0), type, input,
          to / from);
  c.set_output(0, input.slice(0, -1));
}

void restore_shape(GradientContext& g) { g.set(0, reshape(g.grad(), shape_of(g.input(0)))); }

const OpDef kOps[] = {
    {.signature = "Reshape(tensor: T, shape: Tshape) -> (output: T); T: type; "
                  "Tshape: index = int32",
     .shape = reshape_rule,
     .gradient = restore_shape,
     .kernel = reshape_kernel,
     .is_identity =
         [](const ShapeContext& c) { return c.value(1) != nullptr && when_shape_is_kept(c); },
     .rows = rows_of_reshape,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "ExpandDims(input: T, dim: Tdim) -> (output: T); T: type; Tdim: index = int32",
     .shape = expand_dims_rule,
     .gradient = restore_shape,
     .kernel = reshape_kernel,
     .rows = rows_of_reshape,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "Squeeze(input: T) -> (output: T); T: type; squeeze_dims: list(int) = []",
     .shape = squeeze_rule,
     .gradient = restore_shape,
     .kernel = reshape_kernel,
     .is_identity = when_shape_is_kept,
     .rows = rows_of_reshape,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "EnsureShape(input: T) -> (output: T); shape: shape; T: type",
     .shape =
         [](ShapeContext& c) { c.set_output(0, merge(c.input(0), c.attr("shape").as_shape())); },
     .gradient = pass_gradient,
     .kernel = reshape_kernel,
     .is_identity =
         [](const ShapeContext& c) { return c.attr("shape").as_shape().covers(c.input(0)); },
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "Bitcast(input: T) -> (output: type); "
                  "T: {number, qint8, quint8, qint16, quint16, qint32}; "
                  "type: {number, qint8, quint8, qint16, quint16, qint32}",
     .shape = bitcast_rule,
     .kernel =
         [](KernelContext& k) {
           k.set_output(0, k.input(0).bitcast(k.output_dtype(), k.output_shape()));
         },
     .is_identity = [](const ShapeContext& c) { return c.dtype(0) == c.attr("type").as_dtype(); },
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
