// A depthwise convolution is vectorised over channels. Wider groups are dense convolutions of
// their own.

#include "backend/cpu/products/grouped_convolution.h"

#include "backend/cpu/products/finish.h"
#include "backend/cpu/products/pieces.h"
#include "backend/cpu/products/sweep.h"
#include "core/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/products/grouped_convolution.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/products/finish-inl.h"
#include "backend/cpu/products/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {
namespace {

constexpr int64_t kBandElements = int64_t{1} << 14;  // worth a task
constexpr int64_t kMostPartialSums = 64;

// In elements, from the filter's first and from a window's first.
struct Tap {
  int64_t weight;
  int64_t source;
};

// Outputs of one line whose windows have the same taps.
struct Line {
  std::span<const Tap> taps;
  int64_t channels;
  int64_t count;
  int64_t source;
  int64_t source_step;
  int64_t output;
  int64_t output_step;
  int64_t run;  // how many taps in a row lie as far apart as the windows
};

// `last_tap` is positive if the filter is to be mirrored.
void for_lines(const Sweep& sweep, int64_t channels, int64_t last_tap, const Piece& band,
               FunctionRef<void(const Line&)> visit) {
  SmallVector<Tap, 32> taps;
  sweep.for_regions(band.first, band.last(), [&](const Region& region) {
    taps.clear();
    sweep.for_taps(region, [&](int64_t tap, int64_t pixel) {
      taps.push_back({(last_tap > 0 ? last_tap - tap : tap) * channels, pixel * channels});
    });
    sweep.for_stretches(region, band.first, band.last(), [&](const Stretch& stretch) {
      visit({taps, channels, stretch.count, stretch.source * channels,
             sweep.width().source_step * channels, stretch.output * channels,
             sweep.width().output_step * channels,
             sweep.width().tap_source_step == sweep.width().source_step ? region[2]->taps : 1});
    });
  });
}

// The taps come in runs of kRun that lie as far apart as the outputs' windows, so that a pixel is
// loaded once for a whole run. The bits depend on neither number.
template <class T, int kPixels, int kRun>
void convolve_pixels(const Line& line, int64_t first, const T* in, const T* filter, T* out,
                     const Finish<T>* finish) {
  const int64_t step = line.source_step;
  const int64_t channels = line.channels;
  int64_t targets[kPixels];
  FLOWSTONE_EACH(i, kPixels) targets[i] = line.output + (first + i) * line.output_step;
  const int64_t source = line.source + first * step;
  const auto convolve = [&](int64_t c, int64_t lanes) HWY_ATTR __attribute__((always_inline)) {
    Vector<T> sums[kPixels][1];
    FLOWSTONE_EACH(i, kPixels) sums[i][0] = hn::Zero(Tag<T>());
    for (const Tap* run = line.taps.data(); run != line.taps.data() + line.taps.size();
         run += kRun) {
      Vector<T> weights[kRun];
      FLOWSTONE_EACH(t, kRun)
      weights[t] = pinned<T>(load_masked(lanes, filter + run[t].weight + c));
      const T* from = in + (source + run->source + c);
      FLOWSTONE_EACH(j, kPixels + kRun - 1) {
        const Vector<T> pixel = pinned<T>(load_masked(lanes, from + j * step));
        FLOWSTONE_EACH(t, kRun) {
          if (j >= t && j - t < kPixels)
            sums[j - t][0] = hn::MulAdd(pixel, weights[t], sums[j - t][0]);
        }
      }
    }
    if (finish != nullptr) finish_tile<T>(finish->at(c, 0), targets, c, lanes, sums);
    FLOWSTONE_EACH(i, kPixels) store_up_to(lanes, sums[i][0], out + targets[i] + c);
  };
  int64_t c = 0;
  for (; c + kLanes<T> <= channels; c += kLanes<T>) convolve(c, kLanes<T>);
  if (c < channels) convolve(c, channels - c);
}

template <class T, int kRun>
void convolve_runs(const Line& line, const T* in, const T* filter, T* out,
                   const Finish<T>* finish) {
  int64_t i = 0;
  for (; i + 8 <= line.count; i += 8) convolve_pixels<T, 8, kRun>(line, i, in, filter, out, finish);
  // Computing some outputs again is faster than narrow tiles, unless it would finish them twice.
  if (i > 0 && line.count - i >= 3 && (finish == nullptr || !finish->reads(out)))
    return convolve_pixels<T, 8, kRun>(line, line.count - 8, in, filter, out, finish);
  for (; i + 3 <= line.count; i += 3) convolve_pixels<T, 3, 1>(line, i, in, filter, out, finish);
  for (; i < line.count; ++i) convolve_pixels<T, 1, 1>(line, i, in, filter, out, finish);
}

template <class T>
void convolve_line(const Line& line, const T* in, const T* filter, T* out,
                   const Epilogue& epilogue) {
  const Finish<T> finish = Finish<T>::of(epilogue);
  const auto convolve = line.run == 3   ? convolve_runs<T, 3>
                        : line.run == 5 ? convolve_runs<T, 5>
                                        : convolve_runs<T, 1>;
  convolve(line, in, filter, out, finish.is_empty() ? nullptr : &finish);
}

template <class T, int kTaps>
HWY_INLINE void correlate_taps(const Line& line, const Tap* taps, const T* x, const T* dy,
                               T* dfilter) {
  for (int64_t c = 0; c < line.channels; c += kLanes<T>) {
    const int64_t lanes = line.channels - c;
    Vector<T> sums[kTaps];
    FLOWSTONE_UNROLLED
    for (int t = 0; t < kTaps; ++t) sums[t] = hn::Zero(Tag<T>());
    for (int64_t i = 0; i < line.count; ++i) {
      const Vector<T> gradient = load_up_to(lanes, dy + line.output + i * line.output_step + c);
      const int64_t corner = line.source + i * line.source_step + c;
      FLOWSTONE_UNROLLED
      for (int t = 0; t < kTaps; ++t)
        sums[t] = hn::MulAdd(load_up_to(lanes, x + corner + taps[t].source), gradient, sums[t]);
    }
    FLOWSTONE_UNROLLED
    for (int t = 0; t < kTaps; ++t) {
      T* total = dfilter + taps[t].weight + c;
      store_up_to(lanes, hn::Add(sums[t], load_up_to(lanes, total)), total);
    }
  }
}

template <class T>
void correlate_line(const Line line, const T* x, const T* dy, T* dfilter) {
  constexpr std::size_t kRow = 3;  // of the usual filter
  std::size_t t = 0;
  for (; t + kRow <= line.taps.size(); t += kRow)
    correlate_taps<T, kRow>(line, &line.taps[t], x, dy, dfilter);
  for (; t < line.taps.size(); ++t) correlate_taps<T, 1>(line, &line.taps[t], x, dy, dfilter);
}

// All three tensors have the same channels.
void convolve_depthwise(Direction direction, const Window& window, const Tensor& in,
                        const Tensor& filter, Tensor& out, const Epilogue& epilogue) {
  const bool is_forward = direction == Direction::kForward;
  const Sweep sweep = is_forward ? Sweep::forward(window, in.shape(), out.shape())
                                 : Sweep::backward(window, in.shape(), out.shape());
  const int64_t channels = out.dim(4);
  const int64_t last_tap = is_forward ? 0 : filter.size() / channels - 1;
  const int64_t lines = out.size() / channels / out.dim(3);
  const int64_t bands = std::clamp<int64_t>(out.size() / kBandElements, 1, lines);
  parallel_for(bands, [&](int64_t index) {
    Piece band(lines, bands, index);
    band.first *= out.dim(3);
    band.size *= out.dim(3);
    for_lines(sweep, channels, last_tap, band, [&](const Line& line) {
      if (out.dtype() == DType::kFloat32)
        return convolve_line(line, in.data<float>(), filter.data<float>(), out.data<float>(),
                             epilogue);
      convolve_line(line, in.data<double>(), filter.data<double>(), out.data<double>(), epilogue);
    });
  });
}

// The bands follow from the shapes alone, and so does the order of the sum.
void correlate_depthwise(const Window& window, const Tensor& x, const Tensor& dy, Tensor& dfilter) {
  const Sweep sweep = Sweep::forward(window, x.shape(), dy.shape());
  const int64_t channels = dy.dim(4);
  const int64_t pixels = dy.size() / channels;
  const int64_t bands =
      std::clamp<int64_t>(dy.size() / kBandElements, 1, std::min(pixels, kMostPartialSums));
  Tensor partial = Tensor::zeros(dy.dtype(), {bands, dfilter.size()});
  parallel_for(bands, [&](int64_t index) {
    const int64_t own = index * dfilter.size();
    for_lines(sweep, channels, 0, Piece(pixels, bands, index), [&](const Line& line) {
      if (dy.dtype() == DType::kFloat32)
        return correlate_line(line, x.data<float>(), dy.data<float>(), partial.data<float>() + own);
      correlate_line(line, x.data<double>(), dy.data<double>(), partial.data<double>() + own);
    });
  });
  cpu_backend().reduce(Combine::kSum, partial, {0}, dfilter);
}

}  // namespace
}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::products {
namespace {

HWY_EXPORT(convolve_depthwise);
HWY_EXPORT(correlate_depthwise);

Tensor with_channels(const Tensor& like, int64_t channels) {
  return {like.dtype(), like.shape().slice(0, 4) + Shape{channels}};
}

// Each channel as many times in a row as it takes to have `channels`.
Tensor repeated(const Tensor& x, int64_t channels) {
  if (x.dim(4) == channels) return x;
  Tensor result = with_channels(x, channels);
  View from(x);
  from.dims = {x.size(), channels / x.dim(4)};
  from.strides = {1, 0};
  cpu_backend().copy(from, result.reshaped(from.dims));
  return result;
}

// One of the equal parts of the last axis.
View group_in(const Tensor& tensor, int64_t groups, int64_t group) {
  const int64_t width = tensor.dim(4) / groups;
  return View(tensor).narrow(4, group * width, width);
}

Tensor copy_of(const View& view) {
  Tensor result(view.dtype, view.dims);
  cpu_backend().copy(view, result);
  return result;
}

void for_groups(int64_t groups, const Tensor& a, const Tensor& b, Tensor& out,
                FunctionRef<void(const Tensor&, const Tensor&, Tensor&)> compute) {
  const auto compute_group = [&](int64_t group) {
    Tensor part = with_channels(out, out.dim(4) / groups);
    compute(copy_of(group_in(a, groups, group)), copy_of(group_in(b, groups, group)), part);
    cpu_backend().copy(part, group_in(out, groups, group));
  };
  // A few groups are better shared out one by one.
  if (groups >= int64_t{2} * thread_count()) return parallel_for(groups, compute_group);
  for (int64_t group = 0; group < groups; ++group) compute_group(group);
}

}  // namespace

void convolve_groups(Direction direction, const Window& window, const Tensor& in,
                     const Tensor& filter, Tensor& out, const Epilogue& epilogue) {
  const bool is_forward = direction == Direction::kForward;
  const int64_t channels = filter.dim(4);
  const auto depthwise = HWY_DYNAMIC_DISPATCH(convolve_depthwise);
  if (filter.dim(3) == 1 && out.dim(4) == channels)
    return depthwise(direction, window, repeated(in, channels), filter, out, epilogue);
  Tensor sums = room_for_sums(epilogue, out);
  if (filter.dim(3) > 1) {
    for_groups((is_forward ? in : out).dim(4) / filter.dim(3), in, filter, sums,
               [&](const Tensor& image, const Tensor& weights, Tensor& part) {
                 if (is_forward) return cpu_backend().convolve(window, image, weights, part, {});
                 cpu_backend().convolve_input_gradient(window, weights, image, part, {});
               });
  } else {
    Tensor shares = with_channels(out, channels);
    depthwise(direction, window, in, filter, shares, {});
    cpu_backend().reduce(Combine::kSum, shares.reshaped({out.size(), channels / out.dim(4)}), {1},
                         sums);
  }
  finish_all(epilogue, sums, out);
}

void filter_gradient_of_groups(const Window& window, const Tensor& x, const Tensor& dy,
                               Tensor& dfilter) {
  if (dfilter.dim(3) == 1)
    return HWY_DYNAMIC_DISPATCH(correlate_depthwise)(window, repeated(x, dy.dim(4)), dy, dfilter);
  for_groups(x.dim(4) / dfilter.dim(3), x, dy, dfilter,
             [&](const Tensor& image, const Tensor& gradient, Tensor& part) {
               cpu_backend().convolve_filter_gradient(window, image, gradient, part);
             });
}

}  // namespace flowstone::products
#endif
