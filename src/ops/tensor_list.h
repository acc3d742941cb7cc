#pragma once

#include "graph/kernel_context.h"

// The kernels of ZerosLike and AddN for lists of tensors, which gradients need.

namespace flowstone {

void zeros_like_list(KernelContext& k);
void add_lists(KernelContext& k);

}  // namespace flowstone
