#include <bit>

#include "backend/cpu/products/winograd_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/products/winograd_products.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/products/winograd_lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {
namespace {

// Fetches into the second-level cache, in as many steps as it is told.
class Prefetcher {
 public:
  Prefetcher(const Aheads& aheads, int64_t steps) {
    for (const Ahead& ahead : aheads) {
      if (ahead.bytes <= 0) continue;
      const char* data = static_cast<const char*>(ahead.data);
      ranges_[count_++] = {data, data + ahead.bytes, divide_up(ahead.bytes, steps * kLine) * kLine};
    }
  }

  HWY_INLINE void step() {
    for (int i = 0; i < count_; ++i) {
      Range& range = ranges_[i];
      const char* next = range.next;
      const int64_t bytes = std::min<int64_t>(range.share, range.end - next);
      for (int64_t at = 0; at < bytes; at += kLine) __builtin_prefetch(next + at, 0, 2);
      range.next = next + bytes;
    }
  }

 private:
  static constexpr int64_t kLine = 64;
  struct Range {
    const char* next;
    const char* end;
    int64_t share;
  };

  Range ranges_[kMostAheads];
  int count_ = 0;
};

// One point's products for kVectors vectors of columns. The inner axis comes in runs: the lanes of
// a vector of channels, or the tiles of a group. Within a run every distance is a constant, which
// lets a multiply-add broadcast its operand from memory at no further cost.
template <class T, bool kOverTiles, int kVectors>
HWY_INLINE void multiply_panel(const PointProducts<T>& p, int64_t group_step, const T* a_point,
                               const T* b_panel, T* c_panel, Prefetcher& prefetcher) {
  const Tag<T> d;
  constexpr int64_t kWidth = kLanes<T>;
  constexpr int kRows = kOverTiles ? std::min(kGroup, kLanes<T>) : kGroup;
  constexpr int64_t kRun = kOverTiles ? kGroup : kWidth;
  constexpr int64_t kRowStep = kOverTiles ? 1 : kWidth;
  constexpr int64_t kDepthStep = kOverTiles ? kWidth : 1;
  const int64_t a_run_step = kOverTiles ? group_step : p.a.vector_step;
  const int64_t b_run_step = kOverTiles ? group_step : kRun * kWidth;
  const int64_t b_vector_step = p.b_vector_step;
  for (uint64_t row = 0; row < static_cast<uint64_t>(p.rows); row += kRows) {
    prefetcher.step();
    const T* a_run = a_point + (kOverTiles ? row / kWidth * p.a.vector_step + row % kWidth
                                           : row / kGroup * group_step);
    const T* b_run = b_panel;
    Vector<T> sums[kRows][kVectors];
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
      FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
    }
    int64_t rest = p.depth;
    do {
      const T* a = a_run;
      const T* b = b_run;
      const T* const end = a + std::min(rest, kRun) * kDepthStep;
      do {
        Vector<T> b_row[kVectors];
        FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) {
          b_row[v] = hn::Load(d, b + v * b_vector_step);
        }
        FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
          const Vector<T> element = hn::Set(d, a[r * kRowStep]);
          FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) {
            sums[r][v] = hn::MulAdd(element, b_row[v], sums[r][v]);
          }
        }
        b += kWidth;
        a += kDepthStep;
        asm("" : "+r"(a));  // keeps GCC from indexing, and from reusing loads across iterations
      } while (a != end);
      a_run += a_run_step;
      b_run += b_run_step;
    } while ((rest -= kRun) > 0);
    T* const c = c_panel + row / kGroup * group_step + row % kGroup * kWidth;
    const int64_t c_step = p.c.vector_step;
    if (kOverTiles && p.accumulate) {
      FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) {
        FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
          sums[r][v] = hn::Add(sums[r][v], hn::Load(d, c + v * c_step + r * kWidth));
        }
      }
    }
    FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) {
      FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
        hn::Store(sums[r][v], d, c + v * c_step + r * kWidth);
      }
    }
  }
}

template <class T, bool kOverTiles>
HWY_NOINLINE void multiply_points(const PointProducts<T>& p, int64_t points) {
  const int64_t group_step = (points + 1) * kPointStep<T>;
  Prefetcher prefetcher(p.ahead, points * divide_up(p.vectors, 3) * divide_up(p.rows, kGroup));
  for (int64_t point = 0; point < points; ++point) {
    const T* a = p.a.data + point * kPointStep<T>;
    for (int64_t v = 0; v < p.vectors;) {
      const T* b = p.b + point * p.b_point_step + v * p.b_vector_step;
      T* c = p.c.data + point * kPointStep<T> + v * p.c.vector_step;
      const int64_t rest = p.vectors - v;
      if (rest == 1) {
        multiply_panel<T, kOverTiles, 1>(p, group_step, a, b, c, prefetcher);
        v += 1;
      } else if (rest == 2 || rest == 4) {
        multiply_panel<T, kOverTiles, 2>(p, group_step, a, b, c, prefetcher);
        v += 2;
      } else {
        multiply_panel<T, kOverTiles, 3>(p, group_step, a, b, c, prefetcher);
        v += 3;
      }
    }
  }
}

