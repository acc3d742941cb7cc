// Ops that rank values, or find their places among others.

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "ops/views.h"

namespace flowstone {
namespace {

void top_k_rule(ShapeContext& c) {
  const Shape& input = c.with_rank_at_least(0, 1);
  if (c.num_inputs() == 2) c.with_rank(1, 0);
  const std::optional<int64_t> k = c.num_inputs() == 2 ? c.integer(1) : c.attr("k").as_int();
  const int64_t length = input.dim(-1);
  require(length <= INT32_MAX, "rows of {} are too long for int32 positions", length);
  if (k) {
    require(*k >= 0, "k must not be negative, but is {}", *k);
    require(length == kUnknown || *k <= length, "k = {} exceeds the last axis of {}", *k, input);
  }
  for (const int i : {0, 1}) c.set_output(i, input.slice(0, -1) + Shape{k.value_or(kUnknown)});
}

void top_k_kernel(KernelContext& k) { k.backend().top_k(k.input(0), k.allocate(0), k.allocate(1)); }

void top_k_gradient(GradientContext& g) {
  const Term zero = g.integer(0);
  const Term shape = shape_of(g.input(0), DType::kInt64);
  const Term outer = elements_before(shape, g.integer(-1));
  const Term rows =
      g.op("Range", {zero, cast(g.op("Prod", {outer, zero}), DType::kInt32), g.integer(1)});
  const Term starts =
      g.op("ExpandDims", {reshape(cast(rows, DType::kInt64), outer), g.integer(-1)}) *
      elements_from(shape, g.integer(-1));
  const Term places = starts + cast(g.output(1), DType::kInt64);
  const Term sums = g.op("UnsortedSegmentSum", {g.grad(0), places, g.op("Prod", {shape, zero})});
  g.set(0, reshape(sums, shape));
}

void nth_element_rule(ShapeContext& c) {
  const Shape& input = c.with_rank_at_least(0, 1);
  c.with_rank(1, 0);
  const int64_t length = input.dim(-1);
  require(length <= INT32_MAX, "rows of {} are too long for int32 positions", length);
  if (const std::optional<int64_t> n = c.integer(1)) {
    require(*n >= 0 && (length == kUnknown || *n < length), "n = {} is outside the last axis of {}",
            *n, input);
  }
  c.set_output(0, input.slice(0, -1));
}

void nth_element_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  const int64_t n = k.input(1).int_at(0);
  const int64_t count = k.attr("reverse").as_bool() ? n + 1 : x.dim(-1) - n;
  Tensor values = k.temporary(x.dtype(), k.output_shape() + Shape{count});
  Tensor positions = k.temporary(DType::kInt32, values.shape());
  k.backend().top_k(x, values, positions);
  if (values.size() == 0) return k.set_output(0, values.reshaped(k.output_shape()));
  k.set_output(
      0, extract(k, values, View(values).narrow(x.rank() - 1, count - 1, 1), k.output_shape()));
}

// Ties share the gradient equally.
void nth_element_gradient(GradientContext& g) {
  const Term last = g.integer(-1);
  const Term x = g.input(0);
  const Term ties = cast(g.op("Equal", {x, g.op("ExpandDims", {g.output(), last})}), x.dtype());
  g.set(0, ties / reduce_sum(ties, last, true) * g.op("ExpandDims", {g.grad(), last}));
}

// The type that holds every value of `dtype` in the same order: float64 or int64.
DType comparing_type(DType dtype) {
  if (is_floating(dtype)) return DType::kFloat64;
  if (is_integer(dtype) && dtype != DType::kUInt64) return DType::kInt64;
  fail(Code::kUnimplemented, "ordering {} is not supported", dtype);
}

template <class T>
void search_rows(const Tensor& sorted, const Tensor& values, bool after_equals, Tensor& places) {
  const int64_t length = sorted.dim(1);
  const int64_t count = values.dim(1);
  const int64_t total = values.size();
  for (int64_t i = 0; i < total; ++i) {
    const T* row = sorted.data<T>() + i / count * length;
    const T value = values.data<T>()[i];
    places.data<int64_t>()[i] = (after_equals ? std::upper_bound(row, row + length, value)
                                              : std::lower_bound(row, row + length, value)) -
                                row;
  }
}

// Unlike a cast, this refuses a position or a count that does not fit.
Tensor narrowed(const Tensor& wide, DType dtype) {
  return Tensor::of_ints(dtype, wide.shape(), wide.elements<int64_t>());
}

// Sets output 0 to the place of each of `values` in its row of `sorted`.
void search(KernelContext& k, const Tensor& sorted, const Tensor& values, bool after_equals) {
  const DType dtype = comparing_type(sorted.dtype());
  Tensor places(DType::kInt64, k.output_shape());
  const auto rows = dtype == DType::kFloat64 ? search_rows<double> : search_rows<int64_t>;
  rows(k.cast(sorted, dtype), k.cast(values, dtype), after_equals, places);
  k.set_output(0, narrowed(places, k.output_dtype()));
}

void bound_rule(ShapeContext& c) {
  const Shape values = c.with_rank(1, 2);
  c.set_output(0, {merge_dim(c.with_rank(0, 2)[0], values[0]), values[1]});
}

void bucketize_kernel(KernelContext& k) {
  const Attr& given = k.attr("boundaries");
  Tensor boundaries(DType::kFloat32, {1, given.size()});
  const std::span<float> edges = boundaries.elements<float>();
  for (int i = 0; i < given.size(); ++i) edges[i] = given.as_float(i);
  require(std::is_sorted(edges.begin(), edges.end()), "the boundaries {} are not sorted",
          given.to_string());
  // Integers meet the boundaries in float32, to which those were rounded.
  const Tensor& x = k.input(0);
  const Tensor values = is_floating(x.dtype()) ? x : k.cast(x, DType::kFloat32);
  search(k, boundaries, values.reshaped({1, x.size()}), true);
}

void histogram_rule(ShapeContext& c) {
  merge(c.input(1), {2});
  c.with_rank(2, 0);
  const std::optional<int64_t> bins = c.integer(2);
  require(!bins || *bins > 0, "nbins must be positive, but is {}", bins.value_or(0));
  c.set_output(0, {bins.value_or(kUnknown)});
}

void histogram_kernel(KernelContext& k) {
  const double low = k.input(1).double_at(0);
  const double high = k.input(1).double_at(1);
  require(low < high && std::isfinite(high - low), "value_range [{}, {}] must be finite and rise",
          low, high);
  Tensor counts = Tensor::zeros(DType::kInt64, k.output_shape());
  const auto bins = static_cast<double>(counts.size());
  // The distance from the low end is rounded in the values' own type, as TensorFlow does it.
  const Tensor offsets = k.map(
      [](Expr x, Expr first) {
        if (is_floating(x.dtype())) return cast(x - first, DType::kFloat64);
        return cast(x, DType::kFloat64) - cast(first, DType::kFloat64);
      },
      k.input(0), k.input(1).rows(0, 1).reshaped({}));
  const double span =
      k.input(0).dtype() == DType::kFloat32 ? static_cast<float>(high - low) : high - low;
  const double width = span / bins;
  for (const double offset : offsets.elements<double>()) {
    const double place = offset / width;
    require(!std::isnan(place), "a histogram has no bin for NaN");
    ++counts.data<int64_t>()[static_cast<int64_t>(std::clamp(place, 0.0, bins - 1))];
  }
  k.set_output(0, narrowed(counts, k.output_dtype()));
}

void list_diff_rule(ShapeContext& c) {
  for (const int i : {0, 1}) {
    c.with_rank(i, 1);
    c.set_output(i, {kUnknown});
  }
}

template <class T>
std::vector<int64_t> positions_not_in(const Tensor& x, const Tensor& y) {
  const std::unordered_set<T> excluded(y.data<T>(), y.data<T>() + y.size());
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (!excluded.contains(x.data<T>()[i])) kept.push_back(i);
  }
  return kept;
}

