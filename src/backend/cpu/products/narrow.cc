#include "backend/cpu/products/narrow.h"

#include <array>
#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/products/narrow.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/products/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3

using V = Vector<float>;
constexpr Tag<float> kFull;
constexpr hn::Half<Tag<float>> kHalf;
constexpr hn::Full128<float> kQuad;
constexpr int64_t kStep = NarrowKernels::kLanes;
static_assert(kStep == kLanes<float>);

// In a square, quad j belongs to odd column j, and its lanes to four rows. This gives one row.
HWY_INLINE V row_of_square(V square, int row) {
  alignas(64) static constexpr std::int32_t kIndices[4][kStep] = {
      {0, 4, 8, 12}, {1, 5, 9, 13}, {2, 6, 10, 14}, {3, 7, 11, 15}};
  return hn::TableLookupLanes(square, hn::SetTableIndices(kFull, kIndices[row]));
}

HWY_INLINE V transposed(V square) {
  alignas(64) static constexpr std::int32_t kIndices[kStep] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                               2, 6, 10, 14, 3, 7, 11, 15};
  return hn::TableLookupLanes(square, hn::SetTableIndices(kFull, kIndices));
}

// Up to four stretches of up to four elements, each in a quad, and otherwise zeros.
HWY_INLINE V load_square(const float* from, int64_t stride, int64_t count, int64_t length) {
  const auto mask = hn::FirstN(kQuad, length & 7);
  hn::Vec128<float> quads[4];
  FLOWSTONE_UNROLLED for (int i = 0; i < 4; ++i) {
    quads[i] = i < count ? hn::MaskedLoad(mask, kQuad, from + i * stride) : hn::Zero(kQuad);
  }
  return hn::Combine(kFull, hn::Combine(kHalf, quads[3], quads[2]),
                     hn::Combine(kHalf, quads[1], quads[0]));
}

// Two pairs of lanes from each quad of `a` and `b`: the lower two, and the upper two.
HWY_INLINE std::pair<V, V> interleave_pairs(V a, V b) {
  const Tag<double> pairs;
  const auto x = hn::BitCast(pairs, a);
  const auto y = hn::BitCast(pairs, b);
  return {hn::BitCast(kFull, hn::InterleaveLower(pairs, x, y)),
          hn::BitCast(kFull, hn::InterleaveUpper(pairs, x, y))};
}

// The square of the sums of each quad of four rows.
HWY_INLINE V add_up_quads(V a, V b, V c, V d) {
  const auto [lower, upper] =
      interleave_pairs(hn::Add(hn::InterleaveLower(kFull, a, b), hn::InterleaveUpper(kFull, a, b)),
                       hn::Add(hn::InterleaveLower(kFull, c, d), hn::InterleaveUpper(kFull, c, d)));
  return hn::Add(lower, upper);
}

// Transposes the 4 x 4 elements that are in the same quad of four vectors.
HWY_INLINE void transpose_quads(V (&x)[4]) {
  const auto [first, second] = interleave_pairs(hn::InterleaveLower(kFull, x[0], x[1]),
                                                hn::InterleaveLower(kFull, x[2], x[3]));
  const auto [third, fourth] = interleave_pairs(hn::InterleaveUpper(kFull, x[0], x[1]),
                                                hn::InterleaveUpper(kFull, x[2], x[3]));
  x[0] = first;
  x[1] = second;
  x[2] = third;
  x[3] = fourth;
}

// A masked store of a whole vector would be as slow as any that straddles two cache lines.
HWY_INLINE void store_odd(V row, hn::Mask<hn::Full128<float>> odd, float* to) {
  hn::BlendedStore(hn::LowerHalf(hn::LowerHalf(row)), odd, kQuad, to);
}

// Keeps GCC from deriving more addresses from a value than it has registers for.
template <class T>
HWY_INLINE void forget(T& value) {
  asm volatile("" : "+r"(value));
}

// Keeps GCC from putting a multiply-add off until its operands no longer fit in registers.
HWY_INLINE void add_product(V a, V b, V& sum) {
  sum = hn::MulAdd(a, b, sum);
  asm volatile("" : "+v"(sum.raw));
}

