#include <algorithm>

#include "backend/cuda/folding.h"

namespace flowstone::cuda {

void CudaBackend::softmax(const Tensor& x, bool logarithm, Tensor& out) const {
  constexpr int64_t kLongestRow = 1 << 30;
  if (out.device() != device() || !is_floating(x.dtype()) || x.rank() == 0 ||
      out.dtype() != x.dtype() || out.size() != x.size() || x.dim(-1) > kLongestRow) {
    Detour detour(gpu_);
    cpu_backend().softmax(detour.input(x), logarithm, detour.output(out));
    return detour.finish();
  }
  if (x.size() == 0) return;
  // Long rows take the largest blocks, so that the rows in progress fit the L2 cache together.
  constexpr int kLargestBlock = 1024;
  const DType dtype = combining_type(Combine::kMax, x.dtype());
  const Tensor from = cast_to(*this, dtype, x);
  const Tensor to = stand_in(dtype, out);
  const int64_t length = x.dim(-1);
  const int64_t rows = x.size() / length;
  const int depth = team_depth(length, kLargestBlock);
  Arguments arguments(gpu_);
  arguments.input(from).output(to).value(rows).value(length).value(depth).value(logarithm);
  launch_threads(gpu_, definitions(dtype, Combine::kMax), "softmax", rows * depth, arguments,
                 std::max(depth, kFoldBlock));
  cast_into(*this, to, out);
}

}  // namespace flowstone::cuda
