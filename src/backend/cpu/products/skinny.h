#pragma once

#include "backend/cpu/products/gemm.h"
#include "core/thread_pool.h"

namespace flowstone::products {

// Computes `g` and returns true if panels suit it badly: vectors along the columns would be nearly
// empty, or B would be transposed for only a few uses.
template <class T>
bool try_skinny(const Gemm<T>& g);

// For methods that cannot finish as they go: `compute` gets the place for the plain sums.
template <class T, class Compute>
void finish_after(const Gemm<T>& g, Compute compute) {
  const bool is_read = g.finish.reads(g.c);
  const Workspace<T> apart(is_read ? g.rows * g.columns : 0);
  T* sums = is_read ? apart.data() : g.c;
  compute(sums);
  if (g.finish.is_empty()) return;
  parallel_ranges(g.rows, kTaskWork / 8 / g.columns, [&](int64_t first, int64_t last) {
    const int64_t start = first * g.columns;
    finish_rows(g.finish.at(start, 0), sums + start, last - first, g.columns, g.c + start);
  });
}

}  // namespace flowstone::products
