#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/products/convolution.h"
#include "backend/cpu/products/finish.h"
#include "backend/cpu/products/grouped_convolution.h"
#include "backend/cpu/products/widen.h"

namespace flowstone {

namespace {

using products::Direction;

// Whether each pixel of the result comes from the same pixel of the input alone.
bool is_pointwise(const Window& window, const Tensor& x, const Tensor& y) {
  for (int i = 0; i < 3; ++i) {
    if (window.size[i] != 1 || window.stride[i] != 1 || window.pad_before[i] != 0 ||
        x.dim(i + 1) != y.dim(i + 1))
      return false;
  }
  return true;
}

Tensor as_matrix(const Tensor& tensor) {
  return tensor.reshaped({tensor.size() / tensor.dim(-1), tensor.dim(-1)});
}

template <class T>
void convolve_as(Direction direction, const Window& window, const Tensor& in, const Tensor& filter,
                 Tensor& out, const Epilogue& epilogue) {
  if (products::try_winograd<T>(direction, window, in, filter, out, epilogue)) return;
  products::convolve_directly<T>(direction, window, in, filter, out, epilogue);
}

template <class T>
void filter_gradient_as(const Window& window, const Tensor& x, const Tensor& dy, Tensor& dfilter) {
  if (products::try_winograd_filter_gradient<T>(window, x, dy, dfilter)) return;
  products::filter_gradient_directly<T>(window, x, dy, dfilter);
}

void convolve_towards(Direction direction, const Window& window, const Tensor& in,
                      const Tensor& filter, Tensor& out, const Epilogue& epilogue) {
  const DType wide = products::floating_type_for(out.dtype(), "convolution");
  products::check_epilogue(epilogue, out);
  if (in.size() == 0 || filter.size() == 0 || out.size() == 0) {
    Tensor zeros = products::room_for_sums(epilogue, out);
    products::settle_if_empty(in, filter, zeros);
    return products::finish_all(epilogue, zeros, out);
  }
  const bool is_grouped = filter.dim(3) != (direction == Direction::kForward ? in : out).dim(4);
  if (!is_grouped && is_pointwise(window, in, out)) {
    Tensor product = as_matrix(out);
    return cpu_backend().matmul(as_matrix(in), false, as_matrix(filter),
                                direction == Direction::kBackward, product, epilogue);
  }
  auto compute = wide == DType::kFloat32 ? convolve_as<float> : convolve_as<double>;
  if (is_grouped) compute = products::convolve_groups;
  products::compute_as(wide, in, filter, out,
                       [&](const Tensor& a, const Tensor& b, Tensor& result) {
                         compute(direction, window, a, b, result, epilogue);
                       });
}

}  // namespace

void CpuBackend::convolve(const Window& window, const Tensor& x, const Tensor& filter, Tensor& y,
                          const Epilogue& epilogue) const {
  convolve_towards(Direction::kForward, window, x, filter, y, epilogue);
}

void CpuBackend::convolve_input_gradient(const Window& window, const Tensor& filter,
                                         const Tensor& dy, Tensor& dx,
                                         const Epilogue& epilogue) const {
  convolve_towards(Direction::kBackward, window, dy, filter, dx, epilogue);
}

void CpuBackend::convolve_filter_gradient(const Window& window, const Tensor& x, const Tensor& dy,
                                          Tensor& dfilter) const {
  const DType wide = products::floating_type_for(dfilter.dtype(), "convolution");
  if (products::settle_if_empty(x, dy, dfilter)) return;
  const bool is_grouped = dfilter.dim(3) != x.dim(4);
  if (!is_grouped && is_pointwise(window, x, dy)) {
    Tensor product = as_matrix(dfilter);
    return matmul(as_matrix(x), true, as_matrix(dy), false, product, {});
  }
  auto compute = wide == DType::kFloat32 ? filter_gradient_as<float> : filter_gradient_as<double>;
  if (is_grouped) compute = products::filter_gradient_of_groups;
  products::compute_as(wide, x, dy, dfilter, [&](const Tensor& a, const Tensor& b, Tensor& result) {
    compute(window, a, b, result);
  });
}

}  // namespace flowstone
