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

// Sums take three quarters of the registers.
constexpr int kSums = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 24 : 12;
constexpr int kMostVectors = kSums == 24 ? 4 : 3;

#undef FLOWSTONE_EACH
#define FLOWSTONE_EACH(index, count) \
  FLOWSTONE_UNROLLED for (int64_t index = 0; index < (count); ++index)

// Every distance within A is a constant, so a tile needs one address for it.
template <class T, int kRows, int kColumns, bool kIsPaired>
HWY_INLINE void add_products(const T* a, int64_t row_step, const Vector<T> (&b)[kColumns],
                             Vector<T> (&sums)[kRows][kColumns]) {
  FLOWSTONE_EACH(r, kRows) {
    const Vector<T> factor =
        kIsPaired ? broadcast_pair(a + r * row_step) : hn::Set(Tag<T>(), a[r * row_step]);
    FLOWSTONE_EACH(j, kColumns) sums[r][j] = hn::MulAdd(factor, b[j], sums[r][j]);
  }
}

// kRows tiles and kVectors vectors of one point. Pairs lie along the inner axis.
template <class T, int kRows, int kVectors, bool kIsPaired>
HWY_INLINE void multiply_tile(const PointProducts<T>& p, const T* a_vector, const T* b, T* c) {
  const Tag<T> d;
  constexpr int kStep = kIsPaired ? 2 : 1;
  constexpr int64_t kWidth = kLanes<T>;
  const int64_t b_step = p.b.vector_step;
  Vector<T> sums[kRows][kVectors * kStep];
  FLOWSTONE_EACH(r, kRows) FLOWSTONE_EACH(j, kVectors * kStep) sums[r][j] = hn::Zero(d);
  int64_t rest = p.depth;
  do {
    const T* a = a_vector;
    const T* const end = a + std::min(rest, kWidth);
    do {
      Vector<T> b_row[kVectors * kStep];
      FLOWSTONE_EACH(j, kVectors * kStep) {
        b_row[j] = hn::Load(d, b + j / kStep * b_step + j % kStep * kWidth);
      }
      add_products<T, kRows, kVectors * kStep, kIsPaired>(a, kWidth, b_row, sums);
      b += kStep * kWidth;
      a += kStep;
      asm("" : "+r"(a));  // keeps GCC from indexing, and from reusing loads across iterations
    } while (a < end);
    a_vector += p.a.vector_step;
  } while ((rest -= kWidth) > 0);
  const int64_t c_step = p.c.vector_step;
  FLOWSTONE_EACH(v, kVectors) {
    asm("" : "+r"(c));
    FLOWSTONE_EACH(r, kRows) {
      Vector<T> sum = sums[r][v * kStep];
      if constexpr (kIsPaired) sum = hn::Add(sum, swapped<T>(sums[r][2 * v + 1]));
      hn::Store(sum, d, c + r * kWidth);
    }
    c += c_step;
  }
}

constexpr int tallest(int64_t columns) {
  return columns == 1 ? 8 : static_cast<int>(kSums / columns);
}

template <class T, int kVectors, bool kIsPaired>
void multiply_panel(const PointProducts<T>& p, const T* a, const T* b, T* c,
                    Prefetcher& prefetcher) {
  constexpr int kTallest = tallest(kIsPaired ? 2 * kVectors : kVectors);
  for (int64_t row = 0; row < p.rows;) {
    prefetcher.step();
    const int64_t rest = p.rows - row;
    const int64_t at = row * kLanes<T>;
    if (kTallest > 4 && rest > std::max(4, kTallest - 4) &&
        (kTallest != 6 || (rest + 1) / 2 != 4)) {
      multiply_tile<T, kTallest, kVectors, kIsPaired>(p, a + at, b, c + at);
      row += kTallest;
    } else if (kTallest > 8 && rest > 4) {
      multiply_tile<T, std::min(kTallest, 8), kVectors, kIsPaired>(p, a + at, b, c + at);
      row += 8;
    } else {
      multiply_tile<T, 4, kVectors, kIsPaired>(p, a + at, b, c + at);
      row += 4;
    }
  }
}

