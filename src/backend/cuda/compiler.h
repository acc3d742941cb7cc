#pragma once

#include <string>

#include "backend/cuda/cuda.h"

namespace flowstone::cuda {

// The NN of the newest sm_NN that NVRTC knows and the card runs, or 0.
int architecture_for(const GpuInfo& card);

struct Cubin {
  std::string image;
  bool was_cached = false;
};

// Machine code for sm_<architecture>, from the disk cache if it is there.
Cubin compile_kernel(const std::string& source, int architecture);

}  // namespace flowstone::cuda
