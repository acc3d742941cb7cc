// Functions on vectors of float32 or float64, with IEEE results for zeros, negatives, infinities
// and NaN. A lane's result depends neither on its neighbours nor on the vector's length.
// Coefficients that are no plain fractions are minimax fits.

// Highway includes this once for each target.
#if defined(FLOWSTONE_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLOWSTONE_VECTOR_MATH_INL_H
#undef FLOWSTONE_VECTOR_MATH_INL_H
#else
#define FLOWSTONE_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "backend/cpu/vector_logic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::cpu::HWY_NAMESPACE::math {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
inline constexpr bool kIsSingle = sizeof(hn::TFromD<D>) == 4;
template <class D>
inline constexpr int kFractionBits = kIsSingle<D> ? 23 : 52;

template <class D>
HWY_INLINE hn::Vec<D> number(D d, double value) {
  return hn::Set(d, static_cast<hn::TFromD<D>>(value));
}

template <class D>
HWY_INLINE hn::Vec<D> number(D d, double for_float32, double for_float64) {
  return number(d, kIsSingle<D> ? for_float32 : for_float64);
}

// ln 2 in two parts. The first is short, so its product with an exponent is exact.
template <class D>
HWY_INLINE hn::Vec<D> ln2_high(D d) {
  return number(d, 0.693359375, 0x1.62e42feep-1);
}

template <class D>
HWY_INLINE hn::Vec<D> ln2_low(D d) {
  return number(d, -2.12194440e-4, 0x1.a39ef35793c76p-33);
}

// c0 + x * (c1 + x * ...)
template <class D, class V, class... Rest>
HWY_INLINE V polynomial(D d, [[maybe_unused]] V x, double c0, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return number(d, c0);
  } else {
    return hn::MulAdd(polynomial(d, x, rest...), x, number(d, c0));
  }
}

// Adding this rounds to an integer, and leaves it in the low bits as an exponent field holds it.
template <class D>
HWY_INLINE hn::Vec<D> rounder(D d) {
  return number(d, 0x1.8p23 + 127, 0x1.8p52 + 1023);
}

// 2^n from n + rounder(), if that is a normal number.
template <class D, class V>
HWY_INLINE V two_to_the(D d, V rounded) {
  return hn::BitCast(
      d, hn::ShiftLeft<kFractionBits<D>>(hn::BitCast(hn::RebindToUnsigned<D>(), rounded)));
}

// x 2^n for a whole n, as far as infinity and the denormals.
template <class D, class V>
HWY_INLINE V scaled(D d, V x, V n) {
#if HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(V) == 64 && kIsSingle<D>) {
    return V{_mm512_maskz_scalef_ps(0xFFFF, x.raw, n.raw)};
  }
#endif
  const V half = hn::MulAdd(n, number(d, 0.5), rounder(d));
  const V rest = hn::Add(hn::Sub(n, hn::Sub(half, rounder(d))), rounder(d));
  return hn::Mul(hn::Mul(x, two_to_the(d, half)), two_to_the(d, rest));
}

// x less a whole multiple of ln 2.
template <class D, class V>
HWY_INLINE V less_ln2s(D d, V x, V multiple) {
  return hn::NegMulAdd(multiple, ln2_low(d), hn::NegMulAdd(multiple, ln2_high(d), x));
}

