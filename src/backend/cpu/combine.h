#pragma once

#include <limits>
#include <type_traits>

#include "backend/backend.h"
#include "core/rounding.h"

namespace flowstone::cpu {

// The least number of elements that pays for handing them to another thread, at about a cycle each.
inline constexpr int64_t kThreadElements = 32 << 10;

// A tensor seen as [outer, length, inner], around the axis that a primitive works along.
struct AroundAxis {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

inline AroundAxis around_axis(const Shape& shape, int axis) {
  axis = normalize_axis(axis, shape.rank());
  return {shape.slice(0, axis).size(), shape[axis], shape.slice(axis + 1).size()};
}

// kSum, kProd, kMin or kMax on elements of type T.
template <class T, Combine kCombine>
struct Combiner {
  using Value = T;
  static constexpr Combine kHow = kCombine;

  static constexpr T identity() {
    using Limits = std::numeric_limits<T>;
    if constexpr (kHow == Combine::kMin) {
      return Limits::has_infinity ? Limits::infinity() : Limits::max();
    } else if constexpr (kHow == Combine::kMax) {
      return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    } else {
      return kHow == Combine::kProd ? 1 : 0;
    }
  }

  // Integers wrap around, and NaN spreads.
  static T of(T a, T b) {
    if constexpr (kHow == Combine::kMin || kHow == Combine::kMax) {
      const T chosen = (kHow == Combine::kMin ? b < a : a < b) ? b : a;
      return b == b ? chosen : b;
    } else if constexpr (std::is_integral_v<T>) {
      using U = std::make_unsigned_t<T>;
      return T(kHow == Combine::kSum ? U(a) + U(b) : U(a) * U(b));
    } else {
      return kHow == Combine::kSum ? a + b : a * b;
    }
  }
};

template <template <class> class Kernel, class T>
auto kernel_of_type(Combine how) {
  if (how == Combine::kMin) return Kernel<Combiner<T, Combine::kMin>>::get();
  if (how == Combine::kMax) return Kernel<Combiner<T, Combine::kMax>>::get();
  if constexpr (!std::is_same_v<T, bool>) {
    if (how == Combine::kSum) return Kernel<Combiner<T, Combine::kSum>>::get();
    if (how == Combine::kProd) return Kernel<Combiner<T, Combine::kProd>>::get();
  }
  fail(Code::kInternal, "values can be folded only by sum, product, minimum or maximum");
}

// Kernel<Combiner<T, how>>::get(), for the arithmetic type `dtype`.
template <template <class> class Kernel>
auto kernel_for(Combine how, DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return kernel_of_type<Kernel, float>(how);
    case DType::kFloat64:
      return kernel_of_type<Kernel, double>(how);
    case DType::kInt32:
      return kernel_of_type<Kernel, int32_t>(how);
    case DType::kInt64:
      return kernel_of_type<Kernel, int64_t>(how);
    default:
      return kernel_of_type<Kernel, bool>(how);
  }
}

}  // namespace flowstone::cpu
