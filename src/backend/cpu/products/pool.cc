#include <limits>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/products/finish.h"
#include "backend/cpu/products/pieces.h"
#include "backend/cpu/products/sweep.h"
#include "backend/cpu/products/widen.h"
#include "core/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/products/pool.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/products/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {
namespace {

// Elements of the input that are worth a task, and that the second-level cache holds.
constexpr int64_t kBandElements = int64_t{1} << 15;

// Consecutive outputs whose windows have the same shape.
struct Windows {
  std::span<const int64_t> taps;  // in elements from a window's first
  int64_t channels;
  int64_t step;  // from window to window
  int64_t count;
  int64_t ahead;  // to the elements that are asked for meanwhile
};

template <class T>
HWY_INLINE void prefetch(const T* element, const Windows& windows) {
  __builtin_prefetch(element + windows.ahead);
}

// Windows that do not overlap meet each cache line once, in short runs that the processor is slow
// to foresee. They ask for the next line of windows, or for what follows within a long line.
int64_t distance_ahead(const Window& window, const Shape& in) {
  constexpr int64_t kFarthest = 2048;
  if (window.size[1] > window.stride[1] || window.size[2] > window.stride[2]) return 0;
  const int64_t line = in[3] * in[4];
  return line > kFarthest ? kFarthest / 2 : std::min(window.stride[1], in[2]) * line;
}

// Like TensorFlow's, a maximum passes over NaN and is never below the lowest finite number.
template <class T, Pooling kHow>
void pool_windows(const Windows windows, const T* x, T* y) {
  const Tag<T> d;
  const Vector<T> start = hn::Set(d, kHow == Pooling::kMax ? std::numeric_limits<T>::lowest() : 0);
  for (int64_t i = 0; i < windows.count; ++i, x += windows.step, y += windows.channels) {
    for (int64_t c = 0; c < windows.channels; c += kLanes<T>) {
      const int64_t lanes = windows.channels - c;
      Vector<T> result = start;
      for (const int64_t tap : windows.taps) {
        prefetch(x + tap + c, windows);
        const Vector<T> value = load_up_to(lanes, x + tap + c);
        result = kHow == Pooling::kMax ? hn::IfThenElse(hn::Lt(result, value), value, result)
                                       : hn::Add(result, value);
      }
      if constexpr (kHow == Pooling::kAverage)
        result = hn::Div(result, hn::Set(d, static_cast<T>(windows.taps.size())));
      store_up_to(lanes, result, y + c);
    }
  }
}

template <class T, Pooling kHow>
void spread_windows(const Windows windows, bool accumulate, bool is_gated, const T* x, const T* dy,
                    T* dx) {
  const Tag<T> d;
  const hn::RebindToSigned<Tag<T>> di;
  const auto one = hn::Set(di, 1);
  for (int64_t i = 0; i < windows.count; ++i, dy += windows.channels) {
    for (int64_t c = 0; c < windows.channels; c += kLanes<T>) {
      const int64_t lanes = windows.channels - c;
      const int64_t corner = i * windows.step + c;
      Vector<T> gradient = load_up_to(lanes, dy + c);
      auto winner = hn::Zero(di);
      auto index = one;
      if constexpr (kHow == Pooling::kMax) {
        Vector<T> best = load_up_to(lanes, x + corner);
        for (const int64_t tap : windows.taps.subspan(1)) {
          const Vector<T> value = load_up_to(lanes, x + corner + tap);
          const auto better = hn::Lt(best, value);
          best = hn::IfThenElse(better, value, best);
          winner = hn::IfThenElse(hn::RebindMask(di, better), index, winner);
          index = hn::Add(index, one);
        }
        if (is_gated) gradient = hn::IfThenElseZero(hn::Lt(hn::Zero(d), best), gradient);
      } else {
        gradient = hn::Div(gradient, hn::Set(d, static_cast<T>(windows.taps.size())));
      }
      for (const int64_t tap : windows.taps) {
        prefetch(dx + corner + tap, windows);
        Vector<T> share = gradient;
        if constexpr (kHow == Pooling::kMax) {
          prefetch(x + corner + tap, windows);
          share = hn::IfThenElseZero(hn::RebindMask(d, hn::Eq(winner, hn::Zero(di))), gradient);
          winner = hn::Sub(winner, one);
        }
        if (accumulate) share = hn::Add(share, load_up_to(lanes, dx + corner + tap));
        store_up_to(lanes, share, dx + corner + tap);
      }
    }
  }
}

// Calls visit(windows, offset of the input, offset of the output) for output pixels [first, last).
void for_windows(const Sweep& sweep, int64_t channels, int64_t ahead, int64_t first, int64_t last,
                 FunctionRef<void(const Windows&, int64_t, int64_t)> visit) {
  SmallVector<int64_t, 64> taps;
  sweep.for_regions(first, last, [&](const Region& region) {
    taps.clear();
    sweep.for_taps(region,
                   [&](int64_t /*tap*/, int64_t pixel) { taps.push_back(pixel * channels); });
    sweep.for_stretches(region, first, last, [&](const Stretch& stretch) {
      visit({taps, channels, sweep.width().source_step * channels, stretch.count, ahead},
            stretch.source * channels, stretch.output * channels);
    });
  });
}

template <class T, Pooling kHow>
void pool_images(const Window& window, const Tensor& x, Tensor& y) {
  const Sweep sweep = Sweep::forward(window, x.shape(), y.shape());
  const int64_t channels = y.dim(4);
  const int64_t pixels = y.size() / channels;
  const int64_t bands = std::clamp<int64_t>(x.size() / kBandElements, 1, pixels);
  parallel_for(bands, [&](int64_t index) {
    const Piece band(pixels, bands, index);
    for_windows(sweep, channels, distance_ahead(window, x.shape()), band.first, band.last(),
                [&](const Windows& windows, int64_t from, int64_t to) {
                  pool_windows<T, kHow>(windows, x.data<T>() + from, y.data<T>() + to);
                });
  });
}

// Whether every input pixel lies in exactly one window.
bool windows_tile_input(const Window& window, const Shape& in, const Shape& out) {
  for (int i = 0; i < 3; ++i) {
    if (window.dilation[i] != 1 || (window.size[i] != window.stride[i] && out[i + 1] > 1) ||
        out[i + 1] * window.size[i] - window.pad_before[i] < in[i + 1]) {
      return false;
    }
  }
  return true;
}

template <class T, Pooling kHow>
void spread_images(const Window& window, const Tensor& x, const Tensor& dy, bool is_gated,
                   Tensor& dx) {
  const Sweep sweep = Sweep::forward(window, dx.shape(), dy.shape());
  const int64_t channels = dy.dim(4);
  const bool accumulate = !windows_tile_input(window, dx.shape(), dy.shape());
  // Windows that may overlap are kept together, image by image.
  const int64_t units = accumulate ? dy.dim(0) : dy.size() / channels;
  const int64_t unit_pixels = dy.size() / channels / units;
  const int64_t bands = std::clamp<int64_t>(dx.size() / kBandElements, 1, units);
  parallel_for(bands, [&](int64_t index) {
    const Piece band(units, bands, index);
    if (accumulate) {
      const int64_t image = dx.size() / units;
      std::fill_n(dx.data<T>() + band.first * image, band.size * image, T{0});
    }
    for_windows(sweep, channels, distance_ahead(window, dx.shape()), band.first * unit_pixels,
                band.last() * unit_pixels, [&](const Windows& windows, int64_t from, int64_t to) {
                  if (windows.taps.empty()) return;
                  const T* values = kHow == Pooling::kMax ? x.data<T>() + from : nullptr;
                  spread_windows<T, kHow>(windows, accumulate, is_gated, values, dy.data<T>() + to,
                                          dx.data<T>() + from);
                });
  });
}

template <class T, Pooling kHow>
void pool_or_spread(const Window& window, const Tensor& x, const Tensor* dy, bool is_gated,
                    Tensor& out) {
  if (dy == nullptr) return pool_images<T, kHow>(window, x, out);
  spread_images<T, kHow>(window, x, *dy, is_gated, out);
}

// The gradient if there is a `dy`. If gated, it is zero wherever x is not positive.
void pool_any(Pooling how, const Window& window, const Tensor& x, const Tensor* dy, bool is_gated,
              Tensor& out) {
  const bool is_max = how == Pooling::kMax;
  auto compute = pool_or_spread<int64_t, Pooling::kMax>;
  if (out.dtype() == DType::kFloat32) {
    compute =
        is_max ? pool_or_spread<float, Pooling::kMax> : pool_or_spread<float, Pooling::kAverage>;
  } else if (out.dtype() == DType::kFloat64) {
    compute =
        is_max ? pool_or_spread<double, Pooling::kMax> : pool_or_spread<double, Pooling::kAverage>;
  }
  compute(window, x, dy, is_gated, out);
}

}  // namespace
}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone {
namespace products {
namespace {

HWY_EXPORT(pool_any);

void pool_widened(Pooling how, const Window& window, const Tensor& x, const Tensor* dy,
                  bool is_gated, Tensor& out) {
  const DType dtype = out.dtype();
  const bool fits_int64 = is_integer(dtype) && dtype != DType::kUInt64;
  const DType wide = how == Pooling::kMax && fits_int64
                         ? DType::kInt64
                         : floating_type_for(dtype, "this kind of pooling");
  const Tensor& second = dy != nullptr ? *dy : x;
  if (settle_if_empty(x, second, out)) return;
  compute_as(wide, x, second, out,
             [&](const Tensor& wide_x, const Tensor& wide_dy, Tensor& result) {
               HWY_DYNAMIC_DISPATCH(pool_any)
               (how, window, wide_x, dy != nullptr ? &wide_dy : nullptr, is_gated, result);
             });
}

}  // namespace
}  // namespace products

void CpuBackend::pool(Pooling how, const Window& window, const Tensor& x, Tensor& y) const {
  products::pool_widened(how, window, x, nullptr, false, y);
}

void CpuBackend::pool_gradient(Pooling how, const Window& window, const Tensor& x, const Tensor& dy,
                               Tensor& dx, const Epilogue& epilogue) const {
  const Tensor& image = how == Pooling::kMax ? x : dy;
  if (epilogue == Epilogue()) return products::pool_widened(how, window, image, &dy, false, dx);
  products::check_epilogue(epilogue, dx);
  // Only a window's maximum gets a gradient, so only that has to pass the gate.
  if (how == Pooling::kMax && epilogue.gate != nullptr && epilogue.gate->data() == x.data() &&
      epilogue == Epilogue{.gate = epilogue.gate})
    return products::pool_widened(Pooling::kMax, window, x, &dy, true, dx);
  Tensor sums = products::room_for_sums(epilogue, dx);
  products::pool_widened(how, window, image, &dy, false, sums);
  products::finish_all(epilogue, sums, dx);
}

}  // namespace flowstone
#endif
