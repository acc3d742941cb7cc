#pragma once

#include <cstdint>

#include "core/shape.h"

namespace flowstone::products {

// Winograd's method computes a square tile of outputs from products of polynomials' values at
// kWinogradTile + size - 1 points along each axis, where size is the filter's.
inline constexpr int kWinogradTile = 4;

// A square of pixels in an image or a filter. Only the rows [top, bottom) and the columns
// [left, right) exist: the others read as zero and are not written.
struct Patch {
  int64_t corner;  // the offset that row 0, column 0 would have
  int64_t row_step;
  int64_t column_step;
  int top;
  int bottom;
  int left;
  int right;
};

// Each transform works on `channels` channels of a patch. On the other side, the channels of
// point i of the square of points lie at i*point_step, padded to whole vectors.
template <class T>
struct WinogradTransforms {
  using ToPoints = void (*)(const T* data, const Patch& patch, int64_t channels, T* points,
                            int64_t point_step);
  // Takes patches whose top and left are 0. Returns false if a result is not finite.
  using FromPoints = bool (*)(const T* points, int64_t point_step, int64_t channels, T* data,
                              const Patch& patch);

  ToPoints from_input;
  ToPoints from_filter;
  ToPoints from_output;
  FromPoints to_output;
  FromPoints to_filter;
};

// For the current SIMD target, and a filter of size 3 or 5.
template <class T>
const WinogradTransforms<T>& winograd_transforms(int64_t size);

}  // namespace flowstone::products
