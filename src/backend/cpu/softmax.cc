// The softmax primitive. Rows go through each stage in groups that stay in L1, so that the long
// chains of dependent steps in one row overlap with those in the next.

#include <algorithm>

#include "backend/cpu/combine.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/fold_kernels.h"
#include "backend/cpu/widen.h"
#include "core/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/softmax.cc"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include <hwy/highway.h>

#include "backend/cpu/products/vectors-inl.h"
#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using products::HWY_NAMESPACE::load_up_to;
using products::HWY_NAMESPACE::store_up_to;

// A row is a body of whole vectors and a tail of at most one, which is held apart until the end.
template <class T, bool kLogarithm>
class Softmax {
 public:
  explicit Softmax(int64_t length) : length_(length), body_((length - 1) / kLanes * kLanes) {}

  void run(const T* x, int64_t rows, T* out) {
    const int64_t group = std::clamp<int64_t>(kLongestFoldedRow / length_, 1, kMostRows);
    for (int64_t first = 0; first < rows; first += group) {
      const int64_t count = std::min(group, rows - first);
      const T* from = x + first * length_;
      T* to = out + first * length_;
      for (int64_t row = 0; row < count; ++row) find_greatest(row, from + row * length_);
      for (int64_t row = 0; row < count; ++row) {
        add_powers(row, from + row * length_, to + row * length_);
      }
      for (int64_t row = 0; row < count; row += kLanes) {
        const V sums = hn::LoadU(d_, sums_ + row);
        hn::StoreU(kLogarithm ? math::log(d_, sums) : hn::Div(hn::Set(d_, 1), sums), d_,
                   factors_ + row);
      }
      for (int64_t row = 0; row < count; ++row) normalize(row, to + row * length_);
    }
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  static constexpr int64_t kMostRows = 16;
  static constexpr int64_t kPiece = 64 * kLanes;  // the most that is summed in T

  // What this makes of a NaN does not matter, since it reaches the sum.
  HWY_INLINE void find_greatest(int64_t row, const T* x) {
    // The padding repeats a value of the row.
    V even = hn::IfThenElse(hn::FirstN(d_, length_ - body_), load_up_to(length_ - body_, x + body_),
                            hn::Set(d_, *x));
    hn::StoreU(even, d_, tails_[row]);
    V odd = even;
    int64_t i = 0;
    for (; i + 2 * kLanes <= body_; i += 2 * kLanes) {
      even = hn::Max(even, hn::LoadU(d_, x + i));
      odd = hn::Max(odd, hn::LoadU(d_, x + i + kLanes));
    }
    if (i < body_) even = hn::Max(even, hn::LoadU(d_, x + i));
    greatest_[row] = hn::GetLane(hn::MaxOfLanes(d_, hn::Max(even, odd)));
  }

  // Gives the powers of x, and keeps what the last stage needs.
  HWY_INLINE V power(V x, V greatest, T* kept) const {
    const V shifted = hn::Sub(x, greatest);
    const V result = math::bounded_exp(d_, shifted);
    hn::StoreU(kLogarithm ? shifted : result, d_, kept);
    return result;
  }

  HWY_INLINE void add_powers(int64_t row, const T* x, T* out) {
    const V greatest = hn::Set(d_, greatest_[row]);
    V sums = hn::IfThenElseZero(hn::FirstN(d_, length_ - body_),
                                power(hn::LoadU(d_, tails_[row]), greatest, tails_[row]));
    double earlier = 0;
    for (int64_t i = 0;;) {
      for (const int64_t end = std::min(body_, i + kPiece); i < end; i += kLanes) {
        sums = hn::Add(sums, power(hn::LoadU(d_, x + i), greatest, out + i));
      }
      const T sum = hn::GetLane(hn::SumOfLanes(d_, sums));
      if (i == body_) {
        sums_[row] = sum + static_cast<T>(earlier);
        return;
      }
      earlier += sum;
      sums = hn::Zero(d_);
    }
  }

  static HWY_INLINE V finish(V x, V factor) {
    return kLogarithm ? hn::Sub(x, factor) : hn::Mul(x, factor);
  }

  HWY_INLINE void normalize(int64_t row, T* out) const {
    const V factor = hn::Set(d_, factors_[row]);
    const int64_t body = body_;
    for (int64_t i = 0; i < body; i += kLanes) {
      hn::StoreU(finish(hn::LoadU(d_, out + i), factor), d_, out + i);
    }
    store_up_to(length_ - body, finish(hn::LoadU(d_, tails_[row]), factor), out + body);
  }

  D d_;
  int64_t length_;
  int64_t body_;
  alignas(64) T tails_[kMostRows][kLanes];
  T greatest_[kMostRows];
  T sums_[kMostRows] = {};
  T factors_[kMostRows];
};

template <class T>
void softmax_of(const Tensor& x, bool logarithm, int64_t length, int64_t first, int64_t last,
                Tensor& out) {
  const T* from = x.data<T>() + first * length;
  T* to = out.data<T>() + first * length;
  if (logarithm) return Softmax<T, true>(length).run(from, last - first, to);
  Softmax<T, false>(length).run(from, last - first, to);
}

void softmax_rows(const Tensor& x, bool logarithm, int64_t length, int64_t first, int64_t last,
                  Tensor& out) {
  if (x.dtype() == DType::kFloat64)
    return softmax_of<double>(x, logarithm, length, first, last, out);
  softmax_of<float>(x, logarithm, length, first, last, out);
}

}  // namespace
}  // namespace flowstone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::cpu {
namespace {

HWY_EXPORT(softmax_rows);

void softmax_in_parallel(const Tensor& x, bool logarithm, Tensor& out) {
  const int64_t length = x.dim(-1);
  parallel_ranges(x.size() / length, kThreadElements / (length + 16),
                  [&](int64_t first, int64_t last) {
                    HWY_DYNAMIC_DISPATCH(softmax_rows)(x, logarithm, length, first, last, out);
                  });
}

}  // namespace
}  // namespace flowstone::cpu

namespace flowstone {

void CpuBackend::softmax(const Tensor& x, bool logarithm, Tensor& out) const {
  if (!is_floating(x.dtype()))
    fail(Code::kUnimplemented, "softmax is not supported for {}", x.dtype());
  require(x.rank() > 0 && out.dtype() == x.dtype() && out.size() == x.size(),
          "cannot take the softmax of {} {} into {} {}", x.dtype(), x.shape(), out.dtype(),
          out.shape());
  if (x.size() == 0) return;
  if (x.dtype() == DType::kFloat32 || x.dtype() == DType::kFloat64) {
    return cpu::softmax_in_parallel(x, logarithm, out);
  }
  Tensor wide = cpu::cast_to(DType::kFloat32, x);
  softmax(wide, logarithm, wide);
  cpu::cast_into(wide, out);
}

}  // namespace flowstone
#endif
