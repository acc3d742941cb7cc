#include <atomic>
#include <bit>

#include "backend/cpu/products/convolution.h"
#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/winograd_cursor.h"
#include "core/thread_pool.h"

namespace flowstone::products {
namespace {

// What a block may count on of the second-level cache.
constexpr int64_t kCacheBytes = int64_t{1} << 20;
// What a transform costs for each point and vector of channels, in vector multiply-adds.
constexpr double kTransformCost = 10;
constexpr double kFilterTransformCost = 16;

enum class Goal { kOutput, kInputGradient, kFilterGradient };

bool has_winograd_shape(const Window& window, const Shape& in, const Shape& out) {
  const auto& size = window.size;
  return size[0] == 1 && (size[1] == 3 || size[1] == 5) && size[2] == size[1] &&
         window.stride == Window().stride && window.dilation == Window().dilation &&
         window.pad_before[0] == 0 && in[1] == out[1];
}

// A convolution cut into tiles of outputs. At each point, the channels of a block of tiles meet
// the filter in one matrix product. Blocks are transformed, multiplied and transformed back while
// they are in cache.
template <class T>
class Winograd {
 public:
  Winograd(Goal goal, const Window& window, const Shape& in, const Shape& out)
      : size_(window.size[1]),
        side_(kWinogradTile + size_ - 1),
        points_(side_ * side_),
        transforms_(winograd_transforms<T>(size_)),
        goal_(goal),
        in_(in),
        out_(out),
        pad_top_(goal != Goal::kInputGradient ? window.pad_before[1]
                                              : size_ - 1 - window.pad_before[1]),
        pad_left_(goal != Goal::kInputGradient ? window.pad_before[2]
                                               : size_ - 1 - window.pad_before[2]),
        tiles_(out[0] * out[1] * divide_up(out[2], kWinogradTile) *
               divide_up(out[3], kWinogradTile)),
        in_width_(kernels_.padded(in[4])),
        streams_filter_(goal != Goal::kFilterGradient && tiles_ <= kMostStreamedTiles &&
                        bytes_of_filter_points() > kCacheBytes),
        panel_width_(std::min(
            goal == Goal::kFilterGradient || streams_filter_ ? kWidePanel : kernels_.panel_width,
            kernels_.padded(out[4]))),
        panels_(divide_up(out[4], panel_width_)),
        filter_step_(point_step((streams_filter_ ? kStreamedRows : in[4]) * panel_width_)) {}

  bool is_faster() const {
    if (4 * out_[4] <= kernels_.lanes)
      return false;  // the direct method has ways to fill its vectors

    const auto in_vectors = static_cast<double>(divide_up(in_[4], kernels_.lanes));
    const auto out_vectors = static_cast<double>(divide_up(out_[4], kernels_.lanes));
    const double product = static_cast<double>(in_[4]) * out_vectors;
    const double per_point =
        static_cast<double>(tiles_) * (product + kTransformCost * (in_vectors + out_vectors)) +
        kFilterTransformCost * product;
    const int64_t taps =
        out_[0] * out_[1] * out_[2] * out_[3] * std::min(size_, in_[2]) * std::min(size_, in_[3]);
    return 1.2 * static_cast<double>(points_) * per_point < static_cast<double>(taps) * product;
  }

  bool convolve(const T* in, const T* filter, T* out) const {
    const Workspace<T> filter_points(streams_filter_ ? 0 : panels_ * points_ * filter_step_);
    if (!streams_filter_) transform_whole_filter(filter, filter_points.data());
    const int64_t wanted = tasks_for(work());
    const int64_t threads = std::min<int64_t>(wanted, thread_count());
    const int64_t blocks = divide_up(tiles_, block_tiles());
    const int64_t panel_cuts = std::min(panels_, divide_up(threads, blocks));
    const int64_t sharers = divide_up(threads, panel_cuts);
    const int64_t cuts =
        streams_filter_
            ? 1
            : std::min(tiles_, round_up(std::min(blocks, wanted > 1 ? 2 * wanted : 1), sharers));
    std::atomic<bool> finite = true;
    parallel_for(cuts * panel_cuts, [&](int64_t task) {
      if (!convolve_tiles(in, streams_filter_ ? filter : filter_points.data(), out,
                          Piece(tiles_, cuts, task / panel_cuts),
                          Piece(panels_, panel_cuts, task % panel_cuts))) {
        finite = false;
      }
    });
    return finite;
  }

