#include "backend/backend.h"

namespace flowstone {
namespace {

[[noreturn]] void decline(std::string_view primitive) {
  fail(Code::kUnimplemented, "this device has no {} primitive", primitive);
}

}  // namespace

void Backend::check_range(const Tensor&, int64_t, int64_t, const std::function<void()>&) const {
  decline("check_range");
}

std::unique_ptr<CompiledMap> Backend::compile(const ScalarProgram&) const { decline("compile"); }

void Backend::copy(const View&, const View&) const { decline("copy"); }

void Backend::reduce(Combine, const Tensor&, const Dims&, Tensor&) const { decline("reduce"); }

void Backend::arg_reduce(Combine, const Tensor&, int, Tensor&) const { decline("arg_reduce"); }

void Backend::scan(Combine, const Tensor&, int, bool, bool, Tensor&) const { decline("scan"); }

void Backend::moments(const Tensor&, Tensor&, Tensor&) const { decline("moments"); }

void Backend::centered_sums(const Tensor&, const Tensor&, const Tensor&, Tensor&, Tensor&) const {
  decline("centered_sums");
}

void Backend::top_k(const Tensor&, Tensor&, Tensor&) const { decline("top_k"); }

void Backend::gather(const Tensor&, int, const Tensor&, Tensor&) const { decline("gather"); }

void Backend::scatter(Combine, const Tensor&, const Tensor&, Tensor&) const { decline("scatter"); }

void Backend::matmul(const Tensor&, bool, const Tensor&, bool, Tensor&, const Epilogue&) const {
  decline("matmul");
}

void Backend::convolve(const Window&, const Tensor&, const Tensor&, Tensor&,
                       const Epilogue&) const {
  decline("convolve");
}

void Backend::convolve_input_gradient(const Window&, const Tensor&, const Tensor&, Tensor&,
                                      const Epilogue&) const {
  decline("convolve_input_gradient");
}

void Backend::convolve_filter_gradient(const Window&, const Tensor&, const Tensor&, Tensor&) const {
  decline("convolve_filter_gradient");
}

void Backend::pool(Pooling, const Window&, const Tensor&, Tensor&) const { decline("pool"); }

void Backend::pool_gradient(Pooling, const Window&, const Tensor&, const Tensor&, Tensor&,
                            const Epilogue&) const {
  decline("pool_gradient");
}

bool Backend::batch_norm(const BatchNorm&, const Tensor&, Tensor&, Tensor&, Tensor&) const {
  return false;
}

bool Backend::batch_norm_gradient(const BatchNorm&, const Tensor&, const Tensor&, const Tensor&,
                                  Tensor&, Tensor&, Tensor&) const {
  return false;
}

void Backend::sparse_product(std::span<const int64_t>, std::span<const int64_t>, const Tensor&,
                             const Tensor&, Tensor&) const {
  decline("sparse_product");
}

void Backend::resize_bilinear(const Tensor&, std::span<const Between>, std::span<const Between>,
                              Tensor&) const {
  decline("resize_bilinear");
}

void Backend::softmax(const Tensor&, bool, Tensor&) const { decline("softmax"); }

void Backend::random(Distribution, RandomStream, Tensor&) const { decline("random"); }

}  // namespace flowstone
