#pragma once

#include <cstddef>

#include "backend/scalar_program.h"

namespace flowstone::cpu {

// No vector that a map kernel loads is longer.
inline constexpr std::size_t kVectorBytes = 64;

// Element i is data[i & mask]. So that one kernel serves both, a value that is the same for every
// element has the mask kRepeated and fills kVectorBytes.
struct Operand {
  static constexpr std::size_t kVarying = ~std::size_t{0};
  static constexpr std::size_t kRepeated = 0;

  template <class T>
  const T* at(std::size_t i) const {
    return static_cast<const T*>(data) + (i & mask);
  }

  const void* data;
  std::size_t mask;
};

// One step of a program over `count` elements. `out` may be an operand of its element size.
struct MapKernel {
  void (*run)(const Operand& a, const Operand& b, const Operand& c, void* out,
              std::size_t count) = nullptr;
  int cost = 1;  // in vector additions
};

// `dtype` is that of the last operand. Without such a kernel, `run` is null.
MapKernel vector_kernel(ScalarOp op, DType dtype, DType result);
MapKernel scalar_kernel(ScalarOp op, DType dtype, DType result);
// The faster of the two. Throws Unimplemented if there is neither.
MapKernel map_kernel(ScalarOp op, DType dtype, DType result);
// Copies operand a, whose elements have 1, 2, 4 or 8 bytes.
MapKernel copy_kernel(std::size_t element_size);

}  // namespace flowstone::cpu
