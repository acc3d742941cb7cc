// Resizing, one axis after the other. Positions are computed in float32, since TensorFlow's choice
// of pixels follows from that rounding.

#include <algorithm>
#include <cmath>

#include "ops/common.h"
#include "ops/views.h"

namespace flowstone {
namespace {

enum class Method { kNearest, kBilinear, kBicubic, kArea };

struct Tap {
  int64_t source;
  float weight;
};

// For each position along an axis, what it is made of.
using Taps = std::vector<SmallVector<Tap, 4>>;

bool has_half_pixel_centers(const Node& node) {
  const Attr* attr = find_attr(node.attrs, "half_pixel_centers");
  return attr != nullptr && attr->as_bool();
}

// Keys' cubic kernel with the slope `a` at distance 1.
float cubic(double distance, double a) {
  const double d = std::abs(distance);
  return static_cast<float>(d <= 1 ? 1 + d * d * ((a + 2) * d - (a + 3))
                                   : a * (d - 1) * (d - 2) * (d - 2));
}

// With half-pixel centres the taps outside the image are dropped; otherwise they see its edge.
SmallVector<Tap, 4> cubic_taps(float position, int64_t size, bool is_centered) {
  constexpr float kSteps = 1024;  // to which TensorFlow rounds the way between two pixels
  const float fraction = std::nearbyint((position - std::floor(position)) * kSteps) / kSteps;
  SmallVector<Tap, 4> taps;
  float total = 0;
  for (int i = -1; i <= 2; ++i) {
    const int64_t source = static_cast<int64_t>(std::floor(position)) + i;
    if (is_centered && (source < 0 || source >= size)) continue;
    taps.push_back({source, cubic(static_cast<float>(i) - fraction, is_centered ? -0.5 : -0.75)});
    total += taps.back().weight;
  }
  if (is_centered) {
    for (Tap& tap : taps) tap.weight /= total;
  }
  return taps;
}

SmallVector<Tap, 4> area_taps(float start, float end, float scale) {
  if (end <= start) return {{static_cast<int64_t>(start), 1}};
  SmallVector<Tap, 4> taps;
  for (auto source = static_cast<int64_t>(start); static_cast<float>(source) < end; ++source) {
    const auto left = static_cast<float>(source);
    taps.push_back({source, (std::min(left + 1, end) - std::max(left, start)) / scale});
  }
  return taps;
}

Taps taps_of(Method method, const Node& node, int64_t from, int64_t to) {
  const bool is_aligned = node.attr("align_corners").as_bool();
  const bool is_centered = has_half_pixel_centers(node);
  require(!is_aligned || !is_centered, "align_corners and half_pixel_centers exclude each other");
  require(from > 0 && to > 0 && std::max(from, to) < (1 << 24),
          "Cannot resize an axis from {} to {}: both must be positive and below 2^24", from, to);
  const int64_t ends = is_aligned && to > 1 ? 1 : 0;
  const float scale = static_cast<float>(from - ends) / static_cast<float>(to - ends);
  const float half = is_centered ? 0.5F : 0;
  Taps taps(to);
  for (int64_t i = 0; i < to; ++i) {
    const float scaled = (static_cast<float>(i) + half) * scale;
    const float position = scaled - half;
    const float fraction = position - std::floor(position);
    switch (method) {
      case Method::kNearest:
        taps[i].push_back({static_cast<int64_t>(is_aligned ? std::round(scaled) : scaled), 1});
        break;
      case Method::kBilinear:
        taps[i].push_back({static_cast<int64_t>(std::floor(position)), 1 - fraction});
        taps[i].push_back({static_cast<int64_t>(std::ceil(position)), fraction});
        break;
      case Method::kBicubic:
        taps[i] = cubic_taps(position, from, is_centered);
        break;
      case Method::kArea:
        taps[i] = area_taps(scaled, static_cast<float>(i + 1) * scale, scale);
    }
    for (Tap& tap : taps[i]) tap.source = std::clamp<int64_t>(tap.source, 0, from - 1);
  }
  return taps;
}

Taps transposed(const Taps& taps, int64_t sources) {
  Taps result(sources);
  for (int64_t i = 0; i < std::ssize(taps); ++i) {
    for (const Tap& tap : taps[i]) {
      if (tap.weight != 0) result[tap.source].push_back({i, tap.weight});
    }
  }
  return result;
}

Tensor gathered(KernelContext& k, const Tensor& x, int axis, std::span<const int64_t> sources) {
  Shape shape = x.shape();
  shape[axis] = std::ssize(sources);
  Tensor result(x.dtype(), shape);
  k.backend().gather(x, axis, positions_tensor(sources), result);
  return result;
}

// The pixels under every position's tap number `n`. A position with fewer gets any.
Tensor pixels_at(KernelContext& k, const Tensor& x, int axis, const Taps& taps, std::size_t n) {
  std::vector<int64_t> sources;
  sources.reserve(taps.size());
  for (const auto& own : taps) sources.push_back(n < own.size() ? own[n].source : 0);
  return gathered(k, x, axis, sources);
}

// Their weights, or zero. Those of the width are repeated over the channels to make long vectors.
Tensor weights_at(const Tensor& x, int axis, const Taps& taps, std::size_t n) {
  const int64_t count = std::ssize(taps);
  Tensor weights(DType::kFloat32, axis == 1 ? Shape{count, 1, 1} : Shape{count, x.dim(3)});
  auto* next = weights.data<float>();
  const int64_t copies = weights.dim(-1);
  for (const auto& own : taps) next = std::fill_n(next, copies, n < own.size() ? own[n].weight : 0);
  return weights;
}

// This form keeps a flat image exactly flat.
Tensor interpolated(KernelContext& k, const Tensor& x, int axis, const Taps& taps) {
  Tensor result = pixels_at(k, x, axis, taps, 0);
  k.map_into(
      {&result}, [](Expr a, Expr b, Expr fraction) { return a + (b - a) * fraction; }, result,
      pixels_at(k, x, axis, taps, 1), weights_at(x, axis, taps, 1));
  return result;
}

Tensor weighted_sum(KernelContext& k, const Tensor& x, int axis, const Taps& taps) {
  std::size_t most = 1;
  for (const auto& own : taps) most = std::max<std::size_t>(most, own.size());
  Tensor sum = Tensor::scalar(x.dtype(), 0);
  for (std::size_t n = 0; n < most; ++n) {
    Tensor pixels = pixels_at(k, x, axis, taps, n);
    k.map_into(
        {&pixels},
        [](Expr total, Expr pixel, Expr weight) {
          return select(equal(weight, 0), total, total + pixel * cast(weight, pixel.dtype()));
        },
        sum, pixels, weights_at(x, axis, taps, n));
    sum = pixels;
  }
  return sum;
}

// Drops the rows that no tap reads, and renumbers the taps.
Tensor rows_in_use(KernelContext& k, const Tensor& x, Taps& taps) {
  std::vector<int64_t> rows;
  for (const auto& own : taps) {
    for (const Tap& tap : own) rows.push_back(tap.source);
  }
  if (std::ssize(rows) >= x.dim(1)) return x;
  int64_t next = 0;
  for (auto& own : taps) {
    for (Tap& tap : own) tap.source = next++;
  }
  return gathered(k, x, 1, rows);
}

void resized_shape(ShapeContext& c) {
  const Shape image = c.with_rank(0, 4);
  require(c.input(1).is_compatible_with({2}), "size must be 2 numbers, but has the shape {}",
          c.input(1));
  const Shape size = merge(c.as_shape(1), Shape::of_rank(2));
  c.set_output(0, {image[0], size[0], size[1], image[3]});
}

void original_shape(ShapeContext& c) {
  const Shape grads = c.with_rank(0, 4);
  c.set_output(0, merge(c.with_rank(1, 4), {grads[0], kUnknown, kUnknown, grads[3]}));
}

template <Method kMethod>
void resize(KernelContext& k) {
  Taps rows = taps_of(kMethod, k.node(), k.input(0).dim(1), k.output_shape()[1]);
  const Taps columns = taps_of(kMethod, k.node(), k.input(0).dim(2), k.output_shape()[2]);
  const Tensor x = k.cast(rows_in_use(k, k.input(0), rows), k.output_dtype());
  if (kMethod == Method::kNearest)
    return k.set_output(0, pixels_at(k, pixels_at(k, x, 2, columns, 0), 1, rows, 0));
  if (kMethod == Method::kBilinear)
    return k.set_output(0, interpolated(k, interpolated(k, x, 2, columns), 1, rows));
  k.set_output(0, weighted_sum(k, weighted_sum(k, x, 2, columns), 1, rows));
}

template <Method kMethod>
void resize_grad(KernelContext& k) {
  const bool needs_double = k.output_dtype() == DType::kFloat64 || is_integer(k.output_dtype());
  Tensor x = k.cast(k.input(0), needs_double ? DType::kFloat64 : DType::kFloat32);
  for (int axis : {1, 2}) {
    const int64_t size = k.output_shape()[axis];
    x = weighted_sum(k, x, axis, transposed(taps_of(kMethod, k.node(), size, x.dim(axis)), size));
  }
  k.set_output(0, k.cast(x, k.output_dtype()));
}

Term related(GradientContext& g, std::string_view type, Term second) {
  return g.op(type, {g.grad(), second}, g.attrs({"align_corners", "half_pixel_centers"}));
}

Term size_of_input(GradientContext& g) {
  return g.op("Slice", {shape_of(g.input(0)), g.ints({1}), g.ints({2})});
}

void interpolation_gradient(GradientContext& g) {
  if (!is_floating(g.input(0).dtype())) return;
  g.set(0, related(g, std::string(g.forward().type()) + "Grad", g.input(0)));
}

#define FLOWSTONE_CORNERS "; align_corners: bool = false; half_pixel_centers: bool = false"
#define FLOWSTONE_TO_FLOAT "(images: T, size: int32) -> (resized_images: float32); T: real"
#define FLOWSTONE_FROM_FLOAT "(grads: float32, original_image: T) -> (output: T); T: floating"

const OpDef kOps[] = {
    {.signature = "ResizeBilinear" FLOWSTONE_TO_FLOAT FLOWSTONE_CORNERS,
     .shape = resized_shape,
     .gradient = interpolation_gradient,
     .kernel = resize<Method::kBilinear>},
    {.signature = "ResizeBilinearGrad" FLOWSTONE_FROM_FLOAT FLOWSTONE_CORNERS,
     .shape = original_shape,
     .gradient =
         [](GradientContext& g) { g.set(0, related(g, "ResizeBilinear", size_of_input(g))); },
     .kernel = resize_grad<Method::kBilinear>},
    {.signature = "ResizeBicubic" FLOWSTONE_TO_FLOAT FLOWSTONE_CORNERS,
     .shape = resized_shape,
     .gradient = interpolation_gradient,
     .kernel = resize<Method::kBicubic>},
    {.signature = "ResizeBicubicGrad" FLOWSTONE_FROM_FLOAT FLOWSTONE_CORNERS,
     .shape = original_shape,
     .gradient =
         [](GradientContext& g) { g.set(0, related(g, "ResizeBicubic", size_of_input(g))); },
     .kernel = resize_grad<Method::kBicubic>},
    {.signature = "ResizeNearestNeighbor(images: T, size: int32) -> (resized_images: T); T: "
                  "real" FLOWSTONE_CORNERS,
     .shape = resized_shape,
     .gradient =
         [](GradientContext& g) {
           g.set(0, related(g, "ResizeNearestNeighborGrad", size_of_input(g)));
         },
     .kernel = resize<Method::kNearest>},
    {.signature = "ResizeNearestNeighborGrad(grads: T, size: int32) -> (output: T); T: "
                  "real" FLOWSTONE_CORNERS,
     .shape = resized_shape,
     .gradient =
         [](GradientContext& g) {
           g.set(0, related(g, "ResizeNearestNeighbor", size_of_input(g)));
         },
     .kernel = resize_grad<Method::kNearest>},
    {.signature = "ResizeArea" FLOWSTONE_TO_FLOAT "; align_corners: bool = false",
     .shape = resized_shape,
     .kernel = resize<Method::kArea>},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
