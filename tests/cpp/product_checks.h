#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "backend/backend.h"
#include "core/thread_pool.h"
#include "primitive_testing.h"

namespace flowstone::product_checks {

using primitive_testing::on_every_target;

class Draws {
 public:
  explicit Draws(unsigned seed) : engine_(seed) {}

  // Both ends included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool coin() { return between(0, 1) == 1; }
  DType floating_type() { return between(0, 3) == 0 ? DType::kFloat64 : DType::kFloat32; }

  Tensor floats(DType dtype, const Shape& shape) {
    Tensor tensor(dtype, shape);
    for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
      const double value = static_cast<double>(engine_()) * 0x1p-31 - 1;
      if (dtype == DType::kFloat32) {
        tensor.data<float>()[i] = static_cast<float>(value);
      } else {
        tensor.data<double>()[i] = value;
      }
    }
    return tensor;
  }

 private:
  std::mt19937 engine_;
};

inline std::vector<double> doubles_of(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = tensor.double_at(static_cast<int64_t>(i));
  return values;
}

// Within `tolerance` of the largest expected magnitude, with the same infinities and NaNs.
inline void expect_close(const Tensor& actual, const std::vector<double>& expected,
                         double tolerance) {
  double largest = 1;
  for (const double value : expected) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const std::vector<double> values = doubles_of(actual);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] == expected[i] || (std::isnan(values[i]) && std::isnan(expected[i]))) continue;
    if (!(std::abs(values[i] - expected[i]) <= tolerance * largest)) {
      FAIL() << "element " << i << " is " << values[i] << ", not " << expected[i];
    }
  }
}

// `compute` must fill its tensor with `expected` on every SIMD target, and give the same bits on
// any number of threads.
inline void expect_everywhere(DType dtype, const Shape& shape, const std::vector<double>& expected,
                              FunctionRef<void(Tensor&)> compute) {
  on_every_target([&] {
    Tensor alone;
    for (const int threads : {1, 2, 5}) {
      const ThreadLimit limit(threads);
      Tensor out(dtype, shape);
      std::fill_n(out.data(), out.bytes(), std::byte{0x7F});
      compute(out);
      if (threads == 1) alone = out;
      EXPECT_TRUE(out.is_identical_to(alone)) << threads << " threads";
    }
    expect_close(alone, expected, dtype == DType::kFloat32 ? 1e-5 : 1e-13);
  });
}

}  // namespace flowstone::product_checks
