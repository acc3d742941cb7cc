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

enum class Mix { kCopy, kSum };

// Applies taps along the first or the second axis of [rows, width, channels].
class Pass {
 public:
  // The weights of the width are repeated over the channels, to make long vectors.
  Pass(Mix mix, int axis, const Taps& taps, int64_t channels) : mix_(mix), axis_(axis) {
    std::size_t most = 1;
    for (const auto& own : taps) most = std::max<std::size_t>(most, own.size());
    const int64_t count = std::ssize(taps);
    for (std::size_t n = 0; n < most; ++n) {
      auto* source = sources_.emplace_back(DType::kInt64, Shape{count}).data<int64_t>();
      const Shape spread = axis == 0 ? Shape{count, 1, 1} : Shape{count, channels};
      auto* weight = weights_.emplace_back(DType::kFloat32, spread).data<float>();
      for (const auto& own : taps) {
        const Tap tap = n < own.size() ? own[n] : Tap{0, 0};
        *source++ = tap.source;
        weight = std::fill_n(weight, spread.dim(-1), tap.weight);
      }
    }
  }

  void run(KernelContext& k, const Tensor& x, Tensor& out) const {
    k.backend().gather(x, axis_, sources_[0], out);
    if (mix_ == Mix::kCopy) return;
    Tensor pixels = k.temporary(out.dtype(), out.shape());
    k.map_into(
        {&out}, [](Expr pixel, Expr weight) { return weighted(pixel, weight); }, out, weights_[0]);
    for (std::size_t n = 1; n < sources_.size(); ++n) {
      k.backend().gather(x, axis_, sources_[n], pixels);
      k.map_into(
          {&out}, [](Expr sum, Expr pixel, Expr weight) { return sum + weighted(pixel, weight); },
          out, pixels, weights_[n]);
    }
  }

 private:
  // A missing tap has no weight, and must not bring in a NaN.
  static Expr weighted(Expr pixel, Expr weight) {
    return select(equal(weight, 0), pixel.like(0), pixel * cast(weight, pixel.dtype()));
  }

  Mix mix_;
  int axis_;
  std::vector<Tensor> sources_;  // for each position, of its first tap, its second, ...
  std::vector<Tensor> weights_;
};

// The rows of `x` that `taps` read, for which it renumbers them.
Tensor rows_in_use(KernelContext& k, const Tensor& x, Taps& taps) {
  std::vector<int64_t> rows;
  for (const auto& own : taps) {
    for (const Tap& tap : own) rows.push_back(tap.source);
  }
  if (rows.empty()) return x.rows(0, 1);
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  for (auto& own : taps) {
    for (Tap& tap : own)
      tap.source = std::lower_bound(rows.begin(), rows.end(), tap.source) - rows.begin();
  }
  if (rows.back() - rows[0] < std::ssize(rows)) return x.rows(rows[0], rows.back() + 1);
  Tensor result = k.temporary(x.dtype(), {std::ssize(rows), x.dim(1), x.dim(2)});
  k.backend().gather(x, 0, positions_tensor(rows), result);
  return result;
}

// Makes output 0 from input 0, computing in `dtype`, on the host in bands of rows that stay in the
// cache.
void resample(KernelContext& k, Mix mix, const Taps& rows, const Taps& columns, DType dtype) {
  constexpr int64_t kBandElements = int64_t{1} << 16;
  const Shape& from = k.input(0).shape();
  const Shape& to = k.output_shape();
  if (to.size() == 0) return k.set_output(0, Tensor(k.output_dtype(), to));
  const Tensor x = k.input(0).reshaped({from[0] * from[1], from[2], from[3]});
  const Tensor out = k.temporary(dtype, {to[0] * to[1], to[2], to[3]});
  const Pass across(mix, 1, columns, to[3]);
  const int64_t band =
      out.device() != nullptr
          ? out.dim(0)
          : std::max<int64_t>(kBandElements / (std::max(from[2], to[2]) * to[3]), 8);
  for (int64_t first = 0; first < out.dim(0); first += band) {
    Tensor part = out.rows(first, std::min(first + band, out.dim(0)));
    Taps taps;
    for (int64_t row = first; row < first + part.dim(0); ++row) {
      for (Tap& tap : taps.emplace_back(rows[row % to[1]])) tap.source += row / to[1] * from[1];
    }
    const Tensor used = k.cast(rows_in_use(k, x, taps), dtype);
    const Pass down(mix, 0, taps, to[3]);
    // The width costs more, so it gets the fewer rows.
    if (to[1] >= from[1]) {
      Tensor halfway = k.temporary(dtype, {used.dim(0), to[2], to[3]});
      across.run(k, used, halfway);
      down.run(k, halfway, part);
    } else {
      Tensor halfway = k.temporary(dtype, {part.dim(0), from[2], to[3]});
      down.run(k, used, halfway);
      across.run(k, halfway, part);
    }
  }
  k.set_output(0, k.cast(out, k.output_dtype()).reshaped(to));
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
  const auto taps = [&](int axis) {
    return taps_of(kMethod, k.node(), k.input(0).dim(axis), k.output_shape()[axis]);
  };
  const Mix mix = kMethod == Method::kNearest ? Mix::kCopy : Mix::kSum;
  resample(k, mix, taps(1), taps(2), k.output_dtype());
}

