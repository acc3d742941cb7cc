#include "backend/cpu/products/convolution.h"
#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/padding.h"

namespace flowstone::products {
namespace {

// A product whose rows are the taps and input channels, and whose inner axis runs over pixels.
template <class T>
void correlate(const Window& window, const Tensor& x, const Tensor& dy, Tensor& dfilter) {
  if (try_paired_filter_gradient<T>(window, x, dy, dfilter)) return;
  const Shape& out = dy.shape();
  const Tensor image = with_padding(window, x, out);
  const Dims strides = strides_of(image.shape());
  const int64_t rows = dfilter.size() / out[4];
  const Workspace<int64_t> offsets(rows);
  int64_t* next = offsets.data();
  for (int64_t d = 0; d < window.size[0]; ++d) {
    for (int64_t h = 0; h < window.size[1]; ++h) {
      for (int64_t w = 0; w < window.size[2]; ++w) {
        const int64_t tap = d * window.dilation[0] * strides[1] +
                            h * window.dilation[1] * strides[2] +
                            w * window.dilation[2] * strides[3];
        for (int64_t channel = 0; channel < strides[3]; ++channel) *next++ = tap + channel;
      }
    }
  }
  const int64_t step = window.stride[2] * strides[3];
  const auto lines = [&](int64_t first, int64_t depth, Segments& segments) {
    int64_t w = first % out[3];
    int64_t h = first / out[3] % out[2];
    int64_t plane = first / out[3] / out[2];
    for (int64_t done = 0; done < depth; ++plane, h = 0) {
      const int64_t top =
          plane / out[1] * strides[0] + plane % out[1] * window.stride[0] * strides[1];
      for (; done < depth && h < out[2]; ++h, w = 0) {
        const int64_t count = std::min(out[3] - w, depth - done);
        segments.push_back({top + h * window.stride[1] * strides[2] + w * step, done, count});
        done += count;
      }
    }
  };
  const InnerAxis inner_axis = lines;
  gemm<T>({.a = {image.data<T>(), 0, offsets.data()},
           .a_step = step,
           .b = dy.data<T>(),
           .b_step = out[4],
           .b_column_step = 1,
           .c = dfilter.data<T>(),
           .rows = rows,
           .columns = out[4],
           .depth = dy.size() / out[4],
           .inner_axis = &inner_axis});
}

Tensor as_matrix(const View& pixels) {
  Tensor dense(pixels.dtype, pixels.dims);
  cpu_backend().copy(pixels, dense);
  return dense.reshaped({dense.size() / dense.dim(4), dense.dim(4)});
}

// One product for each tap, over only those outputs for which it lies inside the image.
void correlate_tap_by_tap(const Window& window, const Tensor& x, const Tensor& dy,
                          Tensor& dfilter) {
  const int64_t channels = x.dim(4);
  const Tensor rows = dfilter.reshaped({dfilter.size() / dy.dim(4), dy.dim(4)});
  for (int64_t tap = 0; tap * channels < rows.dim(0); ++tap) {
    View inputs(x);
    View outputs(dy);
    int64_t rest = tap;
    for (int i = 2; i >= 0; rest /= window.size[i--]) {
      const int64_t shift = rest % window.size[i] * window.dilation[i] - window.pad_before[i];
      const int64_t stride = window.stride[i];
      const int64_t first = divide_up(std::max<int64_t>(-shift, 0), stride);
      const int64_t last = divide_up(std::max<int64_t>(x.dim(i + 1) - shift, 0), stride);
      const int64_t count = std::max<int64_t>(std::min(last, dy.dim(i + 1)) - first, 0);
      inputs.narrow(i + 1, first * stride + shift, count, stride);
      outputs.narrow(i + 1, first, count);
    }
    Tensor result = rows.rows(tap * channels, (tap + 1) * channels);
    cpu_backend().matmul(as_matrix(inputs), true, as_matrix(outputs), false, result, {});
  }
}

}  // namespace

template <class T>
void filter_gradient_directly(const Window& window, const Tensor& x, const Tensor& dy,
                              Tensor& dfilter) {
  const int64_t ins = x.dim(4);
  const int64_t outs = dy.dim(4);
  // Wide dilations and tiny images would be mostly padding.
  if (padding_growth(window, x.shape(), dy.shape()) > (ins >= 32 ? 3 : 32)) {
    if (!try_paired_filter_gradient<T>(window, x, dy, dfilter))
      correlate_tap_by_tap(window, x, dy, dfilter);
    return;
  }
  // Vectors lie along dy's channels. If those are too few, x and dy exchange their roles, which at
  // stride 1 gives the mirrored filter with its channel axes exchanged.
  const TileKernels<T>& kernels = tile_kernels<T>();
  bool exchange = window.stride == Window().stride &&
                  2 * outs * kernels.padded(ins) <= ins * kernels.padded(outs);
  Window mirror = window;
  for (int i = 0; i < 3; ++i) {
    mirror.pad_before[i] = (window.size[i] - 1) * window.dilation[i] - window.pad_before[i];
    exchange = exchange && mirror.pad_before[i] >= 0;
  }
  if (!exchange) return correlate<T>(window, x, dy, dfilter);
  const int64_t taps = dfilter.size() / (ins * outs);
  Tensor mirrored(x.dtype(), {taps, outs, ins});
  correlate<T>(mirror, dy, x, mirrored);
  T* to = dfilter.data<T>();
  for (int64_t tap = taps - 1; tap >= 0; --tap) {
    for (int64_t i = 0; i < ins; ++i) {
      for (int64_t j = 0; j < outs; ++j) *to++ = mirrored.data<T>()[(tap * outs + j) * ins + i];
    }
  }
}

template void filter_gradient_directly<float>(const Window&, const Tensor&, const Tensor&, Tensor&);
template void filter_gradient_directly<double>(const Window&, const Tensor&, const Tensor&,
                                               Tensor&);

}  // namespace flowstone::products
