#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "backend/backend.h"

// All that other layers see of the CUDA back end. GPUs are numbered from 0, among the usable ones.
namespace flowstone::cuda {

struct GpuInfo {
  std::string name;
  std::string pci_bus_id;
  std::size_t memory = 0;  // bytes
  int major = 0;           // of the compute capability
  int minor = 0;
  int multiprocessors = 0;
};

// Since the process began.
struct GpuCounters {
  int64_t launches = 0;  // of kernels and library calls, replayed or not
  int64_t uploads = 0;   // of tensors; small operands that travel with a launch do not count
  int64_t downloads = 0;
  int64_t waits = 0;  // times that the host waited for all work to end
  int64_t graph_replays = 0;
  int64_t detours = 0;       // primitives that the CPU computed instead
  int64_t compilations = 0;  // kernels that were not in the disk cache
  int64_t bytes_in_use = 0;
  int64_t peak_bytes_in_use = 0;
  int64_t bytes_reserved = 0;  // in use or spare
};

// Zero, at no cost, unless FLOWSTONE_CUDA=1. The first call decides, and takes no GPU's memory.
int gpu_count();
// Empty if there is one.
std::string why_no_gpu();

// These throw InvalidArgument unless 0 <= index < gpu_count().
const GpuInfo& gpu_info(int index);
// Starts the GPU on first use. The back end lasts as long as the process.
const Backend& gpu_backend(int index);
GpuCounters gpu_counters(int index);
// The most bytes that tensors may take, for the whole process. At first, all of the card's.
std::size_t memory_limit(int index);
void set_memory_limit(int index, std::size_t bytes);

// Where NVIDIA's libraries are looked for before the system's places. `folders` is called only
// with FLOWSTONE_CUDA=1, by a gpu_count() that has yet to decide, and with no lock held.
void set_library_folders(std::function<std::vector<std::string>()> folders);

}  // namespace flowstone::cuda
