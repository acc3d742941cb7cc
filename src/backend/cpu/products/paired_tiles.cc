#include "backend/cpu/products/paired_tiles.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/products/paired_tiles.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/products/finish-inl.h"
#include "backend/cpu/products/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {
namespace {

// Pairs lie along the inner axis. The last tile repeats the last row as often as it needs.
template <class T>
void multiply(const PanelProduct<T>& p) {
  constexpr int kRows = 8;
  const Tag<T> d;
  const int64_t b_step = p.b_step;
  const int64_t columns = p.columns;
  for (int64_t first = 0; first < p.rows; first += kRows) {
    const T* a[kRows];
    int64_t targets[kRows];
    Vector<T> sums[kRows][1];
    Vector<T> crossed[kRows];
    FLOWSTONE_EACH(r, kRows) {
      const int64_t row = std::min(first + r, p.rows - 1);
      a[r] = p.a.data + p.a.offsets[row];
      targets[r] = p.c.offsets[row];
      __builtin_prefetch(p.c.data + targets[r]);
      sums[r][0] = crossed[r] = hn::Zero(d);
    }
    for (const Segment& segment : p.segments) {
      const T* b = p.b + segment.b;
      int64_t at = segment.a;
      for (const int64_t end = at + (segment.depth & -2); at != end; b += 2 * b_step) {
        Vector<T> straight = load_once(b);
        Vector<T> across = load_once(b + b_step);
        interleave_rows<T>(straight, across);
        FLOWSTONE_EACH(r, kRows) {
          const Vector<T> pair = broadcast_pair(a[r] + at);
          sums[r][0] = hn::MulAdd(pair, straight, sums[r][0]);
          crossed[r] = hn::MulAdd(pair, across, crossed[r]);
        }
        at += 2;
        asm("" : "+r"(at));  // keeps GCC from trading the one index for more address arithmetic
      }
      if (segment.depth % 2 == 0) continue;
      const Vector<T> last = load_once(b);
      FLOWSTONE_EACH(r, kRows) sums[r][0] = hn::MulAdd(hn::Set(d, a[r][at]), last, sums[r][0]);
    }
    T* const c = p.c.data;
    FLOWSTONE_EACH(r, kRows) sums[r][0] = hn::Add(sums[r][0], swapped<T>(crossed[r]));
    if (p.accumulate) {
      const T* const earlier = p.earlier != nullptr ? p.earlier : c;
      FLOWSTONE_EACH(r, kRows)
      sums[r][0] = hn::Add(sums[r][0], load_masked(columns, earlier + targets[r]));
    }
    if (p.finish != nullptr) finish_tile<T>(*p.finish, targets, 0, columns, sums);
    FLOWSTONE_EACH(r, kRows) store_up_to(columns, sums[r][0], c + targets[r]);
  }
}

// Pairs lie along the rows. Where their number is odd, the last pair starts one row early.
template <class T, int kPairs, int kVectors>
void correlate_tile(const Correlation<T>& p, int64_t row, Lookahead& lookahead) {
  const Tag<T> d;
  constexpr int64_t kWidth = kLanes<T>;
  const int64_t x_step = p.x_step;
  const int64_t outs = p.outs;
  const int64_t tail = p.columns - (kVectors - 1) * kWidth;
  const int64_t last_pair = std::min<int64_t>(int64_t{2} * kPairs, p.rows - row) - 2;
  auto mask = hn::FirstN(d, tail);
#if HWY_TARGET == HWY_AVX3
  asm("" : "+Yk"(mask.raw));  // keeps GCC from making it anew at each step
#endif
  Vector<T> sums[kPairs][kVectors][2];
  FLOWSTONE_EACH(r, kPairs) FLOWSTONE_EACH(v, kVectors) sums[r][v][0] = sums[r][v][1] = hn::Zero(d);
  for (const LineStart& line : p.lines) {
    lookahead.step();
    const T* x = p.x + (line.x + row);
    const T* dy = p.dy + line.dy;
    int64_t left = p.pixels;
    do {
      Vector<T> gradients[kVectors][2];
      FLOWSTONE_EACH(v, kVectors) {
        gradients[v][0] = v + 1 < kVectors ? load_once(dy + v * kWidth)
                                           : hn::MaskedLoad(mask, d, dy + v * kWidth);
        gradients[v][1] = swapped<T>(gradients[v][0]);
      }
      FLOWSTONE_EACH(r, kPairs) {
        const Vector<T> pair = broadcast_pair(x + (r + 1 < kPairs ? 2 * r : last_pair));
        FLOWSTONE_EACH(v, kVectors) FLOWSTONE_EACH(k, 2) {
          sums[r][v][k] = hn::MulAdd(pair, gradients[v][k], sums[r][v][k]);
        }
      }
      x += x_step;
      dy += outs;
      asm("" : "+r"(x));
    } while (--left > 0);
  }
  T* c = p.c + row * outs;
  FLOWSTONE_EACH(r, kPairs) {
    FLOWSTONE_EACH(v, kVectors) separate_rows<T>(sums[r][v][0], sums[r][v][1]);
    FLOWSTONE_EACH(k, 2) {
      if (r + 1 == kPairs && k == 0 && last_pair % 2 != 0) continue;
      FLOWSTONE_EACH(v, kVectors) {
        const int64_t lanes = v + 1 < kVectors ? kWidth : tail;
        T* total = c + v * kWidth;
        hn::BlendedStore(hn::Add(sums[r][v][k], load_masked(lanes, total)), hn::FirstN(d, lanes), d,
                         total);
      }
      c += outs;
    }
  }
}

// Shares the pairs evenly among as few tiles as will hold them.
template <class T, int kVectors, int... kIndex>
void correlate_rows(const Correlation<T>& p, Lookahead& lookahead,
                    std::integer_sequence<int, kIndex...> /*heights*/) {
  static constexpr std::array kByHeight = {&correlate_tile<T, kIndex + 1, kVectors>...};
  const int64_t pairs = divide_up(p.rows, 2);
  const int64_t tiles = divide_up(pairs, std::ssize(kByHeight));
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const Piece piece(pairs, tiles, tile);
    kByHeight[piece.size - 1](p, 2 * piece.first, lookahead);
  }
}

template <class T>
void correlate(const Correlation<T>& p, Lookahead& lookahead) {
  if (p.columns <= kLanes<T>)
    return correlate_rows<T, 1>(p, lookahead, std::make_integer_sequence<int, 8>());
  correlate_rows<T, 2>(p, lookahead, std::make_integer_sequence<int, 6>());
}

template <class T>
const PairedKernels<T>* kernels_for() {
  if constexpr (kHasPairs) {
    static constexpr PairedKernels<T> kKernels = {multiply<T>, correlate<T>};
    return &kKernels;
  }
  return nullptr;
}

const PairedKernels<float>* paired_floats() { return kernels_for<float>(); }
const PairedKernels<double>* paired_doubles() { return kernels_for<double>(); }

}  // namespace
}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::products {

HWY_EXPORT(paired_floats);
HWY_EXPORT(paired_doubles);

template <>
const PairedKernels<float>* paired_kernels() {
  return HWY_DYNAMIC_DISPATCH(paired_floats)();
}

template <>
const PairedKernels<double>* paired_kernels() {
  return HWY_DYNAMIC_DISPATCH(paired_doubles)();
}

}  // namespace flowstone::products
#endif
