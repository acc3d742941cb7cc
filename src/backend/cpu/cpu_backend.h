#pragma once

#include "backend/backend.h"

namespace flowstone {

// Each primitive is defined in the file of its name.
class CpuBackend final : public Backend {
 public:
  // Elementwise work and data movement.

  // Products and windows.
};

}  // namespace flowstone
