#pragma once

#include "backend/backend.h"

namespace flowstone::products {

// The images `x` with the zeros around them that the windows of the outputs `out` reach.
Tensor with_padding(const Window& window, const Tensor& x, const Shape& out);

// How many times larger that makes images of the shape `in`.
double padding_growth(const Window& window, const Shape& in, const Shape& out);

}  // namespace flowstone::products
