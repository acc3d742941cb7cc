// reduce, arg_reduce and what is composed of them. As on the CPU, a long axis is cut into pieces
// whose results are reduced in turn, so the tree depends on the shape alone.

#include <algorithm>
#include <bit>

#include "backend/cpu/passes.h"
#include "backend/cuda/folding.h"

namespace flowstone::cuda {
namespace {

constexpr int64_t kWarp = 32;
// Bounds the rounding error of a sum, and the time for which a few long lines occupy one block.
constexpr int64_t kMostElementsPerThread = 64;

// Positions go with the values only in a search.
struct Folded {
  Tensor values;
  Tensor positions;
};

void fold_axis(Gpu& gpu, const std::string& definitions, AroundAxis shape, const Folded& x,
               const Folded& out, int64_t divisor = 1) {
  const auto columns =
      static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min(shape.inner, kWarp))));
  const int depth = team_depth(shape.length, kFoldBlock / columns);
  const int64_t piece = depth * kMostElementsPerThread;
  const int64_t pieces = divide_up(shape.length, piece);
  Folded to = out;
  if (pieces > 1) {
    to.values = Tensor(out.values.dtype(), {shape.outer, pieces, shape.inner}, &gpu);
    if (out.positions) to.positions = Tensor(DType::kInt64, to.values.shape(), &gpu);
  }
  Arguments arguments(gpu);
  arguments.input(x.values).input(x.positions).output(to.values);
  arguments.pointer(to.positions ? to.positions.address() : nullptr);
  arguments.value(shape).value(piece).value(pieces).value(pieces == 1 ? divisor : 1);
  arguments.value(columns).value(depth);
  const int64_t teams = shape.outer * pieces * divide_up(shape.inner, columns);
  launch_threads(gpu, definitions, "fold", teams * columns * depth, arguments);
  if (pieces > 1) fold_axis(gpu, definitions, {shape.outer, pieces, shape.inner}, to, out, divisor);
}

Dims all_but_last_axis(const Tensor& x) {
  Dims axes;
  for (int axis = 0; axis + 1 < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

// weight * (x - mean), where no weight stands for x - mean again.
Tensor centered_products(const Backend& backend, const Tensor& x, const Tensor& mean,
                         const Tensor& weights) {
  ScalarProgram program;
  const Expr value = Expr::input(program, x.dtype());
  const Expr offset = value - Expr::input(program, x.dtype());
  ((weights ? Expr::input(program, x.dtype()) : offset) * offset).emit();
  const Tensor centres = mean.reshaped({mean.size()});
  const std::array inputs = {&x, &centres, &weights};
  Tensor products(x.dtype(), x.shape(), backend.device());
  backend.compile(program)->run(std::span(inputs).first(weights ? 3 : 2), std::array{&products});
  return products;
}

}  // namespace

void CudaBackend::reduce(Combine how, const Tensor& x, const Dims& axes, Tensor& out) const {
  const DType dtype = combining_type(how, x.dtype());
  const auto passes =
      x.size() > 0 ? cpu::passes_over(x.shape(), axes) : SmallVector<AroundAxis, 3>();
  const int64_t kept = passes.empty() ? x.size() : passes.back().outer * passes.back().inner;
  if (out.device() != device() || x.size() == 0 || out.size() != kept || out.dtype() != x.dtype()) {
    Detour detour(gpu_);
    cpu_backend().reduce(how, detour.input(x), axes, detour.output(out));
    return detour.finish();
  }
  if (passes.empty()) return copy(x.reshaped(out.shape()), out);

  const bool is_mean = how == Combine::kMean;
  const std::string leading = definitions(dtype, is_mean ? Combine::kSum : how);
  Tensor from = cast_to(*this, dtype, x);
  for (const AroundAxis& pass : passes) {
    const bool is_last = &pass == &passes.back();
    const Tensor to =
        is_last ? stand_in(dtype, out) : Tensor(dtype, {pass.outer, pass.inner}, device());
    fold_axis(gpu_, leading, pass, {from, {}}, {to, {}}, is_mean && is_last ? x.size() / kept : 1);
    from = to;
  }
  cast_into(*this, from, out);
}

void CudaBackend::arg_reduce(Combine how, const Tensor& x, int axis, Tensor& out) const {
  const DType dtype = combining_type(how, x.dtype());
  const AroundAxis shape = around_axis(x.shape(), axis);
  if (out.device() != device() || x.size() == 0 || out.size() != shape.outer * shape.inner) {
    Detour detour(gpu_);
    cpu_backend().arg_reduce(how, detour.input(x), axis, detour.output(out));
    return detour.finish();
  }
  const char* search = how == Combine::kMin ? "#define SEARCH a < b\n" : "#define SEARCH b < a\n";
  const Folded best = {Tensor(dtype, out.shape(), device()), stand_in(DType::kInt64, out)};
  fold_axis(gpu_, definitions(dtype, how) + search, shape, {cast_to(*this, dtype, x), {}}, best);
  cast_into(*this, best.positions, out);
}

void CudaBackend::moments(const Tensor& x, Tensor& mean, Tensor& variance) const {
  const Dims axes = all_but_last_axis(x);
  reduce(Combine::kMean, x, axes, mean);
  reduce(Combine::kMean, centered_products(*this, x, mean, {}), axes, variance);
}

void CudaBackend::centered_sums(const Tensor& dy, const Tensor& x, const Tensor& mean, Tensor& sum,
                                Tensor& weighted_sum) const {
  const Dims axes = all_but_last_axis(x);
  reduce(Combine::kSum, centered_products(*this, x, mean, dy), axes, weighted_sum);
  reduce(Combine::kSum, dy, axes, sum);
}

}  // namespace flowstone::cuda
