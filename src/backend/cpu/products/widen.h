#pragma once

#include "core/function_ref.h"
#include "core/tensor.h"

namespace flowstone::products {

// Calls compute(a, b, out) with all three in the type `wide`, and narrows the result into `out`.
void compute_as(DType wide, const Tensor& a, const Tensor& b, Tensor& out,
                FunctionRef<void(const Tensor&, const Tensor&, Tensor&)> compute);

// float64 for itself and float32 for the other floating types. Refuses any other type.
DType floating_type_for(DType dtype, std::string_view primitive);

// Fills `out` with zeros and returns true if a sum over `a` and `b` has no terms or no results.
bool settle_if_empty(const Tensor& a, const Tensor& b, Tensor& out);

}  // namespace flowstone::products
