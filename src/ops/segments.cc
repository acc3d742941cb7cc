// Reductions over the rows that share an id.

#include <algorithm>
#include <cfloat>

#include "ops/math_support.h"
#include "ops/views.h"

namespace flowstone::math {
namespace {

void unsorted_shape(ShapeContext& c) {
  c.with_rank(2, 0);
  const std::optional<int64_t> count = c.integer(2);
  if (count) require(*count >= 0, "num_segments must not be negative, but is {}", *count);
  const Shape& data = c.input(0);
  const Shape& ids = c.input(1);
  if (!data.has_rank() || !ids.has_rank()) return c.set_output(0, Shape::unknown());
  require(ids.is_compatible_with(data.slice(0, ids.rank())),
          "the data's shape {} must start with the shape {} of segment_ids", data, ids);
  c.set_output(0, Shape{count.value_or(kUnknown)} + data.slice(ids.rank()));
}

void sorted_shape(ShapeContext& c) {
  const Shape& data = c.with_rank_at_least(0, 1);
  merge_dim(data.dim(0), c.with_rank(1, 1)[0]);
  c.set_output(0, Shape{kUnknown} + data.slice(1));
}

// The result of reducing no values.
Tensor neutral(KernelContext& k, Combine how) {
  if (how == Combine::kSum) return Tensor::zeros(k.output_dtype(), {});
  return k.reduced(how, Tensor(k.output_dtype(), {0}), {0}).reshaped({});
}

double largest_finite(DType dtype) {
  if (dtype == DType::kFloat16) return 65504;
  if (dtype == DType::kBFloat16) return 0x1.FEp127;
  return dtype == DType::kFloat32 ? FLT_MAX : DBL_MAX;
}

void check_ids(const Tensor& ids, int64_t count) {
  for (int64_t i = 0, length = ids.size(); i < length; ++i) {
    const int64_t id = ids.int_at(i);
    require(id < count, "segment_ids[{}] = {} is out of range [0, {})", i, id, count);
  }
}

template <class T>
bool has_negative(const Tensor& ids) {
  const std::span<const T> all = ids.elements<T>();
  return std::any_of(all.begin(), all.end(), [](T id) { return id < 0; });
}

bool may_be_negative(const Tensor& ids) {
  if (ids.device() != nullptr) return true;
  return ids.dtype() == DType::kInt32 ? has_negative<int32_t>(ids) : has_negative<int64_t>(ids);
}

// Combines the rows of `data` into `count` rows that start as `initial`. Negative ids are dropped.
Tensor combine_rows(KernelContext& k, Combine how, const Tensor& initial, const Tensor& data,
                    const Tensor& ids, int64_t count) {
  const int64_t length = ids.size();
  require_range(k, ids, INT64_MIN, count, check_ids);
  const bool drops = may_be_negative(ids);
  Tensor targets = ids.reshaped({length});
  if (drops) {
    // They go to a spare row at the end.
    targets =
        k.map([](Expr id, Expr spare) { return select(id < 0, spare, cast(id, spare.dtype())); },
              targets, Tensor::scalar(count));
  }
  const Shape row = data.shape().slice(ids.rank());
  Tensor result = k.temporary(data.dtype(), Shape{add_dims(count, drops ? 1 : 0)} + row);
  k.fill(result, initial);
  k.backend().scatter(how, targets, data.reshaped(Shape{length} + row), result);
  return drops ? result.rows(0, count) : result;
}

template <Combine kHow>
void unsorted_kernel(KernelContext& k) {
  const DType dtype = k.output_dtype();
  // The extremum of an empty segment is finite.
  const bool is_extremum = kHow == Combine::kMin || kHow == Combine::kMax;
  const Tensor initial =
      is_extremum && is_floating(dtype)
          ? Tensor::scalar(dtype, (kHow == Combine::kMin ? 1 : -1) * largest_finite(dtype))
          : neutral(k, kHow);
  k.set_output(0, combine_rows(k, kHow, initial, k.input(0), k.input(1), k.output_shape()[0]));
}

int64_t count_sorted_segments(const Tensor& ids) {
  int64_t last = -1;
  for (int64_t i = 0; i < ids.size(); ++i) {
    const int64_t id = ids.int_at(i);
    require(id >= 0, "segment_ids[{}] = {} is negative", i, id);
    require(id >= last, "segment ids are not increasing: {} follows {}", id, last);
    last = id;
  }
  return last < 0 ? 0 : add_dims(last, 1);
}

// An empty segment gives 1 as a product, and otherwise 0.
void reduce_sorted(KernelContext& k, Combine how) {
  const Tensor ids = k.input(1).on_host();
  const int64_t count = count_sorted_segments(ids);
  const Combine step = how == Combine::kMean ? Combine::kSum : how;
  Tensor result = combine_rows(k, step, neutral(k, step), k.input(0), ids, count);
  if (how != Combine::kSum && how != Combine::kProd) {
    Dims column(result.rank(), 1);
    column[0] = count;
    Tensor sizes = zeros(k, DType::kInt64, {count});
    k.backend().scatter(Combine::kSum, ids, Tensor::scalar(int64_t{1}), sizes);
    const auto mean = [](Expr sum, Expr size) {
      const DType wide = is_floating(sum.dtype()) ? DType::kFloat64 : DType::kInt64;
      return cast(cast(sum, wide) / cast(max(size, 1), wide), sum.dtype());
    };
    const auto extremum = [](Expr x, Expr size) { return select(size > 0, x, x.like(0)); };
    sizes = sizes.reshaped(column);
    result = how == Combine::kMean ? k.map(mean, result, sizes) : k.map(extremum, result, sizes);
  }
  k.set_output(0, result);
}

template <Combine kHow>
void sorted_kernel(KernelContext& k) {
  reduce_sorted(k, kHow);
}

bool is_sorted(const GradientContext& g) { return g.num_inputs() == 2; }

// Reduces `values` over the forward op's segments. `how` is "Sum" or "Prod".
Term per_segment(GradientContext& g, const std::string& how, Term values) {
  if (is_sorted(g)) return call("Segment" + how, values, g.input(1));
  return call("UnsortedSegment" + how, values, g.input(1), g.input(2));
}

// Gives each row of the data its segment's row of `values`, or zeros if it was dropped.
Term per_row(GradientContext& g, Term values) {
  const Term ids = g.input(1);
  if (is_sorted(g)) return call("GatherV2", values, ids, g.integer(0));
  // Dropped rows read a row of zeros in front, which exists even where there are no segments.
  const Term zero = g.integer(0);
  const Term row_shape = elements_from(shape_of(values), g.integer(1));
  const Term zeros = call("Fill", call("ConcatV2", g.ints({1}), row_shape, zero), values.like(0));
  return call("GatherV2", call("ConcatV2", zeros, values, zero),
              call("Maximum", ids, ids.like(-1)) + 1, zero);
}

void sum_gradient(GradientContext& g) { g.set(0, per_row(g, g.grad())); }

void mean_gradient(GradientContext& g) {
  const Term sizes = per_segment(g, "Sum", call("OnesLike", g.input(0)));
  g.set(0, per_row(g, call("DivNoNan", g.grad(), sizes)));
}

// Rows that tie share the gradient equally.
void extremum_gradient(GradientContext& g) {
  const Term x = g.input(0);
  const Term wins = call("Equal", x, per_row(g, g.output()));
  const Term ties = per_segment(g, "Sum", cast(wins, x.dtype()));
  g.set(0, zero_unless(wins, per_row(g, call("DivNoNan", g.grad(), ties))));
}

// Each row gets the product of the others in its segment: that of the nonzero ones, times a factor
// for the zeros. With one other zero the factor is that zero itself, for the second derivative.
void prod_gradient(GradientContext& g) {
  const Term x = g.input(0);
  const Term is_zero = call("Equal", x, x.like(0));
  const auto sum_of_others = [&](Term values) {
    return per_row(g, per_segment(g, "Sum", values)) - values;
  };
  const Term other_zeros = sum_of_others(cast(is_zero, x.dtype()));
  const Term factor =
      choose(call("Equal", other_zeros, x.like(1)), sum_of_others(zero_unless(is_zero, x)),
             cast(call("Equal", other_zeros, x.like(0)), x.dtype()));
  const Term nonzero = choose(is_zero, x.like(1), x);
  g.set(0, per_row(g, g.grad() * per_segment(g, "Prod", nonzero)) / nonzero * factor);
}

void bincount_shape(ShapeContext& c) {
  c.with_rank(1, 0);
  const std::optional<int64_t> size = c.integer(1);
  if (size) require(*size >= 0, "size must not be negative, but is {}", *size);
  if (c.input(2).size() > 0) merge(c.input(0), c.input(2));
  c.set_output(0, {size.value_or(kUnknown)});
}

// Values beyond the last bin are dropped. Empty weights count 1 for each value.
void bincount_kernel(KernelContext& k) {
  const Tensor values = k.input(0).on_host();
  for (const int32_t value : values.elements<int32_t>()) {
    require(value >= 0, "cannot count the negative value {}", value);
  }
  Tensor weights = k.input(2);
  if (weights.size() == 0) {
    weights = k.temporary(k.output_dtype(), values.shape());
    k.fill(weights, Tensor::scalar(k.output_dtype(), 1));
  }
  const Tensor bins =
      k.map([](Expr x, Expr size) { return select(x < size, x, x.like(-1)); }, values, k.input(1));
  k.set_output(0, combine_rows(k, Combine::kSum, neutral(k, Combine::kSum), weights, bins,
                               k.output_shape()[0]));
}

const OpDef kOps[] = {
    {.signature = "SegmentSum(data: T, segment_ids: Tindices) -> (output: T); "
                  "T: number; Tindices: index",
     .shape = sorted_shape,
     .gradient = sum_gradient,
     .kernel = sorted_kernel<Combine::kSum>,
     .runs_on_device = true},
    {.signature = "UnsortedSegmentSum(data: T, segment_ids: Tindices, "
                  "num_segments: Tnumsegments) -> (output: T); T: number; Tindices: index; "
                  "Tnumsegments: index = int32",
     .shape = unsorted_shape,
     .gradient = sum_gradient,
     .kernel = unsorted_kernel<Combine::kSum>,
     .runs_on_device = true},
    {.signature = "SegmentMean(data: T, segment_ids: Tindices) -> (output: T); "
                  "T: number; Tindices: index",
     .shape = sorted_shape,
     .gradient = mean_gradient,
     .kernel = sorted_kernel<Combine::kMean>,
     .runs_on_device = true},
    {.signature = "SegmentProd(data: T, segment_ids: Tindices) -> (output: T); "
                  "T: number; Tindices: index",
     .shape = sorted_shape,
     .gradient = prod_gradient,
     .kernel = sorted_kernel<Combine::kProd>,
     .runs_on_device = true},
    {.signature = "UnsortedSegmentProd(data: T, segment_ids: Tindices, "
                  "num_segments: Tnumsegments) -> (output: T); T: number; Tindices: index; "
                  "Tnumsegments: index = int32",
     .shape = unsorted_shape,
     .gradient = prod_gradient,
     .kernel = unsorted_kernel<Combine::kProd>,
     .runs_on_device = true},
    {.signature = "SegmentMin(data: T, segment_ids: Tindices) -> (output: T); "
                  "T: real; Tindices: index",
     .shape = sorted_shape,
     .gradient = extremum_gradient,
     .kernel = sorted_kernel<Combine::kMin>,
     .runs_on_device = true},
    {.signature = "UnsortedSegmentMin(data: T, segment_ids: Tindices, "
                  "num_segments: Tnumsegments) -> (output: T); T: real; Tindices: index; "
                  "Tnumsegments: index = int32",
     .shape = unsorted_shape,
     .gradient = extremum_gradient,
     .kernel = unsorted_kernel<Combine::kMin>,
     .runs_on_device = true},
    {.signature = "SegmentMax(data: T, segment_ids: Tindices) -> (output: T); "
                  "T: real; Tindices: index",
     .shape = sorted_shape,
     .gradient = extremum_gradient,
     .kernel = sorted_kernel<Combine::kMax>,
     .runs_on_device = true},
    {.signature = "UnsortedSegmentMax(data: T, segment_ids: Tindices, "
                  "num_segments: Tnumsegments) -> (output: T); T: real; Tindices: index; "
                  "Tnumsegments: index = int32",
     .shape = unsorted_shape,
     .gradient = extremum_gradient,
     .kernel = unsorted_kernel<Combine::kMax>,
     .runs_on_device = true},
    {.signature = "Bincount(arr: int32, size: int32, weights: T) -> (bins: T); "
                  "T: {float32, float64, index}",
     .shape = bincount_shape,
     .kernel = bincount_kernel,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::math