// exp(r) - 1 for |r| up to ln 2 / 2.
template <class D, class V>
HWY_INLINE V small_expm1(D d, V r) {
  V series = polynomial(d, r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040);
  if constexpr (!kIsSingle<D>) {
    series = polynomial(d, r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320,
                        1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
  }
  return hn::MulAdd(hn::Mul(r, r), series, r);
}

// For an x that is not large.
template <class D, class V>
HWY_INLINE V bounded_exp(D d, V x) {
  x = at_least(x, number(d, -105, -746));
  const V n = hn::Sub(hn::MulAdd(x, number(d, std::numbers::log2e), rounder(d)), rounder(d));
  const V r = less_ln2s(d, x, n);
  if constexpr (kIsSingle<D>) {
    return scaled(
        d,
        polynomial(d, r, 1, 1, 0.49999994, 0.166665211, 0.041668389, 0.0083687352, 0.00138145592),
        n);
  } else {
    return scaled(d, hn::Add(small_expm1(d, r), number(d, 1)), n);
  }
}

// Within 1.5 ULP.
template <class D, class V>
HWY_INLINE V exp(D d, V x) {
  return bounded_exp(d, at_most(x, number(d, 89, 710)));
}

// Within 2.5 ULP.
template <class D, class V>
HWY_INLINE V expm1(D d, V x) {
  const V clamped = at_most(at_least(x, number(d, -40)), number(d, 89, 710));
  const V rounded = hn::MulAdd(clamped, number(d, std::numbers::log2e), rounder(d));
  const V small = small_expm1(d, less_ln2s(d, clamped, hn::Sub(rounded, rounder(d))));
  // Half of the result, because 2^n alone may overflow.
  const V scale = two_to_the(d, hn::Sub(rounded, number(d, 1)));
  const V half = hn::MulAdd(scale, small, hn::Sub(scale, number(d, 0.5)));
  return hn::IfThenElse(hn::Gt(hn::Abs(x), number(d, 0x1p-25, 0x1p-54)), hn::Add(half, half), x);
}

// Within 1.5 ULP.
template <class D, class V>
HWY_INLINE V log(D d, V x) {
  using Limits = std::numeric_limits<hn::TFromD<D>>;
  const hn::RebindToUnsigned<D> du;
  const V one = number(d, 1);
  const auto denormal = hn::Lt(x, number(d, Limits::min()));
  const auto bits = hn::BitCast(du, hn::IfThenElse(denormal, hn::Mul(x, number(d, 0x1p54)), x));
  // x = 2^exponent (1 + f), with 1 + f between the roots of 1/2 and 2.
  const auto unit = hn::BitCast(du, one);
  const auto field = hn::ShiftRight<kFractionBits<D>>(
      hn::Add(bits, hn::Sub(unit, hn::BitCast(du, number(d, std::numbers::sqrt2 / 2)))));
  const V f = hn::Sub(
      hn::BitCast(d, hn::Add(hn::Sub(bits, hn::ShiftLeft<kFractionBits<D>>(field)), unit)), one);
  const V rounded = hn::Or(hn::BitCast(d, field), number(d, 0x1.8p23, 0x1.8p52));
  const V exponent =
      hn::Sub(hn::Sub(rounded, rounder(d)), hn::IfThenElseZero(denormal, number(d, 54)));
  // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
  const V s = hn::Div(f, hn::Add(f, number(d, 2)));
  const V z = hn::Mul(s, s);
  V series = polynomial(d, z, 2. / 3, 2. / 5, 2. / 7, 2. / 9);
  if constexpr (!kIsSingle<D>) {
    series = polynomial(d, z, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17,
                        2. / 19, 2. / 21);
  }
  const V rest = hn::NegMulAdd(z, series, f);
  const V low = hn::Add(f, hn::NegMulAdd(s, rest, hn::Mul(exponent, ln2_low(d))));
  V result = hn::MulAdd(exponent, ln2_high(d), low);
  result = hn::IfThenElse(hn::Lt(x, number(d, Limits::infinity())), result, x);
  result = hn::IfThenElse(hn::Lt(x, hn::Zero(d)), number(d, Limits::quiet_NaN()), result);
  return hn::IfThenElse(hn::Eq(x, hn::Zero(d)), number(d, -Limits::infinity()), result);
}

// Within 2 ULP.
template <class D, class V>
HWY_INLINE V log1p(D d, V x) {
  const V one = number(d, 1);
  const V sum = hn::Add(x, one);
  // What the sum rounded away, to first order. It is NaN where the logarithm is infinite.
  const V lost = hn::Div(hn::Sub(x, hn::Sub(sum, one)), sum);
  const V result = hn::Add(log(d, sum), hn::IfThenElseZero(hn::Eq(lost, lost), lost));
  return hn::IfThenElse(hn::Eq(sum, one), x, result);
}

// Within 3 ULP. With g = (exp(2 |x|) - 1) / 2, this is g / (g + 1).
template <class D, class V>
HWY_INLINE V tanh(D d, V x) {
  const V size = at_most(hn::Abs(x), number(d, 10, 20));
  const V rounded = hn::MulAdd(size, number(d, 2 * std::numbers::log2e), rounder(d));
  const V n = hn::Sub(rounded, rounder(d));
  V small;
  if constexpr (kIsSingle<D>) {
    // ln 2 in one part will do, for tanh flattens faster than the error grows.
    const V r = hn::NegMulAdd(n, number(d, std::numbers::ln2 / 2), size);
    const V series =
        polynomial(d, r, 0.99999994, 0.666661739, 0.333337605, 0.133864611, 0.044424057);
    small = hn::MulAdd(hn::Mul(r, r), series, r);
  } else {
    small = hn::Mul(small_expm1(d, less_ln2s(d, hn::Add(size, size), n)), number(d, 0.5));
  }
  const V scale = two_to_the(d, rounded);
  const V grown = hn::MulAdd(scale, small, hn::MulAdd(scale, number(d, 0.5), number(d, -0.5)));
  const V result = hn::Div(grown, hn::Add(grown, number(d, 1)));
  if constexpr (kIsSingle<D>) return hn::CopySignToAbs(result, x);
  // Halving would round a denormal, and flush what is nearly one.
  return hn::IfThenElse(hn::Lt(size, number(d, 0x1p-30)), x, hn::CopySignToAbs(result, x));
}

// Within 3 ULP, far into the negative tail too.
template <class D, class V>
HWY_INLINE V sigmoid(D d, V x) {
  const V one = number(d, 1);
  const V small = bounded_exp(d, hn::Or(x, hn::SignBit(d)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), small, one), hn::Add(one, small));
}

