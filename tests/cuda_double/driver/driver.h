// The state that the parts of the stand-in driver share. One lock guards all of it.
#pragma once

#include <deque>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "double.h"

namespace cuda_double {

struct Work {
  std::string name;
  std::function<void()> run;
};

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  bool is_spoiled = false;
  std::vector<Work> work;
};

}  // namespace cuda_double

struct CUstream_st {
  CUcontext context = nullptr;
  bool waits_for_default = false;
  std::deque<cuda_double::Work> pending;
  std::size_t finished = 0;
  std::unique_ptr<cuda_double::Capture> capture;
};

struct CUctx_st {
  int device = 0;
  int references = 0;
  std::size_t allocated = 0;
  CUresult fault = CUDA_SUCCESS;
  CUstream_st default_stream;
};

namespace cuda_double {

enum class Needs { kNothing, kInit, kContext };

// The frame of every entry point: locks, checks, and turns a Fault into its status.
CUresult call(const char* name, Needs needs, const std::function<void()>& body);

inline void require(bool holds, const char* cause, CUresult status = CUDA_ERROR_INVALID_VALUE) {
  if (!holds) throw Fault(status, cause);
}

// The handles of one kind that are still valid. Objects are never freed, so that a stale handle
// cannot come to name a new one.
template <class T>
struct Handles {
  static std::set<T*>& live() {
    static auto& handles = *new std::set<T*>;
    return handles;
  }
  static T* create() { return *live().insert(new T).first; }
  static T& get(T* handle) {
    require(live().contains(handle), "no such handle", CUDA_ERROR_INVALID_HANDLE);
    return *handle;
  }
  static void destroy(T* handle) {
    get(handle) = T();
    live().erase(handle);
  }
};

std::size_t setting(const char* variable, std::size_t otherwise);
std::size_t memory_size();
int capability();  // as in sm_90
CUcontext current_context();

// Streams
CUstream_st& own_stream(CUstream stream);
void submit(CUstream stream, Work work);
void wait_for(CUstream_st& stream);
void wait_for(CUcontext context);
void forbid_during_capture();
CUcontext running_context();

// Memory
bool is_pinned(const void* address, std::size_t bytes);
// Device memory is readable only between `translate` and this.
void hide_device_memory();

}  // namespace cuda_double
