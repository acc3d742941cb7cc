#include <numeric>

#include "descriptors.h"

using namespace cuda_double;

namespace {

// The library may choose kernels that load 16 bytes at a time before it has seen any address.
constexpr std::size_t kAlignment = 16;

enum Pass { kForward, kData, kFilter };

// Algorithms in the order in which the heuristics offer them: those to avoid come first.
Sizes algorithms(Pass pass) {
  if (pass == kData) return {0, 1, 2, 3, 4, 5};
  if (pass == kFilter) return {0, 3, 1, 2, 4, 5, 6};
  return {1, 0, 2, 3, 4, 5, 6, 7};
}

bool repeats(Pass pass, int algorithm) {
  return pass == kForward || (algorithm != 0 && !(pass == kFilter && algorithm == 3));
}

struct Convolution {
  Pass pass;
  Array x, y;
  cudnnFilterStruct w;
  cudnnConvolutionStruct window;

  Convolution(Pass pass, cudnnHandle_t handle, cudnnTensorDescriptor_t input,
              cudnnFilterDescriptor_t filter, cudnnConvolutionDescriptor_t convolution,
              cudnnTensorDescriptor_t output)
      : pass(pass),
        x(described(input)),
        y(described(output)),
        w(described(filter)),
        window(described(convolution)) {
    require_handle(handle);
    window.dims = w.space();
    const std::size_t rank = window.strides.size() + 2;
    require(x.dims.size() == rank && y.dims.size() == rank && w.dims.size() == rank, kBad,
            "the ranks differ");
    require(x.type == w.type && x.type == y.type, kBad, "the types differ");
    require(window.compute == std::max(x.type, kFloat), kUnsupported,
            "the compute type does not suit the data");
    require(x.batch() == y.batch(), kBad, "the batches differ");
    require(x.channels() == w.channels() * window.groups, kBad,
            "the filter's depth times the groups is not the input's");
    require(y.channels() == w.batch() && w.batch() % window.groups == 0, kBad,
            "the filters do not suit the output's depth or the groups");
    for (std::size_t i = 0; i + 2 < rank; ++i) {
      const int room =
          x.dims[i + 2] + 2 * window.padding[i] - (window.dims[i] - 1) * window.dilation[i] - 1;
      require(room >= 0 && y.dims[i + 2] == 1 + room / window.strides[i], kBad,
              "the output's size is not the one that the window gives");
    }
  }

  // Less than any one version of the library can do, so that the ways around it are tested.
  bool supports(int algorithm) const {
    if (!x.is_packed(w.format) || !y.is_packed(w.format)) return false;
    if (w.format == CUDNN_TENSOR_NHWC && x.type == kDouble) return false;
    const bool dilated_volume = window.dims.size() == 3 && window.dilation != Sizes{1, 1, 1};
    if (pass == kData && algorithm == 1 && dilated_volume) return false;
    return algorithm == 0 || algorithm == 1 || (pass == kFilter && algorithm == 3);
  }

  std::size_t workspace(int algorithm) const {
    require(supports(algorithm), kUnsupported, "the algorithm does not support this convolution");
    return algorithm == 0 ? 0 : 1000 + w.bytes();
  }

  template <class Performance>
  void suggest(int requested, int* returned, Performance* results) const {
    require(requested > 0 && returned && results, kBad, "there is no room for results");
    const Sizes offered = algorithms(pass);
    *returned = std::min(requested, static_cast<int>(offered.size()));
    for (int i = 0; i < *returned; ++i) {
      const bool supported = supports(offered[i]);
      results[i] = {static_cast<decltype(Performance::algo)>(offered[i]),
                    supported ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED,
                    -1,
                    supported ? workspace(offered[i]) : 0,
                    repeats(pass, offered[i]) ? CUDNN_DETERMINISTIC : CUDNN_NON_DETERMINISTIC,
                    window.math};
    }
  }

  void measure(int algorithm, size_t* bytes) const {
    require(bytes != nullptr, kBad, "the result is null");
    *bytes = workspace(algorithm);
  }

  Values operand(const Array& array, const void* address) const {
    Values values = array.read(address);
    // Every math type but this one lets float32 through the tensor cores.
    if (array.type == kFloat && window.math != CUDNN_FMA_MATH) {
      for (double& value : values) value = to_tf32(value);
    }
    return values;
  }

