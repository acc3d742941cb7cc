#include <atomic>
#include <bit>

#include "backend/cpu/products/convolution.h"
#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/winograd_transforms.h"
#include "core/thread_pool.h"

namespace flowstone::products {
namespace {

// What a transform costs for each point and vector of channels, in vector multiply-adds.
constexpr double kTransformCost = 10;
constexpr double kFilterTransformCost = 16;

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
  Winograd(Direction direction, const Window& window, const Shape& in, const Shape& out)
      : size_(window.size[1]),
        side_(kWinogradTile + size_ - 1),
        points_(side_ * side_),
        transforms_(winograd_transforms<T>(size_)),
        direction_(direction),
        in_(in),
        out_(out),
        pad_top_(direction == Direction::kForward ? window.pad_before[1]
                                                  : size_ - 1 - window.pad_before[1]),
        pad_left_(direction == Direction::kForward ? window.pad_before[2]
                                                   : size_ - 1 - window.pad_before[2]),
        tiles_down_(divide_up(out[2], kWinogradTile)),
        tiles_across_(divide_up(out[3], kWinogradTile)),
        tiles_(out[0] * out[1] * tiles_down_ * tiles_across_),
        in_width_(kernels_.padded(in[4])),
        panel_width_(std::min(kernels_.panel_width, kernels_.padded(out[4]))),
        panels_(kernels_.panels(out[4])),
        filter_step_(point_step(in[4] * panel_width_)) {}

