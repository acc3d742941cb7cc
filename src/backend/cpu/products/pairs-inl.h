// Highway includes this once for each target.
#if defined(FLOWSTONE_PRODUCTS_PAIRS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLOWSTONE_PRODUCTS_PAIRS_INL_H
#undef FLOWSTONE_PRODUCTS_PAIRS_INL_H
#else
#define FLOWSTONE_PRODUCTS_PAIRS_INL_H
#endif

#include <cstring>

#include "backend/cpu/products/vectors-inl.h"

#undef FLOWSTONE_EACH
#define FLOWSTONE_EACH(index, count) \
  FLOWSTONE_UNROLLED for (int64_t index = 0; index < (count); ++index)

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {

// Where vectors are so wide that only one is loaded in a cycle, narrow products broadcast pairs of
// numbers. Each pair meets one vector whose lanes suit it, and one whose neighbours are swapped.
constexpr bool kHasPairs = HWY_TARGET == HWY_AVX3;

// Keeps GCC from loading the vector again at each use.
template <class T>
HWY_INLINE Vector<T> pinned(Vector<T> value) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm("" : "+v"(value.raw));
#endif
  return value;
}

template <class T>
HWY_INLINE Vector<T> load_once(const T* from) {
  return pinned<T>(hn::LoadU(Tag<T>(), from));
}

template <class T>
HWY_INLINE Vector<T> broadcast_pair(const T* from) {
  if constexpr (kHasPairs && sizeof(T) == 4) {
    double pair = 0;
    std::memcpy(&pair, from, sizeof(pair));
    return hn::BitCast(Tag<T>(), hn::Set(Tag<double>(), pair));
  } else {
    return hn::LoadDup128(Tag<T>(), from);
  }
}

template <class T>
HWY_INLINE Vector<T> swapped(Vector<T> value) {
  if constexpr (kHasPairs) return hn::Reverse2(Tag<T>(), value);
  return value;
}

// Turns two rows of B into what a pair of steps along the inner axis meets.
template <class T>
HWY_INLINE void interleave_rows(Vector<T>& first, Vector<T>& second) {
  const Vector<T> straight = hn::OddEven(second, first);
  second = swapped<T>(hn::OddEven(first, second));
  first = straight;
}

// Turns the sums of a pair of rows of A, with a row of B and with that swapped, into two rows of C.
template <class T>
HWY_INLINE void separate_rows(Vector<T>& first, Vector<T>& second) {
  const Vector<T> crossed = swapped<T>(second);
  second = hn::OddEven(first, crossed);
  first = hn::OddEven(crossed, first);
}

}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
