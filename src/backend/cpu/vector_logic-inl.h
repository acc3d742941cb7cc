// Comparisons on vectors, and truth values as they lie in memory.

// Highway includes this once for each target.
#if defined(FLOWSTONE_VECTOR_LOGIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLOWSTONE_VECTOR_LOGIC_INL_H
#undef FLOWSTONE_VECTOR_LOGIC_INL_H
#else
#define FLOWSTONE_VECTOR_LOGIC_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace flowstone::cpu::HWY_NAMESPACE::math {

namespace hn = hwy::HWY_NAMESPACE;

// x86 has one instruction for each of the next two.
inline constexpr bool kMinKeepsItsSecond = HWY_TARGET <= HWY_SSSE3;

// limit < x ? limit : x, which keeps an x that is NaN.
template <class V>
HWY_INLINE V at_most(V x, V limit) {
  if constexpr (kMinKeepsItsSecond) return hn::Min(limit, x);
  return hn::IfThenElse(hn::Lt(limit, x), limit, x);
}

template <class V>
HWY_INLINE V at_least(V x, V limit) {
  if constexpr (kMinKeepsItsSecond) return hn::Max(limit, x);
  return hn::IfThenElse(hn::Lt(x, limit), limit, x);
}

// NaN if either is.
template <class V>
HWY_INLINE V least(V x, V y) {
  return hn::IfThenElse(hn::Eq(y, y), hn::IfThenElse(hn::Lt(y, x), y, x), y);
}

template <class V>
HWY_INLINE V greatest(V x, V y) {
  return hn::IfThenElse(hn::Eq(y, y), hn::IfThenElse(hn::Lt(x, y), y, x), y);
}

// Bytes, each in a lane of the unsigned type D.
template <class D>
HWY_INLINE hn::Vec<D> load_bytes(D d, const std::uint8_t* from) {
  const auto words =
      hn::PromoteTo(hn::Rebind<std::uint32_t, D>(), hn::LoadU(hn::Rebind<std::uint8_t, D>(), from));
  if constexpr (sizeof(hn::TFromD<D>) == 4) {
    return words;
  } else {
    return hn::PromoteTo(d, words);
  }
}

template <class D>
HWY_INLINE hn::Mask<D> load_bools(D d, const std::uint8_t* from) {
  return hn::Not(hn::Eq(load_bytes(d, from), hn::Zero(d)));
}

// From lanes of all ones or all zeros.
template <class D>
HWY_INLINE void store_bools(D /*unused*/, hn::Vec<D> truths, std::uint8_t* to) {
  const hn::RebindToUnsigned<D> du;
  const hn::Rebind<std::uint8_t, D> d8;
  hn::StoreU(hn::TruncateTo(d8, hn::And(hn::BitCast(du, truths), hn::Set(du, 1))), d8, to);
}

}  // namespace flowstone::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
