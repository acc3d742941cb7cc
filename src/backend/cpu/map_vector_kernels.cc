// Map kernels for the steps that are worth vectorising. What is left over after whole vectors goes
// through the same code.

#include "backend/cpu/map_kernel.h"
#include "backend/scalar_functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/map_vector_kernels.cc"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include <hwy/highway.h>

#include "backend/cpu/products/vectors-inl.h"
#include "backend/cpu/vector_logic-inl.h"
#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::size_t;
using std::uint8_t;

template <class D>
HWY_INLINE hn::Vec<D> load(D d, Operand from, size_t i) {
  return hn::LoadU(d, from.at<hn::TFromD<D>>(i));
}

template <class D>
HWY_INLINE void store(D d, hn::Vec<D> value, void* out, size_t i) {
  hn::StoreU(value, d, static_cast<hn::TFromD<D>*>(out) + i);
}

template <class D>
HWY_INLINE void store(D d, hn::Mask<D> mask, void* out, size_t i) {
  math::store_bools(d, hn::VecFromMask(d, mask), static_cast<uint8_t*>(out) + i);
}

template <class D>
HWY_INLINE hn::Vec<D> load_bytes(D d, Operand from, size_t i) {
  return math::load_bytes(d, from.at<uint8_t>(i));
}

// T is the widest type that the step touches.
template <class T, class Step>
void run(const Operand& first, const Operand& second, const Operand& third, void* out,
         size_t count) {
  const Operand a = first;
  const Operand b = second;
  const Operand c = third;
  const hn::CappedTag<T, kVectorBytes / sizeof(T)> d;
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) Step::at(d, a, b, c, out, i);
  for (; i < count; ++i) Step::at(hn::CappedTag<T, 1>(), a, b, c, out, i);
}

// For the long functions of one operand, which are compiled for whole vectors only.
template <class T, class Step>
void run_padded(const Operand& first, const Operand& /*unused*/, const Operand& /*unused*/,
                void* out, size_t count) {
  const hn::CappedTag<T, kVectorBytes / sizeof(T)> d;
  const Operand a = first;
  const size_t lanes = hn::Lanes(d);
  const size_t rest = count % lanes;
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) Step::at(d, a, a, a, out, i);
  if (rest == 0) return;
  T padded[kVectorBytes / sizeof(T)];
  hn::StoreU(products::HWY_NAMESPACE::load_up_to(static_cast<int64_t>(rest), a.at<T>(i)), d,
             padded);
  const Operand whole = {padded, Operand::kVarying};
  run_padded<T, Step>(whole, whole, whole, padded, lanes);
  for (size_t j = 0; j < rest; ++j) static_cast<T*>(out)[i + j] = padded[j];
}

#define FLOWSTONE_STEP(Name, statement)                                          \
  struct Name {                                                                  \
    template <class D>                                                           \
    static HWY_INLINE void at(D d, Operand a, [[maybe_unused]] Operand b,        \
                              [[maybe_unused]] Operand c, void* out, size_t i) { \
      statement;                                                                 \
    }                                                                            \
  };
// A function of the vectors x and y.
#define FLOWSTONE_FUNCTION(Name, expression)         \
  FLOWSTONE_STEP(Name, const auto x = load(d, a, i); \
                 [[maybe_unused]] const auto y = load(d, b, i); store(d, expression, out, i))

template <class D, class V>
HWY_INLINE V power(D d, V x, V y) {
  using T = hn::TFromD<D>;
  if (hn::AllTrue(d, hn::Eq(y, hn::Set(d, 2)))) return hn::Mul(x, x);
  if (hn::AllTrue(d, hn::Eq(y, hn::Set(d, 1)))) return x;
  if (hn::AllTrue(d, hn::Eq(y, hn::Set(d, 3)))) return hn::Mul(hn::Mul(x, x), x);
  if (hn::AllTrue(d, hn::Gt(x, hn::Zero(d)))) {
    if (hn::AllTrue(d, hn::Eq(y, hn::Set(d, 0.5)))) return hn::Sqrt(x);
    if (hn::AllTrue(d, hn::Eq(y, hn::Set(d, -0.5)))) return hn::Div(hn::Set(d, 1), hn::Sqrt(x));
  }
  T bases[kVectorBytes / sizeof(T)];
  T exponents[kVectorBytes / sizeof(T)];
  hn::StoreU(x, d, bases);
  hn::StoreU(y, d, exponents);
  for (size_t i = 0; i < hn::Lanes(d); ++i)
    bases[i] = scalar::floating_power(bases[i], exponents[i]);
  return hn::LoadU(d, bases);
}

