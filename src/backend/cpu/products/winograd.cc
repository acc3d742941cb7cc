#include <mutex>
#include <vector>

#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/winograd_tiling.h"
#include "core/thread_pool.h"

namespace flowstone::products {
namespace {

// At each point, the channels of a block of tiles meet the filter in one matrix product. Blocks are
// transformed, multiplied and transformed back while they are in cache.
template <class T>
class Winograd {
 public:
  Winograd(const WinogradTiling<T>& tiling, Direction direction, const Tensor& in,
           const Tensor& filter, Tensor& out, const Epilogue& epilogue)
      : t_(tiling),
        direction_(direction),
        in_(in.data<T>()),
        filter_(filter),
        out_(out.data<T>()),
        finish_(Finish<T>::of(epilogue)),
        filter_bytes_(t_.bytes_of_points(t_.ins, t_.out_vectors)),
        is_paired_(t_.out_vectors <= t_.products.most_paired) {}

  // A few tiles wait for the transformed filter to arrive. A small one is taken to be kept.
  static int64_t cost_per_point(const WinogradTiling<T>& t) {
    const bool is_small = t.bytes_of_points(t.ins, t.out_vectors) <= kCacheBytes;
    return std::max<int64_t>(round_up(t.tiles, kGroup), 12) + (is_small ? 2 : 8);
  }

  // Returns the patches that it has left out. All ways give the same bits.
  std::vector<Patch> run() {
    const int64_t threads = std::min<int64_t>(tasks_for(t_.work()), thread_count());
    const ThreadLimit limit(static_cast<int>(threads));
    Tensor points;
    if (filter_bytes_ <= kMostKeptBytes) {
      points = filter_.form({kWinogradForm, static_cast<int64_t>(direction_), t_.tile, t_.size,
                             t_.ins, t_.outs, t_.lanes, sizeof(T)},
                            [&] { return transformed_filter(); });
    }
    if (points || !filter_is_far()) {
      share_out_tiles(points, threads);
    } else if (t_.bytes_of_points(t_.tiles, kStreamedColumns / t_.lanes) <= kCacheBytes) {
      const int64_t cuts = std::min(threads, t_.out_vectors);
      parallel_for(cuts, [&](int64_t task) { stream_filter({t_.out_vectors, cuts, task}); });
    } else {
      share_out_tiles(transformed_filter(), threads);
    }
    return std::move(left_out_);
  }

 private:
  static constexpr int64_t kLine = 64 / sizeof(T);
  static constexpr int64_t kCacheBytes = WinogradTiling<T>::kCacheBytes;
  // A transformed filter is up to four times as large as the filter.
  static constexpr int64_t kMostKeptBytes = int64_t{4} << 20;
  static constexpr int64_t kGroup = 4;  // tiles
  static constexpr int64_t kLargeBlock = 48;
  // Of a long sum, which is added up in parts: the transforms magnify its rounding errors.
  static constexpr int64_t kMostTerms = 32;
  static constexpr int64_t kStreamedColumns = 4 * kLine;

  bool filter_is_far() const { return filter_bytes_ > kCacheBytes; }

  // For so many input channels and vectors of output channels, as yet without memory.
  Block<const T> filter_block(int64_t rows, int64_t vectors) const {
    const int64_t even = round_up(rows, 2);
    return {nullptr, even * t_.lanes, ((even * vectors) | 1) * t_.lanes};
  }

  // One vector of input and one of output channels.
  void transform_piece(int64_t in_vector, int64_t out_vector, T* to, int64_t point_step) const {
    const int64_t row = in_vector * t_.lanes;
    const int64_t column = out_vector * t_.lanes;
    const int64_t rows = std::min(t_.lanes, t_.ins - row);
    const int64_t columns = std::min(t_.lanes, t_.outs - column);
    const int64_t tap_step = t_.ins * t_.outs;
    const T* filter = filter_.data<T>();
    const bool is_forward = direction_ == Direction::kForward;
    if (is_forward && columns == t_.lanes) {
      return t_.transforms.from_filter({filter + row * t_.outs + column, tap_step, t_.outs, rows},
                                       is_paired_, to, point_step);
    }
    constexpr int64_t kSquare = kLine * kLine;
    alignas(64) T packed[25 * kSquare];
    const int64_t taps = t_.size * t_.size;
    for (int64_t tap = 0; tap < taps; ++tap) {
      if (is_forward) {
        kernels_.pack(filter + tap * tap_step + row * t_.outs + column, t_.outs, 1, rows, columns,
                      packed + tap * kSquare);
      } else {
        kernels_.pack(filter + (taps - 1 - tap) * tap_step + column * t_.ins + row, 1, t_.ins, rows,
                      columns, packed + tap * kSquare);
      }
    }
    t_.transforms.from_filter({packed, kSquare, t_.lanes, rows}, is_paired_, to, point_step);
  }

  void write_outputs(Block<T> block, const Tiles& tiles, const Piece& vectors) {
    t_.transforms.to_output(block, tiles, t_.outputs(out_, vectors), finish_,
                            [&](const Patch& patch) {
                              const std::lock_guard lock(mutex_);
                              left_out_.push_back(patch);
                            });
  }

