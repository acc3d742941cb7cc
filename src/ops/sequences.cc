// Evenly spaced numbers.

#include <cmath>
#include <numeric>

#include "ops/math_support.h"

namespace flowstone::math {
namespace {

constexpr uint64_t kLongestRange = uint64_t{1} << 62;

template <class T>
void check_direction(T start, T limit, T delta) {
  require(delta != 0, "delta must not be zero");
  require(delta > 0 ? start <= limit : start >= limit,
          "steps of {} do not lead from the start {} to the limit {}", delta, start, limit);
}

int64_t integer_count(int64_t start, int64_t limit, int64_t delta) {
  check_direction(start, limit, delta);
  // Unsigned, because the distance can exceed the largest int64.
  const auto distance = [](int64_t a, int64_t b) {
    return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
  };
  if (start == limit) return 0;
  const uint64_t steps = (distance(start, limit) - 1) / distance(0, delta);
  require(steps < kLongestRange, "the range from {} to {} is too long", start, limit);
  return static_cast<int64_t>(steps) + 1;
}

// In T's own precision, which decides whether a value next to the limit belongs.
template <class T>
int64_t floating_count(T start, T limit, T delta) {
  check_direction(start, limit, delta);
  const T count = std::ceil((limit - start) / delta);
  require(count < static_cast<T>(kLongestRange), "the range from {} to {} is too long", start,
          limit);
  return static_cast<int64_t>(count);
}

int64_t range_count(const Tensor& start, const Tensor& limit, const Tensor& delta) {
  if (is_integer(start.dtype())) {
    return integer_count(start.int_at(0), limit.int_at(0), delta.int_at(0));
  }
  if (start.dtype() == DType::kFloat64) {
    return floating_count(start.double_at(0), limit.double_at(0), delta.double_at(0));
  }
  const auto single = [](const Tensor& x) { return static_cast<float>(x.double_at(0)); };
  return floating_count(single(start), single(limit), single(delta));
}

void range_shape(ShapeContext& c) {
  for (const int i : {0, 1, 2}) c.with_rank(i, 0);
  const Tensor* start = c.value(0);
  const Tensor* limit = c.value(1);
  const Tensor* delta = c.value(2);
  const bool is_known = start != nullptr && limit != nullptr && delta != nullptr;
  c.set_output(0, {is_known ? range_count(*start, *limit, *delta) : kUnknown});
}

// 0, 1, ..., one for each element of the output.
Tensor positions(const KernelContext& k) {
  Tensor result(DType::kInt64, k.output_shape());
  std::iota(result.data<int64_t>(), result.data<int64_t>() + result.size(), int64_t{0});
  return result;
}

// Multiplying, where adding delta again and again would pile up rounding errors.
void range_kernel(KernelContext& k) {
  const auto formula = [](Expr i, Expr start, Expr delta) {
    const DType wide = is_integer(start.dtype()) ? DType::kInt64 : DType::kFloat64;
    return cast(cast(start, wide) + cast(i, wide) * cast(delta, wide), start.dtype());
  };
  k.set_output(0, k.map(formula, positions(k), k.input(0), k.input(2)));
}

void linspace_shape(ShapeContext& c) {
  for (const int i : {0, 1, 2}) c.with_rank(i, 0);
  const std::optional<int64_t> count = c.integer(2);
  if (count) require(*count > 0, "num must be positive, not {}", *count);
  c.set_output(0, {count.value_or(kUnknown)});
}

// Both ends are exact.
void linspace_kernel(KernelContext& k) {
  const auto formula = [](Expr i, Expr start, Expr stop, Expr count) {
    const DType dtype = start.dtype();
    const Expr last = cast(count, DType::kInt64) - 1;
    const Expr inner = start + (stop - start) / cast(last, dtype) * cast(i, dtype);
    return select(equal(i, 0), start, select(equal(i, last), stop, inner));
  };
  k.set_output(0, k.map(formula, positions(k), k.input(0), k.input(1), k.input(2)));
}

const OpDef kOps[] = {
    {.signature = "Range(start: Tidx, limit: Tidx, delta: Tidx) -> (output: Tidx); "
                  "Tidx: {bfloat16, float32, float64, index} = int32",
     .shape = range_shape,
     .gradient = no_gradient,
     .kernel = range_kernel,
     .runs_on_device = true},
    {.signature = "LinSpace(start: T, stop: T, num: Tidx) -> (output: T); "
                  "T: {bfloat16, float32, float64}; Tidx: index = int32",
     .shape = linspace_shape,
     .gradient = no_gradient,
     .kernel = linspace_kernel,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::math
