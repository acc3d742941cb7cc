#pragma once

#include "backend/backend.h"

namespace flowstone::cpu {

// The inner loops of reductions. They round in the elements' own type, so callers keep what they
// fold within these bounds and fold the results again.
inline constexpr int64_t kLongestFoldedRow = 2048;
inline constexpr int64_t kLongestFoldedColumn = 128;

struct FoldKernels {
  // out[r] combines x[r * length + i] over i.
  void (*rows)(const void* x, int64_t rows, int64_t length, void* out);
  // out[i] combines x[r * stride + i] over r, and does not depend on `width`.
  void (*columns)(const void* x, int64_t rows, int64_t stride, int64_t width, void* out);
};

// For kSum, kProd, kMin or kMax on an arithmetic type.
FoldKernels fold_kernels(Combine how, DType dtype);

}  // namespace flowstone::cpu
