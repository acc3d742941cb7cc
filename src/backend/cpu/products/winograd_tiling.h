#pragma once

#include <optional>

#include "backend/cpu/products/convolution.h"
#include "backend/cpu/products/winograd_kernels.h"

namespace flowstone::products {

// A convolution from the images `in` to the images `out`, cut into tiles of outputs.
template <class T>
struct WinogradTiling {
  // What a thread may count on of the second-level cache.
  static constexpr int64_t kCacheBytes = int64_t{640} << 10;

  WinogradTiling(Direction direction, const Window& window, const Shape& from, const Shape& to,
                 int64_t tile_side)
      : tile(tile_side),
        size(window.size[1]),
        side(tile + size - 1),
        points(side * side),
        transforms(winograd_transforms<T>(tile, size)),
        products(winograd_products<T>()),
        lanes(products.lanes),
        in(from),
        out(to),
        ins(in[4]),
        outs(out[4]),
        in_vectors(divide_up(ins, lanes)),
        out_vectors(divide_up(outs, lanes)),
        above(direction == Direction::kForward ? window.pad_before[1]
                                               : size - 1 - window.pad_before[1]),
        left_of(direction == Direction::kForward ? window.pad_before[2]
                                                 : size - 1 - window.pad_before[2]),
        down(divide_up(out[2], tile)),
        across(divide_up(out[3], tile)),
        tiles(out[0] * out[1] * down * across) {}

  // In multiply-adds of vectors. `per_point` is the cost of one point of all tiles, for one input
  // channel and one vector of output channels.
  double cost(int64_t per_point) const {
    constexpr double kTransformCost = 9;  // for a point and a vector of channels
    // A vector that the input channels do not fill is copied first.
    const int64_t vectors = in_vectors + out_vectors + (ins % lanes != 0 ? 1 : 0);
    return static_cast<double>(points) *
           (static_cast<double>(per_point) * static_cast<double>(ins * out_vectors) +
            kTransformCost * static_cast<double>(tiles * vectors));
  }

  // With a few output channels it has ways to fill its vectors, at so many lanes for each.
  double cost_of_direct_method(double lanes_per_channel) const {
    const int64_t taps =
        out[0] * out[1] * out[2] * out[3] * std::min(size, in[2]) * std::min(size, in[3]);

    const double fill =
        std::min(1.0, lanes_per_channel * static_cast<double>(outs) / static_cast<double>(lanes));
    return static_cast<double>(taps) * static_cast<double>(ins * out_vectors) * fill;
  }

  // In the units of tasks_for.
  double work() const {
    return static_cast<double>(tiles * points) * static_cast<double>((ins + 16) * (outs + 16));
  }

  int64_t bytes_of_points(int64_t rows, int64_t vectors) const {
    return points * rows * vectors * lanes * static_cast<int64_t>(sizeof(T));
  }
  // For so many tiles, as yet without memory. An odd number of vectors from point to point spreads
  // them over all sets of the cache. There is room for one point more than there are.
  Block<T> block_for(int64_t count) const {
    const int64_t step = ((count + kSpareTiles) | 1) * lanes;
    return {nullptr, (points + 1) * step, step};
  }

  Tiles some_tiles(int64_t first, int64_t count) const { return {down, across, first, count}; }
  Images<const T> inputs(const T* data, const Piece& vectors) const {
    return {data,  in[2],  in[3], ins, vectors.first * lanes, std::min(vectors.last() * lanes, ins),
            above, left_of};
  }
  template <class Element>
  Images<Element> outputs(Element* data, const Piece& vectors) const {
    return {
        data, out[2], out[3], outs, vectors.first * lanes, std::min(vectors.last() * lanes, outs)};
  }

  // About as much of `images` as `count` tiles cover, one line of tiles beyond tile `first`.
  // Nothing if they are small enough to be in cache.
  void look_ahead(const T* data, const Shape& images, int64_t first, int64_t count,
                  Fetches& fetches) const {
    constexpr auto kSize = static_cast<int64_t>(sizeof(T));
    const int64_t total = images.size();
    if (data == nullptr || total * kSize <= kCacheBytes / 2) return;
    const int64_t line = images[3] * images[4];
    const int64_t per_image = down * across;
    const int64_t image = images[2] * line;
    const auto start = [&](int64_t index) {
      const int64_t within = std::min(image, index % per_image * tile * line / across);
      return std::min(total, index / per_image * image + within + tile * line);
    };
    const int64_t begin = start(first);
    const int64_t end = start(first + count);
    if (begin < end) fetches.push_back({data + begin, (end - begin) * kSize});
  }

  int64_t tile;  // outputs along each axis
  int64_t size;  // of the filter
  int64_t side;  // of the square of points
  int64_t points;
  const WinogradTransforms<T>& transforms;
  const WinogradProducts<T>& products;
  int64_t lanes;
  const Shape& in;
  const Shape& out;
  int64_t ins;
  int64_t outs;
  int64_t in_vectors;
  int64_t out_vectors;
  int64_t above;
  int64_t left_of;
  int64_t down;
  int64_t across;
  int64_t tiles;
};

// The tiling that costs least, if it beats the direct method. The last two arguments are those of
// the costs.
template <class T>
std::optional<WinogradTiling<T>> best_tiling(Direction direction, const Window& window,
                                             const Shape& in, const Shape& out,
                                             double lanes_per_channel,
                                             int64_t (*per_point)(const WinogradTiling<T>&)) {
  const auto& size = window.size;
  if (size[0] != 1 || (size[1] != 3 && size[1] != 5) || size[2] != size[1] ||
      window.stride != Window().stride || window.dilation != Window().dilation ||
      window.pad_before[0] != 0 || in[1] != out[1])
    return std::nullopt;

  const WinogradTiling<T> large(direction, window, in, out, 4);
  const double cost = large.cost(per_point(large));
  const double direct_cost = large.cost_of_direct_method(lanes_per_channel);
  // Small tiles cost nearly half as much as the direct method, at best.
  if (size[1] == 3 && 2 * cost > direct_cost) {
    const WinogradTiling<T> small(direction, window, in, out, 2);
    if (small.cost(per_point(small)) < std::min(cost, direct_cost)) return small;
  }
  return cost < direct_cost ? std::optional(large) : std::nullopt;
}

template <class T>
Block<T> placed(Block<T> block, T* data) {
  block.data = data;
  return block;
}

// What pixels outside the images read as.
template <class T>
class Zeros : public Workspace<T> {
 public:
  explicit Zeros(int64_t count) : Workspace<T>(count) { std::fill_n(this->data(), count, T{0}); }
};

}  // namespace flowstone::products
