// Reductions and scans along axes.

#include <algorithm>

#include "graph/row_context.h"
#include "ops/math_support.h"

namespace flowstone::math {
namespace {

// Ascending, distinct and not negative.
Dims normalized_axes(Dims axes, int rank) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  std::sort(axes.begin(), axes.end());
  axes.resize(std::unique(axes.begin(), axes.end()) - axes.begin());
  return axes;
}

void reduce_shape(ShapeContext& c) {
  require(c.input(1).rank() <= 1, "the axes must be a scalar or a vector, not of shape {}",
          c.input(1));
  Shape shape = c.input(0);
  const bool keep_dims = c.attr("keep_dims").as_bool();
  const std::optional<Dims> given = c.ints(1);
  if (!given || !shape.has_rank()) {
    return c.set_output(0, keep_dims ? Shape::of_rank(shape.rank()) : Shape::unknown());
  }
  int removed = 0;
  for (const int64_t axis : normalized_axes(*given, shape.rank())) {
    if (keep_dims) {
      shape[axis] = 1;
    } else {
      shape.dims().erase(axis - removed++);
    }
  }
  c.set_output(0, shape);
}

bool reduces_nothing(const ShapeContext& c) {
  return c.input(1).size() == 0 || when_shape_is_kept(c);
}

Dims axes_of(const KernelContext& k) {
  return normalized_axes(k.input(1).to_ints(), k.input(0).rank());
}

template <Combine kHow>
void reduce_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  if (x.size() == k.output_shape().size()) return k.set_output(0, x.reshaped(k.output_shape()));
  k.backend().reduce(kHow, x, axes_of(k), k.allocate());
}

void euclidean_norm_kernel(KernelContext& k) {
  // In float64, no square of a narrower type overflows.
  const Tensor squares = k.map(
      [](Expr x) {
        const Expr wide = cast(x, DType::kFloat64);
        return wide * wide;
      },
      k.input(0));
  const Tensor sums = k.reduced(Combine::kSum, squares, axes_of(k));
  const Tensor norms = k.map([](Expr sum) { return sqrt(sum); }, sums);
  k.set_output(0, k.cast(norms, k.output_dtype()).reshaped(k.output_shape()));
}

// The input's shape with 1 for each reduced axis.
Term kept_shape(GradientContext& g) {
  const Term rank = rank_of(g.input(0));
  const Term axes = call("FloorMod", cast(g.input(1), DType::kInt32), rank);
  const Term all_axes = call("Range", g.integer(0), rank, g.integer(1));
  const Term ones = call("Fill", shape_of(axes), g.integer(1));
  return call("DynamicStitch", all_axes, axes, shape_of(g.input(0)), ones);
}

// Makes a tensor that is shaped like the output broadcast against the input.
Term aligned(GradientContext& g, Term reduced) {
  if (g.attr("keep_dims").as_bool() || g.output().shape().rank() == 0) return reduced;
  return reshape(reduced, kept_shape(g));
}

Term spread(GradientContext& g, Term reduced) {
  return call("BroadcastTo", aligned(g, reduced), shape_of(g.input(0)));
}

Term element_count(Term x) { return x.builder->op("Size", {x}, {{"out_type", DType::kInt64}}); }

// How many elements meet in each result.
Term group_size(GradientContext& g) {
  const Term groups = element_count(g.output());
  return call("FloorDiv", element_count(g.input(0)), call("Maximum", groups, groups.like(1)));
}

void sum_gradient(GradientContext& g) { g.set(0, spread(g, g.grad())); }

void mean_gradient(GradientContext& g) {
  // A count can exceed the largest float16.
  const DType dtype = g.output().dtype();
  const DType wide = dtype == DType::kFloat16 ? DType::kFloat32 : dtype;
  g.set(0, spread(g, cast(cast(g.grad(), wide) / cast(group_size(g), wide), dtype)));
}

// Elements that tie share the gradient equally.
void extremum_gradient(GradientContext& g) {
  const Term x = g.input(0);
  const Term wins = cast(call("Equal", x, aligned(g, g.output())), x.dtype());
  g.set(0, wins / reduce_sum(wins, g.input(1), true) * aligned(g, g.grad()));
}