// Within 2 ULP. The reduction by pi / 2 needs a fused multiply-add and an x of moderate size, so
// the C library serves the lanes that lack either.
template <bool kCosine, class D, class V>
HWY_INLINE V sine(D d, V x) {
  const hn::RebindToUnsigned<D> du;
  // rounder() leaves n - 1 in the two lowest bits.
  const V rounded = hn::MulAdd(x, number(d, 2 / std::numbers::pi), rounder(d));
  const V n = hn::Sub(rounded, rounder(d));
  const auto quadrant = hn::Add(hn::BitCast(du, rounded), hn::Set(du, kCosine ? 2 : 1));
  V r = hn::NegMulAdd(n, number(d, std::numbers::pi / 2), x);
  r = hn::NegMulAdd(n, number(d, -0x1.777a5cp-25, 0x1.1a62633145c07p-54), r);
  r = hn::NegMulAdd(n, number(d, -0x1.ee59dap-50, -0x1.f1976b7ed8fbcp-110), r);
  const V z = hn::Mul(r, r);
  V odd = polynomial(d, z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880);
  V even = polynomial(d, z, 1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800);
  if constexpr (!kIsSingle<D>) {
    odd = polynomial(d, z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                     1. / 6227020800, -1. / 1307674368000, 1. / 355687428096000);
    even = polynomial(d, z, 1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800,
                      1. / 479001600, -1. / 87178291200, 1. / 20922789888000);
  }
  V result = hn::IfThenElse(hn::RebindMask(d, hn::TestBit(quadrant, hn::Set(du, 1))), even,
                            hn::MulAdd(hn::Mul(r, z), odd, r));
  const V flip = hn::BitCast(d, hn::ShiftLeft<8 * sizeof(hn::TFromD<D>) - 2>(quadrant));
  result = hn::Xor(result, hn::And(flip, hn::SignBit(d)));
  if constexpr (!kCosine) result = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), x, result);

  const auto is_moderate = hn::Lt(hn::Abs(x), number(d, HWY_NATIVE_FMA ? 0x1p16 : 0));
  if (hn::AllTrue(d, is_moderate)) return result;
  hn::TFromD<D> lanes[hn::MaxLanes(D())];
  hn::StoreU(x, d, lanes);
  for (auto& lane : lanes) lane = kCosine ? std::cos(lane) : std::sin(lane);
  return hn::IfThenElse(is_moderate, result, hn::LoadU(d, lanes));
}

// For float32, within 2 ULP. The coefficients are least-squares fits at Chebyshev nodes.
template <class D, class V>
HWY_INLINE V erf(D d, V x) {
  const V one = hn::Set(d, 1.F);
  const V near =
      hn::MulAdd(x,
                 polynomial(d, hn::Mul(x, x), 0.128379166F, -0.37612626F, 0.112835974F,
                            -0.0268543288F, 0.00518931216F, -0.000801885501F, 7.88249745e-05F),
                 x);
  // log erfc over [1, 4]. Beyond, erf rounds to 1.
  const V beyond = hn::Sub(hn::Min(hn::Abs(x), hn::Set(d, 4.F)), one);
  const V far = hn::Sub(
      one, exp(d, polynomial(d, beyond, -1.84960556F, -2.63896751F, -0.843108416F, -0.0415560901F,
                             0.0100285383F, -0.00199137093F, 0.000278634543F, -1.95856737e-05F)));
  return hn::IfThenElse(hn::Ge(hn::Abs(x), one), hn::CopySignToAbs(far, x), near);
}

}  // namespace flowstone::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
