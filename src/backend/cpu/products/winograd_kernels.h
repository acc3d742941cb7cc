#pragma once

#include "backend/cpu/products/finish.h"
#include "backend/cpu/products/lookahead.h"
#include "core/function_ref.h"

namespace flowstone::products {

// Winograd's method computes a square tile of outputs from products of polynomials' values at
// tile + size - 1 points along each axis, where size is the filter's.

// Consecutive tiles of a batch of images, which are numbered line by line.
struct Tiles {
  int64_t down;  // in an image
  int64_t across;
  int64_t first;
  int64_t count;
};

// The channels [first_channel, last_channel) of a batch of images. A tile's pixels start this far
// above and left of its outputs, and read as zero outside the image.
template <class T>
struct Images {
  T* data;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t first_channel;
  int64_t last_channel;
  int64_t above = 0;
  int64_t left_of = 0;
};

// Transformed tiles as [vector of channels, point, tile, lane]. Kernels may run over the last tile
// by kSpareTiles.
template <class T>
struct Block {
  T* data;
  int64_t vector_step;
  int64_t point_step;
};
inline constexpr int64_t kSpareTiles = 3;

// A vector of output channels, for at most a vector of input channels.
template <class T>
struct FilterPiece {
  const T* data;
  int64_t tap_step;
  int64_t row_step;  // between input channels
  int64_t rows;
};

// For each point, c[row][column] = the sum over k < depth of a[row][k] * b[k][column].
template <class T>
struct PointProducts {
  Block<T> a;
  Block<const T> b;
  int64_t points;
  Block<T> c;
  int64_t rows;
  int64_t vectors;  // of columns
  int64_t depth;
  int64_t most_terms = 0;  // that by_points sums before it adds to C: whole vectors, or the depth
  bool is_paired = false;  // whether by_points has B so
  bool is_first = true;    // of the blocks that are added up in C
  bool is_last = true;
  Fetches ahead = {};
};

// One vector of channels of the part of a tile that lies in the image.
struct Patch {
  int64_t corner;  // in elements from the first image's first
  int64_t rows;
  int64_t columns;
};

template <class T>
struct WinogradTransforms {
  // `zeros` is as long as a line of a tile's pixels.
  using FromImages = void (*)(const Images<const T>& from, const Tiles& tiles, const T* zeros,
                              Block<T> to);
  FromImages from_input;
  FromImages from_output;
  // Into [point, input channel, lane]. Pairs fill the rows up to an even number.
  void (*from_filter)(const FilterPiece<T>& from, bool is_paired, T* to, int64_t point_step);
  // A patch that is not finite is reported and left untouched: the method spreads NaN over tiles.
  void (*to_output)(Block<T> from, const Tiles& tiles, const Images<T>& to, const Finish<T>& finish,
                    FunctionRef<void(const Patch&)> report);
  // The block's tiles stand for `rows` input channels. Returns false if a result is not finite.
  bool (*to_filter)(Block<T> from, int64_t rows, int64_t columns, T* to, int64_t row_step,
                    int64_t tap_step);
};

template <class T>
struct WinogradProducts {
  int64_t lanes;
  int64_t most_paired;  // vectors of columns for which by_points is faster with B in pairs

  // Rows are tiles, and B has input channels for tiles. C may be A, one point earlier.
  void (*by_points)(const PointProducts<T>& products);
  // Rows are A's channels. The sum runs over tiles.
  void (*over_tiles)(const PointProducts<T>& products);
};

// For the current SIMD target. Tiles of 4 go with filters of size 3 or 5, and tiles of 2 with 3.
template <class T>
const WinogradTransforms<T>& winograd_transforms(int64_t tile, int64_t size);
template <class T>
const WinogradProducts<T>& winograd_products();

}  // namespace flowstone::products
