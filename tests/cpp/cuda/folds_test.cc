// The GPU's folds, sorts and index kernels against the CPU's, at sizes that take several blocks and
// passes. Small integers make every order of a sum give the same bits.

#include <cmath>
#include <limits>

#include "backend/cpu/widen.h"
#include "backend/cuda/cuda.h"
#include "nearness.h"
#include "primitive_testing.h"

namespace flowstone {
namespace {

using cpu::cast_to;
using primitive_testing::message_of;
using primitive_testing::noise;
using primitive_testing::vector_of;
using enum Combine;
using enum DType;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Tensor integers(DType dtype, const Shape& shape, int low = -9, int high = 9) {
  return cast_to(dtype, noise<int32_t>(shape, low, high));
}

// Many ties, and a few values that are not finite.
Tensor special(const Shape& shape) {
  Tensor x = integers(kFloat32, shape, -300, 300);
  constexpr float kValues[] = {kNan, kInfinity, -kInfinity};
  for (int64_t i = 0; i < x.size(); i += 1 + x.size() / 7) x.data<float>()[i] = kValues[i % 3];
  return x;
}

class GpuFolds : public testing::Test {
 protected:
  static const Backend& gpu() { return cuda::gpu_backend(0); }

  // `compute` starts from `initial` on each back end, and must not come back to the CPU.
  static void compare(const Tensor& initial, FunctionRef<void(const Backend&, Tensor&)> compute,
                      double tolerance = 0) {
    Tensor expected = initial.clone();
    compute(cpu_backend(), expected);
    Tensor found = initial.on(gpu().device());
    const int64_t detours = cuda::gpu_counters(0).detours;
    compute(gpu(), found);
    EXPECT_EQ(cuda::gpu_counters(0).detours, detours);
    EXPECT_FALSE(gpu().settle_checks());
    expect_near(found, expected, {.relative = tolerance});
  }

  static Tensor blank(DType dtype, const Shape& shape) { return integers(dtype, shape, 50, 90); }

