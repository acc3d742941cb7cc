#include "backend/cpu/fold_kernels.h"

#include "backend/cpu/combine.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/fold_kernels.cc"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include <hwy/highway.h>

#include "backend/cpu/products/vectors-inl.h"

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
  static HWY_INLINE T load(const T* from, int64_t /*count*/) { return *from; }
  static HWY_INLINE void store(T value, T* to) { *to = value; }
  static HWY_INLINE void store(T value, T* to, int64_t /*count*/) { *to = value; }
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
  // These two touch only the first lanes. The others count as the identity.
  static HWY_INLINE V load(const T* from, int64_t count) {
    const V first = products::HWY_NAMESPACE::load_up_to(count, from);
    if constexpr (C::kHow == Combine::kSum) return first;
    return hn::IfThenElse(hn::FirstN(D(), count), first, identity());
  }
  static HWY_INLINE void store(V value, T* to, int64_t count) {
    products::HWY_NAMESPACE::store_up_to(count, value, to);
  }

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
  using L = std::conditional_t<kVectorised, Vector<C>, Single<C>>;
  static constexpr int64_t kLanes = L::kLanes;
  static constexpr int64_t kShortestVectorRow = 6;

  // As a tree, so that the chain of dependent steps, and of roundings, is a quarter as long.
  template <class... Count>
  static HWY_INLINE auto four(const T* x, int64_t stride, Count... count) {
    return L::of(L::of(L::load(x, count...), L::load(x + stride, count...)),
                 L::of(L::load(x + 2 * stride, count...), L::load(x + 3 * stride, count...)));
  }

  static void rows(const void* data, int64_t rows, int64_t length, void* out) {
    const T* x = static_cast<const T*>(data);
    for (int64_t row = 0; row < rows; ++row, x += length) {
      T result = C::identity();
      int64_t i = 0;
      if (length >= kShortestVectorRow) {
        auto total = L::identity();
        for (; i + 4 * kLanes <= length; i += 4 * kLanes) total = L::of(total, four(x + i, kLanes));
        for (; i + kLanes <= length; i += kLanes) total = L::of(total, L::load(x + i));
        if (i < length) total = L::of(total, L::load(x + i, length - i));
        result = L::across(total);
      } else {
        for (; i < length; ++i) result = C::of(result, x[i]);
      }
      static_cast<T*>(out)[row] = result;
    }
  }

  // At most a vector of columns, whose totals stay in a register.
  template <class... Count>
  static HWY_INLINE void narrow_columns(const T* x, int64_t rows, int64_t stride, T* out,
                                        Count... count) {
    auto total = L::identity();
    for (; rows >= 4; rows -= 4, x += 4 * stride) total = L::of(total, four(x, stride, count...));
    for (; rows > 0; --rows, x += stride) total = L::of(total, L::load(x, count...));
    L::store(total, out, count...);
  }

  // Whole vectors of columns, in the order in which they lie. It gives the same bits.
  static HWY_INLINE void wide_columns(const T* x, int64_t rows, int64_t stride, int64_t width,
                                      T* out) {
    for (int64_t i = 0; i < width; i += kLanes) L::store(L::identity(), out + i);
    for (; rows >= 4; rows -= 4, x += 4 * stride) {
      for (int64_t i = 0; i < width; i += kLanes) {
        L::store(L::of(L::load(out + i), four(x + i, stride)), out + i);
      }
    }
    for (; rows > 0; --rows, x += stride) {
      for (int64_t i = 0; i < width; i += kLanes) {
        L::store(L::of(L::load(out + i), L::load(x + i)), out + i);
      }
    }
  }

  static void columns(const void* data, int64_t rows, int64_t stride, int64_t width, void* result) {
    const T* x = static_cast<const T*>(data);
    T* out = static_cast<T*>(result);
    const int64_t whole = width / kLanes * kLanes;
    if (kLanes == 1 || whole > 2 * kLanes) {
      wide_columns(x, rows, stride, whole, out);
    } else {
      for (int64_t i = 0; i < whole; i += kLanes) narrow_columns(x + i, rows, stride, out + i);
    }
    if (whole < width) narrow_columns(x + whole, rows, stride, out + whole, width - whole);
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