// Each element gets the product of those before it and those after it in its group. Dividing the
// whole product instead would fail at zeros.
void prod_gradient(GradientContext& g) {
  const Term x = g.input(0);
  const Term first_axis = g.integer(0);
  const auto scan = [&](std::string_view type, Term values, bool reverse) {
    return g.op(type, {values, first_axis}, {{"exclusive", true}, {"reverse", reverse}});
  };
  // Where each axis goes when the reduced ones move to the front.
  const Term is_reduced = call("NotEqual", kept_shape(g), shape_of(x));
  const Term flags = cast(is_reduced, DType::kInt32);
  const Term places = choose(is_reduced, scan("Cumsum", flags, false),
                             reduce_sum(flags, first_axis) + scan("Cumsum", 1 - flags, false));

  const Term moved = call("Transpose", x, call("InvertPermutation", places));
  const Term columns = reshape(moved, call("Pack", group_size(g), element_count(g.output())));
  const Term others = scan("Cumprod", columns, false) * scan("Cumprod", columns, true);
  g.set(0, aligned(g, g.grad()) * call("Transpose", reshape(others, shape_of(moved)), places));
}

void euclidean_norm_gradient(GradientContext& g) {
  g.set(0, g.input(0) * aligned(g, call("DivNoNan", g.grad(), g.output())));
}

// A bad axis of a scalar or a vector is left to the kernel: programs build such nodes, never run
// them, and work in TensorFlow.
void arg_shape(ShapeContext& c) {
  c.with_rank(1, 0);
  Shape shape = c.input(0);
  if (!shape.has_rank()) return c.set_output(0, shape);
  if (shape.rank() == 0) return c.set_output(0, {});
  const std::optional<int64_t> given = shape.rank() == 1 ? 0 : c.integer(1);
  if (!given) return c.set_output(0, Shape::of_rank(shape.rank() - 1));
  const int axis = normalize_axis(*given, shape.rank());
  require(shape[axis] <= INT32_MAX || c.attr("output_type").as_dtype() == DType::kInt64,
          "an axis of {} is too long for int32 positions", shape[axis]);
  shape.dims().erase(axis);
  c.set_output(0, shape);
}

template <Combine kHow>
void arg_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  const int axis = normalize_axis(k.input(1).int_at(0), x.rank());
  require(x.dim(axis) > 0, "reduction axis {} is empty in shape {}", axis, x.shape());
  k.backend().arg_reduce(kHow, x, axis, k.allocate());
}

void scan_shape(ShapeContext& c) {
  c.with_rank(1, 0);
  shape_of_input(c);
}

template <Combine kHow>
void scan_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  k.backend().scan(kHow, x, normalize_axis(k.input(1).int_at(0), x.rank()),
                   k.attr("exclusive").as_bool(), k.attr("reverse").as_bool(), k.allocate());
}

// For each element, the sum of `values` over the results that it went into.
Term sum_backwards(GradientContext& g, Term values) {
  return g.op("Cumsum", {values, g.input(1)},
              {{"exclusive", g.attr("exclusive")}, {"reverse", !g.attr("reverse").as_bool()}});
}

void cumprod_gradient(GradientContext& g) {
  g.set(0, sum_backwards(g, g.output() * g.grad()) / g.input(0));
}

template <bool kIsSum>
void reduce_rows(RowContext& c) {
  const std::optional<Dims> given = c.ints(1);
  if (!given || given->empty()) return;
  const Dims axes = normalized_axes(*given, c.input(0).rank());
  if (axes[0] > 0) return c.cut(0);
  if (kIsSum && axes.back() + 1 == std::ssize(axes)) c.sum_columns(static_cast<int>(axes.size()));
}