template <class T, bool kOverTiles, int kSide>
void multiply_square(const PointProducts<T>& p) {
  multiply_points<T, kOverTiles>(p, int64_t{kSide} * kSide);
}

// As many as have a line of points each in the registers for sums.
template <int kSide>
constexpr int kFewTiles = static_cast<int>(std::bit_floor(3U * kGroup / kSide));

// One line of points for a few tiles. The filter is transformed along its columns already.
template <class T, int kSize, int kSide>
HWY_INLINE void multiply_line(const T* a, const T* taps, int64_t depth, const T* factors, T* c,
                              bool accumulate) {
  const Tag<T> d;
  constexpr int kRows = kFewTiles<kSide>;
  constexpr int64_t kWidth = kLanes<T>;
  Vector<T> sums[kSide][kRows];
  FLOWSTONE_UNROLLED for (int j = 0; j < kSide; ++j) {
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) sums[j][r] = hn::Zero(d);
  }
  const T* const end = a + depth;
  do {
    Vector<T> line[kSize];
    FLOWSTONE_UNROLLED for (int j = 0; j < kSize; ++j) line[j] = hn::Load(d, taps + j * kWidth);
    Vector<T> values[kSide];
    values[0] = line[0];
    values[kSide - 1] = line[kSize - 1];
    FLOWSTONE_UNROLLED for (int j = 0; j < kSide; ++j) {
      if (j % 2 == 1 && j + 1 < kSide) Evaluate<T, kSize, kSide>::at_pair(j / 2, line, values + j);
      FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
        sums[j][r] =
            hn::MulAdd(hn::Set(d, a[j * kPointStep<T> + r * kWidth]), values[j], sums[j][r]);
      }
    }
    taps += kSize * kWidth;
    ++a;
    asm("" : "+r"(a));
  } while (a != end);
  FLOWSTONE_UNROLLED for (int j = 0; j < kSide; ++j) {
    const Vector<T> factor = hn::Set(d, factors[j]);
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
      T* total = c + j * kPointStep<T> + r * kWidth;
      hn::Store(accumulate ? hn::MulAdd(sums[j][r], factor, hn::Load(d, total))
                           : hn::Mul(sums[j][r], factor),
                d, total);
    }
  }
}

template <class T, int kSize, int kSide>
void multiply_by_taps(const T* a, const FilterPiece<T>& piece, T* c, int64_t tiles,
                      bool accumulate) {
  const Tag<T> d;
  const FilterPiece<T> filter = piece;
  alignas(64) T half[kSide][kLanes<T>][kSize][kLanes<T>];
  for (int64_t k = 0; k < filter.rows; ++k) {
    FLOWSTONE_UNROLLED for (int j = 0; j < kSize; ++j) {
      Vector<T> in[kSize];
      Vector<T> out[kSide];
      FLOWSTONE_UNROLLED for (int i = 0; i < kSize; ++i) {
        in[i] = hn::LoadU(d, filter.data + (i * kSize + j) * filter.tap_step + k * filter.row_step);
      }
      Evaluate<T, kSize, kSide>::apply(in, out);
      FLOWSTONE_UNROLLED for (int i = 0; i < kSide; ++i) hn::Store(out[i], d, half[i][k][j]);
    }
  }
  for (int64_t i = 0; i < kSide; ++i) {
    for (int64_t tile = 0; tile < tiles; tile += kFewTiles<kSide>) {
      const int64_t at = place_of<T, kSide>(tile) + i * kSide * kPointStep<T>;
      multiply_line<T, kSize, kSide>(a + at, half[i][0][0], filter.rows,
                                     Points<kSide>::template kFactors<T>[i].data(), c + at,
                                     accumulate);
    }
  }
}

template <class T, int kSize, int kSide = kWinogradTile + kSize - 1>
constexpr WinogradProducts<T> kProducts = {
    .lanes = kLanes<T>,
    .group = kGroup,
    .few_tiles = kFewTiles<kSide>,
    .by_points = multiply_square<T, false, kSide>,
    .over_tiles = multiply_square<T, true, kSide>,
    .by_taps = multiply_by_taps<T, kSize, kSide>,
};

const WinogradProducts<float>* float_products(int64_t size) {
  return size == 3 ? &kProducts<float, 3> : &kProducts<float, 5>;
}

const WinogradProducts<double>* double_products(int64_t size) {
  return size == 3 ? &kProducts<double, 3> : &kProducts<double, 5>;
}

}  // namespace
}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::products {

HWY_EXPORT(float_products);
HWY_EXPORT(double_products);

template <>
const WinogradProducts<float>& winograd_products(int64_t size) {
  return *HWY_DYNAMIC_DISPATCH(float_products)(size);
}

template <>
const WinogradProducts<double>& winograd_products(int64_t size) {
  return *HWY_DYNAMIC_DISPATCH(double_products)(size);
}

}  // namespace flowstone::products
#endif
