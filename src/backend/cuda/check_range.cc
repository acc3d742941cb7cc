#include <algorithm>

#include "backend/cuda/cuda_backend.h"
#include "core/rounding.h"

namespace flowstone::cuda {

void CudaBackend::check_range(const Tensor& values, int64_t low, int64_t limit,
                              const std::function<void()>& complain) const {
  constexpr int64_t kThreads = 256;
  constexpr int64_t kMostBlocks = 1024;
  if (values.size() == 0) return;
  Arguments arguments(gpu_);
  arguments.input(values).value(values.size()).value(static_cast<int64_t>(size_of(values.dtype())));
  arguments.value(low).value(limit);
  arguments.check([complain](std::uint64_t) { complain(); });
  const int64_t blocks = std::min(divide_up(values.size(), kThreads), kMostBlocks);
  gpu_.launch(gpu_.kernel("", {"check_range"}), {blocks}, {kThreads}, arguments);
}

}  // namespace flowstone::cuda
