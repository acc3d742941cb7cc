#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

// What the expressions of scalar_table.h call.
namespace flowstone::scalar {

using std::acos, std::acosh, std::asin, std::asinh, std::atan, std::atan2, std::atanh, std::ceil,
    std::cos, std::cosh, std::erf, std::erfc, std::exp, std::expm1, std::fabs, std::floor,
    std::fmod, std::isnan, std::log, std::log1p, std::pow, std::rint, std::sin, std::sinh,
    std::sqrt, std::tan, std::tanh;

// Turns the remainder of a truncating division into that of a flooring one.
template <class T>
T with_sign_of(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

// The short cuts are within 1.5 ULP. They go by value, so a fed exponent acts as a constant does.
template <class T>
T floating_power(T base, T exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == T(0.5) && base > 0) return sqrt(base);
  if (exponent == T(-0.5) && base > 0) return 1 / sqrt(base);
  return pow(base, exponent);
}

template <class U>
U unsigned_power(U base, U exponent) {
  U result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

template <class T>
T sigmoid(T x) {
  const T small = exp(-fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

// std::lgamma writes a global, so threads cannot share it.
inline double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

// Infinity at the poles, as in TensorFlow.
inline double digamma(double x) {
  constexpr double kPi = 3.14159265358979323846;
  double shift = 0;
  if (x <= 0) {
    if (x == floor(x)) return std::numeric_limits<double>::infinity();
    shift = kPi / tan(kPi * (x - rint(x)));
    x = 1 - x;
  }
  // From 12 on, the asymptotic series below is good to 1e-17.
  while (x < 12) {
    shift += 1 / x;
    x += 1;
  }
  const double z = 1 / (x * x);
  const double tail = 1.0 / 240 - z * (1.0 / 132 - z * (691.0 / 32760 - z / 12));
  return log(x) - 0.5 / x - z * (1.0 / 12 - z * (1.0 / 120 - z * (1.0 / 252 - z * tail))) - shift;
}

// NaN and floats out of range give the least signed integer, as TensorFlow's casts do on x86.
template <class To, class From>
To convert(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_same_v<To, std::uint64_t>) {
    return x >= 0 && x < From(0x1p64) ? To(x) : To(convert<std::int64_t>(x));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       std::is_signed_v<To>) {
    constexpr To kLeast = std::numeric_limits<To>::min();
    return x >= From(kLeast) && x < -From(kLeast) ? To(x) : kLeast;
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace flowstone::scalar
