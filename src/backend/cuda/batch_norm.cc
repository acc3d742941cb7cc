#include <algorithm>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/cudnn_library.h"
#include "backend/cuda/library_call.h"

namespace flowstone::cuda {
namespace {

constexpr DType kType = DType::kFloat32;
// The persistent mode is faster, but uses atomics and may overflow.
constexpr cudnnBatchNormMode_t kMode = CUDNN_BATCHNORM_SPATIAL;

// cuDNN gives the unbiased variance, and takes the inverse of the deviation.
class Conversions {
 public:
  explicit Conversions(Gpu& gpu)
      : backend_(gpu),
        product_(compile([](Expr v, Expr factor) { return v * factor; })),
        inverse_deviation_(compile([](Expr v, Expr epsilon) { return 1 / sqrt(v + epsilon); })) {}

  void multiply(const Tensor& x, double factor, Tensor& out) const {
    run(*product_, x, factor, out);
  }
  void invert_deviation(const Tensor& variance, float epsilon, Tensor& out) const {
    run(*inverse_deviation_, variance, epsilon, out);
  }

 private:
  std::unique_ptr<CompiledMap> compile(Expr (*formula)(Expr, Expr)) const {
    ScalarProgram program;
    const Expr vector = Expr::input(program, kType);
    formula(vector, Expr::input(program, kType)).emit();
    return backend_.compile(program);
  }

  static void run(const CompiledMap& map, const Tensor& vector, double number, Tensor& out) {
    const Tensor scalar = Tensor::scalar(kType, number);
    map.run(std::array{&vector, &scalar}, std::array{&out});
  }

  CudaBackend backend_;
  std::unique_ptr<CompiledMap> product_;
  std::unique_ptr<CompiledMap> inverse_deviation_;
};

struct Described {
  Described(const Cudnn& cudnn, const Sizes& sizes)
      : image(cudnn.describe(kType, sizes)),
        vector(cudnn.make(cudnn.cudnnCreateTensorDescriptor, cudnn.cudnnDestroyTensorDescriptor)) {
    cudnn.check(cudnn.cudnnDeriveBNTensorDescriptor(vector.get(), image.get(), kMode),
                "describe the statistics");
  }

  Descriptor<cudnnTensorStruct> image;
  Descriptor<cudnnTensorStruct> vector;
};

// A single value has no unbiased variance.
bool suits_cudnn(const Gpu& gpu, const Tensor& x, std::initializer_list<const Tensor*> outputs) {
  return x.rank() == 4 && x.size() > x.dim(3) && fits_int(x.shape()) &&
         std::all_of(outputs.begin(), outputs.end(),
                     [&](const Tensor* output) { return is_aligned_on(gpu, *output); });
}

Sizes sizes_of(const Tensor& x) { return {{x.dim(0), 1, x.dim(1), x.dim(2), x.dim(3)}, 2}; }

template <std::size_t kCount>
std::array<void*, kCount> addresses_of(const Tensor (&tensors)[kCount]) {
  std::array<void*, kCount> addresses = {};
  for (std::size_t i = 0; i < kCount; ++i) addresses[i] = tensors[i].address();
  return addresses;
}

}  // namespace

bool CudaBackend::batch_norm(const BatchNorm& norm, const Tensor& offset, Tensor& y, Tensor& mean,
                             Tensor& variance) const {
  if (!suits_cudnn(gpu_, norm.x, {&y, &mean, &variance})) return false;
  const Cudnn* cudnn = &gpu_.state<Cudnn>();
  enum { kX, kY, kScale, kOffset, kRunningMean, kUnbiased, kMean, kInverse };
  const auto vector = [&] { return Tensor(kType, mean.shape(), &gpu_); };
  const Tensor tensors[] = {aligned_on(gpu_, norm.x),
                            y,
                            aligned_on(gpu_, norm.scale),
                            aligned_on(gpu_, offset),
                            vector(),
                            vector(),
                            mean,
                            vector()};
  const auto at = addresses_of(tensors);
  // The old running statistics count with a weight of zero, which would not remove a NaN.
  for (const int running : {kRunningMean, kUnbiased}) gpu_.fill(at[running], 0, mean.bytes());

  const Sizes sizes = sizes_of(norm.x);
  const double epsilon = norm.epsilon;
  const auto issue = [=] {
    const Described d(*cudnn, sizes);
    cudnn->check(cudnn->cudnnBatchNormalizationForwardTraining(
                     cudnn->handle, kMode, one_for(kType), zero_for(kType), d.image.get(), at[kX],
                     d.image.get(), at[kY], d.vector.get(), at[kScale], at[kOffset], 1,
                     at[kRunningMean], at[kUnbiased], epsilon, at[kMean], at[kInverse]),
                 "normalise a batch");
  };
  if (!try_call(gpu_, Identity("batch_norm").add(sizes, epsilon), at, issue)) return false;
  const auto count = static_cast<double>(norm.x.shape().slice(0, -1).size());
  gpu_.state<Conversions>().multiply(tensors[kUnbiased], (count - 1) / count, variance);
  return true;
}

bool CudaBackend::batch_norm_gradient(const BatchNorm& norm, const Tensor& mean,
                                      const Tensor& variance, const Tensor& dy, Tensor& dx,
                                      Tensor& dscale, Tensor& doffset) const {
  if (!suits_cudnn(gpu_, norm.x, {&dx, &dscale, &doffset})) return false;
  const Cudnn* cudnn = &gpu_.state<Cudnn>();
  Tensor inverse(kType, variance.shape(), &gpu_);
  gpu_.state<Conversions>().invert_deviation(variance, norm.epsilon, inverse);
  enum { kX, kDy, kDx, kScale, kDscale, kDoffset, kMean, kInverse };
  const Tensor tensors[] = {aligned_on(gpu_, norm.x),
                            aligned_on(gpu_, dy),
                            dx,
                            aligned_on(gpu_, norm.scale),
                            dscale,
                            doffset,
                            aligned_on(gpu_, mean),
                            inverse};
  const auto at = addresses_of(tensors);

  const Sizes sizes = sizes_of(norm.x);
  const double epsilon = norm.epsilon;
  return try_call(gpu_, Identity("batch_norm_gradient").add(sizes, epsilon), at, [=] {
    const Described d(*cudnn, sizes);
    const void* one = one_for(kType);
    const void* zero = zero_for(kType);
    cudnn->check(cudnn->cudnnBatchNormalizationBackward(
                     cudnn->handle, kMode, one, zero, one, zero, d.image.get(), at[kX],
                     d.image.get(), at[kDy], d.image.get(), at[kDx], d.vector.get(), at[kScale],
                     at[kDscale], at[kDoffset], epsilon, at[kMean], at[kInverse]),
                 "find a batch normalisation's gradient");
  });
}

}  // namespace flowstone::cuda
