// What is built in place of the back end when the CUDA headers are missing.

#include "backend/cuda/cuda.h"

namespace flowstone::cuda {
namespace {

[[noreturn]] void fail_absent(int index) {
  fail(Code::kInvalidArgument, "there is no GPU {}: {}", index, why_no_gpu());
}

}  // namespace

int gpu_count() { return 0; }
std::string why_no_gpu() { return "this build of flowstone was made without the CUDA headers"; }
const GpuInfo& gpu_info(int index) { fail_absent(index); }
const Backend& gpu_backend(int index) { fail_absent(index); }
GpuCounters gpu_counters(int index) { fail_absent(index); }
std::size_t memory_limit(int index) { fail_absent(index); }
void set_memory_limit(int index, std::size_t /*bytes*/) { fail_absent(index); }
// NOLINTNEXTLINE(performance-unnecessary-value-param)
void set_library_folders(std::function<std::vector<std::string>()> /*folders*/) {}

}  // namespace flowstone::cuda
