#include "backend/cpu/products/gemm.h"

#include <bit>

#include "core/thread_pool.h"

namespace flowstone::products {
namespace {

// A task's part of C and a block of its rows of A stay in the second-level cache.
constexpr int64_t kMostTaskRows = 512;
constexpr int64_t kTaskOutputBytes = int64_t{384} << 10;
// For fewer rows than this, copying a panel of B costs more than it saves.
constexpr int64_t kFewRows = 9;
constexpr int64_t kMostPanelBytes = int64_t{32} << 10;

// Part of a product: these rows and panels, summed over this range of the inner axis into `c`.
template <class T>
struct Block {
  Piece rows;
  Piece panels;
  Piece depth;
  T* c;
  bool finishes;
};

template <class T>
int64_t rows_for_method(const Gemm<T>& g) {
  return g.as_many_rows ? std::max(g.rows, kManyRows) : g.rows;
}

// The depth of the sums that are made in registers.
template <class T>
int64_t step_depth(const Gemm<T>& g, const TileKernels<T>& kernels, bool b_is_small) {
  // Reading B in place and by panels, the processor can follow only so many rows at once.
  return rows_for_method(g) < kFewRows && g.b_column_step == 1 && !b_is_small &&
                 g.columns > kernels.panel_width
             ? 32
             : kernels.block_depth;
}

template <class T>
bool has_small_b(const Gemm<T>& g) {
  return g.depth * g.columns * static_cast<int64_t>(sizeof(T)) <= 4 * kMostPanelBytes;
}

// For methods that cannot finish as they go: `compute` gets the place for the plain sums.
template <class T, class Compute>
void finish_after(const Gemm<T>& g, Compute compute) {
  const bool is_read = g.finish.reads(g.c);
  const Workspace<T> apart(is_read ? g.rows * g.columns : 0);
  T* sums = is_read ? apart.data() : g.c;
  compute(sums);
  if (!g.finish.is_empty()) finish_rows(g.finish, sums, g.rows, g.columns, g.c);
}

template <class T>
const T* corner_of_b(const Gemm<T>& g, const TileKernels<T>& kernels, int64_t k, int64_t panel) {
  return g.b + k * g.b_step + panel * kernels.panel_width * g.b_column_step;
}

template <class T>
Upcoming panel_of_b(const Gemm<T>& g, const TileKernels<T>& kernels, const Piece& depth,
                    int64_t first, int64_t panel) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  const T* corner = corner_of_b(g, kernels, first + depth.first, panel);
  const int64_t columns = kernels.columns_of(panel, g.columns);
  if (g.b_column_step == 1) return {corner, depth.size, columns * kSize, g.b_step * kSize};
  return {corner, columns, depth.size * kSize, g.b_column_step * kSize};
}

// A panel of B rests in the first-level cache while the rows of A stream by, so A is not copied.
template <class T>
void multiply_block(const Gemm<T>& g, const TileKernels<T>& kernels, const Block<T>& block) {
  alignas(64) T packed[kMostPanelBytes / sizeof(T)];
  const bool b_is_small = has_small_b(g);
  const int64_t most_depth = step_depth(g, kernels, b_is_small);
  const int64_t steps = divide_up(block.depth.size, most_depth);
  // A transposed A takes a cache line for each step of a tile. Many panels repay turning it.
  const bool turn_a = g.a.offsets == nullptr && g.a_step > 1 && block.rows.size >= 2 * kFewRows &&
                      block.panels.size * kernels.panel_width >= 12 * kernels.lanes;
  const Workspace<T> turned(turn_a ? block.rows.size * most_depth : 0);
  Segments segments;
  for (int64_t step = 0; step < steps; ++step) {
    const Piece depth(block.depth.size, steps, step);
    const int64_t k = block.depth.first + depth.first;
    Rows<const T> a = g.a.from(block.rows.first);
    if (turn_a) {
      kernels.pack(a.data + k * g.a_step, 1, g.a_step, block.rows.size, depth.size, turned.data());
      a = {turned.data(), kernels.padded(depth.size)};
    }
    for (int64_t panel = block.panels.first; panel < block.panels.last(); ++panel) {
      PanelProduct<T> p = {
          .a = a,
          .a_step = turn_a ? 1 : g.a_step,
          .b = corner_of_b(g, kernels, k, panel),
          .b_step = g.b_step,
          .c = {block.c + block.rows.first * g.columns + panel * kernels.panel_width, g.columns},
          .rows = block.rows.size,
          .columns = kernels.columns_of(panel, g.columns),
          .accumulate = step > 0};
      const Finish<T> finish = g.finish.at(p.c.data - block.c, panel * kernels.panel_width);
      if (block.finishes && step + 1 == steps) p.finish = &finish;
      const int64_t width = kernels.padded(p.columns);
      const bool in_place =
          g.b_column_step == 1 && width == p.columns && (p.rows < kFewRows || g.b_step == width);
      if (!in_place) {
        kernels.pack(p.b, g.b_step, g.b_column_step, depth.size, p.columns, packed);
        p.b = packed;
        p.b_step = width;
      }
      if (!b_is_small && p.rows >= kFewRows) {
        if (panel + 1 < block.panels.last()) {
          p.upcoming = panel_of_b(g, kernels, depth, block.depth.first, panel + 1);
        } else if (step + 1 < steps) {
          p.upcoming = panel_of_b(g, kernels, Piece(block.depth.size, steps, step + 1),
                                  block.depth.first, block.panels.first);
        }
      }
      segments.clear();
      if (g.inner_axis != nullptr) {
        (*g.inner_axis)(k, depth.size, segments);
        for (Segment& segment : segments) segment.b *= p.b_step;
      } else {
        segments.push_back({turn_a ? 0 : k * g.a_step, 0, depth.size});
      }
      p.segments = segments;
      kernels.multiply(p);
    }
  }
}

// A small result of long sums is computed in parts. Their number follows from the shape alone.
template <class T>
int64_t parts_of_sum(const Gemm<T>& g) {
  if (g.a_step == 1 && g.inner_axis == nullptr && rows_for_method(g) >= kManyRows) return 1;
  const int64_t least_depth = std::max({int64_t{512}, 4 * g.rows, 4 * g.columns});
  if (g.depth < 2 * least_depth) return 1;
  return static_cast<int64_t>(std::bit_floor(std::min<uint64_t>(g.depth / least_depth, 64)));
}

// Bounds the rounding error of a long sum, whose parts are then added.
constexpr int64_t kMostDotDepth = 8192;

// `p` has no segments yet, and its results lie together without gaps.
template <class T>
void multiply_by_dots(const DotProducts<T>& p, int64_t depth) {
  const TileKernels<T>& kernels = tile_kernels<T>();
  const int64_t parts = divide_up(depth, kMostDotDepth);
  const int64_t size = p.rows * p.columns;
  const Workspace<T> partial(parts > 1 ? parts * size : 0);
  const int64_t grain = kTaskWork / (divide_up(depth, parts) * (8 + p.columns));
  parallel_ranges(parts * p.rows, grain, [&](int64_t first, int64_t last) {
    for (int64_t part = first / p.rows; first < last; ++part) {
      const Piece range(depth, parts, part);
      const Segment segment = {range.first, range.first, range.size};
      const int64_t row = first - part * p.rows;
      DotProducts<T> some = p;
      if (parts > 1) some.c.data = partial.data() + part * size;
      some.a = p.a.from(row);
      some.c = some.c.from(row);
      some.rows = std::min(last - first, p.rows - row);
      some.segments = {&segment, 1};
      kernels.dots(some);
      first += some.rows;
    }
  });
  if (parts > 1) sum_parts(partial.data(), parts, size, p.c.data);
}

// For products where vectors along the columns would be nearly empty, or B would be transposed for
// only a few uses.
template <class T>
bool try_skinny(const Gemm<T>& g) {
  if (g.a.offsets != nullptr || g.inner_axis != nullptr || g.depth < 16) return false;
  const TileKernels<T>& kernels = tile_kernels<T>();
  const bool has_few_columns = kernels.prefers_dots(g.columns, 1, g.depth);
  if (g.a_step == 1 && g.b_step == 1 && has_few_columns) {
    finish_after(g, [&](T* c) {
      multiply_by_dots<T>({g.a, g.b, g.b_column_step, {c, g.columns}, 1, g.rows, g.columns},
                          g.depth);
    });
  } else if (g.a_step == 1 && g.b_step == 1 &&
             kernels.prefers_dots(rows_for_method(g), 1, g.depth)) {
    finish_after(g, [&](T* c) {
      multiply_by_dots<T>(
          {{g.b, g.b_column_step}, g.a.data, g.a.stride, {c, 1}, g.columns, g.columns, g.rows},
          g.depth);
    });
  } else if (g.a_step == 1 && has_few_columns && rows_for_method(g) >= kManyRows) {
    const int64_t stride = kernels.padded(g.depth);
    const Workspace<T> columns(g.columns * stride);
    kernels.pack(g.b, 1, g.b_step, g.columns, g.depth, columns.data());
    finish_after(g, [&](T* c) {
      multiply_by_dots<T>({g.a, columns.data(), stride, {c, g.columns}, 1, g.rows, g.columns},
                          g.depth);
    });
  } else if (g.columns == 1 && g.rows > 1 && g.a.stride == 1) {
    finish_after(g, [&](T* c) {
      gemm<T>({{g.b}, g.b_step, g.a.data, g.a_step, 1, c, 1, g.rows, g.depth});
    });
  } else {
    return false;
  }
  return true;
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
  const int64_t panels = kernels.panels(g.columns);
  const int64_t parts = parts_of_sum(g);
  // With few rows, the time goes into reading B.
  const int64_t wanted =
      tasks_for(static_cast<double>(std::max(g.rows, kFewRows)) *
                static_cast<double>(kernels.padded(g.columns)) * static_cast<double>(g.depth + 8));
  // An outer product only writes, which goes fastest along a few rows at a time.
  const bool is_outer = g.depth < kFewRows && panels > 2;
  int64_t row_cuts = divide_up(g.rows, is_outer ? 24 : kMostTaskRows);
  const int64_t panel_bytes =
      divide_up(g.rows, row_cuts) * kernels.panel_width * static_cast<int64_t>(sizeof(T));
  // C is written only once by a shallow product, and need not be kept.
  int64_t panel_cuts =
      g.depth <= kernels.block_depth ? 1 : divide_up(panels * panel_bytes, kTaskOutputBytes);
  const auto tasks = [&] { return parts * row_cuts * panel_cuts; };
  // Cuts between rows repeat the packing of B, and cuts between panels only the reading of A.
  while (tasks() < wanted || (wanted > 1 && tasks() < 8 * wanted &&
                              tasks() % std::min<int64_t>(wanted, thread_count()) != 0)) {
    const int64_t task_rows = g.rows / row_cuts;
    const bool can_cut_rows = task_rows >= 2 * kFewRows;
    if (panel_cuts < panels && (!can_cut_rows || task_rows < 2 * g.columns / panel_cuts)) {
      ++panel_cuts;
    } else if (can_cut_rows) {
      ++row_cuts;
    } else {
      break;
    }
  }
  const int64_t size = g.rows * g.columns;
  const bool is_apart =
      parts > 1 || (g.finish.reads(g.c) && g.depth > step_depth(g, kernels, has_small_b(g)));
  const Workspace<T> partial(is_apart ? parts * size : 0);
  const auto run = [&](int64_t task) {
    const int64_t part = task / (row_cuts * panel_cuts);
    multiply_block<T>(
        g, kernels,
        {Piece(g.rows, row_cuts, task / panel_cuts % row_cuts),
         Piece(panels, panel_cuts, task % panel_cuts), Piece(g.depth, parts, part),
         is_apart ? partial.data() + part * size : g.c, !is_apart && !g.finish.is_empty()});
  };
  if (wanted > 1) {
    parallel_for(tasks(), run);
  } else {
    for (int64_t task = 0; task < tasks(); ++task) run(task);
  }
  if (parts > 1) {
    finish_after(g, [&](T* c) { sum_parts(partial.data(), parts, size, c); });
  } else if (is_apart) {
    finish_rows(g.finish, partial.data(), g.rows, g.columns, g.c);
  }
}

template void gemm(const Gemm<float>&);
template void gemm(const Gemm<double>&);
template void sum_parts(const float*, int64_t, int64_t, float*);
template void sum_parts(const double*, int64_t, int64_t, double*);

}  // namespace flowstone::products
