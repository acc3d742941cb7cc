#pragma once

#include "backend/backend.h"

namespace flowstone::products {

// A convolution and its input gradient are one computation, with the filter mirrored and its
// channel axes exchanged for the gradient.
enum class Direction { kForward, kBackward };

// The first numbers of the keys under which filters keep their forms.
inline constexpr int64_t kPackedFilterForm = 0xC0;
inline constexpr int64_t kWinogradForm = 0xC1;

// T is float or double, and no tensor is empty.

template <class T>
void convolve_directly(Direction direction, const Window& window, const Tensor& in,
                       const Tensor& filter, Tensor& out, const Epilogue& epilogue);
template <class T>
void filter_gradient_directly(const Window& window, const Tensor& x, const Tensor& dy,
                              Tensor& dfilter);

// Returns false if the SIMD target has no PairedKernels, or they do not suit the shapes.
template <class T>
bool try_paired_filter_gradient(const Window& window, const Tensor& x, const Tensor& dy,
                                Tensor& dfilter);

// These return false if Winograd's method does not apply or would be slower. It spreads NaN over
// whole tiles, so the first computes those directly, and the second then returns false as well.
template <class T>
bool try_winograd(Direction direction, const Window& window, const Tensor& in, const Tensor& filter,
                  Tensor& out, const Epilogue& epilogue);
template <class T>
bool try_winograd_filter_gradient(const Window& window, const Tensor& x, const Tensor& dy,
                                  Tensor& dfilter);

}  // namespace flowstone::products
