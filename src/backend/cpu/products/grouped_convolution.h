#pragma once

#include "backend/cpu/products/convolution.h"

// Convolutions whose filter takes fewer channels than the image has. The tensors are float32 or
// float64, and none is empty.
namespace flowstone::products {

void convolve_groups(Direction direction, const Window& window, const Tensor& in,
                     const Tensor& filter, Tensor& out, const Epilogue& epilogue);
void filter_gradient_of_groups(const Window& window, const Tensor& x, const Tensor& dy,
                               Tensor& dfilter);

}  // namespace flowstone::products
