#include "backend/cpu/fold_kernels.h"

#include "backend/cpu/combine.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/fold_kernels.cc"
#include <hwy/foreach_target.h>
// This must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace flowstone::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Folds one element at a time.
template <class C>
struct Single {
  using T = typename C::Value;
  static constexpr int64_t kLanes = 1;
  static HWY_INLINE T identity() { return C::identity(); }
  static HWY_INLINE T load(const T* from) { return *from; }
  static HWY_INLINE void store(T value, T* to) { *to = value; }
  static HWY_INLINE T of(T a, T b) { return C::of(a, b); }
  static HWY_INLINE T across(T value) { return value; }
};

// The same on vectors of floating numbers.
template <class C>
struct Vector {
  using T = typename C::Value;
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  static HWY_INLINE V identity() { return hn::Set(D(), C::identity()); }
  static HWY_INLINE V load(const T* from) { return hn::LoadU(D(), from); }
  static HWY_INLINE void store(V value, T* to) { hn::StoreU(value, D(), to); }

  static HWY_INLINE V of(V a, V b) {
    if constexpr (C::kHow == Combine::kSum) {
      return hn::Add(a, b);
    } else {
      const auto better = C::kHow == Combine::kMin ? hn::Lt(b, a) : hn::Lt(a, b);
      return hn::IfThenElse(hn::Eq(b, b), hn::IfThenElse(better, b, a), b);
    }
  }

  static HWY_INLINE T across(V value) {
    if constexpr (C::kHow == Combine::kSum) {
      return hn::GetLane(hn::SumOfLanes(D(), value));
    } else {
      if (!hn::AllTrue(D(), hn::Eq(value, value))) return std::numeric_limits<T>::quiet_NaN();
      return hn::GetLane(C::kHow == Combine::kMin ? hn::MinOfLanes(D(), value)
                                                  : hn::MaxOfLanes(D(), value));
    }
  }
};

template <class C>
struct Folds {
  using T = typename C::Value;
  static constexpr bool kVectorised = std::is_floating_point_v<T> && C::kHow != Combine::kProd;
  using Wide = std::conditional_t<kVectorised, Vector<C>, Single<C>>;
  static constexpr int64_t kLanes = Wide::kLanes;

  // As a tree, so that the chain of dependent steps, and of roundings, is a quarter as long.
  template <class L>
  static HWY_INLINE auto four(const T* x, int64_t stride) {
    return L::of(L::of(L::load(x), L::load(x + stride)),
                 L::of(L::load(x + 2 * stride), L::load(x + 3 * stride)));
  }

  static void rows(const void* data, int64_t rows, int64_t length, void* out) {
    const T* x = static_cast<const T*>(data);
    for (int64_t row = 0; row < rows; ++row, x += length) {
      T result = C::identity();
      int64_t i = 0;
      if (length >= kLanes) {
        auto total = Wide::identity();
        for (; i + 4 * kLanes <= length; i += 4 * kLanes) {
          total = Wide::of(total, four<Wide>(x + i, kLanes));
        }
        for (; i + kLanes <= length; i += kLanes) total = Wide::of(total, Wide::load(x + i));
        result = Wide::across(total);
      }
      for (; i < length; ++i) result = C::of(result, x[i]);
      static_cast<T*>(out)[row] = result;
    }
  }

  // Folds kRows rows, 1 or 4, into whole groups of out[i, width). Gives where it stopped.
  template <class L, int kRows>
  static HWY_INLINE int64_t add_rows(const T* x, int64_t stride, int64_t i, int64_t width, T* out) {
    for (; i + L::kLanes <= width; i += L::kLanes) {
      L::store(L::of(L::load(out + i), kRows == 4 ? four<L>(x + i, stride) : L::load(x + i)),
               out + i);
    }
    return i;
  }

  static void columns(const void* data, int64_t rows, int64_t stride, int64_t width, void* result) {
    const T* x = static_cast<const T*>(data);
    T* out = static_cast<T*>(result);
    int64_t filled = 0;
    for (; filled + kLanes <= width; filled += kLanes) Wide::store(Wide::identity(), out + filled);
    for (; filled < width; ++filled) out[filled] = C::identity();
    for (; rows >= 4; rows -= 4, x += 4 * stride) {
      const int64_t done = add_rows<Wide, 4>(x, stride, 0, width, out);
      if constexpr (kLanes > 1) add_rows<Single<C>, 4>(x, stride, done, width, out);
    }
    for (; rows > 0; --rows, x += stride) {
      const int64_t done = add_rows<Wide, 1>(x, stride, 0, width, out);
      if constexpr (kLanes > 1) add_rows<Single<C>, 1>(x, stride, done, width, out);
    }
  }

  static FoldKernels get() { return {rows, columns}; }
};

FoldKernels find_folds(Combine how, DType dtype) { return kernel_for<Folds>(how, dtype); }

}  // namespace
}  // namespace flowstone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::cpu {

HWY_EXPORT(find_folds);

FoldKernels fold_kernels(Combine how, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_folds)(how, dtype);
}

}  // namespace flowstone::cpu
#endif