  bool filter_gradient(const T* x, const T* dy, T* dfilter) const {
    // Parts of the sum, whose number follows from the shape alone. Each pays a filter transform.
    const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(
        std::clamp<int64_t>(tiles_ / std::max<int64_t>(256, 4 * in_[4]), 1, 32)));
    const int64_t size = size_ * size_ * in_[4] * out_[4];
    const Workspace<T> partial(parts > 1 ? parts * size : 0);
    const int64_t row_cuts =
        std::clamp<int64_t>(tasks_for(work()) / (parts * panels_), 1,
                            std::min<int64_t>(thread_count(), in_width_ / kernels_.lanes));
    const int64_t cuts = std::max(row_cuts, divide_up(in_[4], kMostGradientRows));
    std::atomic<bool> finite = true;
    parallel_for(parts * panels_ * cuts, [&](int64_t task) {
      const int64_t part = task / (panels_ * cuts);
      Piece channels(in_width_ / kernels_.lanes, cuts, task % cuts);
      channels.first *= kernels_.lanes;
      channels.size = std::min(channels.size * kernels_.lanes, in_[4] - channels.first);
      if (!sum_over_tiles(x, dy, parts > 1 ? partial.data() + part * size : dfilter,
                          Piece(tiles_, parts, part), channels, task / cuts % panels_)) {
        finite = false;
      }
    });
    if (parts > 1) sum_parts(partial.data(), parts, size, dfilter);
    return finite;
  }

 private:
  // Columns taken together, whatever the vectors hold, where each panel repeats a pass over memory.
  static constexpr int64_t kWidePanel = 256 / sizeof(T);
  static constexpr int64_t kMostStreamedTiles = 64;
  static constexpr int64_t kStreamedRows = 32;
  static constexpr int64_t kTransformedRows = 16;
  static constexpr int64_t kMostGradientRows = 64;
  static constexpr int64_t kGradientBlock = 24;

  // An odd number of cache lines spreads the points over all sets of the cache.
  static int64_t point_step(int64_t elements) {
    constexpr int64_t kLine = 64 / sizeof(T);
    return (divide_up(elements, kLine) | 1) * kLine;
  }

  int64_t columns_of(int64_t panel) const {
    return std::min(panel_width_, out_[4] - panel * panel_width_);
  }

  double work() const {
    return static_cast<double>(tiles_ * points_) *
           static_cast<double>((in_[4] + 16) * (out_[4] + 16));
  }

  int64_t bytes_of_filter_points() const {
    return points_ * in_[4] * kernels_.padded(out_[4]) * static_cast<int64_t>(sizeof(T));
  }

  // A filter that stays in cache beside a block allows small blocks. A larger one comes from afar
  // for every block, and should serve many tiles.
  int64_t block_tiles() const {
    if (streams_filter_) return tiles_;
    const int64_t filter_bytes = bytes_of_filter_points();
    if (filter_bytes > kCacheBytes * 5 / 8) return 48;
    if (filter_bytes < kCacheBytes / 4) return 24;
    return panel_width_ == kernels_.panel_width ? 12 : 16;  // whole register tiles
  }

  Patch input_patch(const TileCursor& tile) const {
    return tile.patch(in_, side_, pad_top_, pad_left_);
  }

  Patch filter_patch(int64_t corner, int64_t tap_step) const {
    const auto size = static_cast<int>(size_);
    return {corner, size_ * tap_step, tap_step, 0, size, 0, size};
  }

  // Into [point, row, column], for the input channels [first, last) of a panel.
  void transform_filter(const T* filter, int64_t panel, int64_t first, int64_t last,
                        T* points) const {
    const int64_t taps = size_ * size_;
    const int64_t column = panel * panel_width_;
    const int64_t columns = columns_of(panel);
    if (goal_ == Goal::kOutput) {
      for (int64_t row = first; row < last; ++row, points += panel_width_) {
        transforms_.from_filter(filter, filter_patch(row * out_[4] + column, in_[4] * out_[4]),
                                columns, points, filter_step_);
      }
      return;
    }
    const int64_t step = point_step((last - first) * panel_width_);
    const Workspace<T> mirrored(taps * step);
    for (int64_t tap = 0; tap < taps; ++tap) {
      kernels_.pack(filter + ((taps - 1 - tap) * out_[4] + column) * in_[4] + first, 1, in_[4],
                    last - first, columns, mirrored.data() + tap * step);
    }
    for (int64_t row = 0; row < last - first; ++row, points += panel_width_) {
      transforms_.from_filter(mirrored.data(), filter_patch(row * kernels_.padded(columns), step),
                              columns, points, filter_step_);
    }
  }

