#pragma once

#include <mutex>

#include "core/tensor.h"

namespace flowstone {

// A reader takes a reference to the value and keeps it; a writer that finds the value shared
// copies it first. So no reader ever sees half an update.
struct Variable {
  std::mutex mutex;
  Tensor value;
};

}  // namespace flowstone
