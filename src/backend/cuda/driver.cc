#include "backend/cuda/driver.h"

#include <pthread.h>

#include "core/error.h"

namespace flowstone::cuda {
namespace {

bool forked = false;  // written only while the child has one thread

// NVRTC asks for this library by its bare name, which the loader does not find in a wheel unless
// it is loaded already. If it is not beside NVRTC either, compiling says so.
void load_builtins(const Nvrtc& api) {
  int major = 0;
  int minor = 0;
  if (api.nvrtcVersion(&major, &minor) != NVRTC_SUCCESS) return;
  api.library.load_beside(text("libnvrtc-builtins.so.{}.{}", major, minor));
}

}  // namespace

// Neither table is ever destroyed, as other threads may be at work while the process exits.
const Driver& driver() {
  static const Driver* const api = [] {
    const auto* loaded = new Driver;
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    return loaded;
  }();
  return *api;
}

const Nvrtc& nvrtc() {
  static const Nvrtc* const api = [] {
    const auto* loaded = new Nvrtc;
    load_builtins(*loaded);
    return loaded;
  }();
  return *api;
}

bool is_forked_child() { return forked; }

void refuse_forked_child() {
  if (forked) throw_error(Code::kFailedPrecondition, kForkedChild);
}

void check(CUresult status, const char* action) {
  if (status == CUDA_SUCCESS) return;
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (driver().cuGetErrorName(status, &name) != CUDA_SUCCESS ||
      driver().cuGetErrorString(status, &meaning) != CUDA_SUCCESS) {
    fail(Code::kInternal, "{} failed with CUDA error {}", action, static_cast<int>(status));
  }
  fail(status == CUDA_ERROR_OUT_OF_MEMORY ? Code::kResourceExhausted : Code::kInternal,
       "{} failed with {}: {}", action, name, meaning);
}

}  // namespace flowstone::cuda