template <class D, class V>
HWY_INLINE V sign(D d, V x) {
  return hn::IfThenElseZero(hn::Gt(hn::Abs(x), hn::Zero(d)), hn::CopySignToAbs(hn::Set(d, 1), x));
}

FLOWSTONE_FUNCTION(Neg, hn::Neg(x))
FLOWSTONE_FUNCTION(Abs, hn::Abs(x))
FLOWSTONE_FUNCTION(Sign, sign(d, x))
FLOWSTONE_FUNCTION(Add, hn::Add(x, y))
FLOWSTONE_FUNCTION(Sub, hn::Sub(x, y))
FLOWSTONE_FUNCTION(Mul, hn::Mul(x, y))
FLOWSTONE_FUNCTION(Div, hn::Div(x, y))
FLOWSTONE_FUNCTION(Min, math::least(x, y))
FLOWSTONE_FUNCTION(Max, math::greatest(x, y))
FLOWSTONE_FUNCTION(Pow, power(d, x, y))
FLOWSTONE_FUNCTION(Less, hn::Lt(x, y))
FLOWSTONE_FUNCTION(LessEqual, hn::Le(x, y))
FLOWSTONE_FUNCTION(Equal, hn::Eq(x, y))
FLOWSTONE_FUNCTION(NotEqual, hn::Not(hn::Eq(x, y)))
FLOWSTONE_FUNCTION(Floor, hn::CopySign(hn::Floor(x), x))  // the portable Floor loses -0
FLOWSTONE_FUNCTION(Sqrt, hn::Sqrt(x))
FLOWSTONE_FUNCTION(Exp, math::exp(d, x))
FLOWSTONE_FUNCTION(Expm1, math::expm1(d, x))
FLOWSTONE_FUNCTION(Log, math::log(d, x))
FLOWSTONE_FUNCTION(Log1p, math::log1p(d, x))
FLOWSTONE_FUNCTION(Tanh, math::tanh(d, x))
FLOWSTONE_FUNCTION(Sigmoid, math::sigmoid(d, x))
FLOWSTONE_FUNCTION(Erf, math::erf(d, x))
FLOWSTONE_FUNCTION(Sin, math::sine<false>(d, x))
FLOWSTONE_FUNCTION(Cos, math::sine<true>(d, x))
FLOWSTONE_FUNCTION(And, hn::And(x, y))
FLOWSTONE_FUNCTION(Or, hn::Or(x, y))
FLOWSTONE_FUNCTION(LogicalNot, hn::Xor(x, hn::Set(d, 1)))
FLOWSTONE_STEP(Select, store(d,
                             hn::IfThenElse(hn::Eq(load_bytes(d, a, i), hn::Zero(d)), load(d, c, i),
                                            load(d, b, i)),
                             out, i))
FLOWSTONE_STEP(ByteToInt, store(d, load_bytes(d, a, i), out, i))
FLOWSTONE_STEP(BoolToFloat, store(d, hn::Mul(load_bytes(d, a, i), hn::Set(d, 0x3F800000)), out, i))
FLOWSTONE_STEP(IntToFloat, store(d, hn::ConvertTo(d, load(hn::RebindToSigned<D>(), a, i)), out, i))
FLOWSTONE_STEP(FloatToDouble,
               store(d, hn::PromoteTo(d, load(hn::Rebind<float, D>(), a, i)), out, i))

#undef FLOWSTONE_FUNCTION
#undef FLOWSTONE_STEP

struct Entry {
  ScalarOp op;
  MapKernel kernel;
};

template <size_t kCount>
MapKernel find(const Entry (&entries)[kCount], ScalarOp op) {
  for (const Entry& entry : entries) {
    if (entry.op == op) return entry.kernel;
  }
  return {};
}

