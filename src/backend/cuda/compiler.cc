#include "backend/cuda/compiler.h"

#include <filesystem>

#include "backend/cuda/disk_cache.h"
#include "backend/cuda/driver.h"

namespace flowstone::cuda {
namespace {

void check(nvrtcResult status, const char* action) {
  if (status == NVRTC_SUCCESS) return;
  fail(status == NVRTC_ERROR_OUT_OF_MEMORY ? Code::kResourceExhausted : Code::kInternal,
       "{} failed with {}", action, nvrtc().nvrtcGetErrorString(status));
}

// NVRTC does not tell its patch level, for which the size of its file stands.
std::string compiler_version() {
  int major = 0;
  int minor = 0;
  check(nvrtc().nvrtcVersion(&major, &minor), "nvrtcVersion");
  std::error_code unknown;
  return text("{}.{} {}", major, minor,
              std::filesystem::file_size(nvrtc().library.path("nvrtcVersion"), unknown));
}

std::string log_of(nvrtcProgram program) {
  std::size_t size = 0;
  check(nvrtc().nvrtcGetProgramLogSize(program, &size), "nvrtcGetProgramLogSize");
  std::vector<char> log(size + 1);
  check(nvrtc().nvrtcGetProgramLog(program, log.data()), "nvrtcGetProgramLog");
  return log.data();
}

std::string run_nvrtc(const std::string& source, std::span<const char* const> options) {
  const Nvrtc& api = nvrtc();
  nvrtcProgram program = nullptr;
  check(api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr),
        "nvrtcCreateProgram");
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(
      &program, api.nvrtcDestroyProgram);
  const nvrtcResult status =
      api.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  if (status != NVRTC_SUCCESS) {
    fail(Code::kInternal, "compiling a kernel failed with {}:\n{}", api.nvrtcGetErrorString(status),
         log_of(program));
  }
  std::size_t size = 0;
  check(api.nvrtcGetCUBINSize(program, &size), "nvrtcGetCUBINSize");
  std::string image(size, '\0');
  check(api.nvrtcGetCUBIN(program, image.data()), "nvrtcGetCUBIN");
  return image;
}

}  // namespace

int architecture_for(const GpuInfo& card) {
  int count = 0;
  check(nvrtc().nvrtcGetNumSupportedArchs(&count), "nvrtcGetNumSupportedArchs");
  std::vector<int> known(count);
  check(nvrtc().nvrtcGetSupportedArchs(known.data()), "nvrtcGetSupportedArchs");
  int best = 0;
  for (const int architecture : known) {
    if (architecture / 10 == card.major && architecture % 10 <= card.minor) {
      best = std::max(best, architecture);
    }
  }
  return best;
}

Cubin compile_kernel(const std::string& source, int architecture) {
  // A real architecture gives machine code. PTX would need a driver as new as NVRTC.
  const std::string target = text("--gpu-architecture=sm_{}", architecture);
  const std::array options = {target.c_str(), "--std=c++17", "--fmad=false", "--ftz=true"};
  std::string key = compiler_version();
  for (const char* option : options) key += text(" {}", option);
  key += "\n" + source;
  if (auto image = read_cached(key)) return {std::move(*image), true};
  Cubin cubin{run_nvrtc(source, options)};
  write_cached(key, cubin.image);
  return cubin;
}

}  // namespace flowstone::cuda
