// Ops that follow from arithmetic on positions: rotations, bands, coordinates, beam paths.

#include <algorithm>

#include "ops/views.h"

namespace flowstone {
namespace {

// A copy of `x` in which position i of `axis` has moved to i + shift, around the end.
Tensor rolled(KernelContext& k, const Tensor& x, int axis, int64_t shift) {
  if (x.size() == 0) return x;
  const int64_t size = x.dim(axis);
  const int64_t wrapped = (shift % size + size) % size;
  if (wrapped == 0) return x;
  const int64_t rest = size - wrapped;
  Tensor out = k.temporary(x.dtype(), x.shape());
  k.backend().copy(View(x).narrow(axis, 0, rest), View(out).narrow(axis, wrapped, rest));
  k.backend().copy(View(x).narrow(axis, rest, wrapped), View(out).narrow(axis, 0, wrapped));
  return out;
}

void roll_rule(ShapeContext& c) {
  const Shape shifts = merge(c.input(1), c.input(2));
  require(shifts.rank() <= 1, "shift and axis must be scalars or vectors, not {}", shifts);
  c.set_output(0, c.with_rank_at_least(0, 1));
}

void roll_kernel(KernelContext& k) {
  Tensor x = k.input(0);
  for (int64_t i = 0; i < k.input(1).size(); ++i) {
    x = rolled(k, x, normalize_axis(k.input(2).int_at(i), x.rank()), k.input(1).int_at(i));
  }
  k.set_output(0, x);
}

void cross_rule(ShapeContext& c) {
  const Shape shape = merge(c.with_rank_at_least(0, 1), c.input(1));
  require(shape.dim(-1) == 3 || shape.dim(-1) == kUnknown, "the last axis of {} must be 3", shape);
  c.set_output(0, shape);
}

void cross_kernel(KernelContext& k) {
  const auto next = [&](const Tensor& x) { return rolled(k, x, x.rank() - 1, -1); };
  const Tensor& a = k.input(0);
  const Tensor& b = k.input(1);
  k.set_output(0, next(k.map([](Expr x, Expr y, Expr x1, Expr y1) { return x * y1 - x1 * y; }, a, b,
                             next(a), next(b))));
}

void cross_gradient(GradientContext& g) {
  if (g.needs(0)) g.set(0, g.op("Cross", {g.input(1), g.grad()}));
  if (g.needs(1)) g.set(1, g.op("Cross", {g.grad(), g.input(0)}));
}

void band_part_rule(ShapeContext& c) {
  c.with_rank(1, 0);
  c.with_rank(2, 0);
  c.set_output(0, c.with_rank_at_least(0, 2));
}

void band_part_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  const int64_t rows = x.dim(-2);
  const int64_t columns = x.dim(-1);
  const int64_t below = k.input(1).int_at(0);
  const int64_t above = k.input(2).int_at(0);
  require(below <= rows && above <= columns,
          "num_lower = {} and num_upper = {} must not exceed the rows and columns of {}", below,
          above, x.shape());
  if (x.size() == 0) return k.set_output(0, x);
  // An element is kept if its column less its row is in [-below, above].
  const auto counting = [](Shape shape, int64_t first) {
    Tensor values(DType::kInt64, std::move(shape));
    for (int64_t& value : values.elements<int64_t>()) value = first++;
    return values;
  };
  const Tensor inside =
      k.map([](Expr column, Expr first, Expr last) { return (column >= first) & (column <= last); },
            counting({columns}, 0), counting({rows, 1}, below < 0 ? -rows : -below),
            counting({rows, 1}, above < 0 ? columns : above));
  k.set_output(0, k.map([](Expr keep, Expr value) { return select(keep, value, value.like(0)); },
                        inside, x));
}

void band_part_gradient(GradientContext& g) {
  g.set(0, g.op("MatrixBandPart", {g.grad(), g.input(1), g.input(2)}));
}

void unravel_rule(ShapeContext& c) {
  require(c.input(0).rank() <= 1, "indices must be a scalar or a vector, not {}", c.input(0));
  c.set_output(0, c.with_rank(1, 1) + c.input(0));
}

void unravel_kernel(KernelContext& k) {
  const Dims dims = k.input(1).to_ints();
  const int64_t count = k.input(0).size();
  Tensor out(DType::kInt64, k.output_shape());
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = k.input(0).int_at(i);
    int64_t rest = index;
    for (int64_t axis = std::ssize(dims) - 1; axis >= 0; --axis) {
      require(dims[axis] > 0, "dims must be positive, but are {}", dims);
      out.data<int64_t>()[axis * count + i] = rest % dims[axis];
      rest /= dims[axis];
    }
    require(index >= 0 && rest == 0, "index {} is outside shape {}", index, dims);
  }
  k.set_output(0, k.cast(out, k.output_dtype()));
}