  // Into [panel, point, input channel, column].
  void transform_whole_filter(const T* filter, T* points) const {
    const int64_t groups = divide_up(in_[4], kTransformedRows);
    const int64_t grain = kTaskWork / 16 / (points_ * kTransformedRows * panel_width_);
    parallel_ranges(panels_ * groups, grain, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        const int64_t panel = i / groups;
        const int64_t row = i % groups * kTransformedRows;
        transform_filter(filter, panel, row, std::min(row + kTransformedRows, in_[4]),
                         points + panel * points_ * filter_step_ + row * panel_width_);
      }
    });
  }

  // `filter` is transformed already, unless it is streamed.
  bool convolve_tiles(const T* in, const T* filter, T* out, const Piece& tiles,
                      const Piece& panels) const {
    const int64_t blocks = divide_up(tiles.size, block_tiles());
    const int64_t most = std::min(block_tiles(), tiles.size);
    const int64_t most_rows = streams_filter_ ? kStreamedRows : kernels_.block_depth;
    const int64_t in_step = point_step(most * in_width_);
    const int64_t out_step = point_step(most * panel_width_);
    const Workspace<T> in_points(points_ * in_step);
    const Workspace<T> out_points(points_ * out_step);
    const Workspace<T> streamed(streams_filter_ ? points_ * filter_step_ : 0);
    const bool filter_is_far = !streams_filter_ && bytes_of_filter_points() > kCacheBytes;
    bool finite = true;
    for (int64_t block = 0; block < blocks && finite; ++block) {
      const int64_t count = std::min(most, tiles.size - block * most);
      const int64_t start = tiles.first + block * most;
      const TileCursor first(out_, start);
      std::array<Upcoming, 2> images = {};
      if (!streams_filter_)
        images = {part_of(in, in_, start + count, count), part_of(out, out_, start, count)};
      TileCursor tile = first;
      for (int64_t i = 0; i < count; ++i, tile.advance()) {
        transforms_.from_input(in, input_patch(tile), in_[4], in_points.data() + i * in_width_,
                               in_step);
      }
      for (int64_t panel = panels.first; panel < panels.last(); ++panel) {
        const int64_t columns = columns_of(panel);
        for (int64_t row = 0; row < in_[4]; row += most_rows) {
          const Segment segment = {row, 0, std::min(most_rows, in_[4] - row)};
          if (streams_filter_)
            transform_filter(filter, panel, row, row + segment.depth, streamed.data());
          multiply_points(
              {.a = {in_points.data(), in_width_},
               .a_step = 1,
               .b = streams_filter_ ? streamed.data()
                                    : filter + panel * points_ * filter_step_ + row * panel_width_,
               .b_step = panel_width_,
               .c = {out_points.data(), panel_width_},
               .rows = count,
               .columns = kernels_.padded(columns),
               .segments = {&segment, 1},
               .accumulate = row > 0},
              {in_step, filter_step_, out_step}, filter_is_far ? nullptr : &images);
          images = {};
        }
        tile = first;
        for (int64_t i = 0; i < count; ++i, tile.advance()) {
          finite &= transforms_.to_output(out_points.data() + i * panel_width_, out_step, columns,
                                          out + panel * panel_width_, tile.patch(out_));
        }
      }
    }
    return finite;
  }

  // About as much of `images` as `count` tiles cover, one line of patches beyond tile `first`.
  // Fetched during the products, it does not hold up the transforms.
  Upcoming part_of(const T* data, const Shape& images, int64_t first, int64_t count) const {
    const int64_t size = images.size();
    const int64_t per_tile = divide_up(size, tiles_);
    const int64_t begin = std::min(size, first * per_tile + kWinogradTile * images[3] * images[4]);
    const int64_t lines =
        std::min(size - begin, count * per_tile) * static_cast<int64_t>(sizeof(T)) / 64;
    return {data + begin, lines, 64, 64};
  }

  // `product` is that of the first point. The matrices of the next lie `steps` further on. Without
  // `images` to prefetch, it prefetches those of B.
  void multiply_points(PanelProduct<T> product, const std::array<int64_t, 3>& steps,
                       const std::array<Upcoming, 2>* images) const {
    const int64_t row_bytes = panel_width_ * static_cast<int64_t>(sizeof(T));
    const int64_t columns = product.columns;
    T* const c = product.c.data;
    const T* const b = product.b;
    product.prefetch_c = false;
    for (int64_t point = 0; point < points_; ++point) {
      if (images != nullptr) {
        const Upcoming& image = (*images)[point % 2];
        const int64_t share = image.rows / (points_ / 2);
        product.upcoming = {static_cast<const char*>(image.data) + point / 2 * share * 64, share,
                            64, 64};
      } else if (point + 1 < points_) {
        product.upcoming = {b + (point + 1) * steps[1], product.segments[0].depth, row_bytes,
                            row_bytes};
      }
      for (int64_t column = 0; column < columns; column += kernels_.panel_width) {
        product.b = b + point * steps[1] + column;
        product.c.data = c + point * steps[2] + column;
        product.columns = std::min(kernels_.panel_width, columns - column);
        kernels_.multiply(product);
        product.upcoming = {};
      }
      product.a.data += steps[0];
    }
  }

  // These input channels and this panel of the filter's gradient, summed over these tiles.
  bool sum_over_tiles(const T* x, const T* dy, T* dfilter, const Piece& tiles,
                      const Piece& channels, int64_t panel) const {
    const int64_t width = kernels_.padded(channels.size);
    const int64_t column = panel * panel_width_;
    const int64_t columns = columns_of(panel);
    const int64_t blocks = divide_up(tiles.size, kGradientBlock);
    const int64_t x_step = point_step(kGradientBlock * width);
    const int64_t dy_step = point_step(kGradientBlock * panel_width_);
    const int64_t sum_step = point_step(channels.size * panel_width_);
    const Workspace<T> x_points(points_ * x_step);
    const Workspace<T> dy_points(points_ * dy_step);
    const Workspace<T> sums(points_ * sum_step);
    TileCursor tile(out_, tiles.first);
    for (int64_t index = 0; index < blocks; ++index) {
      const Piece block(tiles.size, blocks, index);
      for (int64_t i = 0; i < block.size; ++i, tile.advance()) {
        transforms_.from_input(x + channels.first, input_patch(tile), channels.size,
                               x_points.data() + i * width, x_step);
        transforms_.from_output(dy + column, tile.patch(out_), columns,
                                dy_points.data() + i * panel_width_, dy_step);
      }
      const Segment segment = {0, 0, block.size};
      std::array<Upcoming, 2> images = {};
      if (channels.size == in_[4])
        images[0] = part_of(x, in_, tiles.first + block.last(), block.size);
      if (panels_ == 1) images[1] = part_of(dy, out_, tiles.first + block.last(), block.size);
      multiply_points({.a = {x_points.data(), 1},
                       .a_step = width,
                       .b = dy_points.data(),
                       .b_step = panel_width_,
                       .c = {sums.data(), panel_width_},
                       .rows = channels.size,
                       .columns = kernels_.padded(columns),
                       .segments = {&segment, 1},
                       .accumulate = index > 0},
                      {x_step, dy_step, sum_step}, &images);
    }
    bool finite = true;
    for (int64_t i = 0; i < channels.size; ++i) {
      finite &= transforms_.to_filter(
          sums.data() + i * panel_width_, sum_step, columns, dfilter,
          filter_patch((channels.first + i) * out_[4] + column, in_[4] * out_[4]));
    }
    return finite;
  }

  const TileKernels<T>& kernels_ = tile_kernels<T>();
  int64_t size_;  // of the filter
  int64_t side_;  // of the square of points
  int64_t points_;
  const WinogradTransforms<T>& transforms_;
  Goal goal_;
  const Shape& in_;
  const Shape& out_;
  int64_t pad_top_;
  int64_t pad_left_;

  int64_t tiles_;
  int64_t in_width_;  // the input channels, padded

  // Whether all tiles form one block, and the filter is transformed piece by piece as it is used.
  bool streams_filter_;
  int64_t panel_width_;
  int64_t panels_;
  int64_t filter_step_;
};

}  // namespace