// For every four rows of B, a vector whose quad j is of odd column j, and `kWhole`, 0 or 1, vectors
// for each row. Those of the rows in such fours are mixed in pairs, for add_quads.
template <int kWhole>
struct PackedB {
  explicit PackedB(const Gemm<float>& g) {
    const int64_t odd = g.columns - kWhole * kStep;
    const float* from = g.b + kWhole * kStep * g.b_column_step;
    for (int64_t k = 0; k < g.depth; k += 4) {
      const int64_t depth = std::min<int64_t>(4, g.depth - k);
      const V square = g.b_column_step == 1
                           ? transposed(load_square(from + k * g.b_step, g.b_step, depth, odd))
                           : load_square(from + k, g.b_column_step, odd, depth);
      hn::Store(square, kFull, quads + 4 * k);
    }
    if (kWhole > 0) {
      tile_kernels<float>().pack(g.b, g.b_step, g.b_column_step, g.depth, kWhole * kStep, whole);
    }
    for (int64_t k = 0; kWhole > 0 && k < (g.depth & -4); k += 2) {
      const V even = hn::Load(kFull, whole + k * kStep);
      const V next = hn::Load(kFull, whole + (k + 1) * kStep);
      hn::Store(hn::OddEven(next, even), kFull, whole + k * kStep);
      hn::Store(hn::Shuffle2301(hn::OddEven(even, next)), kFull, whole + (k + 1) * kStep);
    }
  }

  alignas(64) float whole[NarrowKernels::kMostDepth * kStep];
  alignas(64) float quads[NarrowKernels::kMostDepth * 4];
};

// Sums the steps up to `depth`, a multiple of four. A load for each multiply-add is more than the
// processor has, so for the whole vector each brings two steps, to even and odd lanes, for two
// sums.
template <int kWhole, int kRows>
HWY_INLINE void add_quads(const float* const (&a)[kRows], const PackedB<kWhole>& packed,
                          int64_t depth, V (&sums)[kRows][kWhole + 1]) {
  V crossed[kRows];  // each lane is for its neighbour's column
  FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) crossed[r] = hn::Zero(kFull);
  const float* b = packed.whole;
  const float* quads = packed.quads;
  for (int64_t k = 0; k < depth; k += 4, quads += kStep) {
    FLOWSTONE_UNROLLED for (int i = 0; i < 4 * kWhole; i += 2, b += 2 * kStep) {
      forget(k);
      const V straight = hn::Load(kFull, b);
      const V crossing = hn::Load(kFull, b + kStep);
      FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
        double bits = 0;
        std::memcpy(&bits, a[r] + k + i, sizeof bits);
        const V pair = hn::BitCast(kFull, hn::Set(Tag<double>(), bits));
        add_product(pair, straight, sums[r][0]);
        add_product(pair, crossing, crossed[r]);
      }
    }
    forget(k);
    const V b_odd = hn::Load(kFull, quads);
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
      add_product(hn::LoadDup128(kFull, a[r] + k), b_odd, sums[r][kWhole]);
    }
  }
  if constexpr (kWhole > 0) {
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
      sums[r][0] = hn::Add(sums[r][0], hn::Shuffle2301(crossed[r]));
    }
  }
}

// A tile that is `kShort` computes the last row more than once. Inlined in a loop, its constants
// would take the registers that the sums need.
template <int kWhole, int kRows, bool kShort>
HWY_NOINLINE void multiply_tile(const Gemm<float>& g, const PackedB<kWhole>& packed, int64_t first,
                                bool finishes) {
  const auto step = [&](int r, int64_t stride) {
    return kShort && first + r >= g.rows ? 0 : stride;
  };
  const float* a[kRows];
  V sums[kRows][kWhole + 1];
  FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
    a[r] = r == 0 ? g.a.data + first * g.a.stride : a[r - 1] + step(r, g.a.stride);
    forget(a[r]);
    FLOWSTONE_UNROLLED for (int v = 0; v <= kWhole; ++v) sums[r][v] = hn::Zero(kFull);
  }
  const int64_t done = g.depth & -4;
  add_quads<kWhole>(a, packed, done, sums);
  if (done < g.depth) {
    for (int64_t k = done; kWhole > 0 && k < g.depth; ++k) {
      FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
        add_product(hn::Set(kFull, a[r][k]), hn::Load(kFull, packed.whole + k * kStep), sums[r][0]);
      }
    }
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
      const auto quad = hn::MaskedLoad(hn::FirstN(kQuad, g.depth & 3), kQuad, a[r] + done);
      const auto half = hn::Combine(kHalf, quad, quad);
      sums[r][kWhole] = hn::MulAdd(hn::Combine(kFull, half, half),
                                   hn::Load(kFull, packed.quads + 4 * done), sums[r][kWhole]);
    }
  }
  FLOWSTONE_UNROLLED for (int r = 0; r < kRows; r += 4) {
    const V square = add_up_quads(sums[r][kWhole], sums[r + 1][kWhole], sums[r + 2][kWhole],
                                  sums[r + 3][kWhole]);
    FLOWSTONE_UNROLLED for (int i = 0; i < 4; ++i) sums[r + i][kWhole] = row_of_square(square, i);
  }
  const int64_t columns = g.columns;
  const int64_t odd = columns & (kStep - 1);
  int64_t offsets[kRows];
  FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
    offsets[r] = r == 0 ? first * columns : offsets[r - 1] + step(r, columns);
  }
  if (finishes) finish_tile<float>(g.finish, offsets, 0, odd, sums);
  const auto mask = hn::FirstN(kQuad, odd);
  float* const result = g.c;
  FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
    float* c = result + offsets[r];
    if constexpr (kWhole > 0) hn::StoreU(sums[r][0], kFull, c);
    store_odd(sums[r][kWhole], mask, c + kWhole * kStep);
  }
}

