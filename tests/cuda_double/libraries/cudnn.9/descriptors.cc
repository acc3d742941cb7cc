#include "descriptors.h"

#include <climits>
#include <numeric>

namespace cuda_double {
namespace {

int64_t volume(const Sizes& dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>());
}

Sizes packed_strides(const Sizes& dims, cudnnTensorFormat_t format) {
  Sizes order(dims.size()), strides(dims.size());
  std::iota(order.begin(), order.end(), 0);
  if (format == CUDNN_TENSOR_NHWC) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  int stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= dims[*axis];
  }
  return strides;
}

// Calls `visit` with the offset of each element, in the order of Values.
template <class Visit>
void walk(const Array& array, const Visit& visit) {
  for (int64_t i = 0, rows = array.batch() * array.positions(); i < rows; ++i) {
    int64_t offset = 0, rest = i;
    for (std::size_t axis = array.dims.size() - 1; axis >= 2; --axis) {
      offset += rest % array.dims[axis] * array.strides[axis];
      rest /= array.dims[axis];
    }
    offset += rest * array.strides[0];
    for (int64_t c = 0; c < array.channels(); ++c) visit(offset + c * array.strides[1]);
  }
}

Sizes read_sizes(const int* values, int count, int least, const char* cause) {
  require(values != nullptr, kBad, "an array of sizes is null");
  require(std::all_of(values, values + count, [&](int each) { return each >= least; }), kBad,
          cause);
  return {values, values + count};
}

Sizes read_dims(const int* values, int count) {
  require(count == 4 || count == 5, kUnsupported, "an array must have four or five dimensions");
  Sizes dims = read_sizes(values, count, 1, "a dimension is not positive");
  require(volume(dims) <= INT_MAX, kUnsupported, "an array has 2^31 elements or more");
  return dims;
}

Window read_window(int rank, const int* padding, const int* strides) {
  require(rank == 2 || rank == 3, kUnsupported, "a window must have two or three dimensions");
  return {{},
          read_sizes(padding, rank, 0, "a padding is negative"),
          read_sizes(strides, rank, 1, "a stride is not positive"),
          Sizes(rank, 1)};
}

template <class Descriptor>
cudnnStatus_t create(const char* call, Descriptor** descriptor) {
  return answer(call, [&] {
    require(descriptor != nullptr, kBad, "the result is null");
    *descriptor = new Descriptor{};
  });
}

template <class Descriptor>
cudnnStatus_t destroy(Descriptor* descriptor) {
  delete descriptor;
  return CUDNN_STATUS_SUCCESS;
}

template <class Body>
cudnnStatus_t set(const char* call, const void* descriptor, const Body& body) {
  return answer(call, [&] {
    require(descriptor != nullptr, kBad, "the descriptor is null");
    body();
  });
}

}  // namespace

int64_t Array::positions() const { return volume(space()); }

std::size_t Array::bytes() const {
  int64_t last = 0;
  for (std::size_t i = 0; i < dims.size(); ++i) last += int64_t{dims[i] - 1} * strides[i];
  return (last + 1) * type;
}

bool Array::is_packed(cudnnTensorFormat_t format) const {
  return strides == packed_strides(dims, format);
}

Values Array::read(const void* address) const {
  const void* data = translate(address, bytes(), type);
  Values values;
  values.reserve(size());
  walk(*this, [&](int64_t offset) { values.push_back(load(data, type, offset)); });
  return values;
}

void Array::write(void* address, const Values& values, const Blend& blend) const {
  void* data = translate(address, bytes(), type);
  auto value = values.begin();
  walk(*this, [&](int64_t offset) { blend.into(data, type, offset, *value++); });
}

std::vector<Window::Tap> Window::taps(const Array& input, const Array& output) const {
  std::vector<Tap> found{{0, 0, 0}};
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t inputs = input.dims[axis + 2], outputs = output.dims[axis + 2];
    std::vector<Tap> longer;
    for (const Tap& tap : found) {
      for (int64_t out = 0; out < outputs; ++out) {
        for (int64_t place = 0; place < dims[axis]; ++place) {
          const int64_t in = out * strides[axis] - padding[axis] + place * dilation[axis];
          if (in < 0 || in >= inputs) continue;
          longer.push_back({tap.input * inputs + in, tap.output * outputs + out,
                            tap.place * dims[axis] + place});
        }
      }
    }
    found = std::move(longer);
  }
  return found;
}

Type type_of(cudnnDataType_t type) {
  if (type == CUDNN_DATA_HALF) return kHalf;
  if (type == CUDNN_DATA_FLOAT) return kFloat;
  require(type == CUDNN_DATA_DOUBLE, kUnsupported, "the type is not a floating one");
  return kDouble;
}

void require_device_memory(std::initializer_list<const void*> addresses) {
  require(std::all_of(addresses.begin(), addresses.end(), is_device_address), kBad,
          "an operand is not in device memory");
}

void require_handle(cudnnHandle_t handle) {
  require(handle != nullptr, kBad, "the handle is null");
  require(handle->device == current_device(), kBad, "the handle's device is not the current one");
}

}  // namespace cuda_double

