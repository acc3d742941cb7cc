// The error, gamma, zeta, beta and Bessel functions. Those that iterate until they converge run on
// the host, in float64.

#include <cmath>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "ops/math_support.h"

namespace flowstone::math {
namespace {

namespace numext = Eigen::numext;

using Operands = std::array<double, 3>;

void evaluate(KernelContext& k, double (*function)(const Operands&)) {
  std::array<Tensor, 3> inputs;
  for (int n = 0; n < k.num_inputs(); ++n) inputs[n] = k.cast(k.input(n), DType::kFloat64);
  Tensor result(DType::kFloat64, k.output_shape());
  for (int64_t i = 0; i < result.size(); ++i) {
    Operands operands = {};
    for (int n = 0; n < k.num_inputs(); ++n) {
      operands[n] =
          inputs[n].data<double>()[broadcast_source(inputs[n].shape(), result.shape(), i)];
    }
    result.data<double>()[i] = function(operands);
  }
  k.set_output(0, k.cast(result, k.output_dtype()));
}

// Eigen's series takes about 8 sqrt(a) terms where x is near a, and stops at a fixed number.
constexpr double kValueTerms = 2000;
constexpr double kDerivativeTerms = 500;

bool outlasts_series(double a, double x, double terms) {
  return 9 * std::sqrt(a) > terms && std::abs(x - a) < 0.1 * a;
}

// The first term of Temme's uniform expansion of P(a, x), or with `side` -1 of Q(a, x) = 1 - P.
// It is off by less than a^-1.5 / 1000.
double incomplete_gamma_expansion(double a, double x, double side) {
  const double mu = (x - a) / a;
  // eta^2 / 2 = mu - log(1 + mu) = mu^2 / 2 * (1 + mu * tail), summed without cancellation.
  double tail = 0;
  for (int n = 20; n >= 3; --n) tail = -2.0 / n - mu * tail;
  const double ratio = std::sqrt(1 + mu * tail);  // eta / mu
  const double z = mu * ratio * std::sqrt(a / 2);
  const double coefficient = tail / (ratio * (1 + ratio));  // 1 / mu - 1 / eta
  return std::erfc(-side * z) / 2 -
         side * coefficient * std::exp(-z * z) / std::sqrt(2 * std::numbers::pi * a);
}

double lower_gamma(const Operands& v) {
  return outlasts_series(v[0], v[1], kValueTerms) ? incomplete_gamma_expansion(v[0], v[1], 1)
                                                  : numext::igamma(v[0], v[1]);
}

double upper_gamma(const Operands& v) {
  return outlasts_series(v[0], v[1], kValueTerms) ? incomplete_gamma_expansion(v[0], v[1], -1)
                                                  : numext::igammac(v[0], v[1]);
}

double lower_gamma_by_a(const Operands& v) {
  const double a = v[0];
  const double x = v[1];
  if (!outlasts_series(a, x, kDerivativeTerms)) return numext::igamma_der_a(a, x);
  // A central difference of the smaller of P and Q, which vary on the scale of sqrt(a).
  const double side = x < a ? 1 : -1;
  const double above = a + 1e-5 * std::sqrt(a);
  const double below = a - 1e-5 * std::sqrt(a);
  return side *
         (incomplete_gamma_expansion(above, x, side) - incomplete_gamma_expansion(below, x, side)) /
         (above - below);
}

// gamma_sample_by_a where the density underflows. The smaller of P and Q is the density times a
// series in x / a or a / x, so the density cancels.
double gamma_tail_by_a(double a, double x) {
  const bool below = x < a;
  double term = 1;
  double term_by_a = 0;
  double sum = 1;
  double sum_by_a = 0;
  for (int n = 1; n <= kDerivativeTerms && std::abs(term) + std::abs(term_by_a) > 1e-17; ++n) {
    const double factor = below ? x / (a + n) : (a - n) / x;
    term_by_a = term_by_a * factor + term * (below ? -factor / (a + n) : 1 / x);
    term *= factor;
    sum += term;
    sum_by_a += term_by_a;
  }
  const double slope = sum_by_a + sum * (std::log(x) - numext::digamma(below ? a + 1 : a));
  return below ? -x / a * slope : slope;
}

// How the x of a given P(a, x) moves with a.
double gamma_sample_by_a(const Operands& v) {
  const double a = v[0];
  const double x = v[1];
  if (!outlasts_series(a, x, kDerivativeTerms)) {
    const bool underflows = a > 0 && x > 0 && a * std::log(x) - x - numext::lgamma(a) < -600;
    return underflows ? gamma_tail_by_a(a, x) : numext::gamma_sample_der_alpha(a, x);
  }
  // The leading terms in 1 / a, which here are off by less than 1e-6.
  const double mu = (x - a) / a;
  const double log_ratio = mu == 0 ? 1 : std::log1p(mu) / mu;
  return (1 + mu) * log_ratio + 1 / (6 * a);
}

// Eigen makes x an integer, and climbs from a negative q one term at a time.
double zeta(double x, double q) {
  x = std::min(x, 0x1p62);
  const double fraction = q - std::floor(q);
  if (!(q < -1000 && fraction > 0 && x > 1 && x == std::floor(x))) return numext::zeta(x, q);
  const double negative_terms = numext::zeta(x, 1 - fraction) - numext::zeta(x, 1 - q);
  return numext::zeta(x, fraction) + std::pow(-1, x) * negative_terms;
}

double polygamma(double n, double x) {
  if (!(n >= 1 && n == std::floor(n))) return numext::polygamma(n, x);
  return std::pow(-1, n + 1) * std::exp(numext::lgamma(n + 1)) * zeta(n + 1, x);
}

void next_after_kernel(KernelContext& k) {
  if (k.output_dtype() == DType::kFloat64) {
    return evaluate(k, [](const Operands& v) { return std::nextafter(v[0], v[1]); });
  }
  evaluate(k, [](const Operands& v) -> double {
    return std::nextafter(static_cast<float>(v[0]), static_cast<float>(v[1]));
  });
}

void next_after_gradient(GradientContext& g) {
  if (g.needs(0)) g.set_unbroadcast(0, g.grad());
  if (g.needs(1)) g.set(1, zeros_like(g.input(1)));
}

Term erf_slope(Term x) { return 2 * std::numbers::inv_sqrtpi * call("Exp", -call("Square", x)); }

void digamma_gradient(GradientContext& g) {
  g.set(0, g.grad() * call("Polygamma", g.input(0).like(1), g.input(0)));
}

void bessel_i0e_gradient(GradientContext& g) {
  const Term x = g.input(0);
  g.set(0, g.grad() * (call("BesselI1e", x) - call("Sign", x) * g.output()));
}

void bessel_i1e_gradient(GradientContext& g) {
  const Term x = g.input(0);
  const Term at_zero = call("Equal", x, x.like(0));
  const Term ratio = choose(at_zero, x.like(0.5), g.output() / choose(at_zero, x.like(1), x));
  g.set(0, g.grad() * (call("BesselI0e", x) - call("Sign", x) * g.output() - ratio));
}

// Igamma, and Igammac, which is 1 - Igamma.
void igamma_gradient(GradientContext& g) {
  const Term a = g.input(0);
  const Term x = g.input(1);
  const Term dy = g.forward().type() == "Igamma" ? g.grad() : -g.grad();
  if (g.needs(0)) g.set_unbroadcast(0, dy * call("IgammaGradA", a, x));
  if (g.needs(1)) {
    g.set_unbroadcast(1, dy * call("Exp", (a - 1) * call("Log", x) - x - call("Lgamma", a)));
  }
}

// As in TensorFlow, these three are differentiated only by their last operand.
void polygamma_gradient(GradientContext& g) {
  if (g.needs(1)) g.set_unbroadcast(1, g.grad() * call("Polygamma", g.input(0) + 1, g.input(1)));
}

void zeta_gradient(GradientContext& g) {
  const Term x = g.input(0);
  if (g.needs(1)) g.set_unbroadcast(1, g.grad() * -x * call("Zeta", x + 1, g.input(1)));
}

void betainc_gradient(GradientContext& g) {
  if (!g.needs(2)) return;
  const Term a = g.input(0);
  const Term b = g.input(1);
  const Term x = g.input(2);
  const Term log_beta = call("Lgamma", a) + call("Lgamma", b) - call("Lgamma", a + b);
  const Term log_density = (a - 1) * call("Log", x) + (b - 1) * call("Log1p", -x) - log_beta;
  g.set(2, sum_to_shape_of(x, g.grad() * call("Exp", log_density)));
}

const OpDef kOps[] = {
    {.signature = "Erf(x: T) -> (y: T); T: floating",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() * erf_slope(g.input(0))); },
     .map = unary_map<ScalarOp::kErf>},
    {.signature = "Erfc(x: T) -> (y: T); T: floating",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, -g.grad() * erf_slope(g.input(0))); },
     .map = unary_map<ScalarOp::kErfc>},
    {.signature = "Lgamma(x: T) -> (y: T); T: floating",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() * call("Digamma", g.input(0))); },
     .map = unary_map<ScalarOp::kLgamma>},
    {.signature = "Digamma(x: T) -> (y: T); T: floating",
     .shape = shape_of_input,
     .gradient = digamma_gradient,
     .map = unary_map<ScalarOp::kDigamma>},
    {.signature = "BesselI0e(x: T) -> (y: T); T: floating",
     .shape = shape_of_input,
     .gradient = bessel_i0e_gradient,
     .kernel =
         [](KernelContext& k) {
           evaluate(k, [](const Operands& v) { return numext::bessel_i0e(v[0]); });
         }},
    {.signature = "BesselI1e(x: T) -> (y: T); T: floating",
     .shape = shape_of_input,
     .gradient = bessel_i1e_gradient,
     .kernel =
         [](KernelContext& k) {
           evaluate(k, [](const Operands& v) { return numext::bessel_i1e(v[0]); });
         }},
    {.signature = "Igamma(a: T, x: T) -> (z: T); T: {float32, float64}",
     .shape = broadcast_shapes,
     .gradient = igamma_gradient,
     .kernel = [](KernelContext& k) { evaluate(k, lower_gamma); }},
    {.signature = "RandomGammaGrad(alpha: T, sample: T) -> (output: T); T: {float32, float64}",
     .shape = broadcast_shapes,
     .kernel = [](KernelContext& k) { evaluate(k, gamma_sample_by_a); }},
    {.signature = "Igammac(a: T, x: T) -> (z: T); T: {float32, float64}",
     .shape = broadcast_shapes,
     .gradient = igamma_gradient,
     .kernel = [](KernelContext& k) { evaluate(k, upper_gamma); }},
    {.signature = "IgammaGradA(a: T, x: T) -> (z: T); T: {float32, float64}",
     .shape = broadcast_shapes,
     .kernel = [](KernelContext& k) { evaluate(k, lower_gamma_by_a); }},
    {.signature = "Polygamma(a: T, x: T) -> (z: T); T: {float32, float64}",
     .shape = broadcast_shapes,
     .gradient = polygamma_gradient,
     .kernel =
         [](KernelContext& k) {
           evaluate(k, [](const Operands& v) { return polygamma(v[0], v[1]); });
         }},
    {.signature = "Zeta(x: T, q: T) -> (z: T); T: {float32, float64}",
     .shape = broadcast_shapes,
     .gradient = zeta_gradient,
     .kernel =
         [](KernelContext& k) { evaluate(k, [](const Operands& v) { return zeta(v[0], v[1]); }); }},
    {.signature = "Betainc(a: T, b: T, x: T) -> (z: T); T: {float32, float64}",
     .shape = broadcast_shapes,
     .gradient = betainc_gradient,
     .kernel =
         [](KernelContext& k) {
           evaluate(k, [](const Operands& v) { return numext::betainc(v[0], v[1], v[2]); });
         }},
    {.signature = "NextAfter(x1: T, x2: T) -> (output: T); T: {float32, float64} = float32",
     .shape = broadcast_shapes,
     .gradient = next_after_gradient,
     .kernel = next_after_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::math
