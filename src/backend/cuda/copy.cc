// The copy primitive: one run of bytes, a tiled transpose, or the widest words that the views
// allow.

#include <algorithm>
#include <array>
#include <cstdlib>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/prelude.h"
#include "core/contains.h"
#include "core/rounding.h"

namespace flowstone::cuda {
namespace {

constexpr std::size_t kMostAxes = 8;
constexpr int64_t kThreads = 256;
constexpr int64_t kWordsPerThread = 4;
constexpr int64_t kSide = 32;
// Narrower tiles would leave most of their threads idle.
constexpr int64_t kLeastSide = 8;
constexpr int64_t kWidestWord = 16;

struct Axis {
  int64_t size;
  int64_t from;  // the strides, in bytes
  int64_t to;
};
using Axes = SmallVector<Axis, kMostAxes + 1>;

// The axes that matter, innermost of the target first, and merged where both views allow. The
// first is always a run of bytes, perhaps a single element's.
Axes collapse(const View& from, const View& to) {
  const auto element = static_cast<int64_t>(size_of(from.dtype));
  Axes sorted;
  for (std::size_t i = 0; i < from.dims.size(); ++i) {
    if (from.dims[i] == 1) continue;
    sorted.push_back({from.dims[i], from.strides[i] * element, to.strides[i] * element});
  }
  std::sort(sorted.begin(), sorted.end(),
            [](const Axis& a, const Axis& b) { return std::abs(a.to) < std::abs(b.to); });
  Axes merged = {{element, 1, 1}};
  for (const Axis& axis : sorted) {
    Axis& last = merged.back();
    if (axis.from == last.from * last.size && axis.to == last.to * last.size) {
      last.size *= axis.size;
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

// Makes the axes count the widest words that fit every run and address, and gives their size.
int64_t count_in_words(Axes& axes, const std::byte* from, const std::byte* to) {
  std::uint64_t bits = reinterpret_cast<std::uintptr_t>(from) |
                       reinterpret_cast<std::uintptr_t>(to) | kWidestWord | axes[0].size;
  for (std::size_t i = 1; i < axes.size(); ++i) bits |= axes[i].from | axes[i].to;
  const auto word = static_cast<int64_t>(bits & -bits);
  Axes words;
  if (axes[0].size > word) words.push_back({axes[0].size / word, 1, 1});
  for (std::size_t i = 1; i < axes.size(); ++i) {
    words.push_back({axes[i].size, axes[i].from / word, axes[i].to / word});
  }
  axes = words;
  return word;
}

// If the source runs along another axis than the target, makes that the second and says so.
bool pair_for_transpose(Axes& axes) {
  if (axes[0].size < kLeastSide || std::abs(axes[0].from) <= 1) return false;
  for (std::size_t i = 1; i < axes.size(); ++i) {
    if (std::abs(axes[i].from) == 1 && axes[i].size >= kLeastSide) {
      std::swap(axes[1], axes[i]);
      return true;
    }
  }
  return false;
}

Kernel copy_kernel(Gpu& gpu, int64_t word, bool is_tiled, bool has_long_indices) {
  const int64_t part = std::min<int64_t>(word, 8);
  // The prelude has yet to name the types.
  return gpu.kernel(text("#define PART uint{}_t\n#define INDEX int{}_t\n"
                         "constexpr bool kTiled = {};\n"
                         "constexpr int kParts = {}, kMostAxes = {}, kThreads = {}, "
                         "kWordsPerThread = {}, kSide = {};\n",
                         8 * part, has_long_indices ? 64 : 32, is_tiled, word / part, kMostAxes,
                         kThreads, kWordsPerThread, kSide),
                    {"prelude", "copy"});
}

// The axes count words.
void launch(Gpu& gpu, const std::byte* from, std::byte* to, int64_t word, Axes axes) {
  if (axes.size() > kMostAxes) {
    std::swap(axes.back(), *std::min_element(axes.begin(), axes.end(),
                                             [](Axis a, Axis b) { return a.size < b.size; }));
    const Axis outer = axes.back();
    axes.pop_back();
    for (int64_t i = 0; i < outer.size; ++i) {
      launch(gpu, from + i * outer.from * word, to + i * outer.to * word, word, axes);
    }
    return;
  }
  const bool is_tiled = pair_for_transpose(axes);
  int64_t count = 1;
  int64_t reach = 0;
  for (const Axis& axis : axes) {
    count *= axis.size;
    reach += (axis.size - 1) * std::max(std::abs(axis.from), std::abs(axis.to));
  }
  const int64_t blocks = is_tiled
                             ? count / (axes[0].size * axes[1].size) *
                                   divide_up(axes[0].size, kSide) * divide_up(axes[1].size, kSide)
                             : divide_up(count, kThreads * kWordsPerThread);
  Arguments arguments(gpu);
  arguments.pointer(from).pointer(to).value(count).value<int64_t>(std::ssize(axes));
  for (std::size_t i = 0; i < kMostAxes; ++i) {
    const Axis axis = i < axes.size() ? axes[i] : Axis{1, 0, 0};
    arguments.value(Divisor(axis.size)).value(axis.from).value(axis.to);
  }
  const bool has_long_indices = std::max(count, reach) > INT32_MAX - kThreads * kWordsPerThread;
  gpu.launch(copy_kernel(gpu, word, is_tiled, has_long_indices), {blocks}, {kThreads}, arguments);
}

// One of the views is on this GPU, and the other too or on the host.
void copy_run(Gpu& gpu, const View& from, const View& to, std::size_t bytes) {
  if (from.device == nullptr) return gpu.upload(from.data, to.data, bytes);
  if (to.device == nullptr) return gpu.download(from.data, to.data, bytes);
  gpu.copy(from.data, to.data, bytes);
}

// The view without its repetitions.
View distinct_part(View view) {
  for (std::size_t i = 0; i < view.dims.size(); ++i) {
    if (view.strides[i] == 0) view.dims[i] = 1;
  }
  return view;
}

// `part` holds distinct_part(whole).
View repeated_like(const View& whole, const Tensor& part) {
  View view(part);
  for (std::size_t i = 0; i < view.dims.size(); ++i) {
    if (whole.strides[i] == 0) view.strides[i] = 0;
  }
  view.dims = whole.dims;
  return view;
}

}  // namespace

void CudaBackend::copy(const View& from, const View& to) const {
  require(from.dtype == to.dtype && from.dims == to.dims, "cannot copy {} {} to {} {}", from.dtype,
          from.dims, to.dtype, to.dims);
  if (contains(from.dims, 0)) return;
  if (from.device == nullptr && to.device == nullptr) return cpu_backend().copy(from, to);
  const auto is_foreign = [&](const View& v) { return v.device != nullptr && v.device != &gpu_; };
  if (is_foreign(from) || is_foreign(to)) {
    Detour detour(gpu_);
    const View source = detour.input(from);
    to.device == &gpu_ ? copy(source, to) : cpu_backend().copy(source, detour.in_place(to));
    return detour.finish();
  }

  Axes axes = collapse(from, to);
  if (axes.size() == 1) return copy_run(gpu_, from, to, axes[0].size);
  if (from.device == to.device) {
    const int64_t word = count_in_words(axes, from.data, to.data);
    return launch(gpu_, from.data, to.data, word, axes);
  }

  // Each element crosses once, in one run, and each side arranges its own memory.
  const View distinct = distinct_part(from);
  Tensor dense(from.dtype, Shape(distinct.dims), from.device);
  copy(distinct, dense);
  dense = dense.on(to.device);
  copy(repeated_like(from, dense), to);
}

}  // namespace flowstone::cuda
