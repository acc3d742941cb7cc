// What the stand-in for the driver offers to the stand-ins for NVIDIA's other libraries, which
// link against it. Each file libraries/NAME.SOVERSION.cc, or folder libraries/NAME.SOVERSION/,
// becomes libNAME.so.SOVERSION.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>

namespace cuda_double {

// Thrown by work on a stream. As on a card, the call that waits for the work fails, and so does
// every later call in that context.
struct Fault : std::runtime_error {
  Fault(CUresult status, const std::string& cause) : runtime_error(cause), status(status) {}
  CUresult status;
};

// Runs `work` when somebody waits for `stream`, or at each launch of the graph that captures it.
// Fails unless the stream belongs to the calling thread's context.
CUresult enqueue(CUstream stream, std::string name, std::function<void()> work);

// For use inside work: where the host finds these bytes of device memory. Throws Fault unless they
// are aligned and lie in one live allocation of the stream's device. No bytes are always in range.
void* translate(const void* address, std::size_t bytes, std::size_t alignment);

template <class T>
T* translate(T* address, std::size_t count) {
  return static_cast<T*>(translate(address, count * sizeof(T), alignof(T)));
}

// Whether `address` is in device memory, which the host cannot read outside work.
bool is_device_address(const void* address);

// The device of the calling thread's context, or -1 if it has none.
int current_device();

bool is_capturing(CUstream stream);

// For a call that allocates or waits, such as the creation of a handle. If a capture forbids that
// now, spoils the capture and fails.
CUresult unsafe_during_capture(const char* name);

// Counts a call, and says whether CUDA_DOUBLE_FAIL asks that it fail.
bool should_fail(const char* call);

// Says on stderr why a call is refused.
void report(const std::string& call, const std::string& cause);

}  // namespace cuda_double
