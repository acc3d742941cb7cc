#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

// What the expressions of scalar_table.h call.
namespace flowstone::scalar {

using std::acos, std::acosh, std::asin, std::asinh, std::atan, std::atan2, std::atanh, std::ceil,
    std::cos, std::cosh, std::erf, std::erfc, std::exp, std::expm1, std::fabs, std::floor,
    std::fmod, std::isnan, std::log, std::log1p, std::pow, std::rint, std::sin, std::sinh,
    std::sqrt, std::tan, std::tanh;
using std::bit_cast, std::int32_t, std::int64_t, std::uint32_t, std::uint64_t;

// std::lgamma writes a global, so threads cannot share it.
inline double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

#define FLOWSTONE_SHARED inline
#include "backend/random_formulas.h"
#include "backend/scalar_formulas.h"

}  // namespace flowstone::scalar
