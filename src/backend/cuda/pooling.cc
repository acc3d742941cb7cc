// cuDNN takes the evenly padded averages. It promises neither which of equal maxima gets the
// gradient nor the CPU's answer for NaN, so maxima and all else go to kernels/pooling.cuh.

#include <algorithm>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/cudnn_library.h"
#include "backend/cuda/library_call.h"
#include "backend/cuda/prelude.h"
#include "core/rounding.h"

namespace flowstone::cuda {
namespace {

// As in the kernel.
enum class Task : int64_t { kMaximum, kAverage, kFindWinners, kSpreadToWinners, kSpreadEvenly };

struct Axis {
  Divisor written;
  Divisor stride;
  int image;
  int pooled;
  int size;
  int pad_before;
};

struct Geometry {
  const Window& window;
  const Shape& image;
  const Shape& pooled;
};

bool has_kernel(Pooling how, DType dtype, const Geometry& g) {
  const bool fits_int64 = is_integer(dtype) && dtype != DType::kUInt64;
  if (!is_floating(dtype) && !(how == Pooling::kMax && fits_int64)) return false;
  if (!is_modest(g.window) || g.window.dilation != Window().dilation) return false;
  return std::max({g.image[1], g.image[2], g.image[3]}) <= 1 << 30;
}

std::string leading_lines(DType dtype) {
  const char* wide = "float\n#define LOWEST -0x1.fffffep127F";
  if (dtype == DType::kFloat64) wide = "double\n#define LOWEST -0x1.fffffffffffffp1023";
  if (is_integer(dtype)) wide = "int64_t\n#define LOWEST (-0x7FFFFFFFFFFFFFFF - 1)";
  return text("#define ELEMENT {}\n#define WIDE {}\n", type_name(dtype), wide);
}

void launch(Gpu& gpu, Task task, const Geometry& g, const Tensor& from, const Tensor& to,
            const Tensor& winners) {
  constexpr int64_t kThreads = 256;
  constexpr int64_t kMostBlocks = 1 << 16;
  const Shape& written = to.shape();
  Arguments arguments(gpu);
  arguments.input(from).output(to).input(winners);
  arguments.value(written.size()).value(task).value(Divisor(written[4]));
  for (int axis = 0; axis < 3; ++axis) {
    arguments.value(Axis{Divisor(written[axis + 1]), Divisor(g.window.stride[axis]),
                         static_cast<int>(g.image[axis + 1]), static_cast<int>(g.pooled[axis + 1]),
                         static_cast<int>(g.window.size[axis]),
                         static_cast<int>(g.window.pad_before[axis])});
  }
  const int64_t blocks = std::min(divide_up(written.size(), kThreads), kMostBlocks);
  gpu.launch(gpu.kernel(leading_lines(from.dtype()), {"prelude", "pooling"}), {blocks}, {kThreads},
             arguments);
}

// An average as cuDNN takes it. Its bytes identify it.
struct Average {
  Sizes image;
  Sizes pooled;
  std::array<int, 3> size = {};
  std::array<int, 3> padding = {};
  std::array<int, 3> stride = {};
};

// The gradient if there is an `unread`, which stands for the image that cuDNN does not look at.
void issue_average(const Cudnn& cudnn, const Average& average, DType dtype, const void* from,
                   void* to, const void* unread) {
  const auto image = cudnn.describe(dtype, average.image);
  const auto pooled = cudnn.describe(dtype, average.pooled);
  const auto how =
      cudnn.make(cudnn.cudnnCreatePoolingDescriptor, cudnn.cudnnDestroyPoolingDescriptor);
  cudnn.check(cudnn.cudnnSetPoolingNdDescriptor(
                  how.get(), CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING, CUDNN_PROPAGATE_NAN,
                  average.image.rank - 2, average.size.data(), average.padding.data(),
                  average.stride.data()),
              "describe a pooling");
  if (unread == nullptr) {
    return cudnn.check(
        cudnn.cudnnPoolingForward(cudnn.handle, how.get(), one_for(dtype), image.get(), from,
                                  zero_for(dtype), pooled.get(), to),
        "pool");
  }
  cudnn.check(cudnn.cudnnPoolingBackward(cudnn.handle, how.get(), one_for(dtype), pooled.get(),
                                         from, pooled.get(), from, image.get(), unread,
                                         zero_for(dtype), image.get(), to),
              "find a pooling's gradient");
}

bool average_with_cudnn(Gpu& gpu, bool is_gradient, const Geometry& g, const Tensor& from,
                        Tensor& to) {
  // It does not say in which type it sums the narrow ones.
  const DType dtype = to.dtype();
  if (size_of(dtype) < 4 || !fits_int(g.image) || !fits_int(g.pooled) || !is_aligned_on(gpu, to))
    return false;
  const int axes = sliding_axes(g.window, g.image, g.pooled);
  Average average = {Sizes(g.image, axes), Sizes(g.pooled, axes)};
  for (int i = 0; i < axes; ++i) {
    const int axis = 3 - axes + i;
    if (!suits_even_padding(g.window, axis, g.image[axis + 1], g.pooled[axis + 1])) return false;
    average.size[i] = static_cast<int>(g.window.size[axis]);
    average.padding[i] = static_cast<int>(g.window.pad_before[axis]);
    average.stride[i] = static_cast<int>(g.window.stride[axis]);
  }
  const Cudnn* cudnn = &gpu.state<Cudnn>();
  const Tensor source = aligned_on(gpu, from);
  const Tensor image = is_gradient ? Tensor(dtype, g.image, &gpu) : Tensor();
  void* in = source.address();
  void* out = to.address();
  void* unread = image.address();
  return try_call(gpu, Identity("average").add(average, dtype, is_gradient),
                  std::array{in, out, unread},
                  [=] { issue_average(*cudnn, average, dtype, in, out, unread); });
}

}  // namespace

void CudaBackend::pool(Pooling how, const Window& window, const Tensor& x, Tensor& y) const {
  const Geometry geometry = {window, x.shape(), y.shape()};
  if (y.device() != &gpu_ || !has_kernel(how, y.dtype(), geometry)) {
    Detour detour(gpu_);
    cpu_backend().pool(how, window, detour.input(x), detour.output(y));
    return detour.finish();
  }
  if (settle_if_empty(gpu_, x, x, y)) return;
  if (how == Pooling::kMax) return launch(gpu_, Task::kMaximum, geometry, x, y, {});
  if (!average_with_cudnn(gpu_, false, geometry, x, y))
    launch(gpu_, Task::kAverage, geometry, x, y, {});
}

void CudaBackend::pool_gradient(Pooling how, const Window& window, const Tensor& x,
                                const Tensor& dy, Tensor& dx, const Epilogue& epilogue) const {
  require_no_epilogue(epilogue);
  const Geometry geometry = {window, dx.shape(), dy.shape()};
  if (dx.device() != &gpu_ || !has_kernel(how, dx.dtype(), geometry)) {
    Detour detour(gpu_);
    const Tensor& gradient = detour.input(dy);
    cpu_backend().pool_gradient(how, window, how == Pooling::kMax ? detour.input(x) : gradient,
                                gradient, detour.output(dx), {});
    return detour.finish();
  }
  if (settle_if_empty(gpu_, dy, dy, dx)) return;
  if (how == Pooling::kMax) {
    const Tensor winners(DType::kInt32, dy.shape(), &gpu_);
    launch(gpu_, Task::kFindWinners, geometry, x, winners, winners);
    launch(gpu_, Task::kSpreadToWinners, geometry, dy, dx, winners);
  } else if (!average_with_cudnn(gpu_, true, geometry, dy, dx)) {
    launch(gpu_, Task::kSpreadEvenly, geometry, dy, dx, {});
  }
}

}  // namespace flowstone::cuda