  bool is_faster() const {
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
    const Scratch<T> filter_points(panels_ * points_ * filter_step_);
    transform_filter(filter, filter_points.data());
    const int64_t wanted = tasks_for(work());
    const int64_t blocks = divide_up(tiles_, block_tiles());
    const int64_t panel_cuts = std::min(panels_, divide_up(wanted, blocks));
    const int64_t cuts =
        std::min(tiles_, wanted > blocks ? divide_up(wanted, panel_cuts)
                                         : std::min(blocks, 4 * wanted) / wanted * wanted);
    std::atomic<bool> finite = true;
    parallel_for(cuts * panel_cuts, [&](int64_t task) {
      if (!convolve_tiles(in, filter_points.data(), out, Piece(tiles_, cuts, task / panel_cuts),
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
    const Scratch<T> partial(parts > 1 ? parts * size : 0);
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
  static constexpr int64_t kMostGradientRows = 64;
  static constexpr int64_t kGradientBlock = 24;

  // An odd number of cache lines spreads the points over all sets of the cache.
  static int64_t point_step(int64_t elements) {
    constexpr int64_t kLine = 64 / sizeof(T);
    return (divide_up(elements, kLine) | 1) * kLine;
  }

  double work() const {
    return static_cast<double>(tiles_ * points_) *
           static_cast<double>((in_[4] + 16) * (out_[4] + 16));
  }

  // A filter that stays in the second-level cache beside a block allows small blocks. A larger one
  // comes from afar for every block, and should serve many tiles.
  int64_t block_tiles() const {
    const int64_t filter_bytes = panels_ * points_ * filter_step_ * static_cast<int64_t>(sizeof(T));
    return filter_bytes <= (int64_t{640} << 10) ? 24 : 48;
  }

  // The square of `side` pixels whose corner lies this far above and left of the tile's.
  Patch patch_of(const Shape& image, int64_t tile, int64_t side, int64_t above,
                 int64_t left_of) const {
    const int64_t tile_row = tile / tiles_across_;
    const int64_t h = tile_row % tiles_down_ * kWinogradTile - above;
    const int64_t w = tile % tiles_across_ * kWinogradTile - left_of;
    const auto inside = [side](int64_t i) {
      return static_cast<int>(std::clamp<int64_t>(i, 0, side));
    };
    return {((tile_row / tiles_down_ * image[2] + h) * image[3] + w) * image[4],
            image[3] * image[4],
            image[4],
            inside(-h),
            inside(image[2] - h),
            inside(-w),
            inside(image[3] - w)};
  }
  Patch input_patch(int64_t tile) const { return patch_of(in_, tile, side_, pad_top_, pad_left_); }
  Patch output_patch(int64_t tile) const { return patch_of(out_, tile, kWinogradTile, 0, 0); }

  Patch filter_patch(int64_t corner, int64_t tap_step) const {
    const auto size = static_cast<int>(size_);
    return {corner, size_ * tap_step, tap_step, 0, size, 0, size};
  }

  // Into [panel, point, input channel, column].
  void transform_filter(const T* filter, T* points) const {
    constexpr int64_t kRows = 16;
    const int64_t groups = divide_up(in_[4], kRows);
    const int64_t taps = size_ * size_;
    const int64_t tap_step = in_[4] * out_[4];
    parallel_ranges(
        panels_ * groups, kTaskWork / 16 / (points_ * kRows * panel_width_),
        [&](int64_t first, int64_t last) {
          const Scratch<T> mirrored(
              direction_ == Direction::kBackward ? taps * point_step(kRows * panel_width_) : 0);
          for (int64_t i = first; i < last; ++i) {
            const int64_t panel = i / groups;
            const int64_t row = i % groups * kRows;
            const int64_t rows = std::min(kRows, in_[4] - row);
            const int64_t column = panel * kernels_.panel_width;
            const int64_t columns = kernels_.columns_of(panel, out_[4]);
            const T* from = filter + row * out_[4] + column;
            int64_t row_step = out_[4];
            int64_t step = tap_step;
            if (direction_ == Direction::kBackward) {
              from = mirrored.data();
              row_step = kernels_.padded(columns);
              step = point_step(kRows * panel_width_);
              for (int64_t tap = 0; tap < taps; ++tap) {
                kernels_.pack(filter + (taps - 1 - tap) * tap_step + column * in_[4] + row, 1,
                              in_[4], rows, columns, mirrored.data() + tap * step);
              }
            }
            for (int64_t r = 0; r < rows; ++r) {
              transforms_.from_filter(
                  from, filter_patch(r * row_step, step), columns,
                  points + panel * points_ * filter_step_ + (row + r) * panel_width_, filter_step_);
            }
          }
        });
  }

  bool convolve_tiles(const T* in, const T* filter_points, T* out, const Piece& tiles,
                      const Piece& panels) const {
    const int64_t most = std::min(block_tiles(), tiles.size);
    const int64_t in_step = point_step(most * in_width_);
    const int64_t out_step = point_step(most * panel_width_);
    const Scratch<T> in_points(points_ * in_step);
    const Scratch<T> out_points(points_ * out_step);
    bool finite = true;
    for (int64_t first = tiles.first; first < tiles.last() && finite; first += most) {
      const int64_t count = std::min(most, tiles.last() - first);
      for (int64_t i = 0; i < count; ++i) {
        transforms_.from_input(in, input_patch(first + i), in_[4], in_points.data() + i * in_width_,
                               in_step);
      }
      for (int64_t panel = panels.first; panel < panels.last(); ++panel) {
        const int64_t columns = kernels_.columns_of(panel, out_[4]);
        for (int64_t point = 0; point < points_; ++point) {
          multiply_in_blocks({.a = {in_points.data() + point * in_step, in_width_},
                              .a_step = 1,
                              .b = filter_points + (panel * points_ + point) * filter_step_,
                              .b_step = panel_width_,
                              .c = {out_points.data() + point * out_step, panel_width_},
                              .rows = count,
                              .columns = kernels_.padded(columns)});
        }
        for (int64_t i = 0; i < count; ++i) {
          finite &=
              transforms_.to_output(out_points.data() + i * panel_width_, out_step, columns,
                                    out + panel * kernels_.panel_width, output_patch(first + i));
        }
      }
    }
    return finite;
  }

  void multiply_in_blocks(PanelProduct<T> product) const {
    for (int64_t k = 0; k < in_[4]; k += kernels_.block_depth) {
      const Segment segment = {k, k * panel_width_, std::min(kernels_.block_depth, in_[4] - k)};
      product.segments = {&segment, 1};
      product.accumulate = k > 0;
      kernels_.multiply(product);
    }
  }

  // These input channels and this panel of the filter's gradient, summed over these tiles.
  bool sum_over_tiles(const T* x, const T* dy, T* dfilter, const Piece& tiles,
                      const Piece& channels, int64_t panel) const {
    const int64_t width = kernels_.padded(channels.size);
    const int64_t column = panel * kernels_.panel_width;
    const int64_t columns = kernels_.columns_of(panel, out_[4]);
    const int64_t blocks = divide_up(tiles.size, kGradientBlock);
    const int64_t x_step = point_step(kGradientBlock * width);
    const int64_t dy_step = point_step(kGradientBlock * panel_width_);
    const int64_t sum_step = point_step(channels.size * panel_width_);
    const Scratch<T> x_points(points_ * x_step);
    const Scratch<T> dy_points(points_ * dy_step);
    const Scratch<T> sums(points_ * sum_step);
    for (int64_t index = 0; index < blocks; ++index) {
      const Piece block(tiles.size, blocks, index);
      for (int64_t i = 0; i < block.size; ++i) {
        const int64_t tile = tiles.first + block.first + i;
        transforms_.from_input(x + channels.first, input_patch(tile), channels.size,
                               x_points.data() + i * width, x_step);
        transforms_.from_output(dy + column, output_patch(tile), columns,
                                dy_points.data() + i * panel_width_, dy_step);
      }
      const Segment segment = {0, 0, block.size};
      for (int64_t point = 0; point < points_; ++point) {
        kernels_.multiply({.a = {x_points.data() + point * x_step, 1},
                           .a_step = width,
                           .b = dy_points.data() + point * dy_step,
                           .b_step = panel_width_,
                           .c = {sums.data() + point * sum_step, panel_width_},
                           .rows = channels.size,
                           .columns = kernels_.padded(columns),
                           .segments = {&segment, 1},
                           .accumulate = index > 0});
      }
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
  Direction direction_;
  const Shape& in_;
  const Shape& out_;
  int64_t pad_top_;
  int64_t pad_left_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tiles_;
  int64_t in_width_;  // the input channels, padded
  int64_t panel_width_;
  int64_t panels_;
  int64_t filter_step_;
};

}  // namespace

template <class T>
bool try_winograd(Direction direction, const Window& window, const Tensor& in, const Tensor& filter,
                  Tensor& out) {
  if (!has_winograd_shape(window, in.shape(), out.shape())) return false;
  const Winograd<T> method(direction, window, in.shape(), out.shape());
  return method.is_faster() && method.convolve(in.data<T>(), filter.data<T>(), out.data<T>());
}

template <class T>
bool try_winograd_filter_gradient(const Window& window, const Tensor& x, const Tensor& dy,
                                  Tensor& dfilter) {
  if (!has_winograd_shape(window, x.shape(), dy.shape())) return false;
  const Winograd<T> method(Direction::kForward, window, x.shape(), dy.shape());
  return method.is_faster() && method.filter_gradient(x.data<T>(), dy.data<T>(), dfilter.data<T>());
}

template bool try_winograd<float>(Direction, const Window&, const Tensor&, const Tensor&, Tensor&);
template bool try_winograd<double>(Direction, const Window&, const Tensor&, const Tensor&, Tensor&);
template bool try_winograd_filter_gradient<float>(const Window&, const Tensor&, const Tensor&,
                                                  Tensor&);
template bool try_winograd_filter_gradient<double>(const Window&, const Tensor&, const Tensor&,
                                                   Tensor&);

}  // namespace flowstone::products