using namespace cuda_double;

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return answer(__func__,
                [&] { create_handle("cudnnCreate", handle, CUDNN_STATUS_NOT_INITIALIZED); });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  return answer(__func__, [&] {
    require_handle(handle);
    handle->stream = streamId;
  });
}

const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (status) {
    case CUDNN_STATUS_SUCCESS:
      return "CUDNN_STATUS_SUCCESS";
    case CUDNN_STATUS_NOT_INITIALIZED:
      return "CUDNN_STATUS_NOT_INITIALIZED";
    case CUDNN_STATUS_BAD_PARAM:
      return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_NOT_SUPPORTED:
      return "CUDNN_STATUS_NOT_SUPPORTED";
    case CUDNN_STATUS_EXECUTION_FAILED:
      return "CUDNN_STATUS_EXECUTION_FAILED";
    default:
      return "CUDNN_STATUS_INTERNAL_ERROR";
  }
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensorDesc) {
  return create(__func__, tensorDesc);
}
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filterDesc) {
  return create(__func__, filterDesc);
}
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* convDesc) {
  return create(__func__, convDesc);
}
cudnnStatus_t cudnnCreatePoolingDescriptor(cudnnPoolingDescriptor_t* poolingDesc) {
  return create(__func__, poolingDesc);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensorDesc) {
  return destroy(tensorDesc);
}
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filterDesc) {
  return destroy(filterDesc);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convDesc) {
  return destroy(convDesc);
}
cudnnStatus_t cudnnDestroyPoolingDescriptor(cudnnPoolingDescriptor_t poolingDesc) {
  return destroy(poolingDesc);
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensorDesc,
                                         cudnnDataType_t dataType, int nbDims, const int dimA[],
                                         const int strideA[]) {
  return set(__func__, tensorDesc, [&] {
    const Array array{type_of(dataType), read_dims(dimA, nbDims),
                      read_sizes(strideA, nbDims, 1, "a stride is not positive")};
    require(array.is_packed(CUDNN_TENSOR_NCHW) || array.is_packed(CUDNN_TENSOR_NHWC), kUnsupported,
            "the strides are not those of a packed image, which few routines can do without");
    *tensorDesc = {array};
  });
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filterDesc,
                                         cudnnDataType_t dataType, cudnnTensorFormat_t format,
                                         int nbDims, const int filterDimA[]) {
  return set(__func__, filterDesc, [&] {
    require(format == CUDNN_TENSOR_NCHW || format == CUDNN_TENSOR_NHWC, kBad, "unknown format");
    // The dimensions come in the same order for both formats.
    const Sizes dims = read_dims(filterDimA, nbDims);
    *filterDesc = {{type_of(dataType), dims, packed_strides(dims, format)}, format};
  });
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convDesc,
                                              int arrayLength, const int padA[],
                                              const int filterStrideA[], const int dilationA[],
                                              cudnnConvolutionMode_t mode,
                                              cudnnDataType_t computeType) {
  return set(__func__, convDesc, [&] {
    require(mode == CUDNN_CONVOLUTION || mode == CUDNN_CROSS_CORRELATION, kBad, "unknown mode");
    static_cast<Window&>(*convDesc) = read_window(arrayLength, padA, filterStrideA);
    convDesc->dilation = read_sizes(dilationA, arrayLength, 1, "a dilation is not positive");
    convDesc->compute = type_of(computeType);
    convDesc->mode = mode;
  });
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convDesc, int groupCount) {
  return set(__func__, convDesc, [&] {
    require(groupCount > 0, kBad, "the group count is not positive");
    convDesc->groups = groupCount;
  });
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convDesc,
                                          cudnnMathType_t mathType) {
  return set(__func__, convDesc, [&] {
    require(mathType >= CUDNN_DEFAULT_MATH && mathType <= CUDNN_FMA_MATH, kBad,
            "unknown math type");
    convDesc->math = mathType;
  });
}

cudnnStatus_t cudnnSetPoolingNdDescriptor(cudnnPoolingDescriptor_t poolingDesc,
                                          const cudnnPoolingMode_t mode,
                                          const cudnnNanPropagation_t /*maxpoolingNanOpt*/,
                                          int nbDims, const int windowDimA[], const int paddingA[],
                                          const int strideA[]) {
  return set(__func__, poolingDesc, [&] {
    require(mode == CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING, kUnsupported,
            "the stand-in only averages, without the padding");
    *poolingDesc = {read_window(nbDims, paddingA, strideA)};
    poolingDesc->dims = read_sizes(windowDimA, nbDims, 1, "a window is empty");
  });
}

cudnnStatus_t cudnnDeriveBNTensorDescriptor(cudnnTensorDescriptor_t derivedBnDesc,
                                            const cudnnTensorDescriptor_t xDesc,
                                            cudnnBatchNormMode_t mode) {
  return set(__func__, derivedBnDesc, [&] {
    require(mode == CUDNN_BATCHNORM_SPATIAL, kUnsupported,
            "the stand-in only has the spatial mode");
    Sizes dims(described(xDesc).dims.size(), 1);
    dims[1] = xDesc->dims[1];
    *derivedBnDesc = {
        {std::max(xDesc->type, kFloat), dims, packed_strides(dims, CUDNN_TENSOR_NCHW)}};
  });
}
