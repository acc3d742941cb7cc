#pragma once

#include "backend/cpu/lane_program.h"

namespace flowstone::cpu {

// Elements are handed out in multiples of this.
inline constexpr int64_t kMapBlock = 512;

// One run of a map over tensors that have been checked.
struct MapPass {
  const MapCode& code;
  const LaneProgram& program;
  std::span<const Tensor* const> inputs;
  std::span<const int64_t> input_sizes;
  std::span<Tensor* const> outputs;
  int64_t total;

  // `first` is a multiple of kMapBlock. Threads may run separate ranges at once.
  void run(int64_t first, int64_t last) const;
};

}  // namespace flowstone::cpu
