// Where lines are few and long, each is cut into pieces: the pieces' totals are scanned, and then
// the pieces, each starting from what precedes it.

#include "backend/cuda/folding.h"
#include "backend/cuda/prelude.h"

namespace flowstone::cuda {
namespace {

constexpr int64_t kPiece = 64;
constexpr int64_t kEnoughLines = 1 << 15;

void scan_lines(Gpu& gpu, Combine how, AroundAxis shape, const Tensor& x, bool exclusive,
                bool reverse, const Tensor& out) {
  // A float32 sum would stop growing at 2^24 ones.
  const bool widens = how == Combine::kSum && is_floating(x.dtype());
  const DType total = widens ? DType::kFloat64 : x.dtype();
  const std::string leading =
      definitions(total, how) + "#define ELEMENT " + std::string(type_name(x.dtype())) + "\n";
  // The product of a piece may overflow although no product from the start does.
  const bool is_whole =
      (how == Combine::kProd && is_floating(total)) || shape.outer * shape.inner >= kEnoughLines;
  const int64_t piece = is_whole ? shape.length : kPiece;
  const AroundAxis pieces = {shape.outer, divide_up(shape.length, piece), shape.inner};
  const auto walk = [&](const Tensor& carries, const void* totals) {
    Arguments arguments(gpu);
    arguments.input(x).input(carries).pointer(totals).output(out);
    arguments.value(shape).value(piece).value(pieces.length).value(exclusive).value(reverse);
    launch_threads(gpu, leading, "scan", pieces.outer * pieces.length * pieces.inner, arguments);
  };
  Tensor carries;
  if (pieces.length > 1) {
    carries = Tensor(total, {pieces.outer, pieces.length, pieces.inner}, &gpu);
    walk({}, carries.address());
    scan_lines(gpu, how, pieces, carries, true, false, carries);
  }
  walk(carries, nullptr);
}

}  // namespace

void CudaBackend::scan(Combine how, const Tensor& x, int axis, bool exclusive, bool reverse,
                       Tensor& out) const {
  const DType dtype = combining_type(how, x.dtype());
  if (out.device() != device() || out.dtype() != x.dtype() || out.size() != x.size()) {
    Detour detour(gpu_);
    cpu_backend().scan(how, detour.input(x), axis, exclusive, reverse, detour.output(out));
    return detour.finish();
  }
  if (x.size() == 0) return;
  const Tensor to = stand_in(dtype, out);
  scan_lines(gpu_, how, around_axis(x.shape(), axis), cast_to(*this, dtype, x), exclusive, reverse,
             to);
  cast_into(*this, to, out);
}

}  // namespace flowstone::cuda
