// Initialisation, devices, contexts and errors.
#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <sstream>

#include "driver/driver.h"

namespace cuda_double {
namespace {

struct Driver {
  std::recursive_mutex mutex;
  bool is_forked = false;
  std::deque<CUctx_st> contexts;  // the primary one of each visible device
  std::map<std::string, long> calls;
  std::string failure;
  long calls_since_failure_was_set = 0;
};

Driver& driver() {
  static auto& state = *new Driver;
  return state;
}

thread_local std::vector<CUcontext> context_stack;

// The list ends at its first entry that names no device.
std::size_t visible_devices() {
  const std::size_t installed = setting("CUDA_DOUBLE_DEVICES", 1);
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return installed;
  std::istringstream entries(list);
  std::set<std::size_t> seen;
  for (std::string entry; std::getline(entries, entry, ',');) {
    std::size_t index = 0;
    if (!(std::istringstream(entry) >> index) || index >= installed) break;
    require(seen.insert(index).second, "a device is listed twice", CUDA_ERROR_INVALID_DEVICE);
  }
  return seen.size();
}

CUctx_st& primary_context(CUdevice device) {
  require(device >= 0 && device < std::ssize(driver().contexts), "no such device",
          CUDA_ERROR_INVALID_DEVICE);
  return driver().contexts[device];
}

void require_live(CUcontext context) {
  const auto is_it = [&](const CUctx_st& one) { return &one == context && one.references > 0; };
  require(std::any_of(driver().contexts.begin(), driver().contexts.end(), is_it),
          "this thread has no live context", CUDA_ERROR_INVALID_CONTEXT);
}

CUresult injected_status(const std::string& name) {
  if (name == "cuInit") return CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
  return name.find("Alloc") == std::string::npos ? CUDA_ERROR_UNKNOWN : CUDA_ERROR_OUT_OF_MEMORY;
}

int attribute_value(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return capability() / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return capability() % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return static_cast<int>(setting("CUDA_DOUBLE_PROCESSORS", 4));
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return 2048;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
      return 1;
    default:
      throw Fault(CUDA_ERROR_NOT_SUPPORTED, "the double lacks this attribute");
  }
}

#define STATUS(name) \
  { CUDA_##name, "CUDA_" #name }
CUresult name_status(CUresult status, const char** text) {
  static constexpr std::pair<CUresult, const char*> kNames[] = {
      STATUS(SUCCESS),
      STATUS(ERROR_INVALID_VALUE),
      STATUS(ERROR_OUT_OF_MEMORY),
      STATUS(ERROR_NOT_INITIALIZED),
      STATUS(ERROR_NO_DEVICE),
      STATUS(ERROR_INVALID_DEVICE),
      STATUS(ERROR_INVALID_IMAGE),
      STATUS(ERROR_INVALID_CONTEXT),
      STATUS(ERROR_NO_BINARY_FOR_GPU),
      STATUS(ERROR_INVALID_HANDLE),
      STATUS(ERROR_ILLEGAL_STATE),
      STATUS(ERROR_NOT_FOUND),
      STATUS(ERROR_NOT_READY),
      STATUS(ERROR_ILLEGAL_ADDRESS),
      STATUS(ERROR_MISALIGNED_ADDRESS),
      STATUS(ERROR_LAUNCH_FAILED),
      STATUS(ERROR_NOT_SUPPORTED),
      STATUS(ERROR_SYSTEM_DRIVER_MISMATCH),
      STATUS(ERROR_STREAM_CAPTURE_UNSUPPORTED),
      STATUS(ERROR_STREAM_CAPTURE_INVALIDATED),
      STATUS(ERROR_STREAM_CAPTURE_IMPLICIT),
      STATUS(ERROR_STREAM_CAPTURE_WRONG_THREAD),
      STATUS(ERROR_UNKNOWN)};
  *text = nullptr;
  for (const auto& [known, name] : kNames) {
    if (known == status) *text = name;
  }
  return *text == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

}  // namespace

std::size_t setting(const char* variable, std::size_t otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::strtoull(text, nullptr, 10);
}

std::size_t memory_size() { return setting("CUDA_DOUBLE_MEMORY_MB", 4096) << 20; }
int capability() { return static_cast<int>(setting("CUDA_DOUBLE_CAPABILITY", 90)); }
CUcontext current_context() { return context_stack.empty() ? nullptr : context_stack.back(); }
int current_device() { return current_context() == nullptr ? -1 : current_context()->device; }

void report(const std::string& call, const std::string& cause) {
  std::fprintf(stderr, "CUDA double: %s: %s\n", call.c_str(), cause.c_str());
}

// CUDA_DOUBLE_FAIL is NAME for every call, or NAME:N for the Nth since the variable changed.
bool should_fail(const char* call) {
  Driver& state = driver();
  const std::lock_guard lock(state.mutex);
  ++state.calls[call];
  const char* text = std::getenv("CUDA_DOUBLE_FAIL");
  const std::string failure = text == nullptr ? "" : text;
  if (failure != state.failure) state.calls_since_failure_was_set = 0;
  state.failure = failure;
  const std::size_t colon = failure.find(':');
  if (failure.substr(0, colon) != call) return false;
  return colon == std::string::npos ||
         ++state.calls_since_failure_was_set == std::atol(&failure[colon + 1]);
}

CUresult call(const char* name, Needs needs, const std::function<void()>& body) {
  if (driver().is_forked) return CUDA_ERROR_NOT_INITIALIZED;
  const std::lock_guard lock(driver().mutex);
  try {
    require(!should_fail(name), "failure on request", injected_status(name));
    require(needs == Needs::kNothing || !driver().contexts.empty(), "cuInit has not succeeded",
            CUDA_ERROR_NOT_INITIALIZED);
    if (needs == Needs::kContext) {
      require_live(current_context());
      if (current_context()->fault != CUDA_SUCCESS) return current_context()->fault;
    }
    body();
    return CUDA_SUCCESS;
  } catch (const Fault& fault) {
    // One without a cause is an ordinary answer, or has been reported already.
    if (*fault.what() != '\0') report(name, fault.what());
    return fault.status;
  }
}

}  // namespace cuda_double

using namespace cuda_double;

// For tests: how often a function has been called, by its name without a version.
extern "C" long cuda_double_calls(const char* name) {
  const std::lock_guard lock(driver().mutex);
  return driver().calls[name];
}

CUresult cuGetErrorName(CUresult error, const char** pStr) { return name_status(error, pStr); }
CUresult cuGetErrorString(CUresult error, const char** pStr) { return name_status(error, pStr); }

CUresult cuDriverGetVersion(int* driverVersion) {
  return call("cuDriverGetVersion", Needs::kNothing, [&] {
    *driverVersion = static_cast<int>(setting("CUDA_DOUBLE_DRIVER_VERSION", CUDA_VERSION));
  });
}

CUresult cuInit(unsigned Flags) {
  return call("cuInit", Needs::kNothing, [&] {
    require(Flags == 0, "flags must be 0");
    if (!driver().contexts.empty()) return;
    const std::size_t count = visible_devices();
    require(count > 0, "", CUDA_ERROR_NO_DEVICE);
    for (int device = 0; device < static_cast<int>(count); ++device) {
      CUctx_st& context = driver().contexts.emplace_back();
      context.device = device;
      context.default_stream.context = &context;
    }
    pthread_atfork(nullptr, nullptr, [] { driver().is_forked = true; });
  });
}

CUresult cuDeviceGetCount(int* count) {
  return call("cuDeviceGetCount", Needs::kInit,
              [&] { *count = static_cast<int>(driver().contexts.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call("cuDeviceGet", Needs::kInit, [&] { *device = primary_context(ordinal).device; });
}

CUresult cuDeviceGetName(char* name, int len, CUdevice dev) {
  return call("cuDeviceGetName", Needs::kInit, [&] {
    std::snprintf(name, len, "Test double %d, not a GPU", primary_context(dev).device);
  });
}

CUresult cuDeviceGetPCIBusId(char* pciBusId, int len, CUdevice dev) {
  return call("cuDeviceGetPCIBusId", Needs::kInit, [&] {
    std::snprintf(pciBusId, len, "0000:%02x:00.0", primary_context(dev).device + 1);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice dev) {
  return call("cuDeviceTotalMem", Needs::kInit, [&] {
    primary_context(dev);
    *bytes = memory_size();
  });
}

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice dev) {
  return call("cuDeviceGetAttribute", Needs::kInit, [&] {
    primary_context(dev);
    *pi = attribute_value(attrib);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  return call("cuDevicePrimaryCtxRetain", Needs::kInit, [&] {
    *pctx = &primary_context(dev);
    ++(*pctx)->references;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
  return call("cuDevicePrimaryCtxRelease", Needs::kInit, [&] {
    require_live(&primary_context(dev));
    CUctx_st& context = primary_context(dev);
    if (--context.references == 0) context.fault = CUDA_SUCCESS;
  });
}

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  return call("cuCtxGetCurrent", Needs::kInit, [&] { *pctx = current_context(); });
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  return call("cuCtxSetCurrent", Needs::kInit, [&] {
    if (ctx != nullptr) require_live(ctx);
    if (!context_stack.empty()) context_stack.pop_back();
    if (ctx != nullptr) context_stack.push_back(ctx);
  });
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
  return call("cuCtxPushCurrent", Needs::kInit, [&] {
    require_live(ctx);
    context_stack.push_back(ctx);
  });
}

CUresult cuCtxPopCurrent(CUcontext* pctx) {
  return call("cuCtxPopCurrent", Needs::kInit, [&] {
    require_live(current_context());
    if (pctx != nullptr) *pctx = current_context();
    context_stack.pop_back();
  });
}

CUresult cuCtxSynchronize() {
  return call("cuCtxSynchronize", Needs::kContext, [&] { wait_for(current_context()); });
}
