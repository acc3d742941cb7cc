

#include <array>
#include <utility>

#include "backend/cpu/products/winograd_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/products/winograd_products.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/products/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {
namespace {

// Sums take three quarters of the registers.
constexpr int kSums = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 24 : 12;
constexpr int kMostVectors = kSums == 24 ? 4 : 3;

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
HWY_INLINE void multiply_tile(const PointProducts<T>& p, const T* a_vector, const T* b, T* c,
                              int64_t depth, bool accumulate) {
  const Tag<T> d;
  constexpr int kStep = kIsPaired ? 2 : 1;
  constexpr int64_t kWidth = kLanes<T>;
  const int64_t b_step = p.b.vector_step;
  Vector<T> sums[kRows][kVectors * kStep];
  FLOWSTONE_EACH(r, kRows) FLOWSTONE_EACH(j, kVectors * kStep) sums[r][j] = hn::Zero(d);
  int64_t rest = depth;
  do {
    const T* a = a_vector;
    const T* const end = a + std::min(rest, kWidth);
    do {
      Vector<T> b_row[kVectors * kStep];
      FLOWSTONE_EACH(j, kVectors * kStep) {
        b_row[j] = load_once(b + j / kStep * b_step + j % kStep * kWidth);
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
    Vector<T> totals[kRows];
    FLOWSTONE_EACH(r, kRows) {
      totals[r] = sums[r][v * kStep];
      if constexpr (kIsPaired) totals[r] = hn::Add(totals[r], swapped<T>(sums[r][2 * v + 1]));
    }
    if (accumulate) {
      FLOWSTONE_EACH(r, kRows) totals[r] = hn::Add(totals[r], hn::Load(d, c + r * kWidth));
    }
    FLOWSTONE_EACH(r, kRows) hn::Store(totals[r], d, c + r * kWidth);
    c += c_step;
  }
}

constexpr int tallest(int64_t columns) {
  return columns == 1 ? 8 : static_cast<int>(kSums / columns);
}

template <class T, int kVectors, bool kIsPaired>
HWY_INLINE void multiply_rows(const PointProducts<T>& p, const T* a, const T* b, T* c,
                              int64_t depth, bool accumulate, Lookahead& lookahead) {
  constexpr int kTallest = tallest(kIsPaired ? 2 * kVectors : kVectors);
  for (int64_t row = 0; row < p.rows;) {
    lookahead.step();
    const int64_t rest = p.rows - row;
    const int64_t at = row * kLanes<T>;
    if (kTallest > 4 && rest > std::max(4, kTallest - 4) &&
        (kTallest != 6 || (rest + 1) / 2 != 4)) {
      multiply_tile<T, kTallest, kVectors, kIsPaired>(p, a + at, b, c + at, depth, accumulate);
      row += kTallest;
    } else if (kTallest > 8 && rest > 4) {
      multiply_tile<T, std::min(kTallest, 8), kVectors, kIsPaired>(p, a + at, b, c + at, depth,
                                                                   accumulate);
      row += 8;
    } else {
      multiply_tile<T, 4, kVectors, kIsPaired>(p, a + at, b, c + at, depth, accumulate);
      row += 4;
    }
  }
}

template <class T, int kVectors, bool kIsPaired>
void multiply_panel(const PointProducts<T>& p, const T* a, const T* b, T* c, Lookahead& lookahead) {
  for (int64_t k = 0; k < p.depth; k += p.most_terms) {
    multiply_rows<T, kVectors, kIsPaired>(p, a + k / kLanes<T> * p.a.vector_step, b + k * kLanes<T>,
                                          c, std::min(p.most_terms, p.depth - k),
                                          k > 0 || !p.is_first, lookahead);
  }
}

// One point of some vectors of the filter's gradient. Pairs lie along the rows here, and the sums
// stay interleaved until the last block.
template <class T, int kVectors>
void correlate_panel(const PointProducts<T>& p, const T* a_point, const T* b_panel, T* c_panel,
                     Lookahead& lookahead) {
  const Tag<T> d;
  constexpr int kStep = kHasPairs ? 2 : 1;
  constexpr int64_t kWidth = kLanes<T>;
  constexpr int kRows = std::min(kLanes<T>, kSums / 3 * (kVectors == 1 ? 2 : 1)) / kStep;
  const int64_t b_step = p.b.vector_step;
  const int64_t c_step = p.c.vector_step;
  for (int64_t row = 0; row < p.rows; row += int64_t{kRows} * kStep) {
    lookahead.step();
    const T* a = a_point + row / kWidth * p.a.vector_step + row % kWidth;
    const T* b = b_panel;
    const T* const end = a + p.depth * kWidth;
    Vector<T> sums[kRows][kVectors * kStep];
    FLOWSTONE_EACH(r, kRows) FLOWSTONE_EACH(j, kVectors * kStep) sums[r][j] = hn::Zero(d);
    do {
      Vector<T> b_row[kVectors * kStep];
      FLOWSTONE_EACH(j, kVectors * kStep) {
        b_row[j] = j % kStep == 0 ? load_once(b + j / kStep * b_step) : swapped<T>(b_row[j & -2]);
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
        FLOWSTONE_EACH(r, kRows * kStep / 2) separate_rows<T>(totals[2 * r], totals[2 * r + 1]);
      }
      FLOWSTONE_EACH(i, kRows * kStep) hn::Store(totals[i], d, c + i * kWidth);
      c += c_step;
    }
  }
}

// Shares the vectors evenly among as few panels as there can be. `kernels` go by width.
template <class T, class Kernels>
HWY_INLINE void for_panels(const PointProducts<T>& p, const Kernels& kernels,
                           int64_t tiles_per_panel) {
  const int64_t panels = divide_up(p.vectors, std::ssize(kernels));
  const int64_t narrow = p.vectors / panels;
  const int64_t wide_panels = p.vectors % panels;
  Lookahead lookahead(p.ahead, p.points * panels * tiles_per_panel);
  for (int64_t point = 0; point < p.points; ++point) {
    for (int64_t panel = 0, v = 0; panel < panels; ++panel) {
      const int64_t width = narrow + (panel < wide_panels ? 1 : 0);
      kernels[width - 1](p, p.a.data + point * p.a.point_step,
                         p.b.data + point * p.b.point_step + v * p.b.vector_step,
                         p.c.data + point * p.c.point_step + v * p.c.vector_step, lookahead);
      v += width;
    }
  }
}

template <class T>
void multiply_by_points(const PointProducts<T>& p) {
  const int64_t columns = std::min<int64_t>(p.is_paired ? 2 * p.vectors : p.vectors, kMostVectors);
  const int64_t tiles = divide_up(p.rows, tallest(columns)) * divide_up(p.depth, p.most_terms);
  if constexpr (kHasPairs) {
    static constexpr std::array kPaired = {multiply_panel<T, 1, true>, multiply_panel<T, 2, true>};
    if (p.is_paired) return for_panels(p, kPaired, tiles);
  }
  static constexpr auto kPlain = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{multiply_panel<T, kIndex + 1, false>...};
  }
  (std::make_integer_sequence<int, kMostVectors>());
  for_panels(p, kPlain, tiles);
}

template <class T>
void multiply_over_tiles(const PointProducts<T>& p) {
  static constexpr std::array kKernels = {correlate_panel<T, 1>, correlate_panel<T, 2>,
                                          correlate_panel<T, 3>};
  for_panels(p, kKernels, divide_up(p.rows, int64_t{kSums} / 3 * (p.vectors == 1 ? 2 : 1)));
}

template <class T>
constexpr WinogradProducts<T> kProducts = {
    .lanes = kLanes<T>,
    .most_paired = kHasPairs ? 2 : 0,
    .by_points = multiply_by_points<T>,
    .over_tiles = multiply_over_tiles<T>,
};

const WinogradProducts<float>* float_products() { return &kProducts<float>; }

const WinogradProducts<double>* double_products() { return &kProducts<double>; }

}  // namespace
}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::products {

HWY_EXPORT(float_products);
HWY_EXPORT(double_products);

template <>
const WinogradProducts<float>& winograd_products() {
  return *HWY_DYNAMIC_DISPATCH(float_products)();
}

template <>
const WinogradProducts<double>& winograd_products() {
  return *HWY_DYNAMIC_DISPATCH(double_products)();
}

}  // namespace flowstone::products
#endif
