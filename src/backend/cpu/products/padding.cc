#include "backend/cpu/products/padding.h"

#include <algorithm>

#include "core/thread_pool.h"

namespace flowstone::products {
namespace {

constexpr int64_t kTaskBytes = int64_t{64} << 10;

Shape padded_shape(const Window& window, Shape shape, const Shape& out) {
  for (int i = 0; i < 3; ++i) {
    const int64_t reach =
        (out[i + 1] - 1) * window.stride[i] + (window.size[i] - 1) * window.dilation[i] + 1;
    shape[i + 1] = std::max(shape[i + 1] + window.pad_before[i], reach);
  }
  return shape;
}

}  // namespace

Tensor with_padding(const Window& window, const Tensor& x, const Shape& out) {
  const Shape& in = x.shape();
  const Shape shape = padded_shape(window, in, out);
  if (shape == in) return x;
  Tensor padded(x.dtype(), shape);
  const int64_t pixel = in[4] * static_cast<int64_t>(size_of(x.dtype()));
  const int64_t line = shape[3] * pixel;
  const int64_t before = window.pad_before[2] * pixel;
  const int64_t length = in[3] * pixel;
  parallel_ranges(
      shape[0] * shape[1] * shape[2], kTaskBytes / line, [&](int64_t first, int64_t last) {
        std::fill_n(padded.data() + first * line, (last - first) * line, std::byte{0});
        for (int64_t plane = first / shape[2]; plane * shape[2] < last; ++plane) {
          const int64_t d = plane % shape[1] - window.pad_before[0];
          if (d < 0 || d >= in[1]) continue;
          const int64_t top = plane * shape[2] + window.pad_before[1];
          const std::byte* from = x.data() + (plane / shape[1] * in[1] + d) * in[2] * length;
          for (int64_t i = std::max(first, top); i < std::min(last, top + in[2]); ++i) {
            std::copy_n(from + (i - top) * length, length, padded.data() + i * line + before);
          }
        }
      });
  return padded;
}

double padding_growth(const Window& window, const Shape& in, const Shape& out) {
  const Shape padded = padded_shape(window, in, out);
  double growth = 1;
  for (int i = 1; i <= 3; ++i)
    growth *= static_cast<double>(padded[i]) / static_cast<double>(in[i]);
  return growth;
}

}  // namespace flowstone::products
