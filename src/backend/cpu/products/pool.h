#pragma once

#include "backend/backend.h"

namespace flowstone::cpu {

// Backend::pool_gradient for maxima, with an epilogue. One that only has x for its gate, as where
// a Relu is pooled, costs nothing.
void max_pool_gradient(const Window& window, const Tensor& x, const Tensor& dy, Tensor& dx,
                       const Epilogue& epilogue);

}  // namespace flowstone::cpu
