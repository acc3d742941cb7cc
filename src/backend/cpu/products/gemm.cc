#include "backend/cpu/products/gemm.h"

#include <bit>
#include <limits>
#include <utility>

#include "backend/cpu/products/skinny.h"
#include "core/thread_pool.h"

namespace flowstone::products {
namespace {

// A task's part of C and a block of its rows of A stay in the second-level cache.
constexpr int64_t kMostTaskRows = 256;
constexpr int64_t kTaskOutputBytes = int64_t{384} << 10;
// For fewer rows than this, copying a panel of B costs more than it saves.
constexpr int64_t kFewRows = 9;
constexpr int64_t kMostPanelBytes = int64_t{32} << 10;
constexpr int64_t kMostCachedBytes = int64_t{16} << 20;
// Packed weights are kept only where that repays their memory. Packing costs about as much as three
// rows do, or twice that with a transposition. It matters little beside fetching a large B, and a
// small one is packed as fast as it is looked up.
constexpr int64_t kMostRowsToKeep = 64;
constexpr int64_t kLeastKeptBytes = int64_t{8} << 10;
constexpr int64_t kMostKeptBytes = int64_t{2} << 20;

// Part of a product: these rows and panels, summed over this range of the inner axis into `c`.
template <class T>
struct Block {
  Piece rows;
  Piece panels;
  Piece depth;
  T* c;
  bool finishes;  // if so, the last step stores into the result, wherever `c` is
};

// A panel of B rests in the first-level cache while the rows of A stream by, so A is not copied.
template <class T>
class Panels {
 public:
  explicit Panels(const Gemm<T>& g) : g_(g), b_is_small_(b_bytes() <= 4 * kMostPanelBytes) {
    const bool has_few_rows = g.rows_for_method() < kFewRows && g.b_column_step == 1;
    // A narrower tile is tall enough to take all rows, so that B is read only once.
    if (has_few_rows && g.rows > kernels_.packing_rows && width_ == 4 * kernels_.lanes)
      width_ -= kernels_.lanes;
    count_ = g.columns <= width_ ? 1 : divide_up(g.columns, width_);
    // Reading B from memory and by panels, the processor can follow only so many rows at once.
    if (has_few_rows && b_bytes() > kMostCachedBytes && count_ > 1) step_depth_ = 32;
    if (g.weights != nullptr && !has_few_rows && is_worth_keeping()) {
      kept_ =
          g.weights->form({kFormTag, kSize, width_, g.depth, g.columns, g.b_step, g.b_column_step},
                          [&] { return pack_all(); });
    }
  }

  int64_t width() const { return width_; }
  int64_t count() const { return count_; }
  bool packs_b() const { return !kept_; }
  int64_t step_depth() const { return step_depth_; }

  void multiply(const Block<T>& block) const {
    alignas(64) T packed[kMostPanelBytes / kSize];
    const int64_t steps =
        block.depth.size <= step_depth_ ? 1 : divide_up(block.depth.size, step_depth_);
    const auto depth_of = [&](int64_t step) {
      Piece depth(block.depth.size, steps, step);
      depth.first += block.depth.first;
      return depth;
    };
    // A transposed A takes a cache line for each step of a tile. Many panels repay turning it.
    const bool turn_a = g_.a.offsets == nullptr && g_.a_step > 1 &&
                        block.rows.size >= 2 * kFewRows &&
                        block.panels.size * width_ >= 8 * kernels_.lanes;
    const Workspace<T> turned(turn_a ? block.rows.size * step_depth_ : 0);
    Segments segments;
    for (int64_t step = 0; step < steps; ++step) {
      const Piece depth = depth_of(step);
      Rows<const T> a = g_.a.from(block.rows.first);
      if (turn_a) {
        kernels_.pack(a.data + depth.first * g_.a_step, 1, g_.a_step, block.rows.size, depth.size,
                      turned.data());
        a = {turned.data(), kernels_.padded(depth.size)};
      }
      for (int64_t panel = block.panels.first; panel < block.panels.last(); ++panel) {
        const int64_t column = panel * width_;
        const int64_t offset = block.rows.first * g_.columns + column;
        PanelProduct<T> p = {.a = a,
                             .a_step = turn_a ? 1 : g_.a_step,
                             .c = {block.c + offset, g_.columns},
                             .rows = block.rows.size,
                             .columns = columns_of(panel),
                             .accumulate = step > 0};
        Finish<T> finish = g_.finish.at(offset, column);
        if (block.finishes && step + 1 == steps) {
          p.earlier = std::exchange(p.c.data, g_.c + offset);
          if (!finish.is_empty()) p.finish = &finish;
        }
        segments.clear();
        if (g_.inner_axis != nullptr) {
          (*g_.inner_axis)(depth.first, depth.size, segments);
        } else {
          segments.push_back({turn_a ? 0 : depth.first * g_.a_step, 0, depth.size});
        }
        p.segments = segments;
        provide_b(depth, panel, packed, p, finish);
        for (Segment& segment : segments) segment.b *= p.b_step;
        if (!b_is_small_ && !kept_ && block.rows.size >= kFewRows) {
          if (panel + 1 < block.panels.last()) {
            announce(depth, panel + 1, p);
          } else if (step + 1 < steps) {
            announce(depth_of(step + 1), block.panels.first, p);
          }
        }
        if (step + 1 < steps)
          p.later = share_of_a(block.rows, depth_of(step + 1), block.panels.last() - 1 - panel);
        kernels_.multiply(p);
      }
    }
  }

