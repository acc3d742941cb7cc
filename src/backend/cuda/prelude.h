#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/dtype.h"

// The host's side of kernels/prelude.cuh.
namespace flowstone::cuda {

// What a kernel's source starts with: kernels/prelude.cuh and backend/scalar_formulas.h.
const std::string& prelude();

// What kernels call a real or bool type. convert<To>(x) joins it to its arithmetic type.
std::string_view type_name(DType dtype);

// A positive number by which kernels divide with a multiplication and a shift, as in Granlund and
// Montgomery, "Division by invariant integers using multiplication" (1994).
struct Divisor {
  explicit Divisor(std::int64_t by = 1) : value(by) {
    if (by <= 1 || by >= std::int64_t{1} << 31) return;
    const auto divisor = static_cast<std::uint64_t>(by);
    shift = std::bit_width(divisor - 1);
    multiplier = (((std::uint64_t{1} << shift) - divisor) << 32) / divisor + 1;
  }

  std::int64_t value;
  std::uint32_t multiplier = 0;
  std::uint32_t shift = 0;
};

}  // namespace flowstone::cuda
