// Highway includes this once for each target.
#if defined(FLOWSTONE_PRODUCTS_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLOWSTONE_PRODUCTS_FINISH_INL_H
#undef FLOWSTONE_PRODUCTS_FINISH_INL_H
#else
#define FLOWSTONE_PRODUCTS_FINISH_INL_H
#endif

#include "backend/cpu/products/finish.h"
#include "backend/cpu/products/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {

#undef FLOWSTONE_EACH_SUM
#define FLOWSTONE_EACH_SUM(statement)                                           \
  FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) {                       \
    [[maybe_unused]] const int64_t at = v * kLanes<T>;                          \
    [[maybe_unused]] const int64_t lanes = v + 1 < kVectors ? kLanes<T> : tail; \
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {                        \
      Vector<T>& sum = sums[r][v];                                              \
      statement;                                                                \
    }                                                                           \
  }

// Finishes a tile of sums in registers. Row r starts `offsets[r]` elements after the element that
// `f` is for, in column `column`. Only `tail` lanes of a row's last vector count.
template <class T, int kRows, int kVectors>
HWY_INLINE void finish_tile(const Finish<T>& f, const int64_t (&offsets)[kRows], int64_t column,
                            int64_t tail, Vector<T> (&sums)[kRows][kVectors]) {
  const Vector<T> zero = hn::Zero(Tag<T>());
  if (f.shift != nullptr) {
    FLOWSTONE_EACH_SUM(sum = hn::Sub(sum, load_masked(lanes, f.shift + column + at)))
  }
  if (f.scale != nullptr) {
    FLOWSTONE_EACH_SUM(sum = hn::Mul(sum, load_masked(lanes, f.scale + column + at)))
  }
  if (f.bias != nullptr) {
    FLOWSTONE_EACH_SUM(sum = hn::Add(sum, load_masked(lanes, f.bias + column + at)))
  }
  if (f.addend != nullptr) {
    FLOWSTONE_EACH_SUM(sum = hn::Add(sum, load_masked(lanes, f.addend + offsets[r] + at)))
  }
  if (f.rectifies) {
    FLOWSTONE_EACH_SUM(sum = hn::IfThenZeroElse(hn::Lt(sum, zero), sum))
  }
  if (f.gate != nullptr) {
    FLOWSTONE_EACH_SUM(
        sum = hn::IfThenElseZero(hn::Lt(zero, load_masked(lanes, f.gate + offsets[r] + at)), sum))
  }
}

// One vector, of which `lanes` count. It may be more than a vector has.
template <class T>
HWY_INLINE Vector<T> finished(const Finish<T>& f, int64_t offset, int64_t column, int64_t lanes,
                              Vector<T> sum) {
  Vector<T> sums[1][1] = {{sum}};
  finish_tile<T, 1, 1>(f, {offset}, column, std::min<int64_t>(lanes, kLanes<T>), sums);
  return sums[0][0];
}

}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
