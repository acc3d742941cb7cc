// The softmax primitive. Short rows are taken in groups, so that exp sees whole vectors.

#include <algorithm>
#include <cmath>
#include <functional>

#include "backend/cpu/combine.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/fold_kernels.h"
#include "backend/cpu/map_kernel.h"
#include "backend/cpu/widen.h"
#include "core/thread_pool.h"

namespace flowstone::cpu {
namespace {

constexpr int64_t kMostRows = 256;

template <class T>
class Softmax {
 public:
  Softmax(int64_t length, bool logarithm) : length_(length), logarithm_(logarithm) {}

  void run(const Tensor& x, Tensor& out) const {
    const int64_t group = std::clamp<int64_t>(kLongestFoldedRow / length_, 1, kMostRows);
    parallel_ranges(x.size() / length_, kThreadElements / 2 / length_,
                    [&](int64_t first, int64_t last) {
                      for (int64_t row = first; row < last; row += group) {
                        run_group(x.data<T>() + row * length_, std::min(group, last - row),
                                  out.data<T>() + row * length_);
                      }
                    });
  }

 private:
  static constexpr DType kType = kDTypeOf<T>;
  static constexpr int64_t kLanes = kVectorBytes / sizeof(T);

  // One row of any length, or several that are no longer than kLongestFoldedRow together.
  void run_group(const T* x, int64_t rows, T* out) const {
    T of_row[kMostRows];
    greatest_.rows(x, rows, length_, of_row);
    apply_to_rows(subtract_, std::minus<>(), x, rows, of_row, out);

    double sums[kMostRows];
    std::fill_n(sums, rows, 0.0);
    alignas(kVectorBytes) T spare[kLongestFoldedRow];
    for (int64_t start = 0; start < length_; start += kLongestFoldedRow) {
      const int64_t piece = std::min(kLongestFoldedRow, length_ - start);
      const Operand shifted = {out + start, Operand::kVarying};
      T* powers = logarithm_ ? spare : out + start;
      exp_.run(shifted, shifted, shifted, powers, rows * piece);
      sum_.rows(powers, rows, piece, of_row);
      for (int64_t row = 0; row < rows; ++row) sums[row] += of_row[row];
    }

    if (logarithm_) {
      for (int64_t row = 0; row < rows; ++row) of_row[row] = std::log(static_cast<T>(sums[row]));
      apply_to_rows(subtract_, std::minus<>(), out, rows, of_row, out);
    } else {
      for (int64_t row = 0; row < rows; ++row) of_row[row] = 1 / static_cast<T>(sums[row]);
      apply_to_rows(multiply_, std::multiplies<>(), out, rows, of_row, out);
    }
  }

  // out[r, i] = op(x[r, i], of_row[r]). `kernel` does the same as `op`.
  template <class Op>
  void apply_to_rows(MapKernel kernel, Op op, const T* x, int64_t rows, const T* of_row,
                     T* out) const {
    for (int64_t row = 0; row < rows; ++row, x += length_, out += length_) {
      const T value = of_row[row];
      if (length_ < 2 * kLanes) {
        for (int64_t i = 0; i < length_; ++i) out[i] = op(x[i], value);
        continue;
      }
      alignas(kVectorBytes) T copies[kLanes];
      std::fill_n(copies, kLanes, value);
      const Operand repeated = {copies, Operand::kRepeated};
      kernel.run({x, Operand::kVarying}, repeated, repeated, out, length_);
    }
  }

  int64_t length_;
  bool logarithm_;
  FoldKernels greatest_ = fold_kernels(Combine::kMax, kType);
  FoldKernels sum_ = fold_kernels(Combine::kSum, kType);
  MapKernel subtract_ = map_kernel(ScalarOp::kSub, kType, kType);
  MapKernel multiply_ = map_kernel(ScalarOp::kMul, kType, kType);
  MapKernel exp_ = map_kernel(ScalarOp::kExp, kType, kType);
};

}  // namespace
}  // namespace flowstone::cpu

namespace flowstone {

void CpuBackend::softmax(const Tensor& x, bool logarithm, Tensor& out) const {
  if (!is_floating(x.dtype()))
    fail(Code::kUnimplemented, "softmax is not supported for {}", x.dtype());
  require(x.rank() > 0 && out.dtype() == x.dtype() && out.size() == x.size(),
          "cannot take the softmax of {} {} into {} {}", x.dtype(), x.shape(), out.dtype(),
          out.shape());
  if (x.size() == 0) return;
  if (x.dtype() == DType::kFloat32) return cpu::Softmax<float>(x.dim(-1), logarithm).run(x, out);
  if (x.dtype() == DType::kFloat64) return cpu::Softmax<double>(x.dim(-1), logarithm).run(x, out);
  Tensor wide = cpu::cast_to(DType::kFloat32, x);
  softmax(wide, logarithm, wide);
  cpu::cast_into(wide, out);
}

}  // namespace flowstone
