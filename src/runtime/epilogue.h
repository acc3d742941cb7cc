#pragma once

#include <span>

#include "graph/kernel_context.h"
#include "plan/plan.h"

namespace flowstone {

// The result of a kernel that has an epilogue. `inputs` are all of the instruction's, and `results`
// what a Preparation found for them. Those in `dying` may be overwritten, and so may `place`.
Tensor run_with_epilogue(const Instruction& instruction, const Backend& backend,
                         std::span<Tensor* const> inputs, std::span<const TensorInfo> results,
                         std::span<Tensor* const> dying, KernelCache& cache,
                         const Tensor& place = {});

// For a map's result: one of the inputs that nothing later needs, or else a new tensor.
Tensor reused_or_new(std::span<Tensor* const> dying, DType dtype, const Shape& shape,
                     Device* device = nullptr);

}  // namespace flowstone
