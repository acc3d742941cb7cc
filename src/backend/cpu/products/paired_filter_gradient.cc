#include <bit>

#include "backend/cpu/products/convolution.h"
#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/padding.h"
#include "backend/cpu/products/paired_tiles.h"
#include "core/thread_pool.h"

namespace flowstone::products {
namespace {

// The pixels of a band stay in cache while all taps go by.
constexpr int64_t kBandPixels = 256;

// Each tap sums over only those outputs for which it lies inside the image. A line of taps that are
// never over padding may be joined, and then counts as one tap with more channels.
template <class T>
class PairedGradient {
 public:
  PairedGradient(const Window& window, bool joins_taps, const Tensor& x, const Tensor& dy)
      : window_(window),
        x_(x),
        dy_(dy),
        outs_(dy.dim(4)),
        rows_(x.dim(4) * (joins_taps ? window.size[2] : 1)),
        taps_across_(joins_taps ? 1 : window.size[2]),
        panels_(divide_up(outs_, panel_width_)) {}

  void run(Tensor& dfilter) const {
    const int64_t size = dfilter.size();
    const int64_t lines = dy_.dim(0) * dy_.dim(1) * dy_.dim(2);
    const int64_t pixels = lines * dy_.dim(3);
    // Parts of the sum, whose number follows from the shapes alone.
    const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(
        std::min({lines, pixels / (2 * kBandPixels), (x_.size() + dy_.size()) / (8 * size)}), 1,
        16)));
    const int64_t threads = std::min<int64_t>(
        thread_count(), tasks_for(static_cast<double>(pixels) * static_cast<double>(size)));
    const int64_t units = panels_ * window_.size[0] * window_.size[1];
    const int64_t cuts = std::min(units, divide_up(threads, parts));
    const Workspace<T> partial(parts > 1 ? parts * size : 0);
    T* const sums = parts > 1 ? partial.data() : dfilter.data<T>();
    if (cuts > 1) std::fill_n(sums, parts * size, T{0});
    const ThreadLimit limit(static_cast<int>(threads));
    parallel_for(parts * cuts, [&](int64_t task) {
      T* const own = sums + task / cuts * size;
      if (cuts == 1) std::fill_n(own, size, T{0});
      const Piece part(lines, parts, task / cuts);
      const int64_t bands = std::clamp<int64_t>(part.size * dy_.dim(3) / kBandPixels, 1, part.size);
      for (int64_t index = 0; index < bands; ++index) {
        Piece band(part.size, bands, index);
        band.first += part.first;
        add_band(band, Piece(units, cuts, task % cuts), own);
      }
    });
    if (parts > 1) sum_parts(sums, parts, size, dfilter.data<T>());
  }

 private:
  int64_t shift(int axis, int64_t tap) const {
    return tap * window_.dilation[axis] - window_.pad_before[axis];
  }

  // Those lines of outputs for which this line of the window lies inside the image.
  std::span<const LineStart> find_lines(const Piece& band, int64_t window_line,
                                        LineStart* room) const {
    const Shape& in = x_.shape();
    const Shape& out = dy_.shape();
    const int64_t front = shift(0, window_line / window_.size[1]);
    const int64_t top = shift(1, window_line % window_.size[1]);
    LineStart* next = room;
    for (int64_t line = band.first; line < band.last();) {
      const int64_t plane = line / out[2];
      const int64_t d = plane % out[1] * window_.stride[0] + front;
      const int64_t source = (plane / out[1] * in[1] + d) * in[2];
      int64_t h = line % out[2] * window_.stride[1] + top;
      for (; line < std::min(band.last(), (plane + 1) * out[2]); ++line, h += window_.stride[1]) {
        if (d >= 0 && d < in[1] && h >= 0 && h < in[2])
          *next++ = {(source + h) * in[3] * in[4], line * out[3] * outs_};
      }
    }
    return {room, next};
  }

