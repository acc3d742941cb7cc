#include "backend/cpu/products/skinny.h"

#include "backend/cpu/products/narrow.h"
#include "core/thread_pool.h"

namespace flowstone::products {
namespace {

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

bool try_narrow(const Gemm<float>& g) {
  const NarrowKernels* kernels =
      NarrowKernels::suit(g.columns, g.depth) ? narrow_kernels() : nullptr;
  if (kernels == nullptr || g.rows_for_method() < kManyRows) return false;
  const int64_t row_work = (g.columns + 4) * (g.depth + 4);
  if (g.a_step == 1) {
    if (g.rows * row_work < 2 * kTaskWork) {
      kernels->multiply(g);
    } else {
      parallel_ranges(divide_up(g.rows, 8), kTaskWork / 8 / row_work,
                      [&](int64_t first, int64_t last) {
                        kernels->multiply(g.some_rows(8 * first, std::min(8 * last, g.rows)));
                      });
    }
    return true;
  }
  if (g.a.stride != 1 || g.b_column_step != 1 || g.rows * row_work >= 2 * kTaskWork) {
    return false;
  }
  const Gemm<float> squares = g.some_rows(0, g.rows & -4);
  finish_after(squares, [&](float* c) {
    Gemm<float> plain = squares;
    plain.c = c;
    kernels->multiply_transposed(plain);
  });
  if (squares.rows < g.rows) gemm(g.some_rows(squares.rows, g.rows));
  return true;
}

}  // namespace

template <class T>
bool try_skinny(const Gemm<T>& g) {
  if (g.a.offsets != nullptr || g.inner_axis != nullptr) return false;
  if constexpr (std::is_same_v<T, float>) {
    if (try_narrow(g)) return true;
  }
  if (g.depth < 16) return false;
  const TileKernels<T>& kernels = tile_kernels<T>();
  const bool has_few_columns = kernels.prefers_dots(g.columns, 1, g.depth);
  if (g.a_step == 1 && g.b_step == 1 && has_few_columns) {
    finish_after(g, [&](T* c) {
      multiply_by_dots<T>({g.a, g.b, g.b_column_step, {c, g.columns}, 1, g.rows, g.columns},
                          g.depth);
    });
  } else if (g.a_step == 1 && g.b_step == 1 &&
             kernels.prefers_dots(g.rows_for_method(), 1, g.depth)) {
    finish_after(g, [&](T* c) {
      multiply_by_dots<T>(
          {{g.b, g.b_column_step}, g.a.data, g.a.stride, {c, 1}, g.columns, g.columns, g.rows},
          g.depth);
    });
  } else if (g.a_step == 1 && has_few_columns && g.rows_for_method() >= kManyRows) {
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

template bool try_skinny(const Gemm<float>&);
template bool try_skinny(const Gemm<double>&);

}  // namespace flowstone::products
