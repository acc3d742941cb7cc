#pragma once

#include "core/error.h"

namespace flowstone {

// Reserving a list or a TensorArray costs nothing, but each element up to the last one used has a
// record, even if it is empty.
inline void check_container_size(int64_t size) {
  constexpr int64_t kMostElements = 1 << 26;
  if (size > kMostElements) {
    fail(Code::kResourceExhausted, "a TensorArray or list holds at most {} elements, not {}",
         kMostElements, size);
  }
}

}  // namespace flowstone
