// In every version, reserve_space_1 and reserve_space_2 are the mean and the biased variance that
// were used, and the statistics are float32.

#include <algorithm>

#include "graph/expansion.h"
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

// Each op is a stage that finds numbers for each channel, and then one elementwise formula. Plans
// keep the two apart, so that the formula fuses with its neighbours.

Tensor epsilon_of(const Node& node) { return Tensor::scalar(node.attr("epsilon").as_float()); }

Expr inverse_deviation(Expr variance, Expr epsilon) { return 1 / sqrt(variance + epsilon); }

// Input i in float32, with its channels last.
Tensor wide_image(KernelContext& k, int i) {
  const Tensor image = k.cast(k.input(i), kWide);
  return Channels::are_first(k.node()) ? k.transposed(image, {0, 2, 3, 1}) : image;
}

void set_image(KernelContext& k, const Tensor& wide) {
  const Tensor image = Channels::are_first(k.node()) ? k.transposed(wide, {0, 3, 1, 2}) : wide;
  k.set_output(0, k.cast(image, k.output_dtype()));
}

double count_per_channel(const Tensor& x) {
  return static_cast<double>(x.shape().slice(0, -1).size());
}

struct Normalization {
  Tensor mean;
  Tensor gain;
};

// Sets every output but the image.
void set_statistics(KernelContext& k, const Tensor& x, const Tensor& mean, const Tensor& variance) {
  Tensor unbiased = variance;
  if (is_training(k.node())) {
    const double count = count_per_channel(x);
    unbiased = k.map([](Expr v, Expr correction) { return v * correction; }, variance,
                     Tensor::scalar(kWide, count / std::max(count - 1, 1.0)));
  }
  k.set_output(1, mean);
  k.set_output(2, unbiased);
  k.set_output(3, mean);
  k.set_output(4, variance);
  if (k.num_outputs() == 6) k.set_output(5, Tensor::scalar(kWide, 0));
}

Normalization find_statistics(KernelContext& k, const Tensor& x) {
  Tensor mean = k.input(3);
  Tensor variance = k.input(4);
  if (is_training(k.node())) {
    mean = k.temporary(kWide, {x.dim(-1)});
    variance = k.temporary(kWide, {x.dim(-1)});
    k.backend().moments(x, mean, variance);
  }
  set_statistics(k, x, mean, variance);
  return {mean, k.map([](Expr v, Expr e, Expr scale) { return inverse_deviation(v, e) * scale; },
                      variance, epsilon_of(k.node()), k.input(1))};
}

// Only devices have primitives for the whole of an op, and only in training.
bool may_have_primitive(const KernelContext& k) {
  return k.backend().device() != nullptr && is_training(k.node());
}

bool normalize_at_once(KernelContext& k, const Tensor& x) {
  Tensor y = k.temporary(kWide, x.shape());
  Tensor mean = k.temporary(kWide, {x.dim(-1)});
  Tensor variance = k.temporary(kWide, {x.dim(-1)});
  const BatchNorm norm = {x, k.input(1), k.attr("epsilon").as_float()};
  if (!k.backend().batch_norm(norm, k.input(2), y, mean, variance)) return false;
  set_statistics(k, x, mean, variance);
  set_image(k, y);
  return true;
}

void batch_norm(KernelContext& k) {
  const Tensor x = wide_image(k, 0);
  if (may_have_primitive(k) && normalize_at_once(k, x)) return;
  const Normalization by = find_statistics(k, x);
  set_image(k, k.map([](Expr v, Expr m, Expr a, Expr b) { return (v - m) * a + b; }, x, by.mean,
                     by.gain, k.input(2)));
}

bool can_expand(const Expansion& e) {
  return e.node().outputs[0].dtype == kWide && !Channels::are_first(e.node());
}

