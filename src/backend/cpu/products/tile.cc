#include "backend/cpu/products/tile.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/products/tile.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/products/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {
namespace {

constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 32 : 16;
constexpr int kPanelVectors = kRegisters / 8;
// Eight sums hide the latency of a multiply-add, and eight row addresses fit in registers.
constexpr int kMostRows = 8;
constexpr int64_t kCacheLine = 64;

// The sums take three quarters of the registers; a row of B and an element of A take the rest.
constexpr int most_rows(int vectors) { return std::min(kMostRows, kRegisters * 3 / 4 / vectors); }

// Asks for upcoming memory a little at a time, so that the requests overlap with arithmetic.
class Prefetcher {
 public:
  Prefetcher(const Upcoming& upcoming, int64_t turns)
      : left_(upcoming), rows_per_turn_(upcoming.rows > 0 ? divide_up(upcoming.rows, turns) : 0) {}

  HWY_INLINE void take_turn() {
    for (int64_t i = std::min(rows_per_turn_, left_.rows); i > 0; --i, --left_.rows) {
      const auto* row = static_cast<const char*>(left_.data);
      for (int64_t at = 0; at < left_.row_bytes; at += kCacheLine)
        __builtin_prefetch(row + at, 0, 2);
      left_.data = row + left_.stride_bytes;
    }
  }

 private:
  Upcoming left_;
  int64_t rows_per_turn_;
};

// The register tile, over rows [first, last) in steps of kRows.
template <class T, int kRows, int kVectors>
void multiply_tiles(const PanelProduct<T>& p, int64_t first, int64_t last, Prefetcher& prefetcher) {
  const Tag<T> d;
  constexpr int kStep = kLanes<T>;
  for (int64_t row = first; row < last; row += kRows) {
    prefetcher.take_turn();
    const T* a[kRows];
    Vector<T> sums[kRows][kVectors];
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
      a[r] = p.a[row + r];
      FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
      const T* c = p.c[row + r];
      FLOWSTONE_UNROLLED for (int v = 0; v < kVectors * kStep; v += kCacheLine / sizeof(T)) {
        __builtin_prefetch(c + v);
      }
    }
    const int64_t a_step = p.a_step;
    const int64_t b_step = p.b_step;
    for (const Segment& segment : p.segments) {
      const T* b = p.b + segment.b;
      int64_t at = segment.a;
      for (int64_t k = segment.depth; k > 0; --k, at += a_step, b += b_step) {
        Vector<T> b_row[kVectors];
        FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) b_row[v] =
            hn::LoadU(d, b + v * kStep);
        FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
          const Vector<T> element = hn::Set(d, a[r][at]);
          FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) {
            sums[r][v] = hn::MulAdd(element, b_row[v], sums[r][v]);
          }
        }
      }
    }
    const Rows<T> c = p.c;
    const bool accumulate = p.accumulate;
    const int64_t tail = p.columns - (kVectors - 1) * kStep;
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
      T* to = c[row + r];
      if (accumulate) {
        FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) {
          sums[r][v] =
              hn::Add(sums[r][v], load_up_to(v + 1 < kVectors ? kStep : tail, to + v * kStep));
        }
      }
      FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) {
        store_up_to(v + 1 < kVectors ? kStep : tail, sums[r][v], to + v * kStep);
      }
    }
  }
}

// Shares the rows evenly among as few tiles as will hold them, since short tiles are slow.
template <class T, int kVectors, int... kIndex>
void multiply_rows(const PanelProduct<T>& p, std::integer_sequence<int, kIndex...> /*heights*/) {
  static constexpr std::array kByHeight = {&multiply_tiles<T, kIndex + 1, kVectors>...};
  const int64_t tiles = divide_up(p.rows, kByHeight.size());
  const int64_t height = tiles == 1 ? p.rows : divide_up(p.rows, tiles);
  const int64_t short_rows = (tiles * height - p.rows) * (height - 1);
  Prefetcher prefetcher(p.upcoming, tiles);
  kByHeight[height - 1](p, 0, p.rows - short_rows, prefetcher);
  if (short_rows > 0) kByHeight[height - 2](p, p.rows - short_rows, p.rows, prefetcher);
}

template <class T, int kVectors = kPanelVectors>
void multiply(const PanelProduct<T>& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes<T>) return multiply<T, kVectors - 1>(p);
  }
  multiply_rows<T, kVectors>(p, std::make_integer_sequence<int, most_rows(kVectors)>());
}

