// A stand-in for cuDNN. It refuses what the library refuses, and what it leaves undefined.
#pragma once

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#pragma GCC visibility push(default)
#include <cudnn.h>
#pragma GCC visibility pop

#include <vector>

#include "../common.h"

namespace cuda_double {

constexpr int kBad = CUDNN_STATUS_BAD_PARAM;
constexpr int kUnsupported = CUDNN_STATUS_NOT_SUPPORTED;
constexpr int kFailed = CUDNN_STATUS_EXECUTION_FAILED;

using Sizes = std::vector<int>;
// An array's elements by batch, then position, then channel, whatever its layout.
using Values = std::vector<double>;

// An image or a filter. Its dimensions are the batch, the channels, and then the spatial ones.
struct Array {
  Type type = kFloat;
  Sizes dims, strides;

  bool operator==(const Array&) const = default;
  int64_t batch() const { return dims[0]; }
  int64_t channels() const { return dims[1]; }
  Sizes space() const { return {dims.begin() + 2, dims.end()}; }
  int64_t positions() const;
  int64_t size() const { return batch() * positions() * channels(); }
  std::size_t bytes() const;
  bool is_packed(cudnnTensorFormat_t format) const;

  Blend blend(const void* alpha, const void* beta) const {
    return read_blend(alpha, beta, std::max(type, kFloat), kBad);
  }
  // These two are for use inside work.
  Values read(const void* address) const;
  void write(void* address, const Values& values, const Blend& blend = {}) const;
};

struct Window {
  Sizes dims, padding, strides, dilation;

  // A place in the window, and the positions in the two images that it connects.
  struct Tap {
    int64_t input, output, place;
  };
  // Leaves out the taps that fall on padding.
  std::vector<Tap> taps(const Array& input, const Array& output) const;
};

template <class Descriptor>
const Descriptor& described(const Descriptor* descriptor) {
  require(descriptor != nullptr, kBad, "a descriptor is null");
  require(!descriptor->strides.empty(), kBad, "a descriptor has not been set");
  return *descriptor;
}

template <class Body>
cudnnStatus_t answer(const char* call, const Body& body) {
  return answer(call, CUDNN_STATUS_INTERNAL_ERROR, body);
}

Type type_of(cudnnDataType_t type);
void require_device_memory(std::initializer_list<const void*> addresses);
void require_handle(cudnnHandle_t handle);

}  // namespace cuda_double

struct cudnnContext : cuda_double::Handle {};

struct cudnnTensorStruct : cuda_double::Array {};

struct cudnnFilterStruct : cuda_double::Array {
  cudnnTensorFormat_t format;
};

struct cudnnConvolutionStruct : cuda_double::Window {
  cuda_double::Type compute;
  cudnnConvolutionMode_t mode;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
  int groups = 1;
};

struct cudnnPoolingStruct : cuda_double::Window {};
