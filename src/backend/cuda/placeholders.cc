#include "backend/cuda/cuda_backend.h"

// Weak, so that each gives way to the real primitive.
namespace flowstone::cuda {

[[gnu::weak]] std::unique_ptr<CompiledMap> CudaBackend::compile(
    const ScalarProgram& program) const {
  return Backend::compile(program);
}
[[gnu::weak]] void CudaBackend::copy(const View& from, const View& to) const {
  return Backend::copy(from, to);
}
[[gnu::weak]] void CudaBackend::reduce(Combine how, const Tensor& x, const Dims& axes,
                                       Tensor& out) const {
  return Backend::reduce(how, x, axes, out);
}
[[gnu::weak]] void CudaBackend::arg_reduce(Combine how, const Tensor& x, int axis,
                                           Tensor& out) const {
  return Backend::arg_reduce(how, x, axis, out);
}
[[gnu::weak]] void CudaBackend::scan(Combine how, const Tensor& x, int axis, bool exclusive,
                                     bool reverse, Tensor& out) const {
  return Backend::scan(how, x, axis, exclusive, reverse, out);
}
[[gnu::weak]] void CudaBackend::moments(const Tensor& x, Tensor& mean, Tensor& variance) const {
  return Backend::moments(x, mean, variance);
}
[[gnu::weak]] void CudaBackend::centered_sums(const Tensor& dy, const Tensor& x, const Tensor& mean,
                                              Tensor& sum, Tensor& weighted_sum) const {
  return Backend::centered_sums(dy, x, mean, sum, weighted_sum);
}
[[gnu::weak]] void CudaBackend::top_k(const Tensor& x, Tensor& values, Tensor& positions) const {
  return Backend::top_k(x, values, positions);
}
[[gnu::weak]] void CudaBackend::gather(const Tensor& x, int axis, const Tensor& indices,
                                       Tensor& out) const {
  return Backend::gather(x, axis, indices, out);
}
[[gnu::weak]] void CudaBackend::scatter(Combine how, const Tensor& indices, const Tensor& updates,
                                        Tensor& target) const {
  return Backend::scatter(how, indices, updates, target);
}
[[gnu::weak]] void CudaBackend::matmul(const Tensor& a, bool transpose_a, const Tensor& b,
                                       bool transpose_b, Tensor& out,
                                       const Epilogue& epilogue) const {
  return Backend::matmul(a, transpose_a, b, transpose_b, out, epilogue);
}
[[gnu::weak]] void CudaBackend::convolve(const Window& window, const Tensor& x,
                                         const Tensor& filter, Tensor& y,
                                         const Epilogue& epilogue) const {
  return Backend::convolve(window, x, filter, y, epilogue);
}
[[gnu::weak]] void CudaBackend::convolve_input_gradient(const Window& window, const Tensor& filter,
                                                        const Tensor& dy, Tensor& dx,
                                                        const Epilogue& epilogue) const {
  return Backend::convolve_input_gradient(window, filter, dy, dx, epilogue);
}
[[gnu::weak]] void CudaBackend::convolve_filter_gradient(const Window& window, const Tensor& x,
                                                         const Tensor& dy, Tensor& dfilter) const {
  return Backend::convolve_filter_gradient(window, x, dy, dfilter);
}
[[gnu::weak]] void CudaBackend::pool(Pooling how, const Window& window, const Tensor& x,
                                     Tensor& y) const {
  return Backend::pool(how, window, x, y);
}
[[gnu::weak]] void CudaBackend::pool_gradient(Pooling how, const Window& window, const Tensor& x,
                                              const Tensor& dy, Tensor& dx,
                                              const Epilogue& epilogue) const {
  return Backend::pool_gradient(how, window, x, dy, dx, epilogue);
}
[[gnu::weak]] bool CudaBackend::batch_norm(const BatchNorm& norm, const Tensor& offset, Tensor& y,
                                           Tensor& mean, Tensor& variance) const {
  return Backend::batch_norm(norm, offset, y, mean, variance);
}
[[gnu::weak]] bool CudaBackend::batch_norm_gradient(const BatchNorm& norm, const Tensor& mean,
                                                    const Tensor& variance, const Tensor& dy,
                                                    Tensor& dx, Tensor& dscale,
                                                    Tensor& doffset) const {
  return Backend::batch_norm_gradient(norm, mean, variance, dy, dx, dscale, doffset);
}
[[gnu::weak]] void CudaBackend::sparse_product(std::span<const int64_t> rows,
                                               std::span<const int64_t> columns,
                                               const Tensor& weights, const Tensor& x,
                                               Tensor& out) const {
  return Backend::sparse_product(rows, columns, weights, x, out);
}
[[gnu::weak]] void CudaBackend::resize_bilinear(const Tensor& images, std::span<const Between> rows,
                                                std::span<const Between> columns,
                                                Tensor& out) const {
  return Backend::resize_bilinear(images, rows, columns, out);
}
[[gnu::weak]] void CudaBackend::softmax(const Tensor& x, bool logarithm, Tensor& out) const {
  return Backend::softmax(x, logarithm, out);
}
[[gnu::weak]] void CudaBackend::random(Distribution distribution, RandomStream stream,
                                       Tensor& out) const {
  return Backend::random(distribution, stream, out);
}

}  // namespace flowstone::cuda
