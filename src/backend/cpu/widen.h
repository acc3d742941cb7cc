#pragma once

#include "backend/backend.h"

// Primitives reach the narrow types by casting whole tensors.
namespace flowstone::cpu {

// The arithmetic type in which values of `dtype` are combined. Throws Unimplemented if none serves.
DType combining_type(Combine how, DType dtype);
// What combines two values of that type.
ScalarOp scalar_op(Combine how, DType dtype);

// `x` itself if it has that type.
Tensor cast_to(DType dtype, const Tensor& x);
// `to` has as many elements as `from`, in any shape.
void cast_into(const Tensor& from, Tensor& to);

}  // namespace flowstone::cpu
