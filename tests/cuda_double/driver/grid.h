#pragma once

#include <string>

#include "kernel_abi.h"

namespace cuda_double {

struct Launch {
  const Entry* entry;
  bool flushes_denormals;
  Index grid;
  Index block;
  std::string argument;
};

// Runs every thread of the launch. Throws Fault.
void run_grid(const Launch& launch);

}  // namespace cuda_double
