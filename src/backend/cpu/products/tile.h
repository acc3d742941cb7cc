#pragma once

#include <cstdint>
#include <span>

#include "backend/cpu/products/finish.h"
#include "backend/cpu/products/pieces.h"

namespace flowstone::products {

// A stretch of a product's inner axis: where it starts in a row of A and in B, and its length,
// which is not zero.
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
  int64_t a_step;  // positive
  const T* b;      // readable up to a whole number of vectors in each row
  int64_t b_step;
  Rows<T> c;
  int64_t rows;
  int64_t columns;  // at most a panel's width
  std::span<const Segment> segments;
  bool accumulate = false;
  bool prefetch_c = true;
  Upcoming upcoming = {};
  // Done to the sums, after accumulating. It is for the element at `c.data`.
  const Finish<T>* finish = nullptr;
  // If not null, `accumulate` finds the earlier sums here, laid out as from `c.data`.
  const T* earlier = nullptr;
  Upcoming later = {};  // read after `upcoming`
};

// c[i][j*c_step] = the sum over segments s and k < s.depth of a[i][s.a + k] * b[j*b_stride + s.b +
// k]. Vectors lie along the inner axis here, which suits results with too few columns to fill them.
template <class T>
struct DotProducts {
  Rows<const T> a;
  const T* b;
  int64_t b_stride;
  Rows<T> c;
  int64_t c_step;
  int64_t rows;
  int64_t columns;
  std::span<const Segment> segments;
};

// The vector code under matmul and convolution. Everything above it is the same for all targets.
template <class T>
struct TileKernels {
  // A panel this deep leaves room in the first-level cache for the rows of A that pass by it.
  int64_t block_depth;
  int64_t lanes;
  int64_t panel_width;
  int64_t packing_rows;

  void (*multiply)(const PanelProduct<T>& product);
  // The same for `packing_rows` rows, a whole panel and one segment. It also copies B to `to` as
  // `pack` would, in the shadow of its arithmetic.
  void (*multiply_and_pack)(const PanelProduct<T>& product, T* to);
  // Copies from[k*depth_step + j*column_step] to rows of padded(columns) elements, filled up with
  // zeros. One of the steps is 1.
  void (*pack)(const T* from, int64_t depth_step, int64_t column_step, int64_t depth,
               int64_t columns, T* to);
  void (*dots)(const DotProducts<T>& products);
  // sum[i] = the sum over p < parts of from[p*stride + i].
  void (*sum_parts)(const T* from, int64_t stride, int64_t parts, int64_t count, T* sum);

  // Whether `dots` beats `multiply`, given that it ends by adding up the lanes of each result.
  bool prefers_dots(int64_t columns, int64_t segments, int64_t segment_depth) const {
    const int64_t by_dots = columns * (segments * divide_up(segment_depth, lanes) + 8);
    return columns < lanes && 3 * by_dots < 2 * segments * segment_depth;
  }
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
