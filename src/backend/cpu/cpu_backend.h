#pragma once

#include "backend/backend.h"

namespace flowstone {

// Each primitive is defined in the file of its name.
class CpuBackend final : public Backend {
 public:
  // Elementwise work and data movement.
  std::unique_ptr<CompiledMap> compile(const ScalarProgram& program) const override;
  void copy(const View& from, const View& to) const override;

  // Products and windows.
  void matmul(const Tensor& a, bool transpose_a, const Tensor& b, bool transpose_b,
              Tensor& out) const override;
  void convolve(const Window& window, const Tensor& x, const Tensor& filter,
                Tensor& y) const override;
  void convolve_input_gradient(const Window& window, const Tensor& filter, const Tensor& dy,
                               Tensor& dx) const override;
  void convolve_filter_gradient(const Window& window, const Tensor& x, const Tensor& dy,
                                Tensor& dfilter) const override;
  void pool(Pooling how, const Window& window, const Tensor& x, Tensor& y) const override;
  void pool_gradient(Pooling how, const Window& window, const Tensor& x, const Tensor& dy,
                     Tensor& dx) const override;
};

}  // namespace flowstone
