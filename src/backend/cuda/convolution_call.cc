#include "backend/cuda/convolution_call.h"

#include <algorithm>
#include <unordered_map>

#include "backend/cuda/library_call.h"

namespace flowstone::cuda {
namespace {

static_assert(std::has_unique_object_representations_v<Convolution>);

constexpr std::size_t kMostRankings = 4096;
// Beyond twice the tensors, which cuDNN may want to hold in another layout.
constexpr std::size_t kSpareWorkspace = std::size_t{1} << 30;

struct Algorithm {
  int number;
  std::size_t workspace;
};

struct Rankings {
  explicit Rankings(Gpu& /*gpu*/) {}
  std::unordered_map<std::string, std::vector<Algorithm>> by_problem;
};

// Those that are documented to repeat bit for bit, less the FFTs and Winograd's large tiles, which
// lose digits and spread a NaN far beyond its window.
std::vector<int> trusted_algorithms(Wanted wanted) {
  if (wanted == Wanted::kFilter) return {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1};
  if (wanted == Wanted::kImage)
    return {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD};
  return {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
          CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_GEMM,
          CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD};
}

// The default lets float32 become TF32. The heuristics' own choice is never adopted, as it may let
// float32 become float16.
cudnnMathType_t math_type(DType dtype) {
  if (size_of(dtype) == 2) return CUDNN_TENSOR_OP_MATH;
  return dtype == DType::kFloat32 && !allows_tf32() ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

class Described {
 public:
  Described(const Cudnn& cudnn, const Convolution& c, DType dtype)
      : cudnn_(cudnn),
        wanted_(c.wanted),
        dtype_(dtype),
        image_(cudnn.describe(dtype, c.image, c.layout)),
        result_(cudnn.describe(dtype, c.result, c.layout)),
        filter_(cudnn.make(cudnn.cudnnCreateFilterDescriptor, cudnn.cudnnDestroyFilterDescriptor)),
        sliding_(cudnn.make(cudnn.cudnnCreateConvolutionDescriptor,
                            cudnn.cudnnDestroyConvolutionDescriptor)) {
    cudnn.check(cudnn.cudnnSetFilterNdDescriptor(filter_.get(), cudnn_type(dtype), c.layout,
                                                 c.filter.rank, c.filter.dims.data()),
                "describe a filter");
    cudnn.check(cudnn.cudnnSetConvolutionNdDescriptor(
                    sliding_.get(), c.image.rank - 2, c.padding.data(), c.stride.data(),
                    c.dilation.data(), CUDNN_CROSS_CORRELATION,
                    dtype == DType::kFloat64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
                "describe a convolution");
    cudnn.check(
        cudnn.cudnnSetConvolutionGroupCount(sliding_.get(), c.image.dims[1] / c.filter.dims[1]),
        "take the groups");
    cudnn.check(cudnn.cudnnSetConvolutionMathType(sliding_.get(), math_type(dtype)),
                "take the math type");
  }

  // The likely fastest first. Nothing is timed, so every run chooses alike.
  std::vector<Algorithm> rank(std::size_t most_workspace) const {
    std::vector<int> left = trusted_algorithms(wanted_);
    std::vector<int> order;
    const std::vector<Advice> all = ask_heuristics();
    for (const Advice& advice : all) {
      if (advice.repeats && std::erase(left, advice.number) > 0) order.push_back(advice.number);
    }
    // Only those that the heuristics are silent on remain as a last resort.
    for (const Advice& advice : all) std::erase(left, advice.number);
    order.insert(order.end(), left.begin(), left.end());
    std::vector<Algorithm> usable;
    for (const int number : order) {
      std::size_t bytes = 0;
      if (succeeds(ask_workspace(number, bytes)) && bytes <= most_workspace)
        usable.push_back({number, bytes});
    }
    return usable;
  }

  void run(const Algorithm& algorithm, void* image, void* filter, void* result,
           void* workspace) const {
    const void* one = one_for(dtype_);
    const void* zero = zero_for(dtype_);
    cudnnStatus_t status{};
    if (wanted_ == Wanted::kResult) {
      status = cudnn_.cudnnConvolutionForward(
          cudnn_.handle, one, image_.get(), image, filter_.get(), filter, sliding_.get(),
          static_cast<cudnnConvolutionFwdAlgo_t>(algorithm.number), workspace, algorithm.workspace,
          zero, result_.get(), result);
    } else if (wanted_ == Wanted::kImage) {
      status = cudnn_.cudnnConvolutionBackwardData(
          cudnn_.handle, one, filter_.get(), filter, result_.get(), result, sliding_.get(),
          static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm.number), workspace,
          algorithm.workspace, zero, image_.get(), image);
    } else {
      status = cudnn_.cudnnConvolutionBackwardFilter(
          cudnn_.handle, one, image_.get(), image, result_.get(), result, sliding_.get(),
          static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm.number), workspace,
          algorithm.workspace, zero, filter_.get(), filter);
    }
    cudnn_.check(status, "convolve");
  }

 private:
  struct Advice {
    int number;
    bool repeats;
  };

  bool succeeds(cudnnStatus_t status) const {
    if (!is_refusal(status)) cudnn_.check(status, "choose an algorithm");
    return status == CUDNN_STATUS_SUCCESS;
  }

  template <class Rating, class Ask, class In, class Other, class Out>
  std::vector<Advice> ask(Ask function, const In& in, const Other& other, const Out& out) const {
    std::array<Rating, 16> ratings = {};  // an algorithm may come once for each math type
    int count = 0;
    if (!succeeds(function(cudnn_.handle, in.get(), other.get(), sliding_.get(), out.get(),
                           ratings.size(), &count, ratings.data()))) {
      return {};
    }
    std::vector<Advice> advice;
    for (const Rating& rating : std::span(ratings).first(count)) {
      if (rating.status == CUDNN_STATUS_SUCCESS)
        advice.push_back({rating.algo, rating.determinism == CUDNN_DETERMINISTIC});
    }
    return advice;
  }

  std::vector<Advice> ask_heuristics() const {
    if (wanted_ == Wanted::kResult) {
      return ask<cudnnConvolutionFwdAlgoPerf_t>(cudnn_.cudnnGetConvolutionForwardAlgorithm_v7,
                                                image_, filter_, result_);
    }
    if (wanted_ == Wanted::kImage) {
      return ask<cudnnConvolutionBwdDataAlgoPerf_t>(
          cudnn_.cudnnGetConvolutionBackwardDataAlgorithm_v7, filter_, result_, image_);
    }
    return ask<cudnnConvolutionBwdFilterAlgoPerf_t>(
        cudnn_.cudnnGetConvolutionBackwardFilterAlgorithm_v7, image_, result_, filter_);
  }

  cudnnStatus_t ask_workspace(int number, std::size_t& bytes) const {
    if (wanted_ == Wanted::kResult) {
      return cudnn_.cudnnGetConvolutionForwardWorkspaceSize(
          cudnn_.handle, image_.get(), filter_.get(), sliding_.get(), result_.get(),
          static_cast<cudnnConvolutionFwdAlgo_t>(number), &bytes);
    }
    if (wanted_ == Wanted::kImage) {
      return cudnn_.cudnnGetConvolutionBackwardDataWorkspaceSize(
          cudnn_.handle, filter_.get(), result_.get(), sliding_.get(), image_.get(),
          static_cast<cudnnConvolutionBwdDataAlgo_t>(number), &bytes);
    }
    return cudnn_.cudnnGetConvolutionBackwardFilterWorkspaceSize(
        cudnn_.handle, image_.get(), result_.get(), sliding_.get(), filter_.get(),
        static_cast<cudnnConvolutionBwdFilterAlgo_t>(number), &bytes);
  }

  const Cudnn& cudnn_;
  Wanted wanted_;
  DType dtype_;
  Descriptor<cudnnTensorStruct> image_;
  Descriptor<cudnnTensorStruct> result_;
  Descriptor<cudnnFilterStruct> filter_;
  Descriptor<cudnnConvolutionStruct> sliding_;
};

std::vector<Algorithm> rank(const Cudnn& cudnn, const Convolution& convolution,
                            const ConvolutionTensors& tensors) {
  std::size_t most_workspace = kSpareWorkspace;
  for (const Tensor& tensor : tensors) most_workspace += 2 * tensor.bytes();
  try {
    return Described(cudnn, convolution, tensors[0].dtype()).rank(most_workspace);
  } catch (const Error& error) {
    if (error.code() != Code::kUnimplemented) throw;
    return {};
  }
}

}  // namespace

bool try_convolution(Gpu& gpu, const Convolution& convolution, const ConvolutionTensors& tensors) {
  const Cudnn* cudnn = &gpu.state<Cudnn>();
  const DType dtype = tensors[0].dtype();
  const Identity problem = Identity("convolve").add(convolution, dtype);
  auto& rankings = gpu.state<Rankings>().by_problem;
  std::vector<Algorithm> algorithms;
  gpu.with_context([&] {
    auto found = rankings.find(problem.bytes());
    if (found == rankings.end()) {
      if (rankings.size() == kMostRankings) rankings.clear();
      found = rankings.emplace(problem.bytes(), rank(*cudnn, convolution, tensors)).first;
    }
    algorithms = found->second;
  });

  void* image = tensors[0].address();
  void* filter = tensors[1].address();
  void* result = tensors[2].address();
  return std::any_of(algorithms.begin(), algorithms.end(), [&](const Algorithm& algorithm) {
    const Tensor room(DType::kUInt8, {static_cast<int64_t>(algorithm.workspace)}, &gpu);
    void* workspace = algorithm.workspace > 0 ? room.address() : nullptr;
    return try_call(
        gpu, Identity(problem).add(algorithm.number), std::array{image, filter, result, workspace},
        [=] {
          Described(*cudnn, convolution, dtype).run(algorithm, image, filter, result, workspace);
        });
  });
}

}  // namespace flowstone::cuda
