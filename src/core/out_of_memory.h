#pragma once

#include <new>
#include <stdexcept>

#include "core/error.h"

namespace flowstone {

inline Error lack_of_memory() { return {Code::kResourceExhausted, "out of memory"}; }

// Sizes from files and feeds reach standard containers too. Their refusals become Errors, as those
// of tensors are.
template <class Action>
decltype(auto) reporting_lack_of_memory(Action action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    throw lack_of_memory();
  } catch (const std::length_error&) {
    throw lack_of_memory();
  }
}

}  // namespace flowstone
