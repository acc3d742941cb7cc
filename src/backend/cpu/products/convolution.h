#pragma once

#include "backend/backend.h"

namespace flowstone::products {

// A convolution and its input gradient are one computation, with the filter mirrored and its
// channel axes exchanged for the gradient.
enum class Direction { kForward, kBackward };

// T is float or double, and no tensor is empty.

template <class T>
void convolve_directly(Direction direction, const Window& window, const Tensor& in,
                       const Tensor& filter, Tensor& out);
template <class T>
void filter_gradient_directly(const Window& window, const Tensor& x, const Tensor& dy,
                              Tensor& dfilter);

// These return false, leaving rubbish in the result, if Winograd's method does not apply or would
// be slower. They also do if the result is not finite, as the method spreads NaN over whole tiles.
template <class T>
bool try_winograd(Direction direction, const Window& window, const Tensor& in, const Tensor& filter,
                  Tensor& out);
template <class T>
bool try_winograd_filter_gradient(const Window& window, const Tensor& x, const Tensor& dy,
                                  Tensor& dfilter);

}  // namespace flowstone::products
