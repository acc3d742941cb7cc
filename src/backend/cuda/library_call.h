#pragma once

#include <functional>
#include <span>

#include "backend/cuda/gpu.h"

// What the primitives on cuBLAS and cuDNN share.
namespace flowstone::cuda {

// Gpu::call for a case that the library may decline, which `issue` reports as Unimplemented. Then
// the result is false, now and for every later call with that `problem`: all that identifies the
// call but its addresses.
bool try_call(Gpu& gpu, const Identity& problem, std::span<void* const> addresses,
              std::function<void()> issue);

// Whether float32 products may round their operands to TF32.
bool allows_tf32();

void require_no_epilogue(const Epilogue& epilogue);

// Fills `out` with zeros and returns true if a sum over `a` and `b` has no terms or no results.
bool settle_if_empty(Gpu& gpu, const Tensor& a, const Tensor& b, Tensor& out);

// The factors 1 and 0, in the type that the libraries take them in for operands of this one.
const void* one_for(DType dtype);
const void* zero_for(DType dtype);

}  // namespace flowstone::cuda
