// Gamma and Poisson variates. Both reject draws, so each element reads from a place of its own in
// the stream, which is where TensorFlow 1.14 reads too.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <utility>

#include "core/thread_pool.h"
#include "ops/common.h"
#include "ops/math_support.h"
#include "ops/random_stream.h"

namespace flowstone {
namespace {

// A block yields two numbers of one kind, and the second is used first.
class Variates {
 public:
  explicit Variates(RandomStream stream) : words_(stream) {}

  double uniform() {
    if (spare_uniform_) return *std::exchange(spare_uniform_, std::nullopt);
    spare_uniform_ = words_.fraction();
    return words_.fraction();
  }

  double normal() {
    if (spare_normal_) return *std::exchange(spare_normal_, std::nullopt);
    const double radius = std::sqrt(-2 * std::log(std::max(words_.fraction(), 1e-7)));
    const double angle = 2 * std::numbers::pi * words_.fraction();
    spare_normal_ = radius * std::sin(angle);
    return radius * std::cos(angle);
  }

 private:
  WordReader words_;
  std::optional<double> spare_uniform_;
  std::optional<double> spare_normal_;
};

// Marsaglia and Tsang, "A simple method for generating gamma variables" (2000).
double gamma_variate(double alpha, Variates& source) {
  if (alpha == 1) return -std::log1p(-source.uniform());
  const double d = alpha + (alpha < 1 ? 2.0 / 3 : -1.0 / 3);
  const double c = 1 / (3 * std::sqrt(d));
  while (true) {
    const double x = source.normal();
    const double root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = source.uniform();
    const double square = x * x;
    if (u < 1 - 0.0331 * square * square || std::log(u) < square / 2 + d * (1 - v + std::log(v))) {
      return alpha < 1 ? d * v * std::pow(source.uniform(), 1 / alpha) : d * v;
    }
  }
}

// Counts the arrivals in a unit of time, which takes about `rate` draws.
double poisson_by_counting(double rate, Variates& source) {
  const double limit = std::exp(-rate);
  int count = 0;
  double product = source.uniform();
  for (; product > limit; ++count) product *= source.uniform();
  return count;
}

// Hörmann, "The transformed rejection method for generating Poisson random variables" (1993).
double poisson_variate(double rate, Variates& source) {
  if (rate < 10) return poisson_by_counting(rate, source);
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  while (true) {
    const double u = source.uniform() - 0.5;
    const double v = source.uniform();
    const double margin = 0.5 - std::abs(u);
    const double count = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
    if (count < 0 || (margin < 0.013 && v > margin)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    int sign = 0;  // std::lgamma writes to a global instead
    if (std::log(height) <= count * std::log(rate) - rate - lgamma_r(count + 1, &sign)) {
      return count;
    }
  }
}

// A block of samples for each parameter. One that is not finite stands for its own samples.
Tensor draw_variates(KernelContext& k, std::string_view what,
                     double (*variate)(double, Variates&)) {
  Tensor result(DType::kFloat64, k.output_shape());
  if (result.size() == 0) return result;
  const Tensor parameters = k.cast(k.input(1), DType::kFloat64);
  for (const double value : parameters.elements<double>()) {
    require(value >= 0 || std::isnan(value), "{} must not be negative, got {}", what, value);
  }
  const int64_t kinds = parameters.size();
  const int64_t samples = result.size() / kinds;
  const RandomStream stream = reserve_blocks(k, result.size() * philox::kBlocksPerElement);
  parallel_ranges(result.size(), 1024, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const double parameter = parameters.data<double>()[i % kinds];
      const int64_t place = i % kinds * samples + i / kinds;
      Variates source(philox::advanced(stream, place * philox::kBlocksPerElement));
      result.data<double>()[i] = std::isfinite(parameter) ? variate(parameter, source) : parameter;
    }
  });
  return result;
}

void samples_shape(ShapeContext& c) {
  c.with_rank(0, 1);
  c.set_output(0, c.as_shape(0) + c.input(1));
}

void gamma_kernel(KernelContext& k) {
  k.set_output(0, k.cast(draw_variates(k, "alpha", gamma_variate), k.output_dtype()));
}

void poisson_kernel(KernelContext& k) {
  const Tensor counts = draw_variates(k, "the rate", poisson_variate);
  const DType dtype = k.output_dtype();
  if (!is_floating(dtype)) {
    const double limit = dtype == DType::kInt32 ? 0x1p31 : 0x1p63;
    for (const double count : counts.elements<double>()) {
      require(count < limit, "the rate gives a sample of {}, which {} cannot hold", count, dtype);
    }
  }
  k.set_output(0, k.cast(counts, dtype));
}

// How a sample moves with alpha when its quantile is held still.
void gamma_gradient(GradientContext& g) {
  if (!g.needs(1)) return;
  const Term slopes = math::call("RandomGammaGrad", g.input(1), g.output());
  const Term leading = math::call("Size", g.input(0));
  const Term axes = math::call("Range", leading.like(0), leading, leading.like(1));
  g.set(1, math::call("Sum", g.grad() * slopes, axes));
}

const OpDef kOps[] = {
    {.signature = "RandomGamma(shape: S, alpha: T) -> (output: T); seed: int = 0; seed2: int = 0; "
                  "S: index; T: {float16, float32, float64}",
     .shape = samples_shape,
     .gradient = gamma_gradient,
     .kernel = gamma_kernel,
     .effect = Effect::kStateful},
    {.signature = "RandomPoissonV2(shape: S, rate: R) -> (output: dtype); seed: int = 0; seed2: "
                  "int = 0; S: index; R: {float16, float32, float64, index} = float64; "
                  "dtype: {float16, float32, float64, index} = int64",
     .shape = samples_shape,
     .kernel = poisson_kernel,
     .effect = Effect::kStateful},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
