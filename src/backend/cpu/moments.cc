// Sums down the columns of a matrix, as batch norm needs them, in one pass. The rows are cut into
// chunks by the shape alone. A chunk is summed in float32, and the chunks meet in float64.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/scratch.h"
#include "core/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/moments.cc"
#include <hwy/foreach_target.h>
// This must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace flowstone::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The arrays that `add_lines` works on, each with a number for every position of a line.
struct Sums {
  const float* centre;
  float* plain;
  float* weighted;
};

// Adds whole vectors of kLines lines from position i on, and gives where it stopped.
template <bool kSquares, int kLines, class D>
HWY_INLINE int64_t add_vectors(D d, const float* weights, const float* x, int64_t width, int64_t i,
                               Sums sums) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; i + lanes <= width; i += lanes) {
    const auto centre = hn::LoadU(d, sums.centre + i);
    auto plain = hn::Zero(d);
    auto weighted = hn::Zero(d);
    for (int line = 0; line < kLines; ++line) {
      const auto centered = hn::Sub(hn::LoadU(d, x + line * width + i), centre);
      const auto weight = kSquares ? centered : hn::LoadU(d, weights + line * width + i);
      plain = hn::Add(plain, weight);
      weighted = hn::MulAdd(weight, centered, weighted);
    }
    hn::StoreU(hn::Add(plain, hn::LoadU(d, sums.plain + i)), d, sums.plain + i);
    hn::StoreU(hn::Add(weighted, hn::LoadU(d, sums.weighted + i)), d, sums.weighted + i);
  }
  return i;
}

template <bool kSquares, int kLines>
HWY_INLINE void add_group(const float* weights, const float* x, int64_t width, Sums sums) {
  const int64_t done =
      add_vectors<kSquares, kLines>(hn::ScalableTag<float>(), weights, x, width, 0, sums);
  add_vectors<kSquares, kLines>(hn::CappedTag<float, 1>(), weights, x, width, done, sums);
}

template <bool kSquares>
void add_lines_with(const float* weights, const float* x, int64_t count, int64_t width, Sums sums) {
  int64_t at = 0;
  for (; at + 4 * width <= count; at += 4 * width)
    add_group<kSquares, 4>(weights + at, x + at, width, sums);
  for (; at < count; at += width)
    add_group<kSquares, 1>(weights + at, x + at, std::min(width, count - at), sums);
}

// Over `count` elements in lines of `width`, adds w to `plain` and w * (x - centre) to `weighted`.
// Without weights, w is x - centre.
void add_lines(const float* weights, const float* x, int64_t count, int64_t width,
               const float* centre, float* plain, float* weighted) {
  if (weights == nullptr) {
    add_lines_with<true>(x, x, count, width, {centre, plain, weighted});
  } else {
    add_lines_with<false>(weights, x, count, width, {centre, plain, weighted});
  }
}

}  // namespace
}  // namespace flowstone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone {
namespace cpu {
namespace {

HWY_EXPORT(add_lines);

constexpr int64_t kChunkElements = 1 << 15;
constexpr int64_t kWidestVector = 16;
constexpr int64_t kShortestLine = 64;
constexpr int64_t kSampledRows = 16;

struct ColumnSums {
  float centre = 0;
  float plain = 0;
  float weighted = 0;
};

class Chunks {
 public:
  explicit Chunks(const Tensor& x)
      : x_(x.data<float>()),
        columns_(x.dim(-1)),
        rows_(x.shape().slice(0, -1).size()),
        chunk_rows_(std::clamp<int64_t>(kChunkElements / std::max<int64_t>(columns_, 1), 64, 2048)),
        count_(columns_ == 0 ? 0 : (rows_ + chunk_rows_ - 1) / chunk_rows_),
        sums_(count_ * columns_) {
    if (x.dtype() != DType::kFloat32) fail(Code::kUnimplemented, "no moments of {}", x.dtype());
  }

  int64_t count() const { return count_; }
  int64_t rows() const { return rows_; }
  int64_t rows_in(int64_t chunk) const {
    return std::min(chunk_rows_, rows_ - chunk * chunk_rows_);
  }
  const ColumnSums& sums(int64_t chunk, int64_t column) const {
    return sums_[chunk * columns_ + column];
  }

  // Without weights and centres, each chunk sums squares about a centre of its own.
  void sum(const float* weights, const float* centres) {
    parallel_ranges(count_, 1, [&](int64_t first, int64_t last) {
      for (int64_t chunk = first; chunk < last; ++chunk) sum_chunk(chunk, weights, centres);
    });
  }