  // About what the band after this one reads.
  Fetches after(const Piece& band) const {
    const int64_t lines = dy_.dim(0) * dy_.dim(1) * dy_.dim(2);
    const int64_t count = std::min(band.size, lines - band.last());
    Fetches fetches;
    for (const Tensor* images : {&x_, &dy_}) {
      const double per_line = static_cast<double>(images->bytes()) / static_cast<double>(lines);
      const auto bytes = [&](int64_t n) {
        return static_cast<int64_t>(per_line * static_cast<double>(n));
      };
      // A window that skips pixels would leave most of them unused.
      const bool skips = images == &x_ && window_.size[1] < window_.stride[1];
      if (count > 0 && !skips)
        fetches.push_back({images->data() + bytes(band.last()), bytes(count)});
    }
    return fetches;
  }

  // A unit is a line of the window and a panel of output channels.
  void add_band(const Piece& band, const Piece& units, T* dfilter) const {
    const Workspace<LineStart> room(band.size);
    const int64_t stride = window_.stride[2];
    const int64_t ins = x_.dim(4);
    const Fetches fetches = after(band);
    Lookahead lookahead(fetches, units.size * taps_across_ * divide_up(rows_, 16) * band.size);
    Correlation<T> p = {.x_step = stride * ins, .outs = outs_, .rows = rows_};
    for (int64_t unit = units.first; unit < units.last(); ++unit) {
      const int64_t column = unit % panels_ * panel_width_;
      if (column == 0 || unit == units.first)
        p.lines = find_lines(band, unit / panels_, room.data());
      p.columns = std::min(panel_width_, outs_ - column);
      for (int64_t tap = 0; tap < taps_across_ && !p.lines.empty(); ++tap) {
        const int64_t left = shift(2, tap);
        const int64_t last =
            std::min(dy_.dim(3), divide_up(std::max<int64_t>(x_.dim(3) - left, 0), stride));
        p.c = dfilter + (unit / panels_ * taps_across_ + tap) * rows_ * outs_ + column;
        for (int64_t w = divide_up(std::max<int64_t>(-left, 0), stride); w < last; w += p.pixels) {
          p.pixels = std::min(2 * kBandPixels, last - w);
          p.x = x_.data<T>() + (w * stride + left) * ins;
          p.dy = dy_.data<T>() + w * outs_ + column;
          kernels_.correlate(p, lookahead);
        }
      }
    }
  }

  const PairedKernels<T>& kernels_ = *paired_kernels<T>();
  int64_t panel_width_ = 2 * tile_kernels<T>().lanes;
  Window window_;
  const Tensor& x_;
  const Tensor& dy_;
  int64_t outs_;
  int64_t rows_;  // of a tap
  int64_t taps_across_;
  int64_t panels_;
};

}  // namespace

template <class T>
bool try_paired_filter_gradient(const Window& window, const Tensor& x, const Tensor& dy,
                                Tensor& dfilter) {
  // Fewer would leave a tile too few sums to hide the latency of a multiply-add.
  constexpr int64_t kLeastRows = 5;
  if (paired_kernels<T>() == nullptr) return false;
  // Short sums would spend their time adding to the gradient.
  if (dy.dim(3) < 4 || dy.size() / dy.dim(4) < kBandPixels / 2) return false;
  // The ordinary tile wastes no rows on a few channels, and two vectors keep it busy.
  const bool has_few_channels = x.dim(4) < 8;
  if (has_few_channels && dy.dim(4) > tile_kernels<T>().lanes) return false;
  const bool can_join = window.dilation[2] == 1 && window.size[2] > 1;
  const double growth = padding_growth(window, x.shape(), dy.shape());
  if (can_join && x.dim(4) * window.size[2] >= kLeastRows &&
      (growth == 1 || (has_few_channels && growth <= 2))) {
    const Tensor padded = with_padding(window, x, dy.shape());
    PairedGradient<T>({window.size, window.stride, window.dilation}, true, padded, dy).run(dfilter);
    return true;
  }
  if (x.dim(4) < kLeastRows) return false;
  PairedGradient<T>(window, false, x, dy).run(dfilter);
  return true;
}

template bool try_paired_filter_gradient<float>(const Window&, const Tensor&, const Tensor&,
                                                Tensor&);
template bool try_paired_filter_gradient<double>(const Window&, const Tensor&, const Tensor&,
                                                 Tensor&);

}  // namespace flowstone::products
