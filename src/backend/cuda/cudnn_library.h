#pragma once

#include <cudnn.h>

#include <array>
#include <memory>

#include "backend/cuda/gpu.h"
#include "backend/cuda/library.h"
#include "backend/cuda/library_functions.h"

namespace flowstone::cuda {

template <class Struct>
using Descriptor = std::unique_ptr<Struct, cudnnStatus_t (*)(Struct*)>;

// Sizes in cuDNN's order, whatever the layout: batch, channels, and two or three of space.
struct Sizes {
  // From [batch, depth, height, width, channels], of which the last `axes` of space count.
  Sizes(const Shape& image, int axes);

  int rank;
  std::array<int, 5> dims = {};
};

// A GPU's handle. Descriptors are plain host memory, so a call makes its own as it is issued.
struct Cudnn {
  Library library{"libcudnn.so." + std::to_string(CUDNN_MAJOR)};
#define FLOWSTONE_MEMBER(name) FLOWSTONE_CUDA_FUNCTION(name);
  FLOWSTONE_CUDNN_FUNCTIONS(FLOWSTONE_MEMBER)
#undef FLOWSTONE_MEMBER

  explicit Cudnn(Gpu& gpu);

  // Throws Unimplemented for a refusal.
  void check(cudnnStatus_t status, const char* action) const;

  template <class Struct>
  Descriptor<Struct> make(cudnnStatus_t (*create)(Struct**),
                          cudnnStatus_t (*destroy)(Struct*)) const {
    Struct* descriptor = nullptr;
    check(create(&descriptor), "make a descriptor");
    return {descriptor, destroy};
  }
  Descriptor<cudnnTensorStruct> describe(DType dtype, const Sizes& sizes,
                                         cudnnTensorFormat_t layout = CUDNN_TENSOR_NHWC) const;

  cudnnHandle_t handle = nullptr;
};

// Whether the failure is one of the case at hand, which may be computed in another way.
bool is_refusal(cudnnStatus_t status);

cudnnDataType_t cudnn_type(DType floating);

// cuDNN counts elements in an int, and its kernels load 16 bytes at a time.
inline bool fits_int(const Shape& shape) { return shape.size() <= INT32_MAX; }
bool is_aligned_on(const Gpu& gpu, const Tensor& tensor);
// The tensor itself, or a copy that is.
Tensor aligned_on(Gpu& gpu, const Tensor& tensor);

// Three, or two if the depth plays no part.
int sliding_axes(const Window& window, const Shape& image, const Shape& result);
// From the window's first pixel to its last, inclusive.
int64_t reach(const Window& window, int axis);
// Whether cuDNN, which pads both ends alike, makes `result` positions from `image` ones.
bool suits_even_padding(const Window& window, int axis, int64_t image, int64_t result);
// Whether sums of a few of its numbers fit an int.
bool is_modest(const Window& window);

}  // namespace flowstone::cuda
