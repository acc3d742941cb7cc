// The reduce primitive. A long axis is cut into pieces of a fixed length, whose results are reduced
// in turn: a tree that depends only on the shape, and whose error grows with its depth.

#include <algorithm>
#include <cstring>

#include "backend/cpu/combine.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/fold_kernels.h"
#include "backend/cpu/passes.h"
#include "backend/cpu/scratch.h"
#include "backend/cpu/widen.h"
#include "core/thread_pool.h"

namespace flowstone::cpu {
namespace {

constexpr int64_t kWidestTile = 1024;
// Folding takes a fraction of a cycle for each element.
constexpr int64_t kThreadFolds = 2 * kThreadElements;

class Reducer {
 public:
  Reducer(Combine how, DType dtype)
      : kernels_(fold_kernels(how, dtype)), element_(static_cast<int64_t>(size_of(dtype))) {}

  // Each pass reduces the result of the one before.
  void run(std::span<const AroundAxis> passes, const std::byte* x, std::byte* out) const {
    const AroundAxis& pass = passes.front();
    if (passes.size() == 1) return along(pass, x, out);
    Scratch<1024> between(pass.outer * pass.inner * element_);
    along(pass, x, between.data());
    run(passes.subspan(1), between.data(), out);
  }

  void fill_with_identity(Tensor& out) const {
    kernels_.rows(out.data(), out.size(), 0, out.data());
  }

 private:
  void along(AroundAxis shape, const std::byte* x, std::byte* out) const {
    const int64_t piece = shape.inner == 1 ? kLongestFoldedRow : kLongestFoldedColumn;
    if (shape.length <= piece) return fold_pieces(shape, shape.length, 1, x, out);
    const int64_t pieces = divide_up(shape.length, piece);
    Scratch<1024> partial(shape.outer * pieces * shape.inner * element_);
    fold_pieces(shape, piece, pieces, x, partial.data());
    along({shape.outer, pieces, shape.inner}, partial.data(), out);
  }

  // From [outer, length, inner] to [outer, pieces, inner].
  void fold_pieces(AroundAxis shape, int64_t piece, int64_t pieces, const std::byte* x,
                   std::byte* out) const {
    if (shape.inner == 1 && pieces == 1) {
      if (shape.outer == 1) return kernels_.rows(x, 1, piece, out);
      return parallel_ranges(shape.outer, kThreadFolds / (piece + 16),
                             [&](int64_t first, int64_t last) {
                               kernels_.rows(x + first * piece * element_, last - first, piece,
                                             out + first * element_);
                             });
    }
    const int64_t width = std::min(shape.inner, kWidestTile);
    const int64_t tiles = divide_up(shape.inner, width);
    parallel_ranges(shape.outer * pieces * tiles, kThreadFolds / (piece * width),
                    [&](int64_t first, int64_t last) {
                      for (int64_t task = first; task < last; ++task) {
                        const int64_t part = task / tiles;
                        const int64_t column = task % tiles * width;
                        const int64_t start = part % pieces * piece;
                        const int64_t length = std::min(piece, shape.length - start);
                        const std::byte* from =
                            x + ((part / pieces * shape.length + start) * shape.inner + column) *
                                    element_;
                        std::byte* to = out + (part * shape.inner + column) * element_;
                        if (shape.inner == 1) {
                          kernels_.rows(from, 1, length, to);
                        } else {
                          kernels_.columns(from, length, shape.inner,
                                           std::min(width, shape.inner - column), to);
                        }
                      }
                    });
  }

  FoldKernels kernels_;
  int64_t element_;
};

void divide(Tensor& sums, int64_t count) {
  const auto divisor = static_cast<double>(count);
  if (sums.dtype() == DType::kFloat32) {
    for (float& sum : sums.elements<float>()) sum = static_cast<float>(sum / divisor);
  } else if (sums.dtype() == DType::kFloat64) {
    for (double& sum : sums.elements<double>()) sum /= divisor;
  } else if (count > 0) {
    for (int64_t& sum : sums.elements<int64_t>()) sum /= count;
  }
}

// The least or greatest value of a narrow integer type, in its arithmetic type.
int64_t narrow_identity(Combine how, DType dtype) {
  const int64_t values = int64_t{1} << (8 * size_of(dtype));
  const int64_t least = is_unsigned(dtype) ? 0 : -values / 2;
  return how == Combine::kMax ? least : least + values - 1;
}

}  // namespace
}  // namespace flowstone::cpu

namespace flowstone {

void CpuBackend::reduce(Combine how, const Tensor& x, const Dims& axes, Tensor& out) const {
  const DType dtype = cpu::combining_type(how, x.dtype());
  int64_t count = 1;
  int64_t kept = 1;
  std::size_t found = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = found < axes.size() && axes[found] == axis;
    int64_t& product = reduced ? count : kept;
    product = multiply_dims(product, x.shape()[axis]);
    if (reduced) ++found;
  }
  require(found == axes.size() && kept == out.size() && x.dtype() == out.dtype(),
          "cannot reduce {} {} over {} to {} {}", x.dtype(), x.shape(), axes, out.dtype(),
          out.shape());
  if (kept == 0) return;
  if (count == 1) return copy_elements(x.dtype(), x.data(), out.data(), kept);

  if (dtype != x.dtype()) {
    if (count == 0 && is_integer(dtype) && (how == Combine::kMin || how == Combine::kMax)) {
      const Dims extremes(kept, cpu::narrow_identity(how, x.dtype()));
      return cpu::cast_into(Tensor::of_ints(dtype, {kept}, extremes), out);
    }
    Tensor wide(dtype, out.shape());
    reduce(how, cpu::cast_to(dtype, x), axes, wide);
    return cpu::cast_into(wide, out);
  }

  const cpu::Reducer reducer(how == Combine::kMean ? Combine::kSum : how, dtype);
  if (count == 0) {
    reducer.fill_with_identity(out);
  } else {
    reducer.run(cpu::passes_over(x.shape(), axes), x.data(), out.data());
  }
  if (how == Combine::kMean) cpu::divide(out, count);
}

}  // namespace flowstone