// With the gain in the image's place.
Expansion::Values statistics_stage(Expansion& e) {
  return e.stage(
      [](ShapeContext& c) {
        batch_norm_shape(c);
        c.set_output(0, c.output(1));
      },
      [](KernelContext& k) { k.set_output(0, find_statistics(k, k.input(0)).gain); });
}

// The same without a look at the image, which can then be normalised by the kernel that makes it.
// Nothing checks shapes later, so they must be known.
Expansion::Values given_statistics(Expansion& e) {
  const Shape image = e.shape(e.input(0));
  if (image.rank() != kRank || image[kRank - 1] == kUnknown) return {};
  for (int i = 1; i <= 4; ++i) {
    if (!e.shape(e.input(i)).is_known()) return {};
  }
  const auto inverse = e.op("Rsqrt", {e.op("Add", {e.input(4), e.constant(epsilon_of(e.node()))})});
  Expansion::Values results = {e.op("Mul", {inverse, e.input(1)}), e.input(3), e.input(4),
                               e.input(3), e.input(4)};
  if (e.node().outputs.size() == 6) results.push_back(e.constant(Tensor::scalar(kWide, 0)));
  return results;
}

void expand_batch_norm(Expansion& e) {
  if (!can_expand(e)) return;
  Expansion::Values results = is_training(e.node()) ? statistics_stage(e) : given_statistics(e);
  if (results.empty()) return;
  const auto centered = e.op("Sub", {e.input(0), results[1]});
  results[0] = e.op("Add", {e.op("Mul", {centered, results[0]}), e.input(2)});
  e.set_outputs(results);
}

// In training, dx = (dy - shift - (x - mean) * tilt) * gain. Otherwise it is dy * gain.
struct Slopes {
  Tensor gain;
  Tensor shift;
  Tensor tilt;
};

// Sets the gradients of the scale and the offset.
Slopes find_slopes(KernelContext& k, const Tensor& dy, const Tensor& x) {
  Tensor& dscale = k.allocate(1);
  Tensor& doffset = k.allocate(2);
  k.backend().centered_sums(dy, x, k.input(3), doffset, dscale);
  Slopes slopes;
  k.map_into(
      {&dscale, &slopes.gain, &slopes.shift, &slopes.tilt},
      [](Expr sum, Expr weighted_sum, Expr scale, Expr variance, Expr epsilon, Expr share) {
        const Expr inverse = inverse_deviation(variance, epsilon);
        const Expr of_scale = weighted_sum * inverse;
        return std::array{of_scale, inverse * scale, sum * share, of_scale * share * inverse};
      },
      doffset, dscale, k.input(2), k.input(4), epsilon_of(k.node()),
      Tensor::scalar(kWide, 1 / std::max(count_per_channel(x), 1.0)));
  // The variance of nothing is NaN, but a sum over nothing is zero.
  if (x.size() == 0) k.set_output(1, doffset);
  return slopes;
}

bool differentiate_at_once(KernelContext& k, const Tensor& dy, const Tensor& x) {
  Tensor dx = k.temporary(kWide, x.shape());
  Tensor dscale = k.temporary(kWide, {x.dim(-1)});
  Tensor doffset = k.temporary(kWide, {x.dim(-1)});
  const BatchNorm norm = {x, k.input(2), k.attr("epsilon").as_float()};
  if (!k.backend().batch_norm_gradient(norm, k.input(3), k.input(4), dy, dx, dscale, doffset))
    return false;
  set_image(k, dx);
  k.set_output(1, dscale);
  k.set_output(2, doffset);
  return true;
}

void batch_norm_grad(KernelContext& k) {
  const Tensor dy = wide_image(k, 0);
  const Tensor x = wide_image(k, 1);
  k.allocate(3);
  k.allocate(4);
  if (may_have_primitive(k) && differentiate_at_once(k, dy, x)) return;
  const Slopes slopes = find_slopes(k, dy, x);
  if (is_training(k.node())) {
    set_image(k, k.map([](Expr d, Expr v, Expr m, Expr a, Expr s,
                          Expr t) { return (d - s - (v - m) * t) * a; },
                       dy, x, k.input(3), slopes.gain, slopes.shift, slopes.tilt));
  } else {
    set_image(k, k.map([](Expr d, Expr a) { return d * a; }, dy, slopes.gain));
  }
}

