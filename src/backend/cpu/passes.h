#pragma once

#include "backend/cpu/combine.h"

namespace flowstone::cpu {

// One pass for each group of adjacent reduced axes, innermost first. `shape` is not empty.
inline SmallVector<AroundAxis, 3> passes_over(const Shape& shape, const Dims& axes) {
  SmallVector<AroundAxis, 3> passes;
  int64_t inner = 1;
  std::size_t left = axes.size();
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    const int64_t size = shape[axis];
    const bool reduced = left > 0 && axes[left - 1] == axis;
    if (reduced) --left;
    if (size == 1) continue;
    if (reduced && (passes.empty() || passes.back().inner != inner))
      passes.push_back({1, 1, inner});
    for (AroundAxis& pass : passes)
      (reduced && &pass == &passes.back() ? pass.length : pass.outer) *= size;
    if (!reduced) inner *= size;
  }
  return passes;
}

}  // namespace flowstone::cpu