 private:
  static constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  static constexpr int64_t kFormTag = 0x67656D6D;

  int64_t b_bytes() const { return g_.depth * g_.columns * kSize; }
  int64_t columns_of(int64_t panel) const { return std::min(width_, g_.columns - panel * width_); }
  int64_t width_of(int64_t panel) const { return kernels_.padded(columns_of(panel)); }
  const T* corner(int64_t k, int64_t panel) const {
    return g_.b + k * g_.b_step + panel * width_ * g_.b_column_step;
  }
  int64_t kept_offset(int64_t k, int64_t panel) const {
    return panel * width_ * g_.depth + k * width_of(panel);
  }

  bool is_worth_keeping() const {
    const bool is_transposed = g_.b_column_step != 1;
    const int64_t padded = kernels_.padded(g_.columns);
    const bool is_packed_already = !is_transposed && count_ == 1 && g_.b_step == padded;
    return !is_packed_already && g_.rows <= kMostRowsToKeep * (is_transposed ? 2 : 1) &&
           b_bytes() >= kLeastKeptBytes && b_bytes() <= kMostKeptBytes && padded <= 2 * g_.columns;
  }

  Tensor pack_all() const {
    Tensor all(kDTypeOf<T>, {g_.depth, kernels_.padded(g_.columns)});
    parallel_ranges(count_, kTaskWork / 8 / (g_.depth * width_), [&](int64_t first, int64_t last) {
      for (int64_t panel = first; panel < last; ++panel) {
        kernels_.pack(corner(0, panel), g_.b_step, g_.b_column_step, g_.depth, columns_of(panel),
                      all.data<T>() + kept_offset(0, panel));
      }
    });
    return all;
  }

  // It may compute the first rows, and then leaves `p` and its `finish` with the rest.
  void provide_b(const Piece& depth, int64_t panel, T* room, PanelProduct<T>& p,
                 Finish<T>& finish) const {
    p.b_step = width_of(panel);
    if (kept_) {
      p.b = kept_.data<T>() + kept_offset(depth.first, panel);
    } else if (g_.b_column_step == 1 && p.b_step == p.columns &&
               (p.rows < kFewRows || g_.b_step == p.b_step)) {
      p.b = corner(depth.first, panel);
      p.b_step = g_.b_step;
    } else if (g_.b_column_step == 1 && p.columns == kernels_.panel_width &&
               g_.inner_axis == nullptr) {
      p.b = corner(depth.first, panel);
      p.b_step = g_.b_step;
      kernels_.multiply_and_pack(p, room);
      const int64_t done = kernels_.packing_rows;
      p.a = p.a.from(done);
      p.b = room;
      p.b_step = p.columns;
      p.c = p.c.from(done);
      p.rows -= done;
      if (p.earlier != nullptr) p.earlier += done * g_.columns;
      finish = finish.at(done * g_.columns, 0);
    } else {
      kernels_.pack(corner(depth.first, panel), g_.b_step, g_.b_column_step, depth.size, p.columns,
                    room);
      p.b = room;
    }
  }