 private:
  // Narrow rows are joined into lines that fill whole vectors.
  int64_t line_width() const {
    if (columns_ >= kWidestVector * kWidestVector) return columns_;
    const int64_t least = std::lcm(columns_, kWidestVector);
    return least * ((kShortestLine + least - 1) / least);
  }

  // The mean of a few rows is near enough to that of all for the squares not to cancel.
  void estimate_mean(const float* x, int64_t rows, float* centre) const {
    const int64_t samples = std::min(rows, kSampledRows);
    const float share = 1.0F / static_cast<float>(samples);
    for (int64_t sample = 0; sample < samples; ++sample) {
      const float* row = x + sample * (rows - 1) / std::max<int64_t>(samples - 1, 1) * columns_;
      for (int64_t i = 0; i < columns_; ++i) centre[i] += (row[i] - x[i]) * share;
    }
    for (int64_t i = 0; i < columns_; ++i)
      centre[i] = std::isfinite(centre[i] + x[i]) ? centre[i] + x[i] : 0;
  }

  void sum_chunk(int64_t chunk, const float* weights, const float* centres) {
    const int64_t width = line_width();
    const int64_t start = chunk * chunk_rows_ * columns_;
    Scratch<4096> scratch(3 * width * sizeof(float));
    float* const centre = scratch.data<float>();
    float* const plain = centre + width;
    float* const weighted = plain + width;
    std::fill_n(centre, 3 * width, 0.0F);
    if (centres == nullptr) {
      estimate_mean(x_ + start, rows_in(chunk), centre);
    } else {
      std::copy_n(centres, columns_, centre);
    }
    for (int64_t at = columns_; at < width; at += columns_)
      std::copy_n(centre, columns_, centre + at);
    HWY_DYNAMIC_DISPATCH(add_lines)
    (weights == nullptr ? nullptr : weights + start, x_ + start, rows_in(chunk) * columns_, width,
     centre, plain, weighted);
    for (int64_t i = 0; i < columns_; ++i) {
      ColumnSums sums = {.centre = centre[i]};
      for (int64_t at = i; at < width; at += columns_) {
        sums.plain += plain[at];
        sums.weighted += weighted[at];
      }
      sums_[chunk * columns_ + i] = sums;
    }
  }

  const float* x_;
  int64_t columns_;
  int64_t rows_;
  int64_t chunk_rows_;
  int64_t count_;
  std::vector<ColumnSums> sums_;
};

}  // namespace
}  // namespace cpu

void CpuBackend::moments(const Tensor& x, Tensor& mean, Tensor& variance) const {
  cpu::Chunks chunks(x);
  chunks.sum(nullptr, nullptr);
  const auto rows = static_cast<double>(chunks.rows());
  for (int64_t i = 0; i < mean.size(); ++i) {
    double total = 0;
    for (int64_t chunk = 0; chunk < chunks.count(); ++chunk) {
      const cpu::ColumnSums& sums = chunks.sums(chunk, i);
      total += static_cast<double>(chunks.rows_in(chunk)) * sums.centre + sums.plain;
    }
    const double average = total / rows;
    double squares = 0;
    for (int64_t chunk = 0; chunk < chunks.count(); ++chunk) {
      const cpu::ColumnSums& sums = chunks.sums(chunk, i);
      const double offset = sums.centre - average;
      squares += sums.weighted +
                 offset * (2.0 * sums.plain + static_cast<double>(chunks.rows_in(chunk)) * offset);
    }
    mean.data<float>()[i] = static_cast<float>(average);
    variance.data<float>()[i] = static_cast<float>(std::max(squares / rows, 0.0));
  }
}

void CpuBackend::centered_sums(const Tensor& dy, const Tensor& x, const Tensor& mean, Tensor& sum,
                               Tensor& weighted_sum) const {
  cpu::Chunks chunks(x);
  chunks.sum(dy.data<float>(), mean.data<float>());
  for (int64_t i = 0; i < sum.size(); ++i) {
    double plain = 0;
    double weighted = 0;
    for (int64_t chunk = 0; chunk < chunks.count(); ++chunk) {
      plain += chunks.sums(chunk, i).plain;
      weighted += chunks.sums(chunk, i).weighted;
    }
    sum.data<float>()[i] = static_cast<float>(plain);
    weighted_sum.data<float>()[i] = static_cast<float>(weighted);
  }
}

}  // namespace flowstone
#endif
