// What the stand-in for NVRTC gives in place of a cubin: this mark, a line of options, the source,
// and a zero.
#pragma once

#include <string_view>

namespace cuda_double {

inline constexpr std::string_view kImageMark = "// Not a cubin. Options:";
inline constexpr std::string_view kArchitectureOption = "--gpu-architecture=sm_";

}  // namespace cuda_double
