// A merge sort whose runs are cut to k entries, so a small k shrinks the rows with every pass.

#include <algorithm>

#include "backend/cuda/folding.h"

namespace flowstone::cuda {

void CudaBackend::top_k(const Tensor& x, Tensor& values, Tensor& positions) const {
  if (values.size() == 0) return;
  if (values.device() != device() || positions.device() != device() || x.dtype() == DType::kBool) {
    Detour detour(gpu_);
    cpu_backend().top_k(detour.input(x), detour.output(values), detour.output(positions));
    return detour.finish();
  }
  const DType dtype = combining_type(Combine::kMax, x.dtype());
  const int64_t k = values.dim(-1);
  const int64_t rows = values.size() / k;
  Tensor from = cast_to(*this, dtype, x);
  Tensor from_positions;
  for (int64_t run = 1, groups = 0; groups != 1;) {
    // More ways save launches, and cost each entry more searches.
    const int64_t ways = run < 512 ? 8 : 4;
    const int64_t length = from.dim(-1);
    const int64_t keep = std::min(k, run * ways);
    groups = divide_up(length, run * ways);
    const int64_t merged = (groups - 1) * keep + std::min(keep, length - (groups - 1) * run * ways);
    const Tensor to = groups == 1 ? stand_in(dtype, values) : Tensor(dtype, {rows, merged}, &gpu_);
    const Tensor to_positions = groups == 1 ? positions : Tensor(DType::kInt32, to.shape(), &gpu_);
    Arguments arguments(gpu_);
    arguments.input(from).input(from_positions).output(to).output(to_positions);
    arguments.value(std::array{rows, length, merged, run, ways, keep});
    launch_threads(gpu_, definitions(dtype), "merge", rows * length, arguments);
    from = to;
    from_positions = to_positions;
    run = keep;
  }
  cast_into(*this, from, values);
}

}  // namespace flowstone::cuda
