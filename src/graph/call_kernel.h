#pragma once

#include <algorithm>

#include "core/contains.h"
#include "core/out_of_memory.h"
#include "graph/kernel_context.h"
#include "graph/op.h"

namespace flowstone {

// Memory bounds the axes of any other tensor, but one of shape [2^60, 0] costs nothing, and a
// kernel would loop over its rows for ever.
inline bool is_vast_and_empty(const Shape& shape) {
  if (!contains(shape, 0)) return false;
  double extent = 1;
  for (const int64_t size : shape) extent *= static_cast<double>(std::max<int64_t>(size, 1));
  return extent > 1 << 20;
}

// For kernels that make an object of each row.
inline void check_rows(const Shape& shape) {
  require(!is_vast_and_empty(shape.slice(0, 1) + Shape{shape.size() == 0 ? 0 : 1}),
          "the shape {} has too many empty rows", shape);
}

inline bool has_nothing_to_compute(const KernelContext& k) {
  bool is_vast = false;
  for (int i = 0; i < k.num_outputs(); ++i) {
    const Shape& shape = k.output_shape(i);
    if (!contains(shape, 0) || !shape.is_known()) return false;
    is_vast |= is_vast_and_empty(shape);
  }
  if (k.num_outputs() == 0 || k.node().op->effect != Effect::kNone) return false;
  for (int i = 0; i < k.num_inputs(); ++i) is_vast |= is_vast_and_empty(k.input(i).shape());
  return is_vast;
}

inline void call_kernel(KernelContext& k) {
  if (has_nothing_to_compute(k)) [[unlikely]] {
    for (int i = 0; i < k.num_outputs(); ++i) k.allocate(i);
    return;
  }
  reporting_lack_of_memory([&] { k.node().op->kernel(k); });
}

}  // namespace flowstone
