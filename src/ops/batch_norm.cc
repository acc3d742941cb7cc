// In every version, reserve_space_1 and reserve_space_2 are the mean and the biased variance that
// were used, and the statistics are float32.

#include <algorithm>

#include "ops/channels.h"
#include "ops/common.h"

namespace flowstone {
namespace {

constexpr int kRank = 4;
constexpr DType kWide = DType::kFloat32;

bool is_training(const Node& node) { return node.attr("is_training").as_bool(); }

// Gives output 0 the image's shape, and outputs 1 to `results` that of the inputs from `first` to
// `last`: a number for each channel.
void set_shapes(ShapeContext& c, Shape image, int first, int last, int results) {
  int64_t& channels = image[Channels(c.node(), kRank).axis()];
  for (int i = first; i <= last; ++i) {
    require(c.input(i).is_compatible_with({channels}),
            "Input {} must have a number for each of {} channels, but is {}", i, channels,
            c.input(i));
    channels = merge_dim(channels, c.with_rank(i, 1)[0]);
  }
  for (int i = 1; i <= results; ++i) c.set_output(i, {channels});
  c.set_output(0, image);
}

void batch_norm_shape(ShapeContext& c) {
  set_shapes(c, c.with_rank(0, kRank), 1, is_training(c.node()) ? 2 : 4, 4);
}

void grad_shape(ShapeContext& c) {
  set_shapes(c, merge(c.with_rank(0, kRank), c.input(1)), 2, 4, 2);
  c.set_output(3, {0});
  c.set_output(4, {0});
}

Tensor inverse_deviation(KernelContext& k, const Tensor& variance) {
  return k.map([](Expr v, Expr epsilon) { return 1 / sqrt(v + epsilon); }, variance,
               Tensor::scalar(k.attr("epsilon").as_float()));
}

double count_per_channel(const Channels& channels, const Tensor& x) {
  double count = 1;
  for (int64_t axis : channels.other_axes()) count *= static_cast<double>(x.dim(axis));
  return count;
}

Tensor product(KernelContext& k, const Tensor& a, const Tensor& b) {
  return k.map([](Expr x, Expr y) { return x * y; }, a, b);
}

void batch_norm(KernelContext& k) {
  const Channels channels(k.node(), kRank);
  const Tensor x = k.cast(k.input(0), kWide);
  Tensor mean = k.input(3);
  Tensor variance = k.input(4);
  Tensor unbiased = variance;
  if (is_training(k.node())) {
    mean = channels.reduced(k, Combine::kMean, x);
    const Tensor squares =
        k.map([](Expr v, Expr m) { return (v - m) * (v - m); }, x, channels.spread(mean));
    variance = channels.reduced(k, Combine::kMean, squares);
    const double count = count_per_channel(channels, x);
    unbiased = product(k, variance, Tensor::scalar(kWide, count / std::max(count - 1, 1.0)));
  }
  const Tensor gain = product(k, inverse_deviation(k, variance), k.input(1));
  const Tensor y = k.map([](Expr v, Expr m, Expr a, Expr b) { return (v - m) * a + b; }, x,
                         channels.spread(mean), channels.spread(gain), channels.spread(k.input(2)));
  k.set_output(0, k.cast(y, k.output_dtype()));
  k.set_output(1, mean);
  k.set_output(2, unbiased);
  k.set_output(3, mean);
  k.set_output(4, variance);
  if (k.num_outputs() == 6) k.set_output(5, Tensor::scalar(kWide, 0));
}

void batch_norm_grad(KernelContext& k) {
  const Channels channels(k.node(), kRank);
  const Tensor dy = k.cast(k.input(0), kWide);
  const Tensor x = k.cast(k.input(1), kWide);
  const Tensor mean = channels.spread(k.input(3));
  const Tensor inverse = channels.spread(inverse_deviation(k, k.input(4)));
  const Tensor gain = product(k, inverse, channels.spread(k.input(2)));

  Tensor dx =
      k.map([](Expr d, Expr v, Expr m, Expr r) { return d * ((v - m) * r); }, dy, x, mean, inverse);
  const Tensor dscale = channels.reduced(k, Combine::kSum, dx).clone();
  const Tensor doffset = channels.reduced(k, Combine::kSum, dy);
  if (is_training(k.node())) {
    const Tensor share = Tensor::scalar(kWide, 1 / std::max(count_per_channel(channels, x), 1.0));
    const Tensor shift = product(k, channels.spread(doffset), share);
    const Tensor tilt = product(k, product(k, channels.spread(dscale), share), inverse);
    k.map_into(
        {&dx},
        [](Expr d, Expr v, Expr m, Expr a, Expr s, Expr t) { return (d - s - (v - m) * t) * a; },
        dy, x, mean, gain, shift, tilt);
  } else {
    dx = product(k, dy, gain);
  }
  k.set_output(0, k.cast(dx, k.output_dtype()));
  k.set_output(1, dscale);
  k.set_output(2, doffset);
  k.allocate(3);
  k.allocate(4);
}

// As in TensorFlow, no gradient passes through the statistics that come out or go in.
void batch_norm_gradient(GradientContext& g) {
  std::vector<Term> inputs = {g.grad(), g.input(0), g.input(1)};
  for (int i : {3, 4}) inputs.push_back(is_training(g.forward()) ? g.output(i) : g.input(i));
  if (g.num_outputs() == 6) inputs.push_back(g.output(5));
  const std::string version = g.forward().type().substr(std::string_view("FusedBatchNorm").size());
  const std::vector<Term> results = g.outputs("FusedBatchNormGrad" + version, inputs,
                                              g.attrs({"epsilon", "data_format", "is_training"}));
  for (int i = 0; i < 3; ++i) {
    if (g.needs(i)) g.set(i, results[i]);
  }
}

void grad_gradient(GradientContext& g) {
  const Channels channels(g.forward(), kRank);
  const Term axes = g.ints(channels.other_axes());
  const Term spread_shape = g.ints(channels.spread_dims(-1));
  const auto spread = [&](Term vector) { return reshape(vector, spread_shape); };
  const auto mean = [&](Term v) { return g.op("Mean", {v, axes}, {{"keep_dims", true}}); };

  const bool training = is_training(g.forward());
  const Term dy = cast(g.input(0), kWide);
  const Term x = cast(g.input(1), kWide);
  const Term centered = x - (training ? mean(x) : spread(g.input(3)));
  const Term variance = training ? mean(centered * centered) : spread(g.input(4));
  const Term inverse = g.op("Rsqrt", {variance + g.attr("epsilon").as_float()});
  const Term normal = centered * inverse;
  const Term gain = spread(g.input(2)) * inverse;
  // The Jacobian of `normal` is `inverse` times this symmetric map, and dx is gain * project(dy).
  const auto project = [&](Term v) {
    return training ? v - mean(v) - normal * mean(v * normal) : v;
  };

  const Term of_dx = cast(g.grad(0), kWide);
  const Term of_dscale = spread(g.grad(1));
  const DType dtype = g.input(0).dtype();
  if (g.needs(0)) {
    g.set(0, cast(gain * project(of_dx) + of_dscale * normal + spread(g.grad(2)), dtype));
  }
  const Term of_gain = of_dx * project(dy);
  if (g.needs(1)) {
    Term of_x = of_dscale * dy;
    if (training) {
      const Term of_normal = of_x - gain * (of_dx * mean(dy * normal) + dy * mean(of_dx * normal));
      of_x = project(of_normal) - gain * normal * mean(of_gain);
    }
    g.set(1, cast(of_x * inverse, dtype));
  }
  if (g.needs(2)) g.set(2, reduce_sum(of_gain * inverse, axes));
}

#define FLOWSTONE_SETTINGS \
  "epsilon: float = 0.0001; data_format: {'NHWC', 'NCHW'} = 'NHWC'; is_training: bool = true"
#define FLOWSTONE_MIXED "T: {float16, bfloat16, float32}; U: {float32}; " FLOWSTONE_SETTINGS

const OpDef kOps[] = {
    {.signature = "FusedBatchNorm(x: T, scale: T, offset: T, mean: T, variance: T) -> "
                  "(y: T, batch_mean: T, batch_variance: T, reserve_space_1: T, "
                  "reserve_space_2: T); T: {float32}; " FLOWSTONE_SETTINGS,
     .shape = batch_norm_shape,
     .gradient = batch_norm_gradient,
     .kernel = batch_norm},
    {.signature = "FusedBatchNormV2(x: T, scale: U, offset: U, mean: U, variance: U) -> "
                  "(y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, "
                  "reserve_space_2: U); " FLOWSTONE_MIXED,
     .shape = batch_norm_shape,
     .gradient = batch_norm_gradient,
     .kernel = batch_norm},
    {.signature = "FusedBatchNormV3(x: T, scale: U, offset: U, mean: U, variance: U) -> "
                  "(y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, "
                  "reserve_space_2: U, reserve_space_3: U); " FLOWSTONE_MIXED,
     .shape = batch_norm_shape,
     .gradient = batch_norm_gradient,
     .kernel = batch_norm},
    {.signature = "FusedBatchNormGrad(y_backprop: T, x: T, scale: T, reserve_space_1: T, "
                  "reserve_space_2: T) -> (x_backprop: T, scale_backprop: T, offset_backprop: T, "
                  "reserve_space_3: T, reserve_space_4: T); T: {float32}; " FLOWSTONE_SETTINGS,
     .shape = grad_shape,
     .gradient = grad_gradient,
     .kernel = batch_norm_grad},
    {.signature = "FusedBatchNormGradV2(y_backprop: T, x: T, scale: float32, reserve_space_1: U, "
                  "reserve_space_2: U) -> (x_backprop: T, scale_backprop: U, offset_backprop: U, "
                  "reserve_space_3: U, reserve_space_4: U); " FLOWSTONE_MIXED,
     .shape = grad_shape,
     .gradient = grad_gradient,
     .kernel = batch_norm_grad},
    {.signature = "FusedBatchNormGradV3(y_backprop: T, x: T, scale: float32, reserve_space_1: U, "
                  "reserve_space_2: U, reserve_space_3: U) -> (x_backprop: T, scale_backprop: U, "
                  "offset_backprop: U, reserve_space_4: U, reserve_space_5: U); " FLOWSTONE_MIXED,
     .shape = grad_shape,
     .gradient = grad_gradient,
     .kernel = batch_norm_grad},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
