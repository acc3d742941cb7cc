// The primitives on cuBLAS and cuDNN against the CPU's. Small integers make every order of a sum
// give the same bits.

#include <cmath>
#include <limits>
#include <random>

#include "backend/cpu/widen.h"
#include "backend/cuda/cuda.h"
#include "nearness.h"
#include "primitive_testing.h"

namespace flowstone {
namespace {

using cpu::cast_to;
using primitive_testing::noise;
using enum DType;

Tensor integers(DType dtype, const Shape& shape) {
  return cast_to(dtype, noise<int32_t>(shape, -4, 4));
}

const Backend& gpu() { return cuda::gpu_backend(0); }
int64_t detours() { return cuda::gpu_counters(0).detours; }

// The output holds other numbers at first.
void compare(DType dtype, const Shape& shape, FunctionRef<void(const Backend&, Tensor&)> compute,
             double tolerance = 0) {
  Tensor expected(dtype, shape);
  compute(cpu_backend(), expected);
  Tensor found = integers(dtype, shape).on(gpu().device());
  compute(gpu(), found);
  expect_near(found, expected, {.absolute = tolerance});
}

// On the GPU, one element past an aligned address.
Tensor misaligned(const Tensor& x) {
  const Tensor room(x.dtype(), {x.size() + 1}, gpu().device());
  Tensor shifted = room.rows(1, x.size() + 1).reshaped(x.shape());
  gpu().copy(x, shifted);
  return shifted;
}

void compare_products(DType dtype, const Shape& left, const Shape& right, const Shape& sizes) {
  for (const int flags : {0, 1, 2, 3}) {
    const bool turn_a = (flags & 1) != 0;
    const bool turn_b = (flags & 2) != 0;
    const Tensor a = integers(dtype, left + Shape{sizes[turn_a ? 1 : 0], sizes[turn_a ? 0 : 1]});
    const Tensor b = integers(dtype, right + Shape{sizes[turn_b ? 2 : 1], sizes[turn_b ? 1 : 2]});
    SCOPED_TRACE(text("{} {} {} {}", dtype, a.shape(), b.shape(), flags));
    compare(dtype, broadcast(left, right) + Shape{sizes[0], sizes[2]},
            [&](const Backend& on, Tensor& out) { on.matmul(a, turn_a, b, turn_b, out, {}); });
  }
}

TEST(GpuMatmul, BroadcastsAndTransposes) {
  const std::pair<Shape, Shape> batches[] = {{{}, {}},      {{3}, {3}},       {{2, 3}, {}},
                                             {{1}, {2, 3}}, {{2, 1}, {1, 3}}, {{3}, {2, 3}},
                                             {{0}, {1}}};
  const int64_t before = detours();
  for (const auto& [left, right] : batches) {
    for (const Shape& sizes : {Shape{4, 5, 6}, {1, 7, 1}, {3, 1, 2}, {2, 0, 3}, {0, 2, 3}})
      compare_products(kFloat32, left, right, sizes);
  }
  for (const DType dtype : {kFloat16, kFloat64}) compare_products(dtype, {2}, {2}, {3, 9, 5});
  EXPECT_EQ(detours(), before);
  compare_products(kBFloat16, {2}, {2}, {3, 9, 5});  // which the test double declines
}

TEST(GpuMatmul, LeavesIntegersToTheCpu) {
  const int64_t before = detours();
  compare_products(kInt32, {}, {2}, {3, 4, 5});
  EXPECT_EQ(detours(), before + 4);
}

TEST(GpuMatmul, SumsFloat16InFloat32) {
  const Tensor ones = cast_to(kFloat16, noise<int32_t>({1, 4096}, 1, 1));
  compare(kFloat16, {1, 1},
          [&](const Backend& on, Tensor& out) { on.matmul(ones, false, ones, true, out, {}); });
}

// TF32 would round these to whole numbers.
TEST(GpuProducts, KeepAllDigitsOfFloat32) {
  Tensor x = integers(kFloat32, {1, 1, 8, 8, 16});
  for (float& value : x.elements<float>()) value += 1.0F / 4096;
  for (const int64_t side : {1, 2}) {
    const Tensor filter = integers(kFloat32, {1, side, side, 16, 16});
    compare(
        kFloat32, {1, 1, 9 - side, 9 - side, 16},
        [&](const Backend& on, Tensor& y) {
          on.convolve({.size = {1, side, side}}, x, filter, y, {});
        },
        1e-4);
  }
}

struct Sliding {
  Window window;
  Shape image = {2, 1, 1, 1, 1};
  Shape result = image;
};

// A convolution's padding may be wider than its window, and a pooling's may not.
Sliding draw_sliding(std::mt19937& random, int axes, bool is_pooling) {
  const auto draw = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  Sliding s;
  for (int axis = 3 - axes; axis < 3; ++axis) {
    s.window.size[axis] = draw(1, 3);
    s.window.stride[axis] = draw(1, 3);
    s.window.dilation[axis] = is_pooling || axes == 3 ? 1 : draw(1, 2);
    const int64_t reach = (s.window.size[axis] - 1) * s.window.dilation[axis] + 1;
    const int64_t most = is_pooling ? reach - 1 : reach + 1;
    s.window.pad_before[axis] = draw(0, most);
    const int64_t padding = s.window.pad_before[axis] + draw(0, most);
    s.image[axis + 1] = draw(std::max<int64_t>(1, reach - padding), 7);
    s.result[axis + 1] = (s.image[axis + 1] + padding - reach) / s.window.stride[axis] + 1;
  }
  return s;
}

void compare_convolutions(DType dtype, Sliding s, int64_t groups, int64_t in, int64_t out,
                          Tensor (*place)(const Tensor&) = nullptr) {
  s.image[4] = groups * in;
  s.result[4] = groups * out;
  const Window& w = s.window;
  const Tensor x = integers(dtype, s.image);
  const Tensor filter = integers(dtype, {w.size[0], w.size[1], w.size[2], in, groups * out});
  const Tensor dy = integers(dtype, s.result);
  SCOPED_TRACE(text("{} {} {} {}", dtype, s.image, filter.shape(), s.result));
  const auto at = [&](const Backend& on, const Tensor& tensor) {
    return place != nullptr && on.device() != nullptr ? place(tensor) : tensor;
  };
  compare(dtype, s.result,
          [&](const Backend& on, Tensor& y) { on.convolve(w, at(on, x), at(on, filter), y, {}); });
  compare(dtype, s.image, [&](const Backend& on, Tensor& dx) {
    on.convolve_input_gradient(w, at(on, filter), at(on, dy), dx, {});
  });
  compare(dtype, filter.shape(), [&](const Backend& on, Tensor& dfilter) {
    on.convolve_filter_gradient(w, at(on, x), at(on, dy), dfilter);
  });
}

TEST(GpuConvolution, TakesAnyPaddingStrideDilationAndGroups) {
  std::mt19937 random(1);
  const int64_t before = detours();
  for (int i = 0; i < 90; ++i) {
    compare_convolutions(i % 7 == 0 ? kFloat64 : kFloat32, draw_sliding(random, 1 + i % 3, false),
                         1 + i % 4 / 2, 1 + i % 5 / 2, 1 + i % 2,
                         i % 4 == 0 ? misaligned : nullptr);
  }
  compare_convolutions(kFloat16, draw_sliding(random, 2, false), 1, 8, 8);
  for (const int64_t groups : {1, 2}) compare_convolutions(kFloat32, {}, groups, 3, 4);
  compare_convolutions(kFloat32, {{.size = {1, 2, 2}}, {0, 1, 3, 3, 1}, {0, 1, 2, 2, 1}}, 1, 2, 2);
  EXPECT_EQ(detours(), before);
}

// Not every cuDNN has a repeatable algorithm for these.
TEST(GpuConvolution, SurvivesRefusals) {
  const Sliding dilated = {
      {.size = {2, 2, 2}, .dilation = {2, 2, 2}}, {1, 4, 4, 4, 1}, {1, 2, 2, 2, 1}};
  for (const DType dtype : {kFloat32, kFloat32, kBFloat16})
    compare_convolutions(dtype, dilated, 1, 2, 3);
}

void compare_poolings(Pooling how, const Sliding& s, const Tensor& x, double tolerance) {
  const Tensor dy = integers(x.dtype(), s.result);
  SCOPED_TRACE(text("{} {} {}", x.dtype(), s.image, s.result));
  compare(
      x.dtype(), s.result, [&](const Backend& on, Tensor& y) { on.pool(how, s.window, x, y); },
      tolerance);
  compare(
      x.dtype(), s.image,
      [&](const Backend& on, Tensor& dx) { on.pool_gradient(how, s.window, x, dy, dx, {}); },
      tolerance);
}

TEST(GpuPooling, TreatsPaddingTiesAndNanAsTheCpuDoes) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::mt19937 random(2);
  const int64_t before = detours();
  for (int i = 0; i < 60; ++i) {
    Sliding s = draw_sliding(random, 1 + i % 3, true);
    s.image[4] = s.result[4] = 1 + i % 4;
    Tensor x = integers(kFloat32, s.image);
    compare_poolings(Pooling::kAverage, s, x, 1e-5);
    if (i == 1) compare_poolings(Pooling::kMax, s, cast_to(kInt64, x), 0);
    if (i == 4) compare_poolings(Pooling::kAverage, s, cast_to(kFloat16, x), 1e-2);
    for (float& value : x.elements<float>()) {
      if (value < -2) value = value == -3 ? std::nanf("") : -kInfinity;
    }
    compare_poolings(Pooling::kMax, s, x, 0);
  }
  EXPECT_EQ(detours(), before);
}

TEST(GpuBatchNorm, FollowsTheFormulas) {
  constexpr int64_t kChannels = 5;
  constexpr double kCount = 2 * 3 * 4;
  constexpr float kEpsilon = 0.01F;
  const Tensor x = noise({2, 3, 4, kChannels}, 1, 3);
  const Tensor dy = noise(x.shape(), -1, 1);
  const Tensor scale = noise({kChannels}, 1, 2);
  const Tensor offset = noise({kChannels}, -1, 1);
  enum { kY, kDx, kMean, kVariance, kDscale, kDoffset };
  std::array<Tensor, 6> expected;
  std::array<Tensor, 6> found;
  for (int i = 0; i < 6; ++i) {
    expected[i] = Tensor(kFloat32, i < kMean ? x.shape() : scale.shape());
    found[i] = Tensor(kFloat32, expected[i].shape(), gpu().device());
  }
  cpu_backend().moments(x, expected[kMean], expected[kVariance]);
  cpu_backend().centered_sums(dy, x, expected[kMean], expected[kDoffset], expected[kDscale]);
  for (int64_t c = 0; c < kChannels; ++c) {
    const double inverse = 1 / std::sqrt(expected[kVariance].double_at(c) + kEpsilon);
    const double dscale = expected[kDscale].double_at(c) * inverse;
    expected[kDscale].data<float>()[c] = static_cast<float>(dscale);
    for (int64_t i = c; i < x.size(); i += kChannels) {
      const double normal = (x.double_at(i) - expected[kMean].double_at(c)) * inverse;
      const double shared = (expected[kDoffset].double_at(c) + normal * dscale) / kCount;
      expected[kY].data<float>()[i] =
          static_cast<float>(normal * scale.double_at(c) + offset.double_at(c));
      expected[kDx].data<float>()[i] =
          static_cast<float>((dy.double_at(i) - shared) * inverse * scale.double_at(c));
    }
  }

  const Tensor shifted = misaligned(x);
  const BatchNorm norm = {shifted, scale, kEpsilon};
  ASSERT_TRUE(gpu().batch_norm(norm, offset, found[kY], found[kMean], found[kVariance]));
  ASSERT_TRUE(gpu().batch_norm_gradient(norm, found[kMean], found[kVariance], dy, found[kDx],
                                        found[kDscale], found[kDoffset]));
  for (int i = 0; i < 6; ++i) expect_near(found[i], expected[i], {.absolute = 2e-5});
}

TEST(GpuBatchNorm, DeclinesASingleValue) {
  const Tensor x = noise({1, 1, 1, 3}, 1, 3);
  const Tensor scale = noise({3}, 1, 2);
  Tensor y(kFloat32, x.shape(), gpu().device());
  Tensor mean(kFloat32, {3}, gpu().device());
  Tensor variance(kFloat32, {3}, gpu().device());
  EXPECT_FALSE(gpu().batch_norm({x, scale, 0.01F}, scale, y, mean, variance));
}

}  // namespace
}  // namespace flowstone
