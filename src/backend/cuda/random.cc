// The random primitive, which gives the CPU's very bits.

#include "backend/arithmetic_type.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/prelude.h"
#include "backend/philox.h"
#include "core/rounding.h"

namespace flowstone::cuda {
namespace {

constexpr int64_t kThreads = 256;

// A 16-bit type gets only as many digits as it holds, so that none rounds up to 1.
int uniform_digits(DType dtype) {
  if (dtype == DType::kFloat16) return 10;
  return dtype == DType::kBFloat16 ? 7 : 23;
}

Kernel random_kernel(Gpu& gpu, Distribution distribution, DType dtype) {
  static const std::string philox_constants = text(
      "constexpr unsigned kRounds = {}, kBlocksPerElement = {}, kFirstMultiplier = {}U, "
      "kSecondMultiplier = {}U, kFirstKeyStep = {}U, kSecondKeyStep = {}U;\n",
      philox::kRounds, philox::kBlocksPerElement, philox::kMultipliers[0], philox::kMultipliers[1],
      philox::kKeySteps[0], philox::kKeySteps[1]);
  return gpu.kernel(
      text("#define ELEMENT {}\n#define DRAWN {}\nconstexpr int kDigits = {};\n"
           "constexpr bool kIsUniform = {}, kIsNormal = {}, kIsTruncated = {};\n{}",
           type_name(dtype), type_name(arithmetic_type(dtype)), uniform_digits(dtype),
           distribution == Distribution::kUniform, distribution == Distribution::kNormal,
           distribution == Distribution::kTruncatedNormal, philox_constants),
      {"prelude", "random_formulas", "random"});
}

}  // namespace

void CudaBackend::random(Distribution distribution, RandomStream stream, Tensor& out) const {
  const DType dtype = out.dtype();
  const bool is_words = dtype == DType::kInt32 || dtype == DType::kInt64;
  if (distribution == Distribution::kBits ? !is_words : !is_floating(dtype)) {
    fail(Code::kUnimplemented, "this distribution is not supported for {}", dtype);
  }
  if (out.size() == 0) return;
  if (out.device() != &gpu_) {
    Detour detour(gpu_);
    cpu_backend().random(distribution, stream, detour.output(out));
    return detour.finish();
  }
  Arguments arguments(gpu_);
  arguments.staged(&stream, sizeof stream).output(out).value(out.size());
  const int64_t per_block = kThreads * (size_of(dtype) == 8 ? 2 : 4);
  gpu_.launch(random_kernel(gpu_, distribution, dtype), {divide_up(out.size(), per_block)},
              {kThreads}, arguments);
}

}  // namespace flowstone::cuda
