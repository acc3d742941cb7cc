#pragma once

#include <cuda.h>
#include <nvrtc.h>

#include "backend/cuda/library.h"

namespace flowstone::cuda {

// Every function of the driver that is used.
struct Driver {
  Library library{"libcuda.so.1"};
  FLOWSTONE_CUDA_FUNCTION(cuInit);
  FLOWSTONE_CUDA_FUNCTION(cuDriverGetVersion);
  FLOWSTONE_CUDA_FUNCTION(cuGetErrorName);
  FLOWSTONE_CUDA_FUNCTION(cuGetErrorString);
  FLOWSTONE_CUDA_FUNCTION(cuDeviceGetCount);
  FLOWSTONE_CUDA_FUNCTION(cuDeviceGet);
  FLOWSTONE_CUDA_FUNCTION(cuDeviceGetName);
  FLOWSTONE_CUDA_FUNCTION(cuDeviceGetPCIBusId);
  FLOWSTONE_CUDA_FUNCTION(cuDeviceTotalMem);
  FLOWSTONE_CUDA_FUNCTION(cuDeviceGetAttribute);
  FLOWSTONE_CUDA_FUNCTION(cuDevicePrimaryCtxRetain);
  FLOWSTONE_CUDA_FUNCTION(cuCtxPushCurrent);
  FLOWSTONE_CUDA_FUNCTION(cuCtxPopCurrent);
  FLOWSTONE_CUDA_FUNCTION(cuMemAlloc);
  FLOWSTONE_CUDA_FUNCTION(cuMemFree);
  FLOWSTONE_CUDA_FUNCTION(cuMemHostAlloc);
  FLOWSTONE_CUDA_FUNCTION(cuMemcpyHtoDAsync);
  FLOWSTONE_CUDA_FUNCTION(cuMemcpyDtoHAsync);
  FLOWSTONE_CUDA_FUNCTION(cuMemcpyDtoDAsync);
  FLOWSTONE_CUDA_FUNCTION(cuMemsetD8Async);
  FLOWSTONE_CUDA_FUNCTION(cuStreamCreate);
  FLOWSTONE_CUDA_FUNCTION(cuStreamSynchronize);
  FLOWSTONE_CUDA_FUNCTION(cuEventCreate);
  FLOWSTONE_CUDA_FUNCTION(cuEventRecord);
  FLOWSTONE_CUDA_FUNCTION(cuEventSynchronize);
  FLOWSTONE_CUDA_FUNCTION(cuModuleLoadData);
  FLOWSTONE_CUDA_FUNCTION(cuModuleGetFunction);
  FLOWSTONE_CUDA_FUNCTION(cuLaunchKernel);  // with kernelParams, never `extra`
  FLOWSTONE_CUDA_FUNCTION(cuStreamBeginCapture);
  FLOWSTONE_CUDA_FUNCTION(cuStreamEndCapture);
  FLOWSTONE_CUDA_FUNCTION(cuGraphInstantiateWithFlags);
  FLOWSTONE_CUDA_FUNCTION(cuGraphLaunch);
  FLOWSTONE_CUDA_FUNCTION(cuGraphDestroy);
  FLOWSTONE_CUDA_FUNCTION(cuGraphExecDestroy);
};

// Every function of NVRTC that is used.
struct Nvrtc {
  Library library{"libnvrtc.so." + std::to_string(CUDA_VERSION / 1000)};
  FLOWSTONE_CUDA_FUNCTION(nvrtcVersion);
  FLOWSTONE_CUDA_FUNCTION(nvrtcGetErrorString);
  FLOWSTONE_CUDA_FUNCTION(nvrtcGetNumSupportedArchs);
  FLOWSTONE_CUDA_FUNCTION(nvrtcGetSupportedArchs);
  FLOWSTONE_CUDA_FUNCTION(nvrtcCreateProgram);
  FLOWSTONE_CUDA_FUNCTION(nvrtcCompileProgram);
  FLOWSTONE_CUDA_FUNCTION(nvrtcGetProgramLogSize);
  FLOWSTONE_CUDA_FUNCTION(nvrtcGetProgramLog);
  FLOWSTONE_CUDA_FUNCTION(nvrtcGetCUBINSize);
  FLOWSTONE_CUDA_FUNCTION(nvrtcGetCUBIN);
  FLOWSTONE_CUDA_FUNCTION(nvrtcDestroyProgram);
};

// Loaded on first use.
const Driver& driver();
const Nvrtc& nvrtc();

// The driver does not survive a fork. This says whether one came after the driver was loaded.
bool is_forked_child();
inline constexpr const char* kForkedChild =
    "a process that was forked after its parent began to use CUDA cannot use a GPU; start it with "
    "multiprocessing's \"spawn\" method, or fork before the first session";
// Throws FailedPrecondition in such a child.
void refuse_forked_child();

inline CUdeviceptr device_pointer(const void* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

// Throws ResourceExhausted for a lack of memory and Internal for any other failure.
void check(CUresult status, const char* action);

}  // namespace flowstone::cuda
