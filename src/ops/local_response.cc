// Local response normalisation: y = x * norm^-beta, where norm = bias + alpha * (the sum of x^2
// over neighbouring channels).

#include <algorithm>

#include "ops/common.h"
#include "ops/views.h"

namespace flowstone {
namespace {

void response_shape(ShapeContext& c) {
  const int64_t radius = c.attr("depth_radius").as_int();
  require(radius >= 0 && radius <= INT32_MAX / 2,
          "depth_radius must lie between 0 and {}, but is {}", INT32_MAX / 2, radius);
  Shape shape = c.with_rank(0, 4);
  for (int i = 1; i < c.num_inputs(); ++i) shape = merge(shape, c.input(i));
  c.set_output(0, shape);
}

Tensor number(const KernelContext& k, std::string_view attr) {
  return Tensor::scalar(k.attr(attr).as_float());
}

// With zeros between the pixels, each neighbour is the same long vector shifted by one.
Tensor sum_neighbours(KernelContext& k, const Tensor& x) {
  const int64_t channels = x.dim(3);
  const int64_t pixels = x.size() / channels;
  const int64_t radius = std::min(k.attr("depth_radius").as_int(), channels - 1);
  if (radius == 0) return x;
  const Shape spaced = {pixels, channels + radius};
  const int64_t length = spaced.size();
  const Tensor padded = zeros(k, x.dtype(), {length + 2 * radius});
  const auto shifted = [&](int64_t by) { return padded.rows(radius + by, radius + by + length); };
  insert(k, x, View(shifted(0).reshaped(spaced)).narrow(1, 0, channels));
  Tensor sums = k.temporary(x.dtype(), {length});
  for (int64_t by = 1; by <= radius; ++by) {
    k.map_into(
        {&sums}, [](Expr sum, Expr left, Expr right) { return sum + left + right; },
        by == 1 ? shifted(0) : sums, shifted(-by), shifted(by));
  }
  return extract(k, sums, View(sums.reshaped(spaced)).narrow(1, 0, channels), x.shape());
}

Tensor norms(KernelContext& k, const Tensor& x) {
  const Tensor squares = k.map([](Expr value) { return value * value; }, x);
  return k.map([](Expr sum, Expr bias, Expr alpha) { return bias + alpha * sum; },
               sum_neighbours(k, squares), number(k, "bias"), number(k, "alpha"));
}

// x * norm^-beta. The usual exponents need only square roots.
Tensor damped(KernelContext& k, const Tensor& x, const Tensor& norm) {
  const float beta = k.attr("beta").as_float();
  if (beta == 0.5F) return k.map([](Expr a, Expr n) { return a / sqrt(n); }, x, norm);
  if (beta == 0.75F)
    return k.map([](Expr a, Expr n) { return a / (sqrt(n) * sqrt(sqrt(n))); }, x, norm);
  return k.map([](Expr a, Expr n, Expr b) { return a * pow(n, -b); }, x, norm, number(k, "beta"));
}

Tensor widened(KernelContext& k, int i) { return k.cast(k.input(i), DType::kFloat32); }

void normalize(KernelContext& k) {
  if (k.input(0).size() == 0) return k.set_output(0, k.input(0));
  const Tensor x = widened(k, 0);
  k.set_output(0, k.cast(damped(k, x, norms(k, x)), k.output_dtype()));
}

void normalize_grad(KernelContext& k) {
  if (k.input(0).size() == 0) return k.set_output(0, k.input(0));
  const Tensor dy = widened(k, 0);
  const Tensor x = widened(k, 1);
  const Tensor norm = norms(k, x);
  const Tensor pull =
      k.map([](Expr d, Expr y, Expr n) { return d * y / n; }, dy, widened(k, 2), norm);
  const Tensor dx =
      k.map([](Expr direct, Expr value, Expr pulls, Expr alpha,
               Expr beta) { return direct - 2 * alpha * beta * value * pulls; },
            damped(k, dy, norm), x, sum_neighbours(k, pull), number(k, "alpha"), number(k, "beta"));
  k.set_output(0, k.cast(dx, k.output_dtype()));
}

void response_gradient(GradientContext& g) {
  g.set(0, g.op("LRNGrad", {g.grad(), g.input(0), g.output()},
                g.attrs({"depth_radius", "bias", "alpha", "beta"})));
}

void response_grad_gradient(GradientContext& g) {
  const Term dy = g.input(0);
  const Term x = g.input(1);
  const Term y = g.input(2);
  const double alpha = g.attr("alpha").as_float();
  const double beta = g.attr("beta").as_float();
  const Term ones =
      g.op("Fill", {g.ints({1, 1, 2 * g.attr("depth_radius").as_int() + 1, 1, 1}), x.like(1)});
  const auto neighbours = [&](Term t) {
    const Term volume = g.op("ExpandDims", {t, g.integer(4)});
    return reshape(g.op("Conv3D", {volume, ones}, {{"strides", Dims(5, 1)}, {"padding", "SAME"}}),
                   shape_of(t));
  };
  const Term norm = g.attr("bias").as_float() + alpha * neighbours(x * x);
  const Term direct = g.grad() * g.op("Pow", {norm, x.like(-beta)});
  const Term of_pull = -2 * alpha * beta * neighbours(g.grad() * x) / norm;
  if (g.needs(0)) g.set(0, direct + of_pull * y);
  if (g.needs(2)) g.set(2, of_pull * dy);
  if (g.needs(1)) {
    const Term of_norm = -((beta * direct + of_pull * y) * dy / norm);
    const Term through_norm = x * neighbours(of_norm);
    g.set(1, 2 * alpha * (through_norm - beta * g.grad() * neighbours(dy * y / norm)));
  }
}

#define FLOWSTONE_RESPONSE                                                          \
  " -> (output: T); depth_radius: int = 5; bias: float = 1.0; alpha: float = 1.0; " \
  "beta: float = 0.5; T: {float16, bfloat16, float32} = float32"

const OpDef kOps[] = {
    {.signature = "LRN(input: T)" FLOWSTONE_RESPONSE,
     .shape = response_shape,
     .gradient = response_gradient,
     .kernel = normalize,
     .runs_on_device = true},
    {.signature = "LRNGrad(input_grads: T, input_image: T, output_image: T)" FLOWSTONE_RESPONSE,
     .shape = response_shape,
     .gradient = response_grad_gradient,
     .kernel = normalize_grad,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
