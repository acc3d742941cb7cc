#pragma once

#include <span>

#include "core/tensor.h"

namespace flowstone::cpu {

// out[r, :] = the sum of weights[i] * x[columns[i], :] over the i with rows[i] == r, in the order
// of i. The tensors are all float32, float64 or int64; without weights, each is 1. The caller has
// checked the indices.
void sparse_product(std::span<const int64_t> rows, std::span<const int64_t> columns,
                    const Tensor& weights, const Tensor& x, Tensor& out);

}  // namespace flowstone::cpu