// One point of some vectors of the filter's gradient. Pairs lie along the rows here, and the sums
// stay interleaved until the last block.
template <class T, int kVectors>
void correlate_panel(const PointProducts<T>& p, const T* a_point, const T* b_panel, T* c_panel,
                     Prefetcher& prefetcher) {
  const Tag<T> d;
  constexpr int kStep = kHasPairs ? 2 : 1;
  constexpr int64_t kWidth = kLanes<T>;
  constexpr int kRows = std::min(kLanes<T>, kSums / 3 * (kVectors == 1 ? 2 : 1)) / kStep;
  const int64_t b_step = p.b.vector_step;
  const int64_t c_step = p.c.vector_step;
  for (int64_t row = 0; row < p.rows; row += int64_t{kRows} * kStep) {
    prefetcher.step();
    const T* a = a_point + row / kWidth * p.a.vector_step + row % kWidth;
    const T* b = b_panel;
    const T* const end = a + p.depth * kWidth;
    Vector<T> sums[kRows][kVectors * kStep];
    FLOWSTONE_EACH(r, kRows) FLOWSTONE_EACH(j, kVectors * kStep) sums[r][j] = hn::Zero(d);
    do {
      Vector<T> b_row[kVectors * kStep];
      FLOWSTONE_EACH(j, kVectors * kStep) {
        b_row[j] = j % kStep == 0 ? hn::Load(d, b + j / kStep * b_step) : swapped<T>(b_row[j & -2]);
      }
      add_products<T, kRows, kVectors * kStep, kHasPairs>(a, kStep, b_row, sums);
      b += kWidth;
      a += kWidth;
      asm("" : "+r"(a));
    } while (a != end);
    const bool is_first = p.is_first;
    const bool is_last = p.is_last;
    T* c = c_panel + row * kWidth;
    FLOWSTONE_EACH(v, kVectors) {
      asm("" : "+r"(c));
      Vector<T> totals[kRows * kStep];
      FLOWSTONE_EACH(i, kRows * kStep) totals[i] = sums[i / kStep][v * kStep + i % kStep];
      if (!is_first) {
        FLOWSTONE_EACH(i, kRows * kStep)
        totals[i] = hn::Add(totals[i], hn::Load(d, c + i * kWidth));
      }
      if (kHasPairs && is_last) {
        FLOWSTONE_EACH(r, kRows * kStep / 2) {
          const Vector<T> straight = totals[2 * r];
          const Vector<T> crossed = swapped<T>(totals[2 * r + 1]);
          totals[2 * r] = hn::OddEven(crossed, straight);
          totals[2 * r + 1] = hn::OddEven(straight, crossed);
        }
      }
      FLOWSTONE_EACH(i, kRows * kStep) hn::Store(totals[i], d, c + i * kWidth);
      c += c_step;
    }
  }
}

// Shares the vectors evenly among as few panels as there can be. `kernels` go by width.
template <class T, class Kernels>
HWY_INLINE void for_panels(const PointProducts<T>& p, const Kernels& kernels, int64_t height) {
  const int64_t panels = divide_up(p.vectors, std::ssize(kernels));
  const int64_t narrow = p.vectors / panels;
  const int64_t wide_panels = p.vectors % panels;
  Prefetcher prefetcher(p.ahead, p.points * panels * divide_up(p.rows, height));
  for (int64_t point = 0; point < p.points; ++point) {
    for (int64_t panel = 0, v = 0; panel < panels; ++panel) {
      const int64_t width = narrow + (panel < wide_panels ? 1 : 0);
      kernels[width - 1](p, p.a.data + point * p.a.point_step,
                         p.b.data + point * p.b.point_step + v * p.b.vector_step,
                         p.c.data + point * p.c.point_step + v * p.c.vector_step, prefetcher);
      v += width;
    }
  }
}

template <class T>
void multiply_by_points(const PointProducts<T>& p) {
  if constexpr (kHasPairs) {
    static constexpr std::array kPaired = {multiply_panel<T, 1, true>, multiply_panel<T, 2, true>};
    if (p.is_paired) return for_panels(p, kPaired, tallest(2 * std::min<int64_t>(p.vectors, 2)));
  }
  static constexpr auto kPlain = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{multiply_panel<T, kIndex + 1, false>...};
  }
  (std::make_integer_sequence<int, kMostVectors>());
  for_panels(p, kPlain, tallest(std::min<int64_t>(p.vectors, kMostVectors)));
}

template <class T>
void multiply_over_tiles(const PointProducts<T>& p) {
  static constexpr std::array kKernels = {correlate_panel<T, 1>, correlate_panel<T, 2>,
                                          correlate_panel<T, 3>};
  for_panels(p, kKernels, kSums / 3 * (p.vectors == 1 ? 2 : 1));
}

constexpr int kTapRows = kHasPairs ? 2 : 1;  // of the filter that multiply_line takes at once
// As many as have a line of points each in the registers for sums.
template <int kSide>
constexpr int kFewTiles = static_cast<int>(std::bit_floor(unsigned{kSums / kTapRows / kSide}));

