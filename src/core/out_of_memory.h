#pragma once

#include <new>
#include <stdexcept>

#include "core/error.h"

namespace flowstone {

// Sizes from files and feeds reach standard containers too. Their refusals become Errors, as those
// of tensors are.
template <class Action>
decltype(auto) reporting_lack_of_memory(Action action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    fail(Code::kResourceExhausted, "out of memory");
  } catch (const std::length_error&) {
    fail(Code::kResourceExhausted, "out of memory");
  }
}

}  // namespace flowstone