  // Few tiles would not repay writing a large transformed filter to memory and reading it again.
  // They form one block, and the filter is transformed piece by piece as it is used.
  void stream_filter(const Piece& vectors) {
    const int64_t depth_vectors = divide_up(kMostTerms, t_.lanes);
    const int64_t panel_vectors = kStreamedColumns / t_.lanes;
    const Tiles tiles = t_.some_tiles(0, t_.tiles);
    const Block<T> block = t_.block_for(tiles.count);
    const Block<const T> pieces = filter_block(depth_vectors * t_.lanes, panel_vectors);
    const Workspace<T> inputs(t_.in_vectors * block.vector_step);
    const Workspace<T> sums(panel_vectors * block.vector_step);
    const Workspace<T> weights(t_.points * pieces.point_step);
    const Zeros<T> zeros(t_.side * t_.ins);
    t_.transforms.from_input(t_.inputs(in_, {t_.in_vectors, 1, 0}), tiles, zeros.data(),
                             placed(block, inputs.data()));
    const int64_t panels = divide_up(vectors.size, panel_vectors);
    for (int64_t index = 0; index < panels; ++index) {
      Piece panel(vectors.size, panels, index);
      panel.first += vectors.first;
      for (int64_t first = 0; first < t_.in_vectors; first += depth_vectors) {
        const int64_t last = std::min(first + depth_vectors, t_.in_vectors);
        for (int64_t k = first; k < last; ++k) {
          for (int64_t v = 0; v < panel.size; ++v) {
            T* to = weights.data() + v * pieces.vector_step + (k - first) * t_.lanes * t_.lanes;
            transform_piece(k, panel.first + v, to, pieces.point_step);
          }
        }
        t_.products.by_points({.a = placed(block, inputs.data() + first * block.vector_step),
                               .b = placed<const T>(pieces, weights.data()),
                               .points = t_.points,
                               .c = placed(block, sums.data()),
                               .rows = tiles.count,
                               .vectors = panel.size,
                               .depth = std::min(last * t_.lanes, t_.ins) - first * t_.lanes,
                               .most_terms = kMostTerms,
                               .is_paired = is_paired_,
                               .is_first = first == 0,
                               .ahead = part_of_filter(last, last + depth_vectors, panel)});
      }
      write_outputs(placed(block, sums.data()), tiles, panel);
    }
  }

  // The vectors [first, last) of input channels, for this panel.
  Fetches part_of_filter(int64_t first, int64_t last, const Piece& panel) const {
    constexpr auto kSize = static_cast<int64_t>(sizeof(T));
    const int64_t row = first * t_.lanes;
    const int64_t rows = std::min(last * t_.lanes, t_.ins) - row;
    const int64_t column = panel.first * t_.lanes;
    const int64_t columns = std::min(panel.last() * t_.lanes, t_.outs) - column;
    Fetches fetches;
    for (int64_t tap = 0; tap < t_.size * t_.size && rows > 0; ++tap) {
      const T* weights = filter_.data<T>() + tap * t_.ins * t_.outs;
      fetches.push_back(
          direction_ == Direction::kForward
              ? Fetch{weights + row * t_.outs + column, columns * kSize, rows, t_.outs * kSize}
              : Fetch{weights + column * t_.ins + row, rows * kSize, columns, t_.ins * kSize});
    }
    return fetches;
  }

  Tensor transformed_filter() const {
    const Block<const T> block = filter_block(t_.ins, t_.out_vectors);
    // Large enough to be aligned.
    Tensor points(kDTypeOf<T>, {std::max<int64_t>(t_.points * block.point_step, 1024)});
    const int64_t grain = kTaskWork / 4 / (t_.points * t_.lanes * t_.lanes);
    parallel_ranges(t_.in_vectors * t_.out_vectors, grain, [&](int64_t first, int64_t last) {
      const bool is_forward = direction_ == Direction::kForward;
      for (int64_t i = first; i < last; ++i) {  // in the filter's own order
        const int64_t k = is_forward ? i / t_.out_vectors : i % t_.in_vectors;
        const int64_t v = is_forward ? i % t_.out_vectors : i / t_.in_vectors;
        transform_piece(k, v, points.data<T>() + v * block.vector_step + k * t_.lanes * t_.lanes,
                        block.point_step);
      }
    });
    return points;
  }