void list_diff_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  const auto widened = [&](int i, DType dtype) { return k.cast(k.input(i), dtype); };
  const Tensor kept = positions_tensor(
      x.dtype() == DType::kString ? positions_not_in<std::string>(x, k.input(1))
      : is_floating(x.dtype())
          ? positions_not_in<double>(widened(0, DType::kFloat64), widened(1, DType::kFloat64))
          : positions_not_in<int64_t>(widened(0, DType::kInt64), widened(1, DType::kInt64)));
  k.backend().gather(x, 0, kept, k.allocate(0, kept.shape()));
  k.set_output(1, narrowed(kept, k.output_dtype(1)));
}

void nearest_neighbors_rule(ShapeContext& c) {
  const Shape points = c.with_rank(0, 2);
  const Shape centers = c.with_rank(1, 2);
  merge_dim(points[1], centers[1]);
  c.with_rank(2, 0);
  const std::optional<int64_t> k = c.integer(2);
  require(!k || *k >= 0, "k must not be negative, but is {}", k.value_or(0));
  require(centers[0] <= INT32_MAX, "{} centers are too many", centers[0]);
  for (const int i : {0, 1}) c.set_output(i, {points[0], k ? std::min(*k, centers[0]) : kUnknown});
}

// The distances are squared. float64 keeps |p|^2 - 2 p.c + |c|^2 from cancelling far from 0.
void nearest_neighbors_kernel(KernelContext& k) {
  constexpr int64_t kDistancesAtOnce = 1 << 20;
  const auto squared_norms = [&](const Tensor& x) {
    return k.reduced(Combine::kSum, k.map([](Expr v) { return v * v; }, x), {1});
  };
  const Tensor centers = k.cast(k.input(1), DType::kFloat64);
  const Tensor center_norms = squared_norms(centers).reshaped({centers.dim(0)});
  Tensor closeness = k.temporary(DType::kFloat64, k.output_shape());
  Tensor positions = k.temporary(DType::kInt32, k.output_shape());
  const int64_t count = positions.size() == 0 ? 0 : positions.dim(0);
  const int64_t step = 1 + kDistancesAtOnce / (1 + centers.dim(0));
  for (int64_t first = 0; first < count; first += step) {
    const int64_t last = std::min(first + step, count);
    const Tensor points = k.cast(k.input(0).rows(first, last), DType::kFloat64);
    Tensor scores = k.temporary(DType::kFloat64, {last - first, centers.dim(0)});
    k.backend().matmul(points, false, centers, true, scores, {});
    k.map_into(
        {&scores}, [](Expr dot, Expr p, Expr c) { return min(2 * dot - p - c, 0); }, scores,
        squared_norms(points), center_norms);
    Tensor best = closeness.rows(first, last);
    Tensor places = positions.rows(first, last);
    k.backend().top_k(scores, best, places);
  }
  k.set_output(0, k.cast(positions, DType::kInt64));
  k.set_output(1, k.map([](Expr x) { return cast(abs(x), DType::kFloat32); }, closeness));
}