template <int kWhole>
void multiply_rows(const Gemm<float>& g) {
  constexpr int kRows = 8;
  const PackedB<kWhole> packed(g);
  const bool finishes = !g.finish.is_empty();
  int64_t row = 0;
  for (; row + kRows <= g.rows; row += kRows)
    multiply_tile<kWhole, kRows, false>(g, packed, row, finishes);
  for (; row < g.rows; row += 4) multiply_tile<kWhole, 4, true>(g, packed, row, finishes);
}

void multiply(const Gemm<float>& g) {
  if (g.columns < kStep) return multiply_rows<0>(g);
  multiply_rows<1>(g);
}

// Sums squares for 4 * kHeight rows from `first` on. Square i of four is for the whole vector's
// columns i, i + 4, i + 8 and i + 12.
template <int kWhole, int kHeight>
void multiply_transposed_tile(const Gemm<float>& g, int64_t first) {
  V whole[kHeight][4];
  V squares[kHeight];
  FLOWSTONE_UNROLLED for (int s = 0; s < kHeight; ++s) {
    squares[s] = hn::Zero(kFull);
    FLOWSTONE_UNROLLED for (int i = 0; i < 4; ++i) whole[s][i] = hn::Zero(kFull);
  }
  alignas(64) static constexpr std::int32_t kFourfold[kStep] = {0, 0, 0, 0, 1, 1, 1, 1,
                                                                2, 2, 2, 2, 3, 3, 3, 3};
  const auto fourfold = hn::SetTableIndices(kFull, kFourfold);
  const int64_t columns = g.columns;
  const int64_t odd = columns & (kStep - 1);
  const float* a = g.a.data + first;
  const float* b = g.b;
  for (int64_t left = g.depth; left > 0; --left, a += g.a_step, b += g.b_step) {
    const V b_row = kWhole > 0 ? hn::LoadU(kFull, b) : hn::Zero(kFull);
    const V b_odd = hn::TableLookupLanes(load_masked(odd, b + kWhole * kStep), fourfold);
    const V spread[] = {hn::Broadcast<0>(b_row), hn::Broadcast<1>(b_row), hn::Broadcast<2>(b_row),
                        hn::Broadcast<3>(b_row)};
    FLOWSTONE_UNROLLED for (int s = 0; s < kHeight; ++s) {
      const V quad = hn::LoadDup128(kFull, a + 4 * s);
      FLOWSTONE_UNROLLED for (int i = 0; i < 4 * kWhole; ++i) whole[s][i] =
          hn::MulAdd(quad, spread[i], whole[s][i]);
      squares[s] = hn::MulAdd(quad, b_odd, squares[s]);
    }
  }
  const auto mask = hn::FirstN(kQuad, odd);
  float* c = g.c + first * columns;
  FLOWSTONE_UNROLLED for (int s = 0; s < kHeight; ++s) {
    transpose_quads(whole[s]);
    FLOWSTONE_UNROLLED for (int r = 0; r < 4; ++r, c += columns) {
      if constexpr (kWhole > 0) hn::StoreU(whole[s][r], kFull, c);
      store_odd(row_of_square(squares[s], r), mask, c + kWhole * kStep);
    }
  }
}

template <int kWhole, int... kIndex>
void multiply_squares(const Gemm<float>& g, std::integer_sequence<int, kIndex...> /*heights*/) {
  static constexpr std::array kByHeight = {&multiply_transposed_tile<kWhole, kIndex + 1>...};
  const int64_t tiles = divide_up(g.rows / 4, kByHeight.size());
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const Piece squares(g.rows / 4, tiles, tile);
    kByHeight[squares.size - 1](g, 4 * squares.first);
  }
}

void multiply_transposed(const Gemm<float>& g) {
  constexpr auto kHeights = std::make_integer_sequence<int, 5>();
  if (g.columns < kStep) return multiply_squares<0>(g, kHeights);
  multiply_squares<1>(g, kHeights);
}

const NarrowKernels* find_kernels() {
  static constexpr NarrowKernels kKernels = {multiply, multiply_transposed};
  return &kKernels;
}

#else

const NarrowKernels* find_kernels() { return nullptr; }

#endif

}  // namespace
}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::products {

HWY_EXPORT(find_kernels);

const NarrowKernels* narrow_kernels() { return HWY_DYNAMIC_DISPATCH(find_kernels)(); }

}  // namespace flowstone::products
#endif
