#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "backend/cpu/widen.h"

namespace flowstone {

struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

// NaN matches NaN, and an infinity only itself.
inline void expect_near(const Tensor& found, const Tensor& expected, Tolerance tolerance = {}) {
  const Tensor a = cpu::cast_to(DType::kFloat64, found.on_host());
  const Tensor b = cpu::cast_to(DType::kFloat64, expected);
  ASSERT_EQ(a.shape(), b.shape());
  for (int64_t i = 0; i < a.size(); ++i) {
    const double p = a.data<double>()[i];
    const double q = b.data<double>()[i];
    if (p == q || (std::isnan(p) && std::isnan(q))) continue;
    ASSERT_TRUE(std::isfinite(q)) << p << " for " << q << " at " << i;
    ASSERT_NEAR(p, q, tolerance.absolute + tolerance.relative * std::abs(q)) << "at " << i;
  }
}

}  // namespace flowstone
