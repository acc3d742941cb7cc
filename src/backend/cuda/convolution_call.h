#pragma once

#include "backend/cuda/cudnn_library.h"

namespace flowstone::cuda {

// Which of a convolution's three tensors is computed from the other two.
enum class Wanted { kImage, kFilter, kResult };

// In that order.
using ConvolutionTensors = std::array<Tensor, 3>;

// A convolution as cuDNN takes it, with both ends of an axis padded alike. Its bytes identify it.
struct Convolution {
  Wanted wanted;
  cudnnTensorFormat_t layout;  // of all three tensors
  Sizes image;
  Sizes filter;  // as an image whose batch is the channels out
  Sizes result;
  std::array<int, 3> padding = {};
  std::array<int, 3> stride = {};
  std::array<int, 3> dilation = {};
};

// Queues it with the first repeatable algorithm that cuDNN accepts, or returns false. The tensors
// are aligned on the GPU.
bool try_convolution(Gpu& gpu, const Convolution& convolution, const ConvolutionTensors& tensors);

}  // namespace flowstone::cuda