void resize_bilinear(KernelContext& k) {
  const Tensor& x = k.input(0);
  const auto positions = [&](int axis) {
    std::vector<Between> list;
    for (const auto& two :
         taps_of(Method::kBilinear, k.node(), x.dim(axis), k.output_shape()[axis])) {
      list.push_back({two[0].source, two[1].source, two[1].weight});
    }
    return list;
  };
  k.backend().resize_bilinear(x.dtype() == DType::kUInt8 ? x : k.cast(x, DType::kFloat32),
                              positions(1), positions(2), k.allocate());
}

template <Method kMethod>
void resize_grad(KernelContext& k) {
  const auto taps = [&](int axis) {
    const int64_t size = k.output_shape()[axis];
    return transposed(taps_of(kMethod, k.node(), size, k.input(0).dim(axis)), size);
  };
  const bool needs_double = k.output_dtype() == DType::kFloat64 || is_integer(k.output_dtype());
  resample(k, Mix::kSum, taps(1), taps(2), needs_double ? DType::kFloat64 : DType::kFloat32);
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
     .kernel = resize_bilinear,
     .runs_on_device = true},
    {.signature = "ResizeBilinearGrad" FLOWSTONE_FROM_FLOAT FLOWSTONE_CORNERS,
     .shape = original_shape,
     .gradient =
         [](GradientContext& g) { g.set(0, related(g, "ResizeBilinear", size_of_input(g))); },
     .kernel = resize_grad<Method::kBilinear>,
     .runs_on_device = true},
    {.signature = "ResizeBicubic" FLOWSTONE_TO_FLOAT FLOWSTONE_CORNERS,
     .shape = resized_shape,
     .gradient = interpolation_gradient,
     .kernel = resize<Method::kBicubic>,
     .runs_on_device = true},
    {.signature = "ResizeBicubicGrad" FLOWSTONE_FROM_FLOAT FLOWSTONE_CORNERS,
     .shape = original_shape,
     .gradient =
         [](GradientContext& g) { g.set(0, related(g, "ResizeBicubic", size_of_input(g))); },
     .kernel = resize_grad<Method::kBicubic>,
     .runs_on_device = true},
    {.signature = "ResizeNearestNeighbor(images: T, size: int32) -> (resized_images: T); T: "
                  "real" FLOWSTONE_CORNERS,
     .shape = resized_shape,
     .gradient =
         [](GradientContext& g) {
           g.set(0, related(g, "ResizeNearestNeighborGrad", size_of_input(g)));
         },
     .kernel = resize<Method::kNearest>,
     .runs_on_device = true},
    {.signature = "ResizeNearestNeighborGrad(grads: T, size: int32) -> (output: T); T: "
                  "real" FLOWSTONE_CORNERS,
     .shape = resized_shape,
     .gradient =
         [](GradientContext& g) {
           g.set(0, related(g, "ResizeNearestNeighbor", size_of_input(g)));
         },
     .kernel = resize_grad<Method::kNearest>,
     .runs_on_device = true},
    {.signature = "ResizeArea" FLOWSTONE_TO_FLOAT "; align_corners: bool = false",
     .shape = resized_shape,
     .kernel = resize<Method::kArea>,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
