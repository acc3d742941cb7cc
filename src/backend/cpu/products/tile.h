#pragma once

#include <cstdint>
#include <span>

#include "backend/cpu/products/scratch.h"

namespace flowstone::products {

// A stretch of a product's inner axis: where it starts in a row of A and in B, and its length.
struct Segment {
  int64_t a;
  int64_t b;
  int64_t depth;
};

// Evenly spaced rows of a matrix, or rows at listed offsets.
template <class T>
struct Rows {
  T* data;
  int64_t stride = 0;
  const int64_t* offsets = nullptr;

  T* operator[](int64_t row) const {
    return data + (offsets != nullptr ? offsets[row] : row * stride);
  }
  Rows from(int64_t row) const {
    return offsets != nullptr ? Rows{data, 0, offsets + row} : Rows{data + row * stride, stride};
  }
};

// Memory that will be read next, in a pattern that the processor does not foresee.
struct Upcoming {
  const void* data = nullptr;
  int64_t rows = 0;
  int64_t row_bytes = 0;
  int64_t stride_bytes = 0;
};

// c[i][j] = the sum over segments s and k < s.depth of a[i][s.a + k*a_step] * b[s.b + k*b_step +
// j]. An element's bits do not depend on which other rows and columns are computed with it.
template <class T>
struct PanelProduct {
  Rows<const T> a;
  int64_t a_step;
  const T* b;  // readable up to a whole number of vectors in each row
  int64_t b_step;
  Rows<T> c;
  int64_t rows;
  int64_t columns;  // at most a panel's width
  std::span<const Segment> segments;
  bool accumulate = false;
  Upcoming upcoming = {};
};

// The vector code under matmul and convolution. Everything above it is the same for all targets.
template <class T>
struct TileKernels {
  // A panel this deep leaves room in the first-level cache for the rows of A that pass by it.
  int64_t block_depth;
  int64_t lanes;
  int64_t panel_width;

  void (*multiply)(const PanelProduct<T>& product);
  // Copies from[k*depth_step + j*column_step] to rows of padded(columns) elements, filled up with
  // zeros. One of the steps is 1.
  void (*pack)(const T* from, int64_t depth_step, int64_t column_step, int64_t depth,
               int64_t columns, T* to);
  // y[i] = the dot product of x and the row at a + i*a_stride.
  void (*dot_rows)(const T* a, int64_t a_stride, int64_t rows, const T* x, int64_t depth, T* y);
  // sum[i] = the sum over p < parts of from[p*stride + i].
  void (*sum_parts)(const T* from, int64_t stride, int64_t parts, int64_t count, T* sum);

  int64_t padded(int64_t columns) const { return (columns + lanes - 1) & -lanes; }
  int64_t panels(int64_t columns) const { return divide_up(columns, panel_width); }
  int64_t columns_of(int64_t panel, int64_t columns) const {
    return std::min(panel_width, columns - panel * panel_width);
  }
};

// Those of the current SIMD target, for float or double.
template <class T>
const TileKernels<T>& tile_kernels();

}  // namespace flowstone::products
