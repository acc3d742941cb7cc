// Colour spaces and adjustments. A hue is a fraction of a turn.

#include "ops/common.h"

namespace flowstone {
namespace {

using Color = std::array<Expr, 3>;

Expr clamped(Expr x) { return min(max(x, 0), 1); }
Expr brightest(Expr r, Expr g, Expr b) { return max(max(r, g), b); }
Expr spread(Expr r, Expr g, Expr b) { return brightest(r, g, b) - min(min(r, g), b); }

Color to_hsv(Expr r, Expr g, Expr b) {
  const Expr value = brightest(r, g, b);
  const Expr range = spread(r, g, b);
  const Expr step = (1.0 / 6) / range;
  const Expr hue =
      select(equal(r, value), (g - b) * step,
             select(equal(g, value), (b - r) * step + 1.0 / 3, (r - g) * step + 2.0 / 3));
  return {select(range > 0, select(hue < 0, hue + 1, hue), r.like(0)),
          select(value > 0, range / value, r.like(0)), value};
}

// The colour of a hue whose channels lie between `value - range` and `value`.
Color from_hue(Expr hue, Expr range, Expr value) {
  const Expr sixths = hue * 6;
  const auto channel = [&](Expr level) { return value - range * (1 - clamped(level)); };
  return {channel(abs(sixths - 3) - 1), channel(2 - abs(sixths - 2)), channel(2 - abs(sixths - 4))};
}

Tensor widened(KernelContext& k, const Tensor& x) {
  return x.dtype() == DType::kFloat64 ? x : k.cast(x, DType::kFloat32);
}

// Applies formula(three channels, numbers...) to each pixel.
template <class Formula, class... Numbers>
void map_colors(KernelContext& k, Formula formula, const Numbers&... numbers) {
  const Tensor& image = k.input(0);
  if (image.size() == 0) return k.set_output(0, image);
  const Tensor planes = k.transposed(widened(k, image).reshaped({image.size() / 3, 3}), {1, 0});
  const Tensor result(planes.dtype(), planes.shape());
  std::array<Tensor, 3> out = {result.rows(0, 1), result.rows(1, 2), result.rows(2, 3)};
  k.map_into({out.data(), &out[1], &out[2]}, formula, planes.rows(0, 1), planes.rows(1, 2),
             planes.rows(2, 3), numbers...);
  k.set_output(0, k.cast(k.transposed(result, {1, 0}), image.dtype()).reshaped(image.shape()));
}

void three_channels(ShapeContext& c) {
  const Shape& image = c.with_rank_at_least(0, 1);
  if (!image.has_rank()) return;
  require(image.dim(-1) == 3 || image.dim(-1) == kUnknown,
          "The last axis must have 3 channels, but the shape is {}", image);
  Dims sizes = image.dims();
  sizes.back() = 3;
  c.set_output(0, Shape(sizes));
}

void adjusted_shape(ShapeContext& c) { c.set_output(0, c.with_rank_at_least(0, 3)); }

void check_adjustment(const KernelContext& k, bool needs_rgb) {
  require(k.input(1).rank() == 0, "The amount must be a scalar, not of shape {}",
          k.input(1).shape());
  require(!needs_rgb || k.input(0).dim(-1) == 3,
          "The last axis must have 3 channels, but the shape is {}", k.input(0).shape());
}

void adjust_hue(KernelContext& k) {
  check_adjustment(k, true);
  const auto formula = [](Expr r, Expr g, Expr b, Expr delta) {
    const Expr hue = to_hsv(r, g, b)[0] + delta;
    return from_hue(hue - apply(ScalarOp::kFloor, hue), spread(r, g, b), brightest(r, g, b));
  };
  map_colors(k, formula, k.input(1));
}

void adjust_saturation(KernelContext& k) {
  check_adjustment(k, true);
  const auto formula = [](Expr r, Expr g, Expr b, Expr scale) {
    const Color hsv = to_hsv(r, g, b);
    return from_hue(hsv[0], clamped(hsv[1] * scale) * hsv[2], hsv[2]);
  };
  map_colors(k, formula, k.input(1));
}

void adjust_contrast(KernelContext& k) {
  check_adjustment(k, false);
  const Tensor image = widened(k, k.input(0));
  const Tensor sums = k.reduced(Combine::kSum, image, {image.rank() - 3, image.rank() - 2});
  const Tensor pixels = Tensor::scalar(static_cast<float>(image.dim(-3) * image.dim(-2)));
  const Tensor means = k.map([](Expr sum, Expr count) { return sum / count; }, sums, pixels);
  const Tensor result =
      k.map([](Expr x, Expr mean, Expr factor) { return (x - mean) * factor + mean; }, image, means,
            k.input(1));
  k.set_output(0, k.cast(result, k.output_dtype()));
}

#define FLOWSTONE_ADJUSTED " -> (output: T); T: {float16, float32} = float32"

const OpDef kOps[] = {
    {.signature = "RGBToHSV(images: T) -> (output: T); T: floating = float32",
     .shape = three_channels,
     .gradient = no_gradient,
     .kernel =
         [](KernelContext& k) {
           map_colors(k, [](Expr r, Expr g, Expr b) { return to_hsv(r, g, b); });
         }},
    {.signature = "HSVToRGB(images: T) -> (output: T); T: floating = float32",
     .shape = three_channels,
     .gradient = no_gradient,
     .kernel =
         [](KernelContext& k) {
           map_colors(k, [](Expr h, Expr s, Expr v) { return from_hue(h, s * v, v); });
         }},
    {.signature = "AdjustHue(images: T, delta: float32)" FLOWSTONE_ADJUSTED,
     .shape = adjusted_shape,
     .kernel = adjust_hue},
    {.signature = "AdjustSaturation(images: T, scale: float32)" FLOWSTONE_ADJUSTED,
     .shape = adjusted_shape,
     .kernel = adjust_saturation},
    {.signature = "AdjustContrastv2(images: T, contrast_factor: float32)" FLOWSTONE_ADJUSTED,
     .shape = adjusted_shape,
     .kernel = adjust_contrast},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