// With the gain, the shift and the tilt as outputs 0, 3 and 4.
Expansion::Values slopes_stage(Expansion& e) {
  return e.stage(
      [](ShapeContext& c) {
        grad_shape(c);
        for (int i : {0, 3, 4}) c.set_output(i, c.output(1));
      },
      [](KernelContext& k) {
        const Slopes slopes = find_slopes(k, k.input(0), k.input(1));
        k.set_output(0, slopes.gain);
        k.set_output(3, slopes.shift);
        k.set_output(4, slopes.tilt);
      });
}

void expand_grad(Expansion& e) {
  if (!can_expand(e)) return;
  const Expansion::Values found = slopes_stage(e);
  Expansion::Value dy = e.input(0);
  if (is_training(e.node())) {
    const auto lean = e.op("Mul", {e.op("Sub", {e.input(1), e.input(3)}), found[4]});
    dy = e.op("Sub", {e.op("Sub", {dy, found[3]}), lean});
  }
  const auto nothing = e.constant(Tensor(kWide, {0}));
  e.set_outputs({e.op("Mul", {dy, found[0]}), found[1], found[2], nothing, nothing});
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
     .kernel = batch_norm,
     .expand = expand_batch_norm,
     .runs_on_device = true},
    {.signature = "FusedBatchNormV2(x: T, scale: U, offset: U, mean: U, variance: U) -> "
                  "(y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, "
                  "reserve_space_2: U); " FLOWSTONE_MIXED,
     .shape = batch_norm_shape,
     .gradient = batch_norm_gradient,
     .kernel = batch_norm,
     .expand = expand_batch_norm,
     .runs_on_device = true},
    {.signature = "FusedBatchNormV3(x: T, scale: U, offset: U, mean: U, variance: U) -> "
                  "(y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, "
                  "reserve_space_2: U, reserve_space_3: U); " FLOWSTONE_MIXED,
     .shape = batch_norm_shape,
     .gradient = batch_norm_gradient,
     .kernel = batch_norm,
     .expand = expand_batch_norm,
     .runs_on_device = true},
    {.signature = "FusedBatchNormGrad(y_backprop: T, x: T, scale: T, reserve_space_1: T, "
                  "reserve_space_2: T) -> (x_backprop: T, scale_backprop: T, offset_backprop: T, "
                  "reserve_space_3: T, reserve_space_4: T); T: {float32}; " FLOWSTONE_SETTINGS,
     .shape = grad_shape,
     .gradient = grad_gradient,
     .kernel = batch_norm_grad,
     .expand = expand_grad,
     .runs_on_device = true},
    {.signature = "FusedBatchNormGradV2(y_backprop: T, x: T, scale: float32, reserve_space_1: U, "
                  "reserve_space_2: U) -> (x_backprop: T, scale_backprop: U, offset_backprop: U, "
                  "reserve_space_3: U, reserve_space_4: U); " FLOWSTONE_MIXED,
     .shape = grad_shape,
     .gradient = grad_gradient,
     .kernel = batch_norm_grad,
     .expand = expand_grad,
     .runs_on_device = true},
    {.signature = "FusedBatchNormGradV3(y_backprop: T, x: T, scale: float32, reserve_space_1: U, "
                  "reserve_space_2: U, reserve_space_3: U) -> (x_backprop: T, scale_backprop: U, "
                  "offset_backprop: U, reserve_space_4: U, reserve_space_5: U); " FLOWSTONE_MIXED,
     .shape = grad_shape,
     .gradient = grad_gradient,
     .kernel = batch_norm_grad,
     .expand = expand_grad,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
