#pragma once

#include <cstdint>
#include <functional>

#include "core/tensor.h"

namespace flowstone {

// What a device's Backend also is: it leaves checks whose errors an op words itself.
class RangeChecks {
 public:
  virtual ~RangeChecks() = default;

  // If one of the int32 or int64 `values` is outside [low, limit), settling the thread's checks
  // calls `complain`, which throws.
  virtual void check_range(const Tensor& values, int64_t low, int64_t limit,
                           std::function<void()> complain) const = 0;
};

}  // namespace flowstone
