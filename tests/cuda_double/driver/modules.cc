// Modules and launches. A kernel becomes a shared library of the host when it is first looked up.
#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "driver/driver.h"
#include "driver/grid.h"
#include "image.h"

struct CUmod_st {
  CUcontext context = nullptr;
  std::string image;
};

struct CUfunc_st {
  CUmodule module = nullptr;
  std::string source_path;
  const cuda_double::Entry* entry = nullptr;
  bool flushes_denormals = false;
};

namespace cuda_double {
namespace {

namespace fs = std::filesystem;

// The sanitizers report every access and some undefined arithmetic to grid.cc.
constexpr const char* kFlags =
    "-xc++ -std=c++20 -Og -w -pipe -shared -fPIC -nostdlib -nostdinc -fvisibility=hidden "
    "-fno-exceptions -fno-gnu-unique -fno-stack-protector -fno-asynchronous-unwind-tables "
    "-ffp-contract=off -fno-math-errno -fno-strict-aliasing -fwrapv "
    "--param=tsan-instrument-func-entry-exit=0 "
    "-fsanitize=thread,alignment,bounds,integer-divide-by-zero,shift-exponent,float-cast-overflow";

std::string hash_of(const std::string& text) {
  std::ostringstream digits;
  digits << std::hex << std::hash<std::string>()(text);
  return digits.str();
}

std::string read(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Several processes share the folders, so files appear by renaming.
fs::path draft_of(const fs::path& path) { return path.string() + "." + std::to_string(getpid()); }

void write(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  std::ofstream(draft_of(path)) << text;
  fs::rename(draft_of(path), path);
}

bool succeeds(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  if (posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ) != 0) return false;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return false;
  }
  return status == 0;
}

std::string launch_bound(const std::string& source) {
  const std::string_view mark = "__launch_bounds__(";
  const std::size_t found = source.rfind(mark);
  if (found == std::string::npos) return "1024";
  const std::size_t start = found + mark.size();
  return source.substr(start, source.find_first_of(",)", start) - start);
}

CUfunc_st compile(CUmodule module, const std::string& name) {
  const fs::path headers = CUDA_DOUBLE_SOURCE_DIR;
  static const auto& toolchain =
      *new std::string(kFlags + read(headers / "kernel_abi.h") + read(headers / "kernel_shim.h"));
  const std::string& image = module->image;
  const std::string text = image +
                           "\nextern \"C\" __global__ const cuda_double::Entry cuda_double_entry = "
                           "cuda_double::entry_of<" +
                           name + ">(" + launch_bound(image) + ");\n";
  const char* cache = std::getenv("CUDA_DOUBLE_CACHE");
  const fs::path stem = fs::path(cache != nullptr ? cache : CUDA_DOUBLE_BINARY_DIR "/kernels") /
                        hash_of(toolchain + text);
  const std::string source = stem.string() + ".cu";
  const std::string library = stem.string() + ".so";
  if (!fs::exists(library)) {
    write(source, text);
    std::vector<std::string> command = {CUDA_DOUBLE_COMPILER};
    std::istringstream flags(kFlags);
    for (std::string flag; flags >> flag;) command.push_back(flag);
    command.insert(command.end(),
                   {"-include", headers / "kernel_shim.h", source, "-xnone",
                    fs::path(CUDA_DOUBLE_BINARY_DIR) / "libcuda.so.1", "-o", draft_of(library)});
    if (!succeeds(command)) throw Fault(CUDA_ERROR_INVALID_IMAGE, "cannot compile " + source);
    fs::rename(draft_of(library), library);
  }
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  if (handle == nullptr) throw Fault(CUDA_ERROR_INVALID_IMAGE, dlerror());
  require(dlsym(handle, name.c_str()) != nullptr, "the kernel is not extern \"C\" __global__",
          CUDA_ERROR_NOT_FOUND);
  return {module, source, static_cast<const Entry*>(dlsym(handle, "cuda_double_entry")),
          image.find("-ftz=true") < image.find('\n')};
}

bool fits(Index shape, Index limit) {
  return shape.x - 1 < limit.x && shape.y - 1 < limit.y && shape.z - 1 < limit.z;
}

}  // namespace
}  // namespace cuda_double

using namespace cuda_double;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call("cuModuleLoadData", Needs::kContext, [&] {
    forbid_during_capture();
    const std::string text = static_cast<const char*>(image);
    const std::size_t option = text.find(kArchitectureOption);
    require(text.starts_with(kImageMark) && option != std::string::npos,
            "this is not from the double of NVRTC", CUDA_ERROR_INVALID_IMAGE);
    const int built_for = std::atoi(&text[option + kArchitectureOption.size()]);
    require(built_for / 10 == capability() / 10 && built_for <= capability(),
            "the image is for another architecture", CUDA_ERROR_NO_BINARY_FOR_GPU);
    if (const char* folder = std::getenv("CUDA_DOUBLE_SOURCES")) {
      write(fs::path(folder) / (hash_of(text) + ".cu"), text);
    }
    *module = Handles<CUmod_st>::create();
    **module = {current_context(), text};
  });
}

CUresult cuModuleUnload(CUmodule hmod) {
  return call("cuModuleUnload", Needs::kContext, [&] { Handles<CUmod_st>::destroy(hmod); });
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule hmod, const char* name) {
  return call("cuModuleGetFunction", Needs::kContext, [&] {
    require(Handles<CUmod_st>::get(hmod).image.find(name) != std::string::npos, "no such kernel",
            CUDA_ERROR_NOT_FOUND);
    const CUfunc_st function = compile(hmod, name);
    *hfunc = Handles<CUfunc_st>::create();
    **hfunc = function;
  });
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void** kernelParams,
                        void** extra) {
  return call("cuLaunchKernel", Needs::kContext, [&] {
    const Entry& entry = *Handles<CUfunc_st>::get(f).entry;
    require(Handles<CUmod_st>::get(f->module).context == current_context(),
            "the kernel was loaded in another context", CUDA_ERROR_INVALID_HANDLE);
    Launch launch = {&entry,
                     f->flushes_denormals,
                     {gridDimX, gridDimY, gridDimZ},
                     {blockDimX, blockDimY, blockDimZ}};
    require(fits(launch.grid, {0x7FFFFFFF, 65535, 65535}), "the grid is empty or too large");
    require(fits(launch.block, {1024, 1024, 64}) &&
                blockDimX * blockDimY * blockDimZ <= std::min(entry.max_threads, 1024UL),
            "the block is empty or too large");
    require(entry.argument_bytes <= 4096, "the argument is larger than 4 KB");
    require(sharedMemBytes == 0 && extra == nullptr && kernelParams != nullptr,
            "the double knows neither dynamic shared memory nor `extra`", CUDA_ERROR_NOT_SUPPORTED);
    launch.argument.assign(static_cast<const char*>(kernelParams[0]), entry.argument_bytes);
    submit(hStream, {f->source_path, [launch] { run_grid(launch); }});
  });
}