template <class T>
bool try_winograd(Direction direction, const Window& window, const Tensor& in, const Tensor& filter,
                  Tensor& out) {
  if (!has_winograd_shape(window, in.shape(), out.shape())) return false;
  const Winograd<T> method(direction == Direction::kForward ? Goal::kOutput : Goal::kInputGradient,
                           window, in.shape(), out.shape());
  return method.is_faster() && method.convolve(in.data<T>(), filter.data<T>(), out.data<T>());
}

template <class T>
bool try_winograd_filter_gradient(const Window& window, const Tensor& x, const Tensor& dy,
                                  Tensor& dfilter) {
  if (!has_winograd_shape(window, x.shape(), dy.shape())) return false;
  const Winograd<T> method(Goal::kFilterGradient, window, x.shape(), dy.shape());
  return method.is_faster() && method.filter_gradient(x.data<T>(), dy.data<T>(), dfilter.data<T>());
}

template bool try_winograd<float>(Direction, const Window&, const Tensor&, const Tensor&, Tensor&);
template bool try_winograd<double>(Direction, const Window&, const Tensor&, const Tensor&, Tensor&);
template bool try_winograd_filter_gradient<float>(const Window&, const Tensor&, const Tensor&,
                                                  Tensor&);
template bool try_winograd_filter_gradient<double>(const Window&, const Tensor&, const Tensor&,
                                                   Tensor&);

}  // namespace flowstone::products