  // The pass's own result starts as zeros.
  void accumulate(Values& xs, Values& ws, Values& ys) const {
    const int64_t depth = w.channels(), places = w.positions(),
                  each_group = w.batch() / window.groups;
    const int64_t inputs = x.positions(), outputs = y.positions();
    for (const Window::Tap& tap : window.taps(x, y)) {
      const int64_t place = window.mode == CUDNN_CONVOLUTION ? places - 1 - tap.place : tap.place;
      for (int64_t n = 0; n < x.batch(); ++n) {
        for (int64_t k = 0; k < w.batch(); ++k) {
          double* in = &xs[(n * inputs + tap.input) * x.channels() + k / each_group * depth];
          double* weights = &ws[(k * places + place) * depth];
          double& out = ys[(n * outputs + tap.output) * y.channels() + k];
          if (pass == kForward) out = std::inner_product(in, in + depth, weights, out);
          for (int64_t c = 0; pass == kData && c < depth; ++c) in[c] += out * weights[c];
          for (int64_t c = 0; pass == kFilter && c < depth; ++c) weights[c] += out * in[c];
        }
      }
    }
  }

  void run(const char* call, cudnnHandle_t handle, int algorithm, const void* alpha,
           const void* beta, const void* x_data, const void* w_data, const void* y_data,
           void* space, std::size_t space_bytes) const {
    require(space_bytes >= workspace(algorithm), kBad, "the workspace is too small");
    require(repeats(pass, algorithm), kUnsupported,
            "this algorithm's results vary from run to run");
    require_device_memory({x_data, w_data, y_data});
    // By pass, what it writes.
    const std::vector<std::pair<const void*, std::size_t>> arrays{
        {y_data, y.bytes()}, {x_data, x.bytes()}, {w_data, w.bytes()}};
    for (const auto& each : arrays) {
      require(reinterpret_cast<std::uintptr_t>(each.first) % kAlignment == 0, kBad,
              "an operand is not aligned to 16 bytes");
      require(!overlap(each.first, each.second, space, space_bytes), kBad,
              "the workspace overlaps an operand");
      require(&each == &arrays[pass] ||
                  !overlap(each.first, each.second, arrays[pass].first, arrays[pass].second),
              kBad, "the result overlaps an operand");
    }
    void* result = const_cast<void*>(arrays[pass].first);
    handle->run(call, kFailed, [=, *this, blend = x.blend(alpha, beta)] {
      use_workspace(space, space_bytes, kAlignment);
      Values xs = pass == kData ? Values(x.size()) : operand(x, x_data);
      Values ws = pass == kFilter ? Values(w.size()) : operand(w, w_data);
      Values ys = pass == kForward ? Values(y.size()) : operand(y, y_data);
      accumulate(xs, ws, ys);
      if (pass == kData) x.write(result, xs, blend);
      if (pass == kFilter) w.write(result, ws, blend);
      if (pass == kForward) y.write(result, ys, blend);
    });
  }
};

}  // namespace

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, const cudnnTensorDescriptor_t srcDesc,
    const cudnnFilterDescriptor_t filterDesc, const cudnnConvolutionDescriptor_t convDesc,
    const cudnnTensorDescriptor_t destDesc, const int requestedAlgoCount, int* returnedAlgoCount,
    cudnnConvolutionFwdAlgoPerf_t* perfResults) {
  return answer(__func__, [&] {
    Convolution(kForward, handle, srcDesc, filterDesc, convDesc, destDesc)
        .suggest(requestedAlgoCount, returnedAlgoCount, perfResults);
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, const cudnnFilterDescriptor_t filterDesc,
    const cudnnTensorDescriptor_t diffDesc, const cudnnConvolutionDescriptor_t convDesc,
    const cudnnTensorDescriptor_t gradDesc, const int requestedAlgoCount, int* returnedAlgoCount,
    cudnnConvolutionBwdDataAlgoPerf_t* perfResults) {
  return answer(__func__, [&] {
    Convolution(kData, handle, gradDesc, filterDesc, convDesc, diffDesc)
        .suggest(requestedAlgoCount, returnedAlgoCount, perfResults);
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, const cudnnTensorDescriptor_t srcDesc,
    const cudnnTensorDescriptor_t diffDesc, const cudnnConvolutionDescriptor_t convDesc,
    const cudnnFilterDescriptor_t gradDesc, const int requestedAlgoCount, int* returnedAlgoCount,
    cudnnConvolutionBwdFilterAlgoPerf_t* perfResults) {
  return answer(__func__, [&] {
    Convolution(kFilter, handle, srcDesc, gradDesc, convDesc, diffDesc)
        .suggest(requestedAlgoCount, returnedAlgoCount, perfResults);
  });
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, const cudnnTensorDescriptor_t xDesc, const cudnnFilterDescriptor_t wDesc,
    const cudnnConvolutionDescriptor_t convDesc, const cudnnTensorDescriptor_t yDesc,
    cudnnConvolutionFwdAlgo_t algo, size_t* sizeInBytes) {
  return answer(__func__, [&] {
    Convolution(kForward, handle, xDesc, wDesc, convDesc, yDesc).measure(algo, sizeInBytes);
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, const cudnnFilterDescriptor_t wDesc, const cudnnTensorDescriptor_t dyDesc,
    const cudnnConvolutionDescriptor_t convDesc, const cudnnTensorDescriptor_t dxDesc,
    cudnnConvolutionBwdDataAlgo_t algo, size_t* sizeInBytes) {
  return answer(__func__, [&] {
    Convolution(kData, handle, dxDesc, wDesc, convDesc, dyDesc).measure(algo, sizeInBytes);
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, const cudnnTensorDescriptor_t xDesc, const cudnnTensorDescriptor_t dyDesc,
    const cudnnConvolutionDescriptor_t convDesc, const cudnnFilterDescriptor_t gradDesc,
    cudnnConvolutionBwdFilterAlgo_t algo, size_t* sizeInBytes) {
  return answer(__func__, [&] {
    Convolution(kFilter, handle, xDesc, gradDesc, convDesc, dyDesc).measure(algo, sizeInBytes);
  });
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      const cudnnTensorDescriptor_t xDesc, const void* x,
                                      const cudnnFilterDescriptor_t wDesc, const void* w,
                                      const cudnnConvolutionDescriptor_t convDesc,
                                      cudnnConvolutionFwdAlgo_t algo, void* workSpace,
                                      size_t workSpaceSizeInBytes, const void* beta,
                                      const cudnnTensorDescriptor_t yDesc, void* y) {
  return answer(__func__, [&, call = __func__] {
    Convolution(kForward, handle, xDesc, wDesc, convDesc, yDesc)
        .run(call, handle, algo, alpha, beta, x, w, y, workSpace, workSpaceSizeInBytes);
  });
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           const cudnnFilterDescriptor_t wDesc, const void* w,
                                           const cudnnTensorDescriptor_t dyDesc, const void* dy,
                                           const cudnnConvolutionDescriptor_t convDesc,
                                           cudnnConvolutionBwdDataAlgo_t algo, void* workSpace,
                                           size_t workSpaceSizeInBytes, const void* beta,
                                           const cudnnTensorDescriptor_t dxDesc, void* dx) {
  return answer(__func__, [&, call = __func__] {
    Convolution(kData, handle, dxDesc, wDesc, convDesc, dyDesc)
        .run(call, handle, algo, alpha, beta, dx, w, dy, workSpace, workSpaceSizeInBytes);
  });
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                             const cudnnTensorDescriptor_t xDesc, const void* x,
                                             const cudnnTensorDescriptor_t dyDesc, const void* dy,
                                             const cudnnConvolutionDescriptor_t convDesc,
                                             cudnnConvolutionBwdFilterAlgo_t algo, void* workSpace,
                                             size_t workSpaceSizeInBytes, const void* beta,
                                             const cudnnFilterDescriptor_t dwDesc, void* dw) {
  return answer(__func__, [&, call = __func__] {
    Convolution(kFilter, handle, xDesc, dwDesc, convDesc, dyDesc)
        .run(call, handle, algo, alpha, beta, x, dw, dy, workSpace, workSpaceSizeInBytes);
  });
}
