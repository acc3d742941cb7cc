#pragma once

#include "backend/cpu/products/gemm.h"

namespace flowstone::products {

// Products of up to four columns, or of a vector and up to four more, on AVX-512. These odd columns
// share a vector with four steps of the inner axis, or with four rows, so that few lanes are idle.
// Each of these runs on the calling thread.
struct NarrowKernels {
  static constexpr int64_t kLanes = 16;
  static constexpr int64_t kMostDepth = 128;

  static bool suit(int64_t columns, int64_t depth) {
    return (columns - 1) % kLanes < 4 && columns < 2 * kLanes && depth <= kMostDepth;
  }

  // For an A with `a_step` 1.
  void (*multiply)(const Gemm<float>& g);
  // For a transposed A of a multiple of four rows and a B that is not transposed. It gives the bits
  // of the ordinary tile, and leaves out the finish.
  void (*multiply_transposed)(const Gemm<float>& g);
};

// Null if the current SIMD target's vectors are shorter.
const NarrowKernels* narrow_kernels();

}  // namespace flowstone::products
