#pragma once

#include <vector>

#include "graph/gradient_context.h"

namespace flowstone {

// The dtype and shape of a tensor's gradient. That of a variable's handle is like its value.
DType gradient_dtype(Output x);
const Shape& gradient_shape(Output x);

// The sum of gradients of one tensor. It is sparse if any of them is, as in TensorFlow.
Gradient accumulate(Builder& builder, const std::vector<Gradient>& parts);

// Slices with no rows, for a tensor of this shape.
Gradient no_slices(Builder& builder, DType dtype, Term dense_shape, DType index_dtype);

}  // namespace flowstone
