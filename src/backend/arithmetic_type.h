#pragma once

#include "core/dtype.h"

namespace flowstone {

// The type in which `dtype` is computed: float32, float64, int32, int64 or bool. kInvalid if there
// is none. int64 keeps the bits of uint64, but not its order.
constexpr DType arithmetic_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
    case DType::kBFloat16:
    case DType::kFloat32:
      return DType::kFloat32;
    case DType::kInt8:
    case DType::kUInt8:
    case DType::kInt16:
    case DType::kUInt16:
    case DType::kInt32:
      return DType::kInt32;
    case DType::kUInt32:
    case DType::kUInt64:
    case DType::kInt64:
      return DType::kInt64;
    case DType::kFloat64:
    case DType::kBool:
      return dtype;
    default:
      return DType::kInvalid;
  }
}

}  // namespace flowstone
