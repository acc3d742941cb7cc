// Brings a convolution's tensors into the forms that cuDNN takes.

#include <algorithm>

#include "backend/cuda/convolution_call.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/library_call.h"

namespace flowstone::cuda {
namespace {

constexpr int kImage = static_cast<int>(Wanted::kImage);
constexpr int kFilter = static_cast<int>(Wanted::kFilter);
constexpr int kResult = static_cast<int>(Wanted::kResult);

Dims permuted(const Dims& dims, const Dims& order) {
  Dims result;
  for (const int64_t axis : order) result.push_back(dims[axis]);
  return result;
}

// Where a tensor's elements lie in the one that cuDNN sees.
struct Form {
  Shape frame;  // in the tensor's own order of axes; what it does not fill is zero
  Dims order;   // of those axes in memory
  Dims offset = Dims(5, 0);

  bool suits(const Shape& shape) const {
    if (frame != shape || offset != Dims(5, 0)) return false;
    int64_t previous = -1;
    for (const int64_t axis : order) {
      if (shape[axis] > 1 && axis < std::exchange(previous, axis)) return false;
    }
    return true;
  }

  // The parts of the tensor and of the one in this form that stand for each other.
  std::pair<View, View> overlap(const Tensor& tensor, const Tensor& formed) const {
    View own(tensor);
    View other(formed);
    const Dims strides = strides_of(permuted(frame.dims(), order));
    other.dims = frame.dims();
    for (int i = 0; i < 5; ++i) other.strides[order[i]] = strides[i];
    for (int axis = 0; axis < 5; ++axis) {
      const int64_t count = std::clamp<int64_t>(frame[axis] - offset[axis], 0, own.dims[axis]);
      own.narrow(axis, 0, count);
      other.narrow(axis, offset[axis], count);
    }
    return {own, other};
  }
};

// Copies the part that they share, and zeroes the rest of `target`, of which `to` is a view.
void copy_within(const CudaBackend& backend, const View& from, const View& to,
                 const Tensor& target) {
  if (Shape(to.dims).size() < target.size())
    backend.gpu().fill(target.address(), 0, target.bytes());
  backend.copy(from, to);
}

// The padding that cuDNN cannot make, since it differs between the ends, goes into the frame.
Form frame_image(Window& window, const Shape& image, const Shape& result, const Dims& order) {
  Form form = {image, order};
  for (int axis = 0; axis < 3; ++axis) {
    if (suits_even_padding(window, axis, image[axis + 1], result[axis + 1])) continue;
    const int64_t span = (result[axis + 1] - 1) * window.stride[axis] + reach(window, axis);
    const int64_t before = window.pad_before[axis];
    const int64_t after = span - before - image[axis + 1];
    const int64_t even = std::clamp<int64_t>(std::min(before, after), 0, reach(window, axis) - 1);
    form.frame[axis + 1] = span - 2 * even;
    form.offset[axis + 1] = before - even;
    window.pad_before[axis] = even;
  }
  return form;
}

bool convolve_in(const CudaBackend& backend, cudnnTensorFormat_t layout, Wanted wanted,
                 Window window, const ConvolutionTensors& tensors) {
  Gpu& gpu = backend.gpu();
  const bool channels_last = layout == CUDNN_TENSOR_NHWC;
  const Dims image_order = channels_last ? Dims{0, 1, 2, 3, 4} : Dims{0, 4, 1, 2, 3};
  const Dims filter_order = channels_last ? Dims{4, 0, 1, 2, 3} : Dims{4, 3, 0, 1, 2};
  const Shape& filter = tensors[kFilter].shape();
  const Shape& result = tensors[kResult].shape();
  const int axes = sliding_axes(window, tensors[kImage].shape(), result);
  const std::array<Form, 3> forms = {
      frame_image(window, tensors[kImage].shape(), result, image_order), Form{filter, filter_order},
      Form{result, image_order}};
  if (!fits_int(forms[kImage].frame) || !fits_int(filter) || !fits_int(result)) return false;

  Convolution convolution = {wanted, layout, Sizes(forms[kImage].frame, axes),
                             Sizes(permuted(filter.dims(), {4, 0, 1, 2, 3}), axes),
                             Sizes(result, axes)};
  for (int i = 0; i < axes; ++i) {
    const int axis = 3 - axes + i;
    convolution.padding[i] = static_cast<int>(window.pad_before[axis]);
    convolution.stride[i] = static_cast<int>(window.stride[axis]);
    // Fewer algorithms take a dilation, which means nothing to a single tap.
    convolution.dilation[i] = window.size[axis] == 1 ? 1 : static_cast<int>(window.dilation[axis]);
  }

  const int out = static_cast<int>(wanted);
  ConvolutionTensors formed = tensors;
  for (int i = 0; i < 3; ++i) {
    if (forms[i].suits(tensors[i].shape()) && is_aligned_on(gpu, tensors[i])) continue;
    formed[i] = Tensor(tensors[i].dtype(), permuted(forms[i].frame.dims(), forms[i].order), &gpu);
    if (i == out) continue;
    const auto [own, other] = forms[i].overlap(tensors[i], formed[i]);
    copy_within(backend, own, other, formed[i]);
  }
  if (!try_convolution(gpu, convolution, formed)) return false;
  if (formed[out].address() != tensors[out].address()) {
    const auto [own, other] = forms[out].overlap(tensors[out], formed[out]);
    copy_within(backend, other, own, tensors[out]);
  }
  return true;
}

Tensor as_matrix(const Tensor& x) { return x.reshaped({x.size() / x.dim(4), x.dim(4)}); }

bool is_pointwise(const Window& window, const ConvolutionTensors& tensors) {
  const Window plain;
  return window.size == plain.size && window.stride == plain.stride &&
         window.pad_before == plain.pad_before &&
         tensors[kImage].dim(4) == tensors[kFilter].dim(3) &&
         tensors[kImage].shape().slice(0, 4) == tensors[kResult].shape().slice(0, 4);
}

void multiply(const CudaBackend& backend, Wanted wanted, const ConvolutionTensors& tensors) {
  Tensor image = as_matrix(tensors[kImage]);
  Tensor filter = as_matrix(tensors[kFilter]);
  Tensor result = as_matrix(tensors[kResult]);
  if (wanted == Wanted::kResult) return backend.matmul(image, false, filter, false, result, {});
  if (wanted == Wanted::kImage) return backend.matmul(result, false, filter, true, image, {});
  backend.matmul(image, true, result, false, filter, {});
}

bool convolve_on_gpu(const CudaBackend& backend, Wanted wanted, const Window& window,
                     ConvolutionTensors tensors) {
  const int out = static_cast<int>(wanted);
  if (tensors[out].device() != backend.device() || !is_floating(tensors[out].dtype())) return false;
  if (settle_if_empty(backend.gpu(), tensors[(out + 1) % 3], tensors[(out + 2) % 3], tensors[out]))
    return true;
  if (is_pointwise(window, tensors)) {
    multiply(backend, wanted, tensors);
    return true;
  }
  if (!is_modest(window)) return false;
  for (Tensor& tensor : tensors) tensor = tensor.on(backend.device());
  // Channels last needs no copy of the images, but channels first has algorithms for more cases.
  return convolve_in(backend, CUDNN_TENSOR_NHWC, wanted, window, tensors) ||
         convolve_in(backend, CUDNN_TENSOR_NCHW, wanted, window, tensors);
}

}  // namespace

void CudaBackend::convolve(const Window& window, const Tensor& x, const Tensor& filter, Tensor& y,
                           const Epilogue& epilogue) const {
  require_no_epilogue(epilogue);
  if (convolve_on_gpu(*this, Wanted::kResult, window, {x, filter, y})) return;
  Detour detour(gpu_);
  cpu_backend().convolve(window, detour.input(x), detour.input(filter), detour.output(y), {});
  detour.finish();
}

void CudaBackend::convolve_input_gradient(const Window& window, const Tensor& filter,
                                          const Tensor& dy, Tensor& dx,
                                          const Epilogue& epilogue) const {
  require_no_epilogue(epilogue);
  if (convolve_on_gpu(*this, Wanted::kImage, window, {dx, filter, dy})) return;
  Detour detour(gpu_);
  cpu_backend().convolve_input_gradient(window, detour.input(filter), detour.input(dy),
                                        detour.output(dx), {});
  detour.finish();
}

void CudaBackend::convolve_filter_gradient(const Window& window, const Tensor& x, const Tensor& dy,
                                           Tensor& dfilter) const {
  if (convolve_on_gpu(*this, Wanted::kFilter, window, {x, dfilter, dy})) return;
  Detour detour(gpu_);
  cpu_backend().convolve_filter_gradient(window, detour.input(x), detour.input(dy),
                                         detour.output(dfilter));
  detour.finish();
}

}  // namespace flowstone::cuda
