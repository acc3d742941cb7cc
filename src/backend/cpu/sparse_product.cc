#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "core/thread_pool.h"

namespace flowstone {
namespace {

constexpr int64_t kProductsPerThread = 1 << 16;

template <class T>
struct Entry {
  const T* row;
  T weight;
};

// Sums the columns from `start` on, in strips that stay in registers. The lanes are spelt out
// because compilers otherwise vectorise across the entries, or not at all.
template <int kStrip, class T>
void sum_strips(std::span<const Entry<T>> entries, int64_t start, int64_t width, T* out) {
  constexpr int kLanes = std::min<int>(kStrip, 16 / sizeof(T));
  using Lanes [[gnu::vector_size(kLanes * sizeof(T))]] = T;
  for (; start + kStrip <= width; start += kStrip) {
    Lanes sums[kStrip / kLanes] = {};
    for (const Entry<T>& entry : entries) {
      const T* next = entry.row + start;
#pragma GCC unroll 8
      for (Lanes& sum : sums) {
        Lanes lanes;
        std::memcpy(&lanes, next, sizeof(lanes));
        sum += entry.weight * lanes;
        next += kLanes;
      }
    }
    std::memcpy(out + start, sums, sizeof(sums));
  }
  if constexpr (kStrip > 1) {
    if (start < width) sum_strips<kStrip / 2>(entries, start, width, out);
  }
}

template <class T>
void multiply(std::span<const int64_t> rows, std::span<const int64_t> columns,
              const Tensor& weights, const Tensor& x, Tensor& out) {
  const int64_t height = out.dim(0);
  const int64_t width = out.size() / height;
  const auto count = static_cast<int64_t>(rows.size());

  // A counting sort, after which row r has the entries from starts[r] to starts[r + 1].
  std::vector<int64_t> starts(height + 2);
  for (const int64_t row : rows) ++starts[row + 2];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Entry<T>> entries(count);
  for (int64_t i = 0; i < count; ++i) {
    entries[starts[rows[i] + 1]++] = {x.data<T>() + columns[i] * width,
                                      weights ? weights.data<T>()[i] : T{1}};
  }

  const int64_t grain = 1 + kProductsPerThread / (width * (1 + count / height));
  parallel_ranges(height, grain, [&](int64_t first, int64_t last) {
    for (int64_t r = first; r < last; ++r) {
      const std::span<const Entry<T>> row(entries.data() + starts[r], starts[r + 1] - starts[r]);
      sum_strips<128 / sizeof(T)>(row, 0, width, out.data<T>() + r * width);
    }
  });
}

}  // namespace

void CpuBackend::sparse_product(std::span<const int64_t> rows, std::span<const int64_t> columns,
                                const Tensor& weights, const Tensor& x, Tensor& out) const {
  if (out.size() == 0) return;
  if (x.dtype() == DType::kFloat32) return multiply<float>(rows, columns, weights, x, out);
  if (x.dtype() == DType::kFloat64) return multiply<double>(rows, columns, weights, x, out);
  // Unsigned arithmetic gives the same bits, and may wrap.
  multiply<std::uint64_t>(rows, columns, weights, x, out);
}

}  // namespace flowstone