const OpDef kOps[] = {
    {.signature = "TopK(input: T) -> (values: T, indices: int32); k: int; sorted: bool = true; "
                  "T: real",
     .shape = top_k_rule,
     .gradient = top_k_gradient,
     .kernel = top_k_kernel,
     .runs_on_device = true},
    {.signature = "TopKV2(input: T, k: int32) -> (values: T, indices: int32); sorted: bool = true; "
                  "T: real",
     .shape = top_k_rule,
     .gradient = top_k_gradient,
     .kernel = top_k_kernel,
     .runs_on_device = true},
    {.signature = "NthElement(input: T, n: int32) -> (values: T); reverse: bool = false; T: real",
     .shape = nth_element_rule,
     .gradient = nth_element_gradient,
     .kernel = nth_element_kernel,
     .runs_on_device = true},
    {.signature = "LowerBound(sorted_inputs: T, values: T) -> (output: out_type); T: type; "
                  "out_type: index = int32",
     .shape = bound_rule,
     .gradient = no_gradient,
     .kernel = [](KernelContext& k) { search(k, k.input(0), k.input(1), false); }},
    {.signature = "UpperBound(sorted_inputs: T, values: T) -> (output: out_type); T: type; "
                  "out_type: index = int32",
     .shape = bound_rule,
     .gradient = no_gradient,
     .kernel = [](KernelContext& k) { search(k, k.input(0), k.input(1), true); }},
    {.signature = "Bucketize(input: T) -> (output: int32); T: {index, float32, float64}; "
                  "boundaries: list(float)",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .kernel = bucketize_kernel},
    {.signature = "HistogramFixedWidth(values: T, value_range: T, nbins: int32) -> (out: dtype); "
                  "T: {index, float32, float64}; dtype: index = int32",
     .shape = histogram_rule,
     .gradient = no_gradient,
     .kernel = histogram_kernel},
    {.signature = "ListDiff(x: T, y: T) -> (out: T, idx: out_idx); T: type; out_idx: index = int32",
     .shape = list_diff_rule,
     .kernel = list_diff_kernel},
    {.signature = "NearestNeighbors(points: float32, centers: float32, k: int64) -> "
                  "(nearest_center_indices: int64, nearest_center_distances: float32)",
     .shape = nearest_neighbors_rule,
     .kernel = nearest_neighbors_kernel,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