// Dealing out even and odd elements log2(lanes) times transposes a square.
template <class T>
HWY_INLINE void transpose([[maybe_unused]] Vector<T> (&square)[kLanes<T>]) {
#if HWY_TARGET != HWY_SCALAR
  constexpr int kHalf = kLanes<T> / 2;
  FLOWSTONE_UNROLLED for (int round = 1; round < kLanes<T>; round *= 2) {
    Vector<T> dealt[kLanes<T>];
    FLOWSTONE_UNROLLED for (int i = 0; i < kHalf; ++i) {
      dealt[i] = hn::ConcatEven(Tag<T>(), square[2 * i + 1], square[2 * i]);
      dealt[kHalf + i] = hn::ConcatOdd(Tag<T>(), square[2 * i + 1], square[2 * i]);
    }
    FLOWSTONE_UNROLLED for (int i = 0; i < kLanes<T>; ++i) square[i] = dealt[i];
  }
#endif
}

template <class T>
void pack(const T* from, int64_t depth_step, int64_t column_step, int64_t depth, int64_t columns,
          T* to) {
  const Tag<T> d;
  constexpr int kStep = kLanes<T>;
  const int64_t width = round_up(columns, kStep);
  if (column_step == 1) {
    for (int64_t k = 0; k < depth; ++k, from += depth_step, to += width) {
      for (int64_t j = 0; j < columns; j += kStep)
        hn::StoreU(load_up_to(columns - j, from + j), d, to + j);
    }
    return;
  }
  for (int64_t j = 0; j < columns; j += kStep) {
    for (int64_t k = 0; k < depth; k += kStep) {
      Vector<T> square[kStep];
      FLOWSTONE_UNROLLED for (int i = 0; i < kStep; ++i) {
        square[i] =
            j + i < columns ? load_up_to(depth - k, from + (j + i) * column_step + k) : hn::Zero(d);
      }
      transpose<T>(square);
      FLOWSTONE_UNROLLED for (int i = 0; i < kStep; ++i) {
        if (k + i < depth) hn::StoreU(square[i], d, to + (k + i) * width + j);
      }
    }
  }
}

template <class T, int kRows>
HWY_INLINE void dot_tile(const T* a, int64_t a_stride, const T* x, int64_t depth, T* y) {
  const Tag<T> d;
  constexpr int64_t kBlock = 128 * kLanes<T>;
  double totals[kRows] = {};
  for (int64_t start = 0; start < depth; start += kBlock) {
    Vector<T> sums[kRows];
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) sums[r] = hn::Zero(d);
    for (int64_t k = start; k < std::min(depth, start + kBlock); k += kLanes<T>) {
      const Vector<T> factor = load_up_to(depth - k, x + k);
      FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
        sums[r] = hn::MulAdd(load_up_to(depth - k, a + r * a_stride + k), factor, sums[r]);
      }
    }
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) totals[r] +=
        hn::GetLane(hn::SumOfLanes(d, sums[r]));
  }
  FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) y[r] = static_cast<T>(totals[r]);
}

template <class T>
void dot_rows(const T* a, int64_t a_stride, int64_t rows, const T* x, int64_t depth, T* y) {
  int64_t i = 0;
  for (; i + 4 <= rows; i += 4) dot_tile<T, 4>(a + i * a_stride, a_stride, x, depth, y + i);
  for (; i < rows; ++i) dot_tile<T, 1>(a + i * a_stride, a_stride, x, depth, y + i);
}

template <class T>
void sum_parts(const T* from, int64_t stride, int64_t parts, int64_t count, T* sum) {
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    Vector<T> total = load_up_to(count - i, from + i);
    for (int64_t part = 1; part < parts; ++part) {
      total = hn::Add(total, load_up_to(count - i, from + part * stride + i));
    }
    store_up_to(count - i, total, sum + i);
  }
}

template <class T>
constexpr TileKernels<T> kKernels = {
    .block_depth = kPanelVectors* kLanes<T> * sizeof(T) > 64 ? 128 : 256,
    .lanes = kLanes<T>,
    .panel_width = kPanelVectors* kLanes<T>,
    .multiply = multiply<T>,
    .pack = pack<T>,
    .dot_rows = dot_rows<T>,
    .sum_parts = sum_parts<T>,
};

const TileKernels<float>* float_kernels() { return &kKernels<float>; }
const TileKernels<double>* double_kernels() { return &kKernels<double>; }

}  // namespace
}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::products {

HWY_EXPORT(float_kernels);
HWY_EXPORT(double_kernels);

template <>
const TileKernels<float>& tile_kernels() {
  return *HWY_DYNAMIC_DISPATCH(float_kernels)();
}

template <>
const TileKernels<double>& tile_kernels() {
  return *HWY_DYNAMIC_DISPATCH(double_kernels)();
}

}  // namespace flowstone::products
#endif