// One line of points for a few tiles. The filter is transformed along its columns already.
template <class T, int kSize, int kSide>
HWY_INLINE void multiply_line(const T* a, const T* taps, int64_t depth, const T* factors, T* c,
                              int64_t point_step, bool accumulate) {
  const Tag<T> d;
  constexpr int kRows = kFewTiles<kSide>;
  constexpr int64_t kWidth = kLanes<T>;
  Vector<T> sums[kSide][kRows][kTapRows];
  FLOWSTONE_EACH(j, kSide) FLOWSTONE_EACH(r, kRows) {
    FLOWSTONE_EACH(k, kTapRows) sums[j][r][k] = hn::Zero(d);
  }
  const T* const end = a + depth;
  do {
    Vector<T> lines[kTapRows][kSize];
    FLOWSTONE_EACH(k, kTapRows) FLOWSTONE_EACH(j, kSize) {
      lines[k][j] = hn::Load(d, taps + (k * kSize + j) * kWidth);
    }
    Vector<T> values[kTapRows];
    FLOWSTONE_EACH(k, kTapRows) values[k] = lines[k][0];
    add_products<T, kRows, kTapRows, kHasPairs>(a, kWidth, values, sums[0]);
    FLOWSTONE_EACH(k, kTapRows) values[k] = lines[k][kSize - 1];
    add_products<T, kRows, kTapRows, kHasPairs>(a + (kSide - 1) * point_step, kWidth, values,
                                                sums[kSide - 1]);
    FLOWSTONE_EACH(pair, Points<kSide>::kPairs) {
      Vector<T> mirrored[kTapRows][2];
      FLOWSTONE_EACH(k, kTapRows) Evaluate<T, kSize, kSide>::at_pair(pair, lines[k], mirrored[k]);
      FLOWSTONE_EACH(sign, 2) {
        const int64_t j = 2 * pair + 1 + sign;
        FLOWSTONE_EACH(k, kTapRows) values[k] = mirrored[k][sign];
        add_products<T, kRows, kTapRows, kHasPairs>(a + j * point_step, kWidth, values, sums[j]);
      }
    }
    taps += kWidth * kTapRows * kSize;
    a += kTapRows;
    asm("" : "+r"(a));
  } while (a < end);
  FLOWSTONE_EACH(j, kSide) {
    const Vector<T> factor = hn::Set(d, factors[j]);
    asm("" : "+r"(c));
    FLOWSTONE_EACH(r, kRows) {
      Vector<T> sum = sums[j][r][0];
      if constexpr (kHasPairs) sum = hn::Add(sum, swapped<T>(sums[j][r][kTapRows - 1]));
      hn::Store(
          accumulate ? hn::MulAdd(sum, factor, hn::Load(d, c + r * kWidth)) : hn::Mul(sum, factor),
          d, c + r * kWidth);
    }
    c += point_step;
  }
}

template <class T, int kSize, int kSide>
void multiply_by_taps(const T* a, const FilterPiece<T>& piece, T* c, int64_t point_step,
                      int64_t tiles, bool accumulate) {
  const Tag<T> d;
  const FilterPiece<T> filter = piece;
  alignas(64) T half[kSide][kLanes<T>][kSize][kLanes<T>];
  for (int64_t row = 0; row < filter.rows; row += kTapRows) {
    FLOWSTONE_EACH(j, kSize) {
      Vector<T> in[kTapRows][kSize];
      FLOWSTONE_EACH(i, kSize) FLOWSTONE_EACH(k, kTapRows) {
        const T* tap = filter.data + (i * kSize + j) * filter.tap_step;
        in[k][i] = kHasPairs ? paired_row(filter, tap, (row & -2) | k)
                             : hn::LoadU(d, tap + row * filter.row_step);
      }
      FLOWSTONE_EACH(k, kTapRows) {
        Vector<T> out[kSide];
        Evaluate<T, kSize, kSide>::apply(in[k], out);
        FLOWSTONE_EACH(i, kSide) hn::Store(out[i], d, half[i][row + k][j]);
      }
    }
  }
  for (int64_t i = 0; i < kSide; ++i) {
    for (int64_t tile = 0; tile < tiles; tile += kFewTiles<kSide>) {
      const int64_t at = tile * kLanes<T> + i * kSide * point_step;
      multiply_line<T, kSize, kSide>(a + at, half[i][0][0], filter.rows,
                                     Points<kSide>::template kFactors<T>[i].data(), c + at,
                                     point_step, accumulate);
    }
  }
}

template <class T, int kSize, int kSide = kWinogradTile + kSize - 1>
constexpr WinogradProducts<T> kProducts = {
    .lanes = kLanes<T>,
    .most_paired = kHasPairs ? 2 : 0,
    .few_tiles = kFewTiles<kSide>,
    .by_points = multiply_by_points<T>,
    .over_tiles = multiply_over_tiles<T>,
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