template <class T>
constexpr Entry kFloating[] = {
    {ScalarOp::kNeg, {run<T, Neg>}},
    {ScalarOp::kAbs, {run<T, Abs>}},
    {ScalarOp::kAdd, {run<T, Add>}},
    {ScalarOp::kSub, {run<T, Sub>}},
    {ScalarOp::kMul, {run<T, Mul>}},
    {ScalarOp::kDiv, {run<T, Div>, 10}},
    {ScalarOp::kMin, {run<T, Min>}},
    {ScalarOp::kMax, {run<T, Max>}},
    {ScalarOp::kPow, {run<T, Pow>, 4}},
    {ScalarOp::kLess, {run<T, Less>}},
    {ScalarOp::kLessEqual, {run<T, LessEqual>}},
    {ScalarOp::kSqrt, {run<T, Sqrt>, 16}},
    {ScalarOp::kSelect, {run<hwy::MakeUnsigned<T>, Select>}},
    {ScalarOp::kExp, {run_padded<T, Exp>, 2 * sizeof(T)}},
    {ScalarOp::kExpm1, {run_padded<T, Expm1>, 2 * sizeof(T)}},
    {ScalarOp::kLog, {run_padded<T, Log>, 3 * sizeof(T)}},
    {ScalarOp::kLog1p, {run_padded<T, Log1p>, 4 * sizeof(T)}},
    {ScalarOp::kTanh, {run_padded<T, Tanh>, 3 * sizeof(T)}},
    {ScalarOp::kSigmoid, {run_padded<T, Sigmoid>, 3 * sizeof(T)}},
    {ScalarOp::kSin, {run_padded<T, Sin>, 3 * sizeof(T)}},
    {ScalarOp::kCos, {run_padded<T, Cos>, 3 * sizeof(T)}},
};

constexpr Entry kFloat32[] = {
    {ScalarOp::kSign, {run<float, Sign>}},          {ScalarOp::kEqual, {run<float, Equal>}},
    {ScalarOp::kNotEqual, {run<float, NotEqual>}},  {ScalarOp::kFloor, {run<float, Floor>}},
    {ScalarOp::kErf, {run_padded<float, Erf>, 16}},
};

// Unsigned lanes, because they wrap around on every target.
constexpr Entry kInt32[] = {
    {ScalarOp::kAdd, {run<std::uint32_t, Add>}}, {ScalarOp::kSub, {run<std::uint32_t, Sub>}},
    {ScalarOp::kMul, {run<std::uint32_t, Mul>}}, {ScalarOp::kLess, {run<int32_t, Less>}},
    {ScalarOp::kEqual, {run<int32_t, Equal>}},   {ScalarOp::kSelect, {run<std::uint32_t, Select>}},
};

constexpr Entry kInt64[] = {
    {ScalarOp::kAdd, {run<std::uint64_t, Add>}},
    {ScalarOp::kSub, {run<std::uint64_t, Sub>}},
    {ScalarOp::kSelect, {run<std::uint64_t, Select>}},
};

constexpr Entry kBool[] = {
    {ScalarOp::kNot, {run<uint8_t, LogicalNot>}},
    {ScalarOp::kAnd, {run<uint8_t, And>}},
    {ScalarOp::kOr, {run<uint8_t, Or>}},
};

MapKernel find_cast(DType from, DType to) {
  if (from == DType::kBool && to == DType::kFloat32) return {run<std::uint32_t, BoolToFloat>};
  if (from == DType::kUInt8 && to == DType::kInt32) return {run<std::uint32_t, ByteToInt>};
  if (from == DType::kInt32 && to == DType::kFloat32) return {run<float, IntToFloat>};
  if (from == DType::kFloat32 && to == DType::kFloat64) return {run<double, FloatToDouble>};
  return {};
}

MapKernel find_kernel(ScalarOp op, DType dtype, DType result) {
  if (op == ScalarOp::kCast) return find_cast(dtype, result);
  switch (dtype) {
    case DType::kFloat32: {
      const MapKernel kernel = find(kFloating<float>, op);
      return kernel.run != nullptr ? kernel : find(kFloat32, op);
    }
    case DType::kFloat64:
      return find(kFloating<double>, op);
    case DType::kInt32:
      return find(kInt32, op);
    case DType::kInt64:
      return find(kInt64, op);
    case DType::kBool:
      return find(kBool, op);
    default:
      return {};
  }
}

}  // namespace
}  // namespace flowstone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::cpu {

HWY_EXPORT(find_kernel);

MapKernel vector_kernel(ScalarOp op, DType dtype, DType result) {
  return HWY_DYNAMIC_DISPATCH(find_kernel)(op, dtype, result);
}

}  // namespace flowstone::cpu
#endif
