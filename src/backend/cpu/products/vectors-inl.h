// Highway includes this once for each target.
#if defined(FLOWSTONE_PRODUCTS_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLOWSTONE_PRODUCTS_VECTORS_INL_H
#undef FLOWSTONE_PRODUCTS_VECTORS_INL_H
#else
#define FLOWSTONE_PRODUCTS_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

// Arrays of vectors stay in registers only if the loops over them are unrolled.
#undef FLOWSTONE_UNROLLED
#define FLOWSTONE_UNROLLED _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag<T>()));

// Elsewhere Highway emulates masks by touching the whole vector.
constexpr bool kHasMaskedAccess = HWY_TARGET == HWY_AVX2 || !HWY_MEM_OPS_MIGHT_FAULT;

// The first `count` lanes, or all if there are fewer. The rest are zero. `count` is positive.
template <class T>
HWY_INLINE Vector<T> load_up_to(int64_t count, const T* from) {
  const Tag<T> d;
  if (HWY_LIKELY(kLanes<T> == 1 || count >= kLanes<T>)) return hn::LoadU(d, from);
  if constexpr (kHasMaskedAccess) {
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  } else {
    T lanes[kLanes<T>] = {};
    std::copy_n(from, count, lanes);
    return hn::LoadU(d, lanes);
  }
}

// The same without a branch, for a `count` that is at most a vector's and the same for many loads.
template <class T>
HWY_INLINE Vector<T> load_masked(int64_t count, const T* from) {
  if constexpr (kHasMaskedAccess) {
    const Tag<T> d;
    if (__builtin_constant_p(count) && count == kLanes<T>) return hn::LoadU(d, from);
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  } else {
    return load_up_to(count, from);
  }
}

template <class T>
HWY_INLINE void store_up_to(int64_t count, Vector<T> value, T* to) {
  const Tag<T> d;
  if (HWY_LIKELY(kLanes<T> == 1 || count >= kLanes<T>)) return hn::StoreU(value, d, to);
  if constexpr (kHasMaskedAccess) {
    hn::BlendedStore(value, hn::FirstN(d, count), d, to);
  } else {
    T lanes[kLanes<T>];
    hn::StoreU(value, d, lanes);
    std::copy_n(lanes, count, to);
  }
}

}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