  // What a panel fetches of the next step's A, if `left` more come after it.
  Upcoming share_of_a(const Piece& rows, const Piece& depth, int64_t left) const {
    if (g_.a.offsets != nullptr || g_.inner_axis != nullptr) return {};
    const int64_t first = left * depth.size;
    if (first >= rows.size) return {};
    const int64_t count = std::min(depth.size, rows.size - first);
    const T* start = g_.a[rows.first + first] + depth.first * g_.a_step;
    if (g_.a_step == 1) return {start, count, depth.size * kSize, g_.a.stride * kSize};
    return {start, depth.size, count * kSize, g_.a_step * kSize};
  }

  // Has `p` fetch the part of B that comes after it.
  void announce(const Piece& depth, int64_t panel, PanelProduct<T>& p) const {
    const int64_t columns = columns_of(panel);
    if (g_.b_column_step == 1) {
      p.upcoming = {corner(depth.first, panel), depth.size, columns * kSize, g_.b_step * kSize};
    } else {
      p.upcoming = {corner(depth.first, panel), columns, depth.size * kSize,
                    g_.b_column_step * kSize};
    }
  }

  const Gemm<T>& g_;
  const TileKernels<T>& kernels_ = tile_kernels<T>();
  int64_t width_ = kernels_.panel_width;
  int64_t count_;
  bool b_is_small_;
  int64_t step_depth_ = kernels_.block_depth;  // of the sums that are made in registers
  Tensor kept_;                                // all of B, panel after panel
};

// A small result of long sums is computed in parts. Their number follows from the shape alone.
template <class T>
int64_t parts_of_sum(const Gemm<T>& g) {
  if (g.a_step == 1 && g.inner_axis == nullptr && g.rows_for_method() >= kManyRows) return 1;
  // The parts take at most a quarter of the memory that the operands do.
  const int64_t least_depth = std::max<int64_t>(512, 4 * g.rows * g.columns / (g.rows + g.columns));
  if (g.depth < 2 * least_depth) return 1;
  return static_cast<int64_t>(std::bit_floor(std::min<uint64_t>(g.depth / least_depth, 64)));
}

struct Cuts {
  int64_t rows;
  int64_t panels;
};

// The cuts that keep a task's data in the second-level cache.
template <class T>
Cuts least_cuts(const Gemm<T>& g, const TileKernels<T>& kernels, int64_t panels) {
  // An outer product only writes, which goes fastest along a few rows at a time.
  const bool is_outer = g.depth < kFewRows && panels > 2;
  // Rows that lie whole pages apart compete for a few of the cache's sets.
  const bool is_crowded = g.columns * sizeof(T) % 4096 == 0;
  const int64_t rows = divide_up(g.rows, is_outer     ? 24
                                         : is_crowded ? kMostTaskRows / 2
                                                      : kMostTaskRows);
  // C is written only once by a shallow product, and need not be kept.
  if (g.depth <= kernels.block_depth) return {rows, 1};
  const int64_t panel_bytes =
      divide_up(g.rows, rows) * kernels.panel_width * static_cast<int64_t>(sizeof(T));
  return {rows, divide_up(panels * panel_bytes, kTaskOutputBytes)};
}

// The cuts into about `wanted` tasks for each of the sum's parts with which the last thread is
// expected to end first. Cuts between rows repeat the packing of B, and the others the reading of
// A.
template <class T>
Cuts best_cuts(const Gemm<T>& g, const Panels<T>& method, Cuts least, int64_t parts,
               int64_t wanted) {
  const TileKernels<T>& kernels = tile_kernels<T>();
  const int64_t threads = std::min<int64_t>(wanted, thread_count());
  // What fetching an operand costs, as so many more rows and columns.
  const int64_t more_rows = method.packs_b() ? 14 : 4;
  const int64_t more_columns = kernels.lanes * (g.a_step == 1 ? 1 : 2) / 2;
  // Threads fight over cache lines that a cut between panels goes through.
  const int64_t shared_columns = g.columns % kernels.lanes != 0 ? kernels.lanes : 0;
  const int64_t most = std::max(divide_up(wanted, parts), least.rows * least.panels + threads - 1);
  Cuts best = least;
  double shortest = std::numeric_limits<double>::infinity();
  for (int64_t panels = least.panels; panels <= std::min(method.count(), most / least.rows);
       ++panels) {
    const int64_t columns =
        std::min(divide_up(method.count(), panels) * method.width(), kernels.padded(g.columns)) +
        (panels > 1 ? shared_columns : 0);
    const int64_t most_rows =
        std::min(most / panels, std::max(least.rows, g.rows / (kFewRows - 1)));
    for (int64_t rows = least.rows; rows <= most_rows; ++rows) {
      const int64_t turns = divide_up(parts * rows * panels, threads);
      const int64_t task = (divide_up(g.rows, rows) + more_rows) * (columns + more_columns);
      // Threads do not keep pace, and the one that is late has a fraction of a task left.
      const double time = static_cast<double>(task) * (static_cast<double>(turns) + 0.1);
      if (time >= shortest) continue;
      shortest = time;
      best = {rows, panels};
    }
  }
  return best;
}

}  // namespace

int64_t tasks_for(double work) {
  const int threads = work < 2 * kTaskWork ? 1 : thread_count();
  if (threads == 1) return 1;
  if (work < static_cast<double>(threads * kTaskWork))
    return static_cast<int64_t>(work / kTaskWork);
  // Smaller tasks balance better, but each one packs its own panels.
  return threads * static_cast<int64_t>(std::clamp(work / (64.0 * kTaskWork * threads), 1.0, 4.0));
}

template <class T>
void sum_parts(const T* from, int64_t parts, int64_t count, T* sum) {
  const TileKernels<T>& kernels = tile_kernels<T>();
  parallel_ranges(count, kTaskWork / 8 / parts, [&](int64_t first, int64_t last) {
    kernels.sum_parts(from + first, count, parts, last - first, sum + first);
  });
}

template <class T>
void gemm(const Gemm<T>& g) {
  if (try_skinny(g)) return;
  const TileKernels<T>& kernels = tile_kernels<T>();
  const Panels<T> method(g);
  const int64_t panels = method.count();
  const int64_t parts = parts_of_sum(g);
  // With few rows, the time goes into reading B.
  const int64_t wanted =
      tasks_for(static_cast<double>(std::max(g.rows, kFewRows)) *
                static_cast<double>(kernels.padded(g.columns)) * static_cast<double>(g.depth + 8));
  if (wanted == 1 && g.depth <= method.step_depth() && g.rows <= kMostTaskRows &&
      (g.depth >= kFewRows || panels <= 2)) {
    return method.multiply({{g.rows, 1, 0}, {panels, 1, 0}, {g.depth, 1, 0}, g.c, true});
  }
  Cuts cuts = least_cuts(g, kernels, panels);
  if (wanted > 1) cuts = best_cuts(g, method, cuts, parts, wanted);
  const int64_t tasks = parts * cuts.rows * cuts.panels;
  const int64_t size = g.rows * g.columns;
  const bool is_apart = parts > 1 || (g.finish.reads(g.c) && g.depth > method.step_depth());
  const Workspace<T> partial(is_apart ? parts * size : 0);
  const auto run = [&](int64_t task) {
    const int64_t part = task / (cuts.rows * cuts.panels);
    method.multiply({Piece(g.rows, cuts.rows, task / cuts.panels % cuts.rows),
                     Piece(panels, cuts.panels, task % cuts.panels), Piece(g.depth, parts, part),
                     is_apart ? partial.data() + part * size : g.c, parts == 1});
  };
  if (wanted > 1) {
    parallel_for(tasks, run);
  } else {
    for (int64_t task = 0; task < tasks; ++task) run(task);
  }
  if (parts > 1) {
    finish_after(g, [&](T* c) { sum_parts(partial.data(), parts, size, c); });
  }
}

template void gemm(const Gemm<float>&);
template void gemm(const Gemm<double>&);
template void sum_parts(const float*, int64_t, int64_t, float*);
template void sum_parts(const double*, int64_t, int64_t, double*);

}  // namespace flowstone::products