  // Without `points`, each task transforms the filter itself, which for a small one takes less than
  // fetching it from another core.
  void share_out_tiles(const Tensor& points, int64_t threads) {
    const int64_t groups = divide_up(t_.tiles, kGroup);
    // Where the filter outweighs the tiles, threads take a part of it each.
    const int64_t least_tiles = filter_is_far() ? kLargeBlock : std::max(kGroup, t_.outs / 4);
    const int64_t vector_cuts =
        std::min(t_.out_vectors, divide_up(threads, divide_up(t_.tiles, least_tiles)));
    const int64_t sharers = divide_up(threads, vector_cuts);
    // Smaller tasks balance better, but each may have to transform the filter.
    const int64_t task_tiles = filter_bytes_ <= kCacheBytes / 4 ? 256 : 1024;
    const int64_t rounds =
        threads == 1 ? 1 : std::clamp<int64_t>(t_.tiles / (task_tiles * sharers), 1, 4);
    const int64_t cuts = std::min(groups, sharers * rounds);
    parallel_for(cuts * vector_cuts, [&](int64_t task) {
      const Piece some(groups, cuts, task / vector_cuts);
      const Tensor own = points ? Tensor() : transformed_filter();
      convolve_tiles((points ? points : own).template data<T>(), some.first * kGroup,
                     std::min(some.last() * kGroup, t_.tiles),
                     Piece(t_.out_vectors, vector_cuts, task % vector_cuts));
    });
  }

  // A filter that stays in cache beside a block allows small blocks. A larger one comes from afar
  // for every block, and should serve many tiles.
  int64_t block_tiles() const {
    if (filter_is_far()) return kLargeBlock;
    return t_.size == 3 ? 16 : 12;
  }

  void convolve_tiles(const T* filter, int64_t first, int64_t last, const Piece& vectors) {
    constexpr auto kSize = static_cast<int64_t>(sizeof(T));
    const int64_t blocks = divide_up(last - first, block_tiles());
    const int64_t most = round_up(divide_up(last - first, blocks), 2);
    const Block<T> block = t_.block_for(most);
    const Workspace<T> room(std::max(t_.in_vectors, vectors.size) * block.vector_step);
    const Zeros<T> zeros(t_.side * t_.ins);
    const Images<const T> inputs = t_.inputs(in_, {t_.in_vectors, 1, 0});
    const Block<const T> weights = filter_block(t_.ins, t_.out_vectors);
    PointProducts<T> p = {
        .a = placed(block, room.data() + block.point_step),
        .b = placed(weights, filter + vectors.first * weights.vector_step),
        .points = t_.points,
        .c = placed(block, room.data()),
        .vectors = vectors.size,
        .depth = t_.ins,
        .most_terms = filter_is_far() || t_.ins > 2 * kMostTerms ? kMostTerms : t_.ins,
        .is_paired = is_paired_};
    for (; first < last; first += most) {
      const Tiles tiles = t_.some_tiles(first, std::min(most, last - first));
      p.rows = tiles.count;
      p.ahead.clear();
      if (!filter_is_far() && blocks > 1) {
        t_.look_ahead(in_, t_.in, first + most, most, p.ahead);
        for (const T* data : {static_cast<const T*>(out_), finish_.gate,
                              finish_.addend != out_ ? finish_.addend : nullptr})
          t_.look_ahead(data, t_.out, first, most, p.ahead);
      } else if (filter_is_far()) {
        p.ahead.push_back({p.b.data + weights.point_step,
                           vectors.size * weights.vector_step * kSize, t_.points - 1,
                           weights.point_step * kSize});
      }
      t_.transforms.from_input(inputs, tiles, zeros.data(), p.a);
      t_.products.by_points(p);
      write_outputs(p.c, tiles, vectors);
    }
  }

  const TileKernels<T>& kernels_ = tile_kernels<T>();
  const WinogradTiling<T>& t_;
  Direction direction_;
  const T* in_;
  const Tensor& filter_;
  T* out_;
  Finish<T> finish_;
  int64_t filter_bytes_;  // once transformed

  bool is_paired_;

  std::mutex mutex_;
  std::vector<Patch> left_out_;
};

}  // namespace

template <class T>
bool try_winograd(Direction direction, const Window& window, const Tensor& in, const Tensor& filter,
                  Tensor& out, const Epilogue& epilogue) {
  const auto tiling =
      best_tiling<T>(direction, window, in.shape(), out.shape(), 3, Winograd<T>::cost_per_point);
  if (!tiling) return false;
  const std::vector<Patch> left_out =
      Winograd<T>(*tiling, direction, in, filter, out, epilogue).run();
  if (left_out.empty()) return true;

  Tensor sums(out.dtype(), out.shape());
  convolve_directly<T>(direction, window, in, filter, sums, {});
  const Finish<T> finish = Finish<T>::of(epilogue);
  const int64_t channels = out.dim(4);
  for (const Patch& patch : left_out) {
    const int64_t channel = patch.corner % channels;
    const int64_t count = std::min(tiling->lanes, channels - channel);
    for (int64_t i = 0; i < patch.rows; ++i) {
      for (int64_t j = 0; j < patch.columns; ++j) {
        const int64_t at = patch.corner + (i * out.dim(3) + j) * channels;
        finish_rows(finish.at(at, channel), sums.data<T>() + at, 1, count, out.data<T>() + at);
      }
    }
  }
  return true;
}

template bool try_winograd<float>(Direction, const Window&, const Tensor&, const Tensor&, Tensor&,
                                  const Epilogue&);
template bool try_winograd<double>(Direction, const Window&, const Tensor&, const Tensor&, Tensor&,
                                   const Epilogue&);

}  // namespace flowstone::products
