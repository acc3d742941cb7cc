#include <algorithm>
#include <cmath>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/widen.h"
#include "core/thread_pool.h"

namespace flowstone {
namespace {

template <class T>
struct Entry {
  T value;
  int32_t position;
};

// NaN counts as the greatest value, which keeps the order total.
template <class T>
bool exceeds(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return !(a <= b) && !std::isnan(b);
  return a > b;
}

// Candidates gather in `best`, which is cut back to k whenever it fills up. After a cut, only what
// exceeds the k-th can still matter, so most of a long row costs one comparison an element.
template <class T>
void select_in_row(const T* row, int64_t length, int64_t k, std::vector<Entry<T>>& best) {
  const auto precedes = [](const Entry<T>& a, const Entry<T>& b) {
    return exceeds(a.value, b.value) || (!exceeds(b.value, a.value) && a.position < b.position);
  };
  const auto cut = [&] {
    std::nth_element(best.begin(), best.begin() + (k - 1), best.end(), precedes);
    best.resize(k);
  };
  best.clear();
  const int64_t room = 2 * k + 8;
  int64_t i = 0;
  for (; i < std::min(room, length); ++i) best.push_back({row[i], static_cast<int32_t>(i)});
  while (i < length) {
    cut();
    const T least = best.back().value;
    for (; i < length; ++i) {
      if (!exceeds(row[i], least)) continue;
      if (std::ssize(best) == room) break;
      best.push_back({row[i], static_cast<int32_t>(i)});
    }
  }
  if (std::ssize(best) > k) cut();
  std::sort(best.begin(), best.end(), precedes);
}

template <class T>
void select_in_rows(const Tensor& x, Tensor& values, Tensor& positions) {
  constexpr int64_t kElementsPerTask = 1 << 13;
  const int64_t length = x.dim(-1);
  const int64_t k = values.dim(-1);
  parallel_ranges(x.size() / length, 1 + kElementsPerTask / length, [&](int64_t row, int64_t end) {
    std::vector<Entry<T>> best;
    for (; row < end; ++row) {
      select_in_row(x.data<T>() + row * length, length, k, best);
      for (int64_t i = 0; i < k; ++i) {
        values.data<T>()[row * k + i] = best[i].value;
        positions.data<int32_t>()[row * k + i] = best[i].position;
      }
    }
  });
}

}  // namespace

void CpuBackend::top_k(const Tensor& x, Tensor& values, Tensor& positions) const {
  if (values.size() == 0) return;
  const DType wide = cpu::combining_type(Combine::kMax, x.dtype());
  const Tensor input = cpu::cast_to(wide, x);
  Tensor found = wide == x.dtype() ? values : Tensor(wide, values.shape());
  if (wide == DType::kFloat32) {
    select_in_rows<float>(input, found, positions);
  } else if (wide == DType::kFloat64) {
    select_in_rows<double>(input, found, positions);
  } else if (wide == DType::kInt32) {
    select_in_rows<int32_t>(input, found, positions);
  } else if (wide == DType::kInt64) {
    select_in_rows<int64_t>(input, found, positions);
  } else {
    fail(Code::kUnimplemented, "ordering {} is not supported", x.dtype());
  }
  if (wide != x.dtype()) cpu::cast_into(found, values);
}

}  // namespace flowstone
