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
};

}  // namespace flowstone
