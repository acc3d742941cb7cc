#include "backend/cpu/cpu_backend.h"

namespace flowstone {

const Backend& cpu_backend() {
  static const CpuBackend backend;
  return backend;
}

}  // namespace flowstone