  static void compare_reduce(Combine how, const Tensor& x, const Dims& axes, double tolerance = 0) {
    SCOPED_TRACE(x.shape().to_string());
    Shape kept = x.shape();
    for (const int64_t axis : axes) kept[static_cast<int>(axis)] = 1;
    compare(
        blank(x.dtype(), kept),
        [&](const Backend& b, Tensor& out) { b.reduce(how, x.on(b.device()), axes, out); },
        tolerance);
  }
};

const Shape kAroundMiddle[] = {{300, 10, 1},  {5, 1, 3},     {9, 257, 1},
                               {3, 1030, 1},  {2, 33000, 1}, {2, 4200, 3},
                               {1, 2100, 16}, {2, 600, 70},  {3, 2, 300}};

TEST_F(GpuFolds, ReducesRowsAndColumns) {
  for (const Shape& shape : kAroundMiddle) {
    compare_reduce(kSum, integers(kFloat32, shape), {1});
    compare_reduce(kMax, special(shape), {1});
  }
  compare_reduce(kMean, integers(kFloat32, {7, 5, 90, 3}), {0, 2});
  compare_reduce(kMean, integers(kFloat32, {40000}), {0});
}

TEST_F(GpuFolds, ReducesOtherTypes) {
  compare_reduce(kMean, integers(kInt32, {2, 20000}, 0, 1 << 30), {1});
  compare_reduce(kSum, integers(kFloat16, {2, 5000}, 0, 9), {1});
  compare_reduce(kProd, integers(kInt64, {90, 30}, 1, 9), {1});
  compare_reduce(kMin, integers(kUInt8, {90, 30}, 0, 255), {0});
  compare_reduce(kMin, integers(kBool, {9, 300}, 0, 400), {1});
}

TEST_F(GpuFolds, LongSumsAreAccurate) {
  const Tensor x = noise({1 << 20}, 1, 1.001);
  double exact = 0;
  for (const float value : x.elements<float>()) exact += value;
  Tensor sum(kFloat32, {}, gpu().device());
  gpu().reduce(kSum, x, {0}, sum);
  expect_near(sum, Tensor::scalar(exact), {.relative = 2e-7});
}

TEST_F(GpuFolds, FindsTheFirstExtreme) {
  const auto search = [](Combine how, const Tensor& x, DType dtype) {
    compare(blank(dtype, {x.dim(0), x.dim(2)}),
            [&](const Backend& b, Tensor& out) { b.arg_reduce(how, x.on(b.device()), 1, out); });
  };
  for (const Shape& shape : kAroundMiddle) search(kMax, special(shape), kInt64);
  search(kMax, vector_of<float>({kNan, -kInfinity, kNan, kNan}).reshaped({2, 2, 1}), kInt64);
  search(kMin, integers(kInt32, {2, 40000, 1}, 0, 9000), kInt32);
}

TEST_F(GpuFolds, Scans) {
  const auto scan = [](Combine how, const Tensor& x, bool exclusive, bool reverse) {
    compare(blank(x.dtype(), x.shape()), [&](const Backend& b, Tensor& out) {
      b.scan(how, x.on(b.device()), 1, exclusive, reverse, out);
    });
  };
  for (const Shape& shape : {Shape{300, 10}, Shape{2, 130, 3}, Shape{2, 4200}}) {
    for (int i = 0; i < 4; ++i) scan(kSum, integers(kFloat32, shape), i % 2 == 1, i / 2 == 1);
  }
  Tensor overflowing = noise({2, 200}, 100, 200);
  overflowing.data<float>()[3] = 0;
  scan(kProd, overflowing, false, false);
}

TEST_F(GpuFolds, TakesSoftmaxInPlace) {
  for (const Shape& shape : {Shape{300, 10}, Shape{5, 1}, Shape{7, 300}, Shape{2, 30000}}) {
    for (const bool logarithm : {false, true}) {
      compare(
          noise(shape, 97, 100), [&](const Backend& b, Tensor& x) { b.softmax(x, logarithm, x); },
          2e-6);
    }
  }
  compare(vector_of<float>({1, kNan, kInfinity, 0, -kInfinity, 0, -kInfinity, -kInfinity})
              .reshaped({4, 2}),
          [](const Backend& b, Tensor& x) { b.softmax(x, false, x); });
}

TEST_F(GpuFolds, SelectsTheGreatest) {
  for (const int64_t length : {1, 9, 64, 2500}) {
    const Tensor x = special({3, length});
    for (const int64_t k : {int64_t{1}, 1 + length / 7, length}) {
      compare(blank(kFloat32, {3, k}), [&](const Backend& b, Tensor& values) {
        Tensor positions(kInt32, values.shape(), b.device());
        b.top_k(x, values, positions);
      });
      compare(blank(kInt32, {3, k}), [&](const Backend& b, Tensor& positions) {
        Tensor values(kFloat32, positions.shape(), b.device());
        b.top_k(x, values, positions);
      });
    }
  }
}

TEST_F(GpuFolds, GathersWordsOfEveryWidth) {
  const Tensor indices = integers(kInt64, {4, 50}, 0, 30);
  for (const int64_t width : {1, 2, 12, 24, 48}) {
    const Tensor x = integers(kUInt8, {4, 31, width}, 0, 255);
    compare(blank(kUInt8, {3, 200, width}), [&](const Backend& b, Tensor& out) {
      b.gather(x.on(b.device()).rows(1, 4), 1, indices.on(b.device()), out);
    });
  }
}

TEST_F(GpuFolds, ScattersInTheOrderOfTheIndices) {
  const auto scatter = [](Combine how, const Tensor& indices, const Tensor& updates) {
    for (const bool moved : {false, true}) {
      compare(blank(updates.dtype(), {700, 3}), [&](const Backend& b, Tensor& target) {
        b.scatter(how, moved ? indices.on(b.device()) : indices, updates, target);
      });
    }
  };
  for (const int distinct : {5, 699}) {
    const Tensor indices = integers(kInt32, {2500}, 0, distinct);
    for (const Combine how : {kSum, kReplace}) scatter(how, indices, noise({2500, 3}));
    scatter(kSum, indices, Tensor::scalar(0.1F));
  }
  scatter(kSub, vector_of<int64_t>({0, 0, 4, 699}), integers(kInt8, {4, 3}));
}

TEST_F(GpuFolds, BadIndicesGiveTheMessageOfTheCpuAndWriteNothing) {
  for (const int32_t bad : {-1, 30, 1 << 30}) {
    Tensor indices = integers(kInt32, {20, 30}, 0, 29);
    indices.data<int32_t>()[400] = indices.data<int32_t>()[500] = bad;
    Tensor initial = noise({30});
    const Tensor updates = noise({600});
    const std::string expected =
        message_of([&] { cpu_backend().scatter(kSum, indices, updates, initial); });
    const auto late_message = [] {
      const std::optional<LateError> late = gpu().settle_checks();
      return late ? std::string(late->error.what()) : "no error";
    };
    Tensor target = initial.on(gpu().device());
    EXPECT_EQ(message_of([&] { gpu().scatter(kSum, indices, updates, target); }), expected);
    gpu().scatter(kSum, indices.on(gpu().device()), updates, target);
    EXPECT_EQ(late_message(), expected);
    expect_near(target, initial);
    Tensor out(kFloat32, {600}, gpu().device());
    gpu().gather(target, 0, indices.on(gpu().device()), out);
    EXPECT_EQ(late_message(), expected);
  }
}

TEST_F(GpuFolds, TakesMomentsFarFromZero) {
  const Tensor x = noise({3, 700, 5}, 99, 101);
  const Tensor dy = noise(x.shape(), 1, 2, 2);
  for (const bool centered : {false, true}) {
    compare(
        blank(kFloat32, {2, 5}),
        [&](const Backend& b, Tensor& out) {
          Tensor first = out.rows(0, 1).reshaped({5});
          Tensor second = out.rows(1, 2).reshaped({5});
          if (centered) return b.centered_sums(dy, x, noise({5}, 90, 95), first, second);
          b.moments(x, first, second);
        },
        2e-6);
  }
}

TEST_F(GpuFolds, MultipliesSparseMatrices) {
  const Dims rows = noise<int64_t>({300}, 0, 90).to_ints();
  const Dims columns = noise<int64_t>({300}, 0, 19, 2).to_ints();
  for (const Tensor& weights : {Tensor(), integers(kFloat32, {300})}) {
    compare(blank(kFloat32, {100, 7}), [&](const Backend& b, Tensor& out) {
      b.sparse_product(rows, columns, weights, integers(kFloat32, {20, 7}), out);
    });
  }
}

TEST_F(GpuFolds, ResizesImages) {
  std::vector<Between> places;
  for (int64_t i = 0; i < 11; ++i) places.push_back({i / 4, i / 4 + 1, (i % 4) / 4.0F});
  compare(blank(kFloat32, {2, 9, 11, 3}), [&](const Backend& b, Tensor& out) {
    b.resize_bilinear(integers(kUInt8, {2, 4, 5, 3}, 0, 255), std::span(places).first(9), places,
                      out);
  });
}

}  // namespace
}  // namespace flowstone