void gather_tree_rule(ShapeContext& c) {
  Shape shape = merge(c.with_rank(0, 3), c.input(1));
  shape[1] = merge_dim(shape[1], c.with_rank(2, 1)[0]);
  c.with_rank(3, 0);
  c.set_output(0, shape);
}

// Follows each beam of [time, batch, beam] back through its parents. After a beam's first end
// token, and after its length, come only end tokens.
void gather_tree_kernel(KernelContext& k) {
  const auto* ids = k.input(0).data<int32_t>();
  const auto* parents = k.input(1).data<int32_t>();
  const int32_t end = *k.input(3).data<int32_t>();
  Tensor& result = k.allocate();
  if (result.size() == 0) return;
  auto* out = result.data<int32_t>();
  std::fill_n(out, result.size(), end);
  const int64_t width = result.dim(2);
  const int64_t step = result.dim(1) * width;
  for (int64_t beam = 0; beam < step; ++beam) {
    const int64_t length = std::min(result.dim(0), k.input(2).int_at(beam / width));
    int64_t parent = beam % width;
    for (int64_t time = length - 1; time >= 0; --time) {
      require(parent >= 0 && parent < width, "parent id {} at time {} is not in [0, {})", parent,
              time + 1, width);
      const int64_t source = time * step + beam / width * width + parent;
      out[time * step + beam] = ids[source];
      parent = parents[source];
    }
    for (int64_t time = 1; time < length; ++time) {
      if (out[(time - 1) * step + beam] == end) out[time * step + beam] = end;
    }
  }
}

void parallel_concat_rule(ShapeContext& c) {
  const Shape& whole = c.attr("shape").as_shape();
  require(whole.is_known() && whole.rank() > 0 && whole[0] == c.num_inputs(),
          "shape {} must be known and have a row for each of {} values", whole, c.num_inputs());
  for (int i = 0; i < c.num_inputs(); ++i) merge(c.input(i), Shape{1} + whole.slice(1));
  c.set_output(0, whole);
}

void parallel_concat_kernel(KernelContext& k) {
  const Tensor& out = k.allocate();
  for (int i = 0; i < k.num_inputs(); ++i) insert(k, k.input(i), View(out).narrow(0, i, 1));
}

const OpDef kOps[] = {
    {.signature = "ParallelConcat(values: N * T) -> (output: T); N: int; T: type; shape: shape",
     .shape = parallel_concat_rule,
     .kernel = parallel_concat_kernel,
     .runs_on_device = true},
    {.signature = "Roll(input: T, shift: Tshift, axis: Taxis) -> (output: T); T: type; "
                  "Tshift: index; Taxis: index",
     .shape = roll_rule,
     .gradient =
         [](GradientContext& g) {
           g.set(0, g.op("Roll", {g.grad(), -g.input(1), g.input(2)}));
         },
     .kernel = roll_kernel,
     .runs_on_device = true},
    {.signature = "Cross(a: T, b: T) -> (product: T); T: real",
     .shape = cross_rule,
     .gradient = cross_gradient,
     .kernel = cross_kernel,
     .runs_on_device = true},
    {.signature = "MatrixBandPart(input: T, num_lower: Tindex, num_upper: Tindex) -> (band: T); "
                  "T: type; Tindex: index = int64",
     .shape = band_part_rule,
     .gradient = band_part_gradient,
     .kernel = band_part_kernel,
     .runs_on_device = true},
    {.signature = "UnravelIndex(indices: Tidx, dims: Tidx) -> (output: Tidx); Tidx: index = int32",
     .shape = unravel_rule,
     .gradient = no_gradient,
     .kernel = unravel_kernel},
    {.signature = "GatherTree(step_ids: T, parent_ids: T, max_sequence_lengths: int32, "
                  "end_token: T) -> (beams: T); T: {int32}",
     .shape = gather_tree_rule,
     .gradient = no_gradient,
     .kernel = gather_tree_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
