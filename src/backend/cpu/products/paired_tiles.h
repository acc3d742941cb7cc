#pragma once

#include "backend/cpu/products/lookahead.h"
#include "backend/cpu/products/tile.h"

namespace flowstone::products {

// Where a line of pixels starts in x and in dy.
struct LineStart {
  int64_t x;
  int64_t dy;
};

// c[i*outs + j] += the sum over lines l and k < pixels of
// x[l.x + k*x_step + i] * dy[l.dy + k*outs + j].
template <class T>
struct Correlation {
  const T* x;
  int64_t x_step;
  const T* dy;
  int64_t outs;
  std::span<const LineStart> lines;
  int64_t pixels;  // at least one
  T* c;
  int64_t rows;     // at least two
  int64_t columns;  // at most two vectors
};

// Direct convolution's register tiles for targets on which it pays to broadcast pairs of numbers.
template <class T>
struct PairedKernels {
  // For at most one vector of columns, an `a_step` of 1 and rows at listed offsets.
  void (*multiply)(const PanelProduct<T>& product);
  // Takes a step of the lookahead for each line and each 16 rows, or more.
  void (*correlate)(const Correlation<T>& correlation, Lookahead& lookahead);
};

// Those of the current SIMD target, or null.
template <class T>
const PairedKernels<T>* paired_kernels();

}  // namespace flowstone::products
