// Winograd's transforms along one axis. Highway includes this once for each target.
#if defined(FLOWSTONE_PRODUCTS_WINOGRAD_LINES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLOWSTONE_PRODUCTS_WINOGRAD_LINES_INL_H
#undef FLOWSTONE_PRODUCTS_WINOGRAD_LINES_INL_H
#else
#define FLOWSTONE_PRODUCTS_WINOGRAD_LINES_INL_H
#endif

#include <array>

#include "backend/cpu/products/pairs-inl.h"
#include "backend/cpu/products/winograd_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {

// The points are 0, pairs +a and -a that share their arithmetic, and infinity, in this order. Their
// powers are exact in binary, and their spread around 1 keeps rounding errors small.
template <int kSide>
struct Points {
  static constexpr int kPairs = kSide / 2 - 1;
  static constexpr std::array kMagnitudes =
      kSide == 6 ? std::array{0.625, 1.5, 0.0} : std::array{1.0, 2.0, 0.5};

  // The coefficients of the product of y - a*a over all pairs but one, and lastly over all.
  static constexpr auto kVanishing = [] {
    std::array<std::array<double, kPairs + 1>, kPairs + 1> table = {};
    for (int spared = 0; spared <= kPairs; ++spared) {
      auto& terms = table[spared];
      terms[0] = 1;
      for (int pair = 0; pair < kPairs; ++pair) {
        for (int k = kPairs; k >= 0 && pair != spared; --k)
          terms[k] = (k > 0 ? terms[k - 1] : 0) - kMagnitudes[pair] * kMagnitudes[pair] * terms[k];
      }
    }
    return table;
  }();

  // Spread leaves out the divisors of Lagrange's polynomials. The filter's side makes up for them,
  // with these factors for the square of points.
  template <class T>
  static constexpr auto kFactors = [] {
    std::array<double, kSide> divisors = {};
    divisors[0] = kVanishing[kPairs][0];
    divisors[kSide - 1] = 1;
    for (int pair = 0; pair < kPairs; ++pair) {
      const double square = kMagnitudes[pair] * kMagnitudes[pair];
      double value = 0;
      for (int k = kPairs; k >= 0; --k) value = value * square + kVanishing[pair][k];
      divisors[2 * pair + 1] = divisors[2 * pair + 2] = 2 * square * value;
    }
    std::array<std::array<T, kSide>, kSide> factors = {};
    for (int i = 0; i < kSide; ++i) {
      for (int j = 0; j < kSide; ++j)
        factors[i][j] = static_cast<T>(1 / (divisors[i] * divisors[j]));
    }
    return factors;
  }();
};

template <class T>
HWY_INLINE Vector<T> plus_times(Vector<T> sum, double weight, Vector<T> value) {
  if (weight == 1) return hn::Add(sum, value);
  return hn::MulAdd(hn::Set(Tag<T>(), static_cast<T>(weight)), value, sum);
}

// even + a*odd and even - a*odd.
template <class T>
HWY_INLINE void mirror(Vector<T> even, double a, Vector<T> odd, Vector<T>* out) {
  const Vector<T> weight = hn::Set(Tag<T>(), static_cast<T>(a));
  out[0] = a == 1 ? hn::Add(even, odd) : hn::MulAdd(weight, odd, even);
  out[1] = a == 1 ? hn::Sub(even, odd) : hn::NegMulAdd(weight, odd, even);
}

// The values at the points of the polynomial with these coefficients.
template <class T, int kTerms, int kSide>
struct Evaluate {
  static constexpr int kIn = kTerms;
  static constexpr int kOut = kSide;

  static HWY_INLINE void at_pair(int pair, const Vector<T>* in, Vector<T>* out) {
    const double a = Points<kSide>::kMagnitudes[pair];
    Vector<T> by_parity[2] = {in[0], in[1]};
    FLOWSTONE_UNROLLED for (int k = 2; k < kTerms; ++k) {
      by_parity[k % 2] = plus_times<T>(by_parity[k % 2], k < 4 ? a * a : a * a * a * a, in[k]);
    }
    mirror<T>(by_parity[0], a, by_parity[1], out);
  }

  static HWY_INLINE void apply(const Vector<T>* in, Vector<T>* out) {
    out[0] = in[0];
    FLOWSTONE_UNROLLED for (int pair = 0; pair < Points<kSide>::kPairs; ++pair) {
      at_pair(pair, in, out + 2 * pair + 1);
    }
    out[kSide - 1] = in[kTerms - 1];
  }
};

// The transpose of Evaluate.
template <class T, int kTerms, int kSide>
struct Collect {
  static HWY_INLINE void apply(const Vector<T>* in, Vector<T>* out) {
    out[0] = in[0];
    out[kTerms - 1] = in[kSide - 1];
    FLOWSTONE_UNROLLED for (int pair = 0; pair < Points<kSide>::kPairs; ++pair) {
      Vector<T> by_parity[2];
      mirror<T>(in[2 * pair + 1], 1, in[2 * pair + 2], by_parity);
      double power = 1;
      FLOWSTONE_UNROLLED for (int k = 0; k < kTerms; ++k) {
        const Vector<T> value = by_parity[k % 2];
        if (pair > 0 || k == 0 || k == kTerms - 1) {
          out[k] = plus_times<T>(out[k], power, value);
        } else {
          out[k] = power == 1 ? value : hn::Mul(hn::Set(Tag<T>(), static_cast<T>(power)), value);
        }
        power *= Points<kSide>::kMagnitudes[pair];
      }
    }
  }
};

// The transpose of interpolating a polynomial from its values at the points.
template <class T, int kSide>
struct Spread {
  static constexpr int kIn = kSide;
  static constexpr int kOut = kSide;
  static constexpr int kPairs = Points<kSide>::kPairs;

  // Weighs every other value by a row of kVanishing.
  static HWY_INLINE Vector<T> weigh(int spared, const Vector<T>* in) {
    const std::ptrdiff_t degree = spared == kPairs ? kPairs : kPairs - 1;
    Vector<T> sum = in[2 * degree];
    FLOWSTONE_UNROLLED for (std::ptrdiff_t k = 0; k < degree; ++k) {
      sum = plus_times<T>(sum, Points<kSide>::kVanishing[spared][k], in[2 * k]);
    }
    return sum;
  }

  static HWY_INLINE void apply(const Vector<T>* in, Vector<T>* out) {
    out[0] = weigh(kPairs, in);
    FLOWSTONE_UNROLLED for (int pair = 0; pair < kPairs; ++pair) {
      mirror<T>(weigh(pair, in + 2), Points<kSide>::kMagnitudes[pair], weigh(pair, in + 1),
                out + 2 * pair + 1);
    }
    out[kSide - 1] = weigh(kPairs, in + 1);
  }
};

}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
