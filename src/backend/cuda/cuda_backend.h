#pragma once

#include "backend/backend.h"
#include "backend/cuda/gpu.h"

namespace flowstone::cuda {

// Each primitive is defined in the file of its name, or of its nearest relative.
class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Gpu& gpu) : Backend(&gpu), gpu_(gpu) {}

  Gpu& gpu() const { return gpu_; }

  void submit() const override { gpu_.submit(); }
  void wait() const override { gpu_.wait(); }
  int unsettled_checks() const override { return gpu_.unsettled_checks(); }
  std::optional<LateError> settle_checks() const override { return gpu_.settle_checks(); }

  std::unique_ptr<CompiledMap> compile(const ScalarProgram& program) const override;
  void copy(const View& from, const View& to) const override;
  void reduce(Combine how, const Tensor& x, const Dims& axes, Tensor& out) const override;
  void arg_reduce(Combine how, const Tensor& x, int axis, Tensor& out) const override;
  void scan(Combine how, const Tensor& x, int axis, bool exclusive, bool reverse,
            Tensor& out) const override;
  void moments(const Tensor& x, Tensor& mean, Tensor& variance) const override;
  void centered_sums(const Tensor& dy, const Tensor& x, const Tensor& mean, Tensor& sum,
                     Tensor& weighted_sum) const override;
  void top_k(const Tensor& x, Tensor& values, Tensor& positions) const override;
  void gather(const Tensor& x, int axis, const Tensor& indices, Tensor& out) const override;
  void scatter(Combine how, const Tensor& indices, const Tensor& updates,
               Tensor& target) const override;
  void matmul(const Tensor& a, bool transpose_a, const Tensor& b, bool transpose_b, Tensor& out,
              const Epilogue& epilogue) const override;
  void convolve(const Window& window, const Tensor& x, const Tensor& filter, Tensor& y,
                const Epilogue& epilogue) const override;
  void convolve_input_gradient(const Window& window, const Tensor& filter, const Tensor& dy,
                               Tensor& dx, const Epilogue& epilogue) const override;
  void convolve_filter_gradient(const Window& window, const Tensor& x, const Tensor& dy,
                                Tensor& dfilter) const override;
  void pool(Pooling how, const Window& window, const Tensor& x, Tensor& y) const override;
  void pool_gradient(Pooling how, const Window& window, const Tensor& x, const Tensor& dy,
                     Tensor& dx, const Epilogue& epilogue) const override;
  bool batch_norm(const BatchNorm& norm, const Tensor& offset, Tensor& y, Tensor& mean,
                  Tensor& variance) const override;
  bool batch_norm_gradient(const BatchNorm& norm, const Tensor& mean, const Tensor& variance,
                           const Tensor& dy, Tensor& dx, Tensor& dscale,
                           Tensor& doffset) const override;
  void sparse_product(std::span<const int64_t> rows, std::span<const int64_t> columns,
                      const Tensor& weights, const Tensor& x, Tensor& out) const override;
  void resize_bilinear(const Tensor& images, std::span<const Between> rows,
                       std::span<const Between> columns, Tensor& out) const override;
  void softmax(const Tensor& x, bool logarithm, Tensor& out) const override;
  void random(Distribution distribution, RandomStream stream, Tensor& out) const override;
  void check_range(const Tensor& values, int64_t low, int64_t limit,
                   const std::function<void()>& complain) const override;

 private:
  Gpu& gpu_;
};

}  // namespace flowstone::cuda