const OpDef kOps[] = {
    {.signature = "Sum(input: T, reduction_indices: Tidx) -> (output: T); "
                  "keep_dims: bool = false; T: number; Tidx: index = int32",
     .shape = reduce_shape,
     .gradient = sum_gradient,
     .kernel = reduce_kernel<Combine::kSum>,
     .is_identity = reduces_nothing,
     .rows = reduce_rows<true>,
     .runs_on_device = true},
    {.signature = "Mean(input: T, reduction_indices: Tidx) -> (output: T); "
                  "keep_dims: bool = false; T: number; Tidx: index = int32",
     .shape = reduce_shape,
     .gradient = mean_gradient,
     .kernel = reduce_kernel<Combine::kMean>,
     .is_identity = reduces_nothing,
     .rows = reduce_rows<false>,
     .runs_on_device = true},
    {.signature = "Prod(input: T, reduction_indices: Tidx) -> (output: T); "
                  "keep_dims: bool = false; T: number; Tidx: index = int32",
     .shape = reduce_shape,
     .gradient = prod_gradient,
     .kernel = reduce_kernel<Combine::kProd>,
     .is_identity = reduces_nothing,
     .runs_on_device = true},
    {.signature = "Min(input: T, reduction_indices: Tidx) -> (output: T); "
                  "keep_dims: bool = false; T: number; Tidx: index = int32",
     .shape = reduce_shape,
     .gradient = extremum_gradient,
     .kernel = reduce_kernel<Combine::kMin>,
     .is_identity = reduces_nothing,
     .rows = reduce_rows<false>,
     .runs_on_device = true},
    {.signature = "Max(input: T, reduction_indices: Tidx) -> (output: T); "
                  "keep_dims: bool = false; T: number; Tidx: index = int32",
     .shape = reduce_shape,
     .gradient = extremum_gradient,
     .kernel = reduce_kernel<Combine::kMax>,
     .is_identity = reduces_nothing,
     .rows = reduce_rows<false>,
     .runs_on_device = true},
    {.signature = "All(input: bool, reduction_indices: Tidx) -> (output: bool); "
                  "keep_dims: bool = false; Tidx: index = int32",
     .shape = reduce_shape,
     .gradient = no_gradient,
     .kernel = reduce_kernel<Combine::kMin>,
     .is_identity = reduces_nothing,
     .runs_on_device = true},
    {.signature = "Any(input: bool, reduction_indices: Tidx) -> (output: bool); "
                  "keep_dims: bool = false; Tidx: index = int32",
     .shape = reduce_shape,
     .gradient = no_gradient,
     .kernel = reduce_kernel<Combine::kMax>,
     .is_identity = reduces_nothing,
     .runs_on_device = true},
    {.signature = "EuclideanNorm(input: T, reduction_indices: Tidx) -> (output: T); "
                  "keep_dims: bool = false; T: number; Tidx: index = int32",
     .shape = reduce_shape,
     .gradient = euclidean_norm_gradient,
     .kernel = euclidean_norm_kernel,
     .runs_on_device = true},

    {.signature = "ArgMin(input: T, dimension: Tidx) -> (output: output_type); "
                  "T: number; Tidx: index = int32; output_type: index = int64",
     .shape = arg_shape,
     .gradient = no_gradient,
     .kernel = arg_kernel<Combine::kMin>,
     .runs_on_device = true},
    {.signature = "ArgMax(input: T, dimension: Tidx) -> (output: output_type); "
                  "T: number; Tidx: index = int32; output_type: index = int64",
     .shape = arg_shape,
     .gradient = no_gradient,
     .kernel = arg_kernel<Combine::kMax>,
     .runs_on_device = true},

    {.signature = "Cumsum(x: T, axis: Tidx) -> (out: T); exclusive: bool = false; "
                  "reverse: bool = false; T: number; Tidx: index = int32",
     .shape = scan_shape,
     .gradient = [](GradientContext& g) { g.set(0, sum_backwards(g, g.grad())); },
     .kernel = scan_kernel<Combine::kSum>,
     .runs_on_device = true},
    {.signature = "Cumprod(x: T, axis: Tidx) -> (out: T); exclusive: bool = false; "
                  "reverse: bool = false; T: number; Tidx: index = int32",
     .shape = scan_shape,
     .gradient = cumprod_gradient,
     .kernel = scan_kernel<Combine::kProd>,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::math
