// A stand-in for NVRTC. It only checks the options and wraps the source, which the stand-in driver
// compiles. The real NVRTC gets the same sources in another test.
#include <nvrtc.h>

#include <algorithm>
#include <cstring>

#include "double.h"
#include "image.h"

struct _nvrtcProgram {
  std::string source;
  std::string image;
  std::string log;
};

namespace {

constexpr int kArchitectures[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};

nvrtcResult measure(nvrtcProgram program, std::string _nvrtcProgram::*text, size_t* size) {
  if (program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  *size = (program->*text).size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult copy(nvrtcProgram program, std::string _nvrtcProgram::*text, char* to) {
  if (program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  std::strcpy(to, (program->*text).c_str());
  return NVRTC_SUCCESS;
}

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult result) {
  if (result == NVRTC_ERROR_COMPILATION) return "NVRTC_ERROR_COMPILATION";
  if (result == NVRTC_ERROR_INVALID_OPTION) return "NVRTC_ERROR_INVALID_OPTION";
  return result == NVRTC_SUCCESS ? "NVRTC_SUCCESS" : "NVRTC_ERROR_INVALID_PROGRAM";
}

// No real release has this number, so a cache keeps these images apart from real ones.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 99;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* numArchs) {
  *numArchs = std::size(kArchitectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* supportedArchs) {
  std::copy(std::begin(kArchitectures), std::end(kArchitectures), supportedArchs);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* prog, const char* src, const char* /*name*/,
                               int /*numHeaders*/, const char* const* /*headers*/,
                               const char* const* /*includeNames*/) {
  *prog = new _nvrtcProgram{src};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* prog) {
  if (*prog == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  delete *prog;
  *prog = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char* const* options) {
  if (prog == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (cuda_double::should_fail("nvrtcCompileProgram")) {
    prog->log = "error: failure on request";
    return NVRTC_ERROR_COMPILATION;
  }
  std::string line(cuda_double::kImageMark);
  for (int i = 0; i < numOptions; ++i) {
    std::string option = options[i];
    if (option.starts_with("-arch=")) option.replace(0, 5, "--gpu-architecture");
    line += " " + option;
  }
  const auto is_chosen = [&](int number) {
    const std::string option =
        std::string(cuda_double::kArchitectureOption) + std::to_string(number);
    return (line + " ").find(option + " ") != std::string::npos;
  };
  if (std::none_of(std::begin(kArchitectures), std::end(kArchitectures), is_chosen)) {
    prog->log = "error: a cubin needs a real architecture that this release supports";
    return NVRTC_ERROR_INVALID_OPTION;
  }
  prog->image = line + "\n" + prog->source;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t* cubinSizeRet) {
  return measure(prog, &_nvrtcProgram::image, cubinSizeRet);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char* cubin) {
  return copy(prog, &_nvrtcProgram::image, cubin);
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t* logSizeRet) {
  return measure(prog, &_nvrtcProgram::log, logSizeRet);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char* log) {
  return copy(prog, &_nvrtcProgram::log, log);
}
