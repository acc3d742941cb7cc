#include "backend/cuda/cudnn_library.h"

namespace flowstone::cuda {
namespace {

bool is_lack_of_memory(cudnnStatus_t status) {
  return status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
         status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
}

// Left to itself, a wheel's cuDNN takes these from a toolkit on LD_LIBRARY_PATH. It then refuses
// engines of another version, and the wheel's cuBLAS would be bound to the toolkit's cuBLASLt.
void load_parts(const Library& cudnn) {
  const Library cublas(text("libcublas.so.{}", CUDART_VERSION / 1000));  // brings its cuBLASLt
  for (const char* part : {"graph", "ops", "cnn", "heuristic", "engines_precompiled",
                           "engines_runtime_compiled", "engines_tensor_ir"}) {
    cudnn.load_beside(text("libcudnn_{}.so.{}", part, CUDNN_MAJOR));
  }
}

}  // namespace

Sizes::Sizes(const Shape& image, int axes) : rank(axes + 2) {
  dims[0] = static_cast<int>(image[0]);
  dims[1] = static_cast<int>(image[4]);
  for (int i = 0; i < axes; ++i) dims[2 + i] = static_cast<int>(image[4 - axes + i]);
}

Cudnn::Cudnn(Gpu& gpu) {
  load_parts(library);
  check(cudnnCreate(&handle), "start");
  check(cudnnSetStream(handle, gpu.stream()), "take the stream");
}

void Cudnn::check(cudnnStatus_t status, const char* action) const {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string message = text("cuDNN failed to {}: {}", action, cudnnGetErrorString(status));
  if (is_refusal(status)) throw_error(Code::kUnimplemented, message);
  if (is_lack_of_memory(status)) throw_error(Code::kResourceExhausted, message);
  if (status >= CUDNN_STATUS_INTERNAL_ERROR) throw_error(Code::kInternal, message);
  fail(Code::kFailedPrecondition, "{}. `pip install 'flowstone[cuda]'` brings a complete cuDNN",
       message);
}

// Refusals are remembered. So a broken installation or a passing fault is none: it would move the
// case to another algorithm, with other bits, for the rest of the process.
bool is_refusal(cudnnStatus_t status) {
  return status >= CUDNN_STATUS_BAD_PARAM && status < CUDNN_STATUS_INTERNAL_ERROR &&
         status != CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING &&
         status != CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
}

Descriptor<cudnnTensorStruct> Cudnn::describe(DType dtype, const Sizes& sizes,
                                              cudnnTensorFormat_t layout) const {
  const bool channels_last = layout == CUDNN_TENSOR_NHWC;
  std::array<int, 5> strides = {};
  int stride = channels_last ? sizes.dims[1] : 1;
  for (int axis = sizes.rank - 1; axis >= 2; --axis) {
    strides[axis] = stride;
    stride *= sizes.dims[axis];
  }
  strides[1] = channels_last ? 1 : stride;
  strides[0] = channels_last ? stride : stride * sizes.dims[1];
  auto tensor = make(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  check(cudnnSetTensorNdDescriptor(tensor.get(), cudnn_type(dtype), sizes.rank, sizes.dims.data(),
                                   strides.data()),
        "describe an image");
  return tensor;
}

cudnnDataType_t cudnn_type(DType floating) {
  if (floating == DType::kFloat16) return CUDNN_DATA_HALF;
  if (floating == DType::kBFloat16) return CUDNN_DATA_BFLOAT16;
  return floating == DType::kFloat64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

bool is_aligned_on(const Gpu& gpu, const Tensor& tensor) {
  return tensor.device() == &gpu && reinterpret_cast<std::uintptr_t>(tensor.address()) % 16 == 0;
}

Tensor aligned_on(Gpu& gpu, const Tensor& tensor) {
  Tensor there = tensor.on(&gpu);
  return is_aligned_on(gpu, there) ? there : there.clone();
}

int sliding_axes(const Window& window, const Shape& image, const Shape& result) {
  return image[1] == 1 && result[1] == 1 && window.size[0] == 1 && window.pad_before[0] == 0 ? 2
                                                                                             : 3;
}

int64_t reach(const Window& window, int axis) {
  return (window.size[axis] - 1) * window.dilation[axis] + 1;
}

bool suits_even_padding(const Window& window, int axis, int64_t image, int64_t result) {
  const int64_t room = image + 2 * window.pad_before[axis] - reach(window, axis);
  return window.pad_before[axis] < reach(window, axis) && room >= 0 &&
         room / window.stride[axis] + 1 == result;
}

bool is_modest(const Window& window) {
  constexpr int64_t kMost = 1 << 28;
  int64_t taps = 1;
  for (int axis = 0; axis < 3; ++axis) {
    if (window.size[axis] > kMost / taps || window.dilation[axis] > kMost / window.size[axis] ||
        window.stride[axis] > kMost || window.pad_before[axis] > kMost ||
        window.pad_before[axis] < 0) {
      return false;
    }
    taps *= window.size[axis];
  }
  return true;
}

}  // namespace flowstone::cuda
