// float32 functions on vectors, with IEEE results for zeros, negatives, infinities and NaN. A
// lane's result depends neither on its neighbours nor on the vector's length.

// Highway includes this once for each target.
#if defined(FLOWSTONE_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLOWSTONE_VECTOR_MATH_INL_H
#undef FLOWSTONE_VECTOR_MATH_INL_H
#else
#define FLOWSTONE_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <limits>

HWY_BEFORE_NAMESPACE();
namespace flowstone::cpu::HWY_NAMESPACE::math {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
// ln 2 in two parts. The first is short, so its product with an exponent is exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;

// c0 + x * (c1 + x * ...)
template <class D, class V, class... Rest>
HWY_INLINE V polynomial(D d, [[maybe_unused]] V x, float c0, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return hn::Set(d, c0);
  } else {
    return hn::MulAdd(polynomial(d, x, rest...), x, hn::Set(d, c0));
  }
}

// For n in [-126, 127].
template <class D, class VI>
HWY_INLINE hn::Vec<D> two_to_the(D d, VI n) {
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(n, hn::Set(hn::RebindToSigned<D>(), 127))));
}

// Splits a small x into n ln 2 + r, and gives exp(r) - 1.
template <class D, class V, class VI>
HWY_INLINE V reduced_expm1(D d, V x, VI& n) {
  const hn::RebindToSigned<D> di;
  // Adding this rounds to an integer, and leaves it in the low bits.
  const V rounder = hn::Set(d, 0x1.8p23F);
  const V shifted = hn::MulAdd(x, hn::Set(d, 1.44269504F), rounder);
  const V whole = hn::Sub(shifted, rounder);
  n = hn::Sub(hn::BitCast(di, shifted), hn::BitCast(di, rounder));
  const V r =
      hn::NegMulAdd(whole, hn::Set(d, kLn2Low), hn::NegMulAdd(whole, hn::Set(d, kLn2High), x));
  const V series = polynomial(d, r, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720, 1.F / 5040);
  return hn::MulAdd(hn::Mul(r, r), series, r);
}

// Within 1.5 ULP.
template <class D, class V>
HWY_INLINE V exp(D d, V x) {
  hn::Vec<hn::RebindToSigned<D>> n;
  const V clamped = hn::Min(hn::Max(x, hn::Set(d, -105.F)), hn::Set(d, 89.F));
  const V mantissa = hn::Add(reduced_expm1(d, clamped, n), hn::Set(d, 1.F));
  // Scaling twice reaches both infinity and the denormals.
  const auto half = hn::ShiftRight<1>(n);
  const V result = hn::Mul(hn::Mul(mantissa, two_to_the(d, half)), two_to_the(d, hn::Sub(n, half)));
  return hn::IfThenElse(hn::Eq(x, x), result, x);
}

// Within 2.5 ULP.
template <class D, class V>
HWY_INLINE V expm1(D d, V x) {
  const hn::RebindToSigned<D> di;
  hn::Vec<decltype(di)> n;
  const V small = reduced_expm1(d, hn::Min(hn::Max(x, hn::Set(d, -20.F)), hn::Set(d, 89.F)), n);
  // Half of the result, because 2^n alone may overflow.
  const V scale = two_to_the(d, hn::Sub(n, hn::Set(di, 1)));
  const V half = hn::MulAdd(scale, small, hn::Sub(scale, hn::Set(d, 0.5F)));
  return hn::IfThenElse(hn::Gt(hn::Abs(x), hn::Set(d, 0x1p-25F)), hn::Add(half, half), x);
}

// Within 1.5 ULP.
template <class D, class V>
HWY_INLINE V log(D d, V x) {
  const hn::RebindToSigned<D> di;
  const auto denormal = hn::Lt(x, hn::Set(d, 0x1p-126F));
  const auto bits = hn::BitCast(di, hn::IfThenElse(denormal, hn::Mul(x, hn::Set(d, 0x1p24F)), x));
  // x = 2^exponent (1 + f), with 1 + f between the roots of 1/2 and 2.
  const auto root_half = hn::Set(di, 0x3F3504F3);
  const auto offset = hn::Sub(bits, root_half);
  const V exponent = hn::Sub(hn::ConvertTo(d, hn::ShiftRight<23>(offset)),
                             hn::IfThenElseZero(denormal, hn::Set(d, 24.F)));
  const V f = hn::Sub(hn::BitCast(d, hn::Add(hn::And(offset, hn::Set(di, 0x7FFFFF)), root_half)),
                      hn::Set(d, 1.F));
  // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
  const V s = hn::Div(f, hn::Add(f, hn::Set(d, 2.F)));
  const V z = hn::Mul(s, s);
  const V rest = hn::NegMulAdd(z, polynomial(d, z, 2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9), f);
  const V low = hn::Add(f, hn::NegMulAdd(s, rest, hn::Mul(exponent, hn::Set(d, kLn2Low))));
  V result = hn::MulAdd(exponent, hn::Set(d, kLn2High), low);
  result = hn::IfThenElse(hn::Lt(x, hn::Set(d, kInfinity)), result, x);
  result = hn::IfThenElse(hn::Lt(x, hn::Zero(d)),
                          hn::Set(d, std::numeric_limits<float>::quiet_NaN()), result);
  return hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Set(d, -kInfinity), result);
}

// Within 2 ULP.
template <class D, class V>
HWY_INLINE V log1p(D d, V x) {
  const V one = hn::Set(d, 1.F);
  const V sum = hn::Add(x, one);
  // What the sum rounded away, to first order. It is NaN where the logarithm is infinite.
  const V lost = hn::Div(hn::Sub(x, hn::Sub(sum, one)), sum);
  const V result = hn::Add(log(d, sum), hn::IfThenElseZero(hn::Eq(lost, lost), lost));
  return hn::IfThenElse(hn::Eq(sum, one), x, result);
}

// Within 3 ULP.
template <class D, class V>
HWY_INLINE V tanh(D d, V x) {
  hn::Vec<hn::RebindToSigned<D>> n;
  const V size = hn::Min(hn::Abs(x), hn::Set(d, 10.F));
  const V small = reduced_expm1(d, hn::Add(size, size), n);
  const V scale = two_to_the(d, n);
  const V grown = hn::MulAdd(scale, small, hn::Sub(scale, hn::Set(d, 1.F)));
  const V result = hn::Div(grown, hn::Add(grown, hn::Set(d, 2.F)));
  return hn::IfThenElse(hn::Eq(x, x), hn::CopySignToAbs(result, x), x);
}

// Within 3 ULP, far into the negative tail too.
template <class D, class V>
HWY_INLINE V sigmoid(D d, V x) {
  const V one = hn::Set(d, 1.F);
  const V small = exp(d, hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), small, one), hn::Add(one, small));
}

// Within 2 ULP. The coefficients are least-squares fits at Chebyshev nodes.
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
