// The primitives that walk an axis in order: scan and arg_reduce.

#include <algorithm>

#include "backend/cpu/combine.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/widen.h"
#include "core/thread_pool.h"

namespace flowstone::cpu {
namespace {

// How many neighbouring lines are walked together.
constexpr int64_t kBundle = 128;

// Lines that start at adjacent elements. `step` leads from one element of a line to the next.
struct Bundle {
  int64_t start;
  int64_t width;
  int64_t length;
  int64_t step;
};

// Calls walk(bundle, the number of its first line).
void for_each_bundle(AroundAxis shape, FunctionRef<void(Bundle, int64_t)> walk) {
  const int64_t width = std::min(shape.inner, kBundle);
  const int64_t across = divide_up(shape.inner, width);
  parallel_ranges(shape.outer * across, kThreadElements / (width * shape.length),
                  [&](int64_t first, int64_t last) {
                    for (int64_t i = first; i < last; ++i) {
                      const int64_t outer = i / across;
                      const int64_t column = i % across * width;
                      walk({outer * shape.length * shape.inner + column,
                            std::min(width, shape.inner - column), shape.length, shape.inner},
                           outer * shape.inner + column);
                    }
                  });
}

template <class C>
struct Scan {
  using T = typename C::Value;
  // A float32 sum would stop growing at 2^24 ones.
  using Total = std::conditional_t<std::is_same_v<T, float> && C::kHow == Combine::kSum, double, T>;

  static T advance(Total& total, T x, bool exclusive) {
    const Total before = total;
    total = Combiner<Total, C::kHow>::of(total, x);
    return static_cast<T>(exclusive ? before : total);
  }

  static void run(const Tensor& x, Bundle lines, bool exclusive, Tensor& out) {
    const T* from = x.data<T>();
    T* to = out.data<T>();
    int64_t at = lines.start;
    if (lines.width == 1) {
      Total total = C::identity();
      for (int64_t i = 0; i < lines.length; ++i, at += lines.step)
        to[at] = advance(total, from[at], exclusive);
      return;
    }
    Total totals[kBundle];
    std::fill_n(totals, lines.width, C::identity());
    for (int64_t i = 0; i < lines.length; ++i, at += lines.step) {
      for (int64_t j = 0; j < lines.width; ++j)
        to[at + j] = advance(totals[j], from[at + j], exclusive);
    }
  }

  static auto get() { return &run; }
};

// NaN is never better, as in TensorFlow.
template <class C>
struct Search {
  using T = typename C::Value;

  static void consider(T value, int64_t position, T& best, int64_t& found) {
    const bool better = C::kHow == Combine::kMin ? value < best : best < value;
    found = better ? position : found;
    best = better ? value : best;
  }

  static void run(const Tensor& x, Bundle lines, int64_t* positions) {
    const T* from = x.data<T>() + lines.start;
    if (lines.width == 1) {
      T best = C::identity();
      int64_t found = 0;
      for (int64_t i = 0; i < lines.length; ++i) consider(from[i * lines.step], i, best, found);
      *positions = found;
      return;
    }
    T best[kBundle];
    std::fill_n(best, lines.width, C::identity());
    std::fill_n(positions, lines.width, 0);
    for (int64_t i = 0; i < lines.length; ++i) {
      for (int64_t j = 0; j < lines.width; ++j)
        consider(from[i * lines.step + j], i, best[j], positions[j]);
    }
  }

  static auto get() { return &run; }
};

}  // namespace
}  // namespace flowstone::cpu

namespace flowstone {

void CpuBackend::scan(Combine how, const Tensor& x, int axis, bool exclusive, bool reverse,
                      Tensor& out) const {
  const DType dtype = cpu::combining_type(how, x.dtype());
  require(out.dtype() == x.dtype() && out.size() == x.size(), "cannot scan {} {} into {} {}",
          x.dtype(), x.shape(), out.dtype(), out.shape());
  if (x.size() == 0) return;
  if (dtype != x.dtype()) {
    Tensor wide(dtype, out.shape());
    scan(how, cpu::cast_to(dtype, x), axis, exclusive, reverse, wide);
    return cpu::cast_into(wide, out);
  }
  const auto kernel = cpu::kernel_for<cpu::Scan>(how, dtype);
  cpu::for_each_bundle(cpu::around_axis(x.shape(), axis), [&](cpu::Bundle lines, int64_t) {
    if (reverse) {
      lines.start += (lines.length - 1) * lines.step;
      lines.step = -lines.step;
    }
    kernel(x, lines, exclusive, out);
  });
}

void CpuBackend::arg_reduce(Combine how, const Tensor& x, int axis, Tensor& out) const {
  const Tensor wide = cpu::cast_to(cpu::combining_type(how, x.dtype()), x);
  const cpu::AroundAxis shape = cpu::around_axis(x.shape(), axis);
  require(out.size() == multiply_dims(shape.outer, shape.inner),
          "cannot search axis {} of {} into {}", axis, x.shape(), out.shape());
  if (out.size() == 0) return;
  require(shape.length > 0, "Reduction axis {} is empty in shape {}", axis, x.shape());
  const auto kernel = cpu::kernel_for<cpu::Search>(how, wide.dtype());
  Tensor positions = out.dtype() == DType::kInt64 ? out : Tensor(DType::kInt64, out.shape());
  cpu::for_each_bundle(shape, [&](cpu::Bundle lines, int64_t first) {
    kernel(wide, lines, positions.data<int64_t>() + first);
  });
  if (out.dtype() != DType::kInt64) cpu::cast_into(positions, out);
}

}  // namespace flowstone
