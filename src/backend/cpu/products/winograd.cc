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
  Winograd(Direction direction, const Window& window, const Tensor& in, const Tensor& filter,
           Tensor& out, const Epilogue& epilogue)
      : t_(direction, window, in.shape(), out.shape()),
        direction_(direction),
        in_(in.data<T>()),
        filter_(filter),
        out_(out.data<T>()),
        finish_(Finish<T>::of(epilogue)),
        filter_bytes_(t_.bytes_of_points(t_.ins, t_.out_vectors)),
        filter_step_(((round_up(t_.ins, 2) * t_.out_vectors) | 1) * t_.lanes),
        is_paired_(t_.out_vectors <= (tune[9] ? tune[9] - 1 : t_.products.most_paired)),
        is_by_taps_(tune[2] ? tune[2] == 1 : cost_by_taps() < cost_by_points()) {}

  bool is_faster() const {
    return t_.beats_direct_method(is_by_taps_ ? cost_by_taps() : cost_by_points());
  }

  // Returns the patches that it has left out.
  std::vector<Patch> run() {
    const int64_t threads = std::min<int64_t>(tasks_for(t_.work()), thread_count());
    const ThreadLimit limit(static_cast<int>(threads));
    if (is_by_taps_) {
      run_by_taps(threads);
    } else {
      run_by_points(threads);
    }
    return std::move(left_out_);
  }

 private:
  static constexpr int64_t kLine = 64 / sizeof(T);
  static constexpr int64_t kCacheBytes = WinogradTiling<T>::kCacheBytes;
  // A transformed filter is four times as large as the filter.
  static constexpr int64_t kMostKeptBytes = int64_t{4} << 20;
  static constexpr int64_t kMostTilesByTaps = 64;
  static constexpr int64_t kGroup = 4;  // tiles
  static constexpr int64_t kLargeBlock = 48;

  bool filter_is_far() const { return filter_bytes_ > kCacheBytes; }

  double cost_by_points() const {
    return static_cast<double>(round_up(t_.tiles, 4) + (filter_bytes_ > 8 * kCacheBytes   ? 48
                                                        : filter_bytes_ > kCacheBytes / 2 ? 8
                                                                                          : 3));
  }

  double cost_by_taps() const {
    const int64_t few = t_.products.few_tiles;
    const double transform = t_.size == 3 ? 1.2 : 2;
    return static_cast<double>(divide_up(t_.tiles, few)) * (static_cast<double>(few) + transform) +
           2;
  }

  // Calls visit(piece of the filter) for one vector of input and one of output channels.
  template <class Visit>
  void with_filter_piece(int64_t in_vector, int64_t out_vector, const Visit& visit) const {
    const int64_t row = in_vector * t_.lanes;
    const int64_t column = out_vector * t_.lanes;
    const int64_t rows = std::min(t_.lanes, t_.ins - row);
    const int64_t columns = std::min(t_.lanes, t_.outs - column);
    const int64_t tap_step = t_.ins * t_.outs;
    const T* filter = filter_.data<T>();
    const bool is_forward = direction_ == Direction::kForward;
    if (is_forward && columns == t_.lanes)
      return visit({filter + row * t_.outs + column, tap_step, t_.outs, rows});
    constexpr int64_t kSquare = kLine * kLine;
    alignas(64) T packed[25 * kSquare];
    const int64_t taps = t_.size * t_.size;
    for (int64_t tap = 0; tap < taps; ++tap) {
      T* to = packed + tap * kSquare;
      if (is_forward) {
        kernels_.pack(filter + tap * tap_step + row * t_.outs + column, t_.outs, 1, rows, columns,
                      to);
      } else {
        kernels_.pack(filter + (taps - 1 - tap) * tap_step + column * t_.ins + row, 1, t_.ins, rows,
                      columns, to);
      }
    }
    visit({packed, kSquare, t_.lanes, rows});
  }

  void write_outputs(Block<T> block, const Tiles& tiles, const Piece& vectors) {
    t_.transforms.to_output(block, tiles, t_.outputs(out_, vectors), finish_,
                            [&](const Patch& patch) {
                              const std::lock_guard lock(mutex_);
                              left_out_.push_back(patch);
                            });
  }

  // Few tiles would not repay writing the transformed filter to memory and reading it again.
  void run_by_taps(int64_t threads) {
    const int64_t few = t_.products.few_tiles;
    const int64_t groups = divide_up(t_.tiles, few);
    // Threads that share out a small filter would each transform all the tiles.
    const bool by_tiles = tune[3] ? tune[3] == 1 : 4 * t_.tiles >= t_.outs;
    const int64_t least_cuts = divide_up(t_.tiles, kMostTilesByTaps);
    const int64_t vector_cuts =
        std::min(t_.out_vectors, divide_up(threads, by_tiles ? groups : least_cuts));
    const int64_t cuts = std::min(groups, round_up(least_cuts, divide_up(threads, vector_cuts)));
    parallel_for(cuts * vector_cuts, [&](int64_t task) {
      const Piece some(groups, cuts, task / vector_cuts);
      const int64_t first = some.first * few;
      convolve_by_taps(t_.some_tiles(first, std::min(some.size * few, t_.tiles - first)),
                       Piece(t_.out_vectors, vector_cuts, task % vector_cuts));
    });
  }

  void convolve_by_taps(const Tiles& tiles, const Piece& vectors) {
    const Block<T> block = t_.block_for(tiles.count);
    const int64_t step = block.vector_step;
    const int64_t panels =
        divide_up(vectors.size, std::max<int64_t>(kCacheBytes / sizeof(T) / step, 1));
    const Workspace<T> room((t_.in_vectors + divide_up(vectors.size, panels)) * step);
    const Zeros<T> zeros(t_.side * t_.ins);
    T* const sums = room.data() + t_.in_vectors * step;
    t_.transforms.from_input(t_.inputs(in_, {t_.in_vectors, 1, 0}), tiles, zeros.data(),
                             placed(block, room.data()));
    for (int64_t index = 0; index < panels; ++index) {
      Piece panel(vectors.size, panels, index);
      panel.first += vectors.first;
      for (int64_t k = 0; k < t_.in_vectors; ++k) {
        for (int64_t v = 0; v < panel.size; ++v) {
          with_filter_piece(k, panel.first + v, [&](const FilterPiece<T>& piece) {
            t_.products.by_taps(room.data() + k * step, piece, sums + v * step, block.point_step,
                                tiles.count, k > 0);
          });
        }
      }
      write_outputs(placed(block, sums), tiles, panel);
    }
  }

  Tensor transformed_filter() const {
    // Large enough to be aligned.
    Tensor points(kDTypeOf<T>, {std::max<int64_t>(t_.points * filter_step_, 1024)});
    const int64_t grain = kTaskWork / 4 / (t_.points * t_.lanes * t_.lanes);
    parallel_ranges(t_.in_vectors * t_.out_vectors, grain, [&](int64_t first, int64_t last) {
      const bool is_forward = direction_ == Direction::kForward;
      for (int64_t i = first; i < last; ++i) {  // in the filter's own order
        const int64_t k = is_forward ? i / t_.out_vectors : i % t_.in_vectors;
        const int64_t v = is_forward ? i % t_.out_vectors : i / t_.in_vectors;
        T* to = points.data<T>() + (v * round_up(t_.ins, 2) + k * t_.lanes) * t_.lanes;
        with_filter_piece(k, v, [&](const FilterPiece<T>& piece) {
          t_.transforms.from_filter(piece, is_paired_, to, filter_step_);
        });
      }
    });
    return points;
  }

  void run_by_points(int64_t threads) {
    Tensor shared;
    if (filter_bytes_ <= kMostKeptBytes) {
      shared = filter_.form({kWinogradForm, static_cast<int64_t>(direction_), t_.size, t_.ins,
                             t_.outs, t_.lanes, sizeof(T), is_paired_},
                            [&] { return transformed_filter(); });
    }
    // Transforming a small filter again takes less than fetching it from another core.
    if (!shared && (filter_is_far() || tune[4] == 1)) shared = transformed_filter();
    const int64_t groups = divide_up(t_.tiles, kGroup);
    const int64_t vector_cuts =
        std::min(t_.out_vectors,
                 divide_up(threads, filter_is_far() ? divide_up(t_.tiles, kLargeBlock) : groups));
    const int64_t sharers = divide_up(threads, vector_cuts);
    const int64_t rounds = threads == 1 ? 1 : std::clamp<int64_t>(t_.tiles / (256 * sharers), 1, 4);
    const int64_t cuts = std::min(groups, sharers * rounds);
    parallel_for(cuts * vector_cuts, [&](int64_t task) {
      const Piece some(groups, cuts, task / vector_cuts);
      const int64_t first = some.first * kGroup;
      convolve_by_points(shared ? shared : transformed_filter(), first,
                         std::min(some.last() * kGroup, t_.tiles),
                         Piece(t_.out_vectors, vector_cuts, task % vector_cuts));
    });
  }

  // A filter that stays in cache beside a block allows small blocks. A larger one comes from afar
  // for every block, and should serve many tiles.
  int64_t block_tiles() const {
    if (tune[0]) return tune[0];  // TUNE
    if (filter_is_far()) return kLargeBlock;
    return filter_bytes_ <= kCacheBytes / 4 ? 12 : 18;
  }

  void convolve_by_points(const Tensor& filter, int64_t first, int64_t last, const Piece& vectors) {
    const int64_t most =
        round_up(divide_up(last - first, divide_up(last - first, block_tiles())), 2);
    const Block<T> block = t_.block_for(most);
    const Workspace<T> room(std::max(t_.in_vectors, vectors.size) * block.vector_step);
    const Zeros<T> zeros(t_.side * t_.ins);
    const Images<const T> inputs = t_.inputs(in_, {t_.in_vectors, 1, 0});
    const int64_t b_step = round_up(t_.ins, 2) * t_.lanes;
    PointProducts<T> p = {.a = placed(block, room.data() + block.point_step),
                          .b = {filter.data<T>() + vectors.first * b_step, b_step, filter_step_},
                          .points = t_.points,
                          .c = placed(block, room.data()),
                          .vectors = vectors.size,
                          .depth = t_.ins,
                          .is_paired = is_paired_};
    for (; first < last; first += most) {
      const Tiles tiles = t_.some_tiles(first, std::min(most, last - first));
      p.rows = tiles.count;
      p.ahead.clear();
      if (!filter_is_far()) {
        t_.look_ahead(in_, t_.in, first + most, most, p.ahead);
        for (const T* data : {static_cast<const T*>(out_), finish_.gate,
                              finish_.addend != out_ ? finish_.addend : nullptr})
          t_.look_ahead(data, t_.out, first, most, p.ahead);
      } else if (vectors.size == t_.out_vectors && tune[1] != 1) {
        p.ahead.push_back({p.b.data + filter_step_, filter_bytes_ - filter_bytes_ / t_.points});
      }
      t_.transforms.from_input(inputs, tiles, zeros.data(), p.a);
      t_.products.by_points(p);
      write_outputs(p.c, tiles, vectors);
    }
  }

  const TileKernels<T>& kernels_ = tile_kernels<T>();
  WinogradTiling<T> t_;
  Direction direction_;
  const T* in_;
  const Tensor& filter_;
  T* out_;
  Finish<T> finish_;
  int64_t filter_bytes_;  // once transformed
  int64_t filter_step_;
  bool is_paired_;
  bool is_by_taps_;
  std::mutex mutex_;
  std::vector<Patch> left_out_;
};

}  // namespace

template <class T>
bool try_winograd(Direction direction, const Window& window, const Tensor& in, const Tensor& filter,
                  Tensor& out, const Epilogue& epilogue) {
  if (!has_winograd_shape(window, in.shape(), out.shape())) return false;
  Winograd<T> method(direction, window, in, filter, out, epilogue);
  if (!method.is_faster()) return false;
  const std::vector<Patch> left_out = method.run();
  if (left_out.empty()) return true;

  Tensor sums(out.dtype(), out.shape());
  convolve_directly<T>(direction, window, in, filter, sums, {});
  const Finish<T> finish = Finish<T>::of(epilogue);
  const int64_t channels = out.dim(4);
  for (const Patch& patch : left_out) {
    const int64_t channel = patch.corner % channels;
    const int64_t count = std::min(tile_kernels<T>().lanes, channels - channel);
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
