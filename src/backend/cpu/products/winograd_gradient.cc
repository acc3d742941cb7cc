#include <atomic>
#include <bit>

#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/winograd_tiling.h"
#include "core/thread_pool.h"

namespace flowstone::products {
namespace {

// These vectors of input and of output channels of the filter's gradient, summed over these tiles.
// Returns whether that is finite.
template <class T>
bool sum_over_tiles(const WinogradTiling<T>& t, const T* x, const T* dy, T* dfilter,
                    const Piece& range, const Piece& rows, const Piece& columns) {
  const Images<const T> inputs = t.inputs(x, rows);
  const Images<const T> outputs = t.outputs(dy, columns);
  const int64_t most = t.size == 3 ? 32 : 16;
  const int64_t channels = inputs.last_channel - inputs.first_channel;
  const Block<T> block = t.block_for(most);
  const Block<T> block_of_sums = t.block_for(rows.size * t.lanes);
  const Workspace<T> x_points(rows.size * block.vector_step);
  const Workspace<T> dy_points(columns.size * block.vector_step);
  const Workspace<T> sums(columns.size * block_of_sums.vector_step);
  const Zeros<T> zeros(t.side * std::max(t.ins, t.outs));
  PointProducts<T> p = {.a = placed(block, x_points.data()),
                        .b = {dy_points.data(), block.vector_step, block.point_step},
                        .points = t.points,
                        .c = placed(block_of_sums, sums.data()),
                        .rows = channels,
                        .vectors = columns.size};
  for (int64_t first = range.first; first < range.last(); first += most, p.is_first = false) {
    const Tiles tiles = t.some_tiles(first, std::min(most, range.last() - first));
    t.transforms.from_input(inputs, tiles, zeros.data(), p.a);
    t.transforms.from_output(outputs, tiles, zeros.data(), placed(block, dy_points.data()));
    p.depth = tiles.count;
    p.is_last = first + most >= range.last();
    p.ahead.clear();
    if (rows.size == t.in_vectors) t.look_ahead(x, t.in, first + most, most, p.ahead);
    if (columns.size == t.out_vectors) t.look_ahead(dy, t.out, first + most, most, p.ahead);
    t.products.over_tiles(p);
  }
  return t.transforms.to_filter(p.c, channels, outputs.last_channel - outputs.first_channel,
                                dfilter + inputs.first_channel * t.outs + outputs.first_channel,
                                t.outs, t.ins * t.outs);
}

// The kernels take eight input channels at a time, or so.
template <class T>
int64_t cost_per_point(const WinogradTiling<T>& t) {
  return (t.tiles + 12) * round_up(t.ins, t.out_vectors == 1 ? t.lanes : 8) / t.ins;
}

// Parts of the sum, whose number follows from the shape alone. Each pays a filter transform.
template <class T>
int64_t parts_of_sum(const WinogradTiling<T>& t) {
  const int64_t least = t.tiles >= std::max<int64_t>(64, 4 * t.ins) ? 2 : 1;
  return static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::clamp<int64_t>(t.tiles / std::max<int64_t>(256, 4 * t.ins), least, 32)));
}

}  // namespace

template <class T>
bool try_winograd_filter_gradient(const Window& window, const Tensor& x, const Tensor& dy,
                                  Tensor& dfilter) {
  const auto tiling =
      best_tiling<T>(Direction::kForward, window, x.shape(), dy.shape(), 1.3, cost_per_point<T>);
  if (!tiling) return false;
  const WinogradTiling<T>& t = *tiling;
  const int64_t parts = parts_of_sum(t);
  const int64_t threads = std::min<int64_t>(tasks_for(t.work()), thread_count());
  // A task's sums stay in cache. Each cut of one side repeats the transforms of the other.
  int64_t row_cuts = 1;
  int64_t column_cuts = 1;
  while (true) {
    const int64_t rows = divide_up(t.in_vectors, row_cuts);
    const int64_t columns = divide_up(t.out_vectors, column_cuts);
    const bool fits = t.bytes_of_points(rows * t.lanes, columns) <= t.kCacheBytes;
    if (rows * columns == 1 || (fits && parts * row_cuts * column_cuts >= threads)) break;
    ++(rows >= columns ? row_cuts : column_cuts);
  }
  const int64_t cuts = row_cuts * column_cuts;
  const Workspace<T> partial(parts > 1 ? parts * dfilter.size() : 0);
  T* const sums = parts > 1 ? partial.data() : dfilter.data<T>();
  std::atomic<bool> is_finite = true;
  const ThreadLimit limit(static_cast<int>(threads));
  parallel_for(parts * cuts, [&](int64_t task) {
    const int64_t part = task / cuts;
    if (!sum_over_tiles(t, x.data<T>(), dy.data<T>(), sums + part * dfilter.size(),
                        Piece(t.tiles, parts, part),
                        Piece(t.in_vectors, row_cuts, task % cuts / column_cuts),
                        Piece(t.out_vectors, column_cuts, task % column_cuts))) {
      is_finite = false;
    }
  });
  if (parts > 1) sum_parts(sums, parts, dfilter.size(), dfilter.data<T>());
  return is_finite;
}

template bool try_winograd_filter_gradient<float>(const Window&, const Tensor&, const Tensor&,
                                                  Tensor&);
template bool try_winograd_filter_gradient<double>(const Window&, const Tensor&, const Tensor&,
                                                   Tensor&);

}  // namespace flowstone::products
