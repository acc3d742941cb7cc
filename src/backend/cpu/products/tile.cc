#include "backend/cpu/products/tile.h"

#include <array>
#include <utility>

#include "backend/cpu/products/prefetcher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/products/tile.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/products/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {
namespace {

constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 32 : 16;
constexpr int kPanelVectors = kRegisters / 8;
// Eight sums hide the latency of a multiply-add, and eight row addresses fit in registers.
constexpr int kMostRows = 8;

// The sums take three quarters of the registers; a row of B and an element of A take the rest.
constexpr int most_rows(int vectors) { return std::min(kMostRows, kRegisters * 3 / 4 / vectors); }

// Requests in bursts hold up the arithmetic, so the widest tiles stop for a few every so many
// steps. The others have no registers to spare.
constexpr int64_t kStepsBetweenRequests = 16;
constexpr bool stops_to_prefetch(int vectors) { return vectors == kPanelVectors; }

template <int kCount, class T>
HWY_INLINE void locate(const Rows<T>& rows, int64_t first, T* (&addresses)[kCount]) {
  if (rows.offsets != nullptr) {
    FLOWSTONE_UNROLLED for (int r = 0; r < kCount; ++r) addresses[r] =
        rows.data + rows.offsets[first + r];
  } else {
    addresses[0] = rows.data + first * rows.stride;
    FLOWSTONE_UNROLLED for (int r = 1; r < kCount; ++r) addresses[r] =
        addresses[r - 1] + rows.stride;
  }
}

// `tail` is the number of lanes that count in the last vector of a row.
template <class T, int kRows, int kVectors>
HWY_INLINE void store_tile(const PanelProduct<T>& p, Vector<T> (&sums)[kRows][kVectors],
                           T* const (&c)[kRows], int64_t tail) {
  if (p.accumulate) {
    const T* earlier = p.earlier != nullptr ? p.earlier : p.c.data;
    FLOWSTONE_EACH_SUM(sum = hn::Add(sum, load_masked(lanes, earlier + (c[r] - p.c.data) + at)))
  }
  if (p.finish != nullptr) {
    int64_t offsets[kRows];
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) offsets[r] = c[r] - p.c.data;
    finish_tile<T>(*p.finish, offsets, 0, tail, sums);
  }
  FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
    FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) {
      store_up_to(v + 1 < kVectors ? kLanes<T> : tail, sums[r][v], c[r] + v * kLanes<T>);
    }
  }
}

// Adds the steps from `at` up to `end`, and returns the next row of B. If it `kPacks`, it copies
// those that it reads to `packed`.
template <class T, bool kPacks, int kRows, int kVectors>
HWY_INLINE const T* add_steps(const PanelProduct<T>& p, const T* const (&a)[kRows], int64_t at,
                              int64_t end, const T* b, T* packed,
                              Vector<T> (&sums)[kRows][kVectors]) {
  const Tag<T> d;
  constexpr int64_t kStep = kLanes<T>;
  const int64_t a_step = p.a_step;
  const int64_t b_step = p.b_step;
  do {
    Vector<T> b_row[kVectors];
    FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) b_row[v] = hn::LoadU(d, b + v * kStep);
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
      const Vector<T> element = hn::Set(d, a[r][at]);
      FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = hn::MulAdd(element, b_row[v], sums[r][v]);
      }
    }
    if constexpr (kPacks) {
      FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v, packed += kStep)
          hn::Store(b_row[v], d, packed);
    }
    b += b_step;
    at += a_step;
    asm("" : "+r"(at));  // keeps GCC from trading the one index for more address arithmetic
  } while (at != end);
  return b;
}

template <class T, int kRows, int kVectors>
HWY_INLINE void add_segments(const PanelProduct<T>& p, const T* const (&a)[kRows],
                             Prefetcher& prefetcher, Vector<T> (&sums)[kRows][kVectors]) {
  if (!stops_to_prefetch(kVectors)) prefetcher.take_turn();
  for (const Segment& segment : p.segments) {
    int64_t at = segment.a;
    const T* b = p.b + segment.b;
    const int64_t end = at + segment.depth * p.a_step;
    do {
      int64_t stop = end;
      if (stops_to_prefetch(kVectors) && !prefetcher.is_done()) {
        prefetcher.take_turn();
        stop = std::min(end, at + kStepsBetweenRequests * p.a_step);
      }
      b = add_steps<T, false>(p, a, at, stop, b, nullptr, sums);
      at = stop;
    } while (stops_to_prefetch(kVectors) && at != end);
  }
}

// The register tile, over rows [first, last) in steps of kRows.
template <class T, int kRows, int kVectors>
void multiply_tiles(const PanelProduct<T>& p, int64_t first, int64_t last, Prefetcher& prefetcher) {
  const Tag<T> d;
  constexpr int64_t kStep = kLanes<T>;
  for (int64_t row = first; row < last; row += kRows) {
    T* c[kRows];
    locate(p.c, row, c);
    if (p.prefetch_c) {
      FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
        FLOWSTONE_UNROLLED for (int j = 0; j < kVectors * kStep; j += kCacheLine / sizeof(T))
            __builtin_prefetch(c[r] + j);
      }
    }
    const T* a[kRows];
    locate(p.a, row, a);
    Vector<T> sums[kRows][kVectors];
    FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
      FLOWSTONE_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
    }
    add_segments<T>(p, a, prefetcher, sums);
    store_tile<T>(p, sums, c, p.columns - (kVectors - 1) * kStep);
  }
}

template <class T>
void multiply_and_pack(const PanelProduct<T>& p, T* to) {
  constexpr int kRows = most_rows(kPanelVectors);
  T* c[kRows];
  locate(p.c, 0, c);
  const T* a[kRows];
  locate(p.a, 0, a);
  Vector<T> sums[kRows][kPanelVectors];
  FLOWSTONE_UNROLLED for (auto& row : sums) {
    FLOWSTONE_UNROLLED for (Vector<T>& sum : row) sum = hn::Zero(Tag<T>());
  }
  const Segment& segment = p.segments[0];
  add_steps<T, true>(p, a, segment.a, segment.a + segment.depth * p.a_step, p.b + segment.b, to,
                     sums);
  store_tile<T>(p, sums, c, kLanes<T>);
}

// Shares the rows evenly among as few tiles as will hold them, since short tiles are slow.
template <class T, int kVectors, int... kIndex>
void multiply_rows(const PanelProduct<T>& p, std::integer_sequence<int, kIndex...> /*heights*/) {
  static constexpr std::array kByHeight = {&multiply_tiles<T, kIndex + 1, kVectors>...};
  constexpr auto kTallest = static_cast<int64_t>(kByHeight.size());
  int64_t height = std::min(kTallest, p.rows);
  const int64_t tiles = divide_up(p.rows, kTallest);
  while (tiles * (height - 1) >= p.rows) --height;
  const int64_t short_rows = (tiles * height - p.rows) * (height - 1);
  int64_t stops = stops_to_prefetch(kVectors) ? 0 : 1;
  if (stops == 0 && p.upcoming.rows + p.later.rows > 0) {
    for (const Segment& segment : p.segments)
      stops += divide_up(segment.depth, kStepsBetweenRequests);
  }
  Prefetcher prefetcher(p.upcoming, p.later, tiles * stops);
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
HWY_INLINE void turn_whole_square(const T* from, int64_t from_step, T* to, int64_t to_step) {
  Vector<T> square[kLanes<T>];
  FLOWSTONE_UNROLLED for (int i = 0; i < kLanes<T>; ++i, from += from_step) {
    asm("" : "+r"(from));  // keeps GCC from holding an address for each row
    square[i] = hn::LoadU(Tag<T>(), from);
  }
  transpose<T>(square);
  FLOWSTONE_UNROLLED for (int i = 0; i < kLanes<T>; ++i, to += to_step) {
    asm("" : "+r"(to));
    hn::StoreU(square[i], Tag<T>(), to);
  }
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
    int64_t k = 0;
    for (; j + kStep <= columns && k + kStep <= depth; k += kStep)
      turn_whole_square(from + j * column_step + k, column_step, to + k * width + j, width);
    for (; k < depth; k += kStep) {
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

template <class T, int kRows, int kColumns>
void dot_tile(const DotProducts<T>& p, int64_t row, int64_t column) {
  const Tag<T> d;
  const T* a[kRows];
  locate(p.a, row, a);
  Vector<T> sums[kRows][kColumns];
  FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
    FLOWSTONE_UNROLLED for (int j = 0; j < kColumns; ++j) sums[r][j] = hn::Zero(d);
  }
  for (const Segment& segment : p.segments) {
    const T* b = p.b + column * p.b_stride + segment.b;
    for (int64_t k = 0; k < segment.depth; k += kLanes<T>) {
      const int64_t left = segment.depth - k;
      Vector<T> factors[kColumns];
      FLOWSTONE_UNROLLED for (int j = 0; j < kColumns; ++j) factors[j] =
          load_up_to(left, b + j * p.b_stride + k);
      FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
        const Vector<T> elements = load_up_to(left, a[r] + segment.a + k);
        FLOWSTONE_UNROLLED for (int j = 0; j < kColumns; ++j) sums[r][j] =
            hn::MulAdd(elements, factors[j], sums[r][j]);
      }
    }
  }
  FLOWSTONE_UNROLLED for (int r = 0; r < kRows; ++r) {
    T* c = p.c[row + r] + column * p.c_step;
    FLOWSTONE_UNROLLED for (int j = 0; j < kColumns; ++j) c[j * p.c_step] =
        hn::GetLane(hn::SumOfLanes(d, sums[r][j]));
  }
}

template <class T, int kRows>
HWY_INLINE void dot_rows(const DotProducts<T>& p, int64_t row) {
  int64_t column = 0;
  for (; column + 3 <= p.columns; column += 3) dot_tile<T, kRows, 3>(p, row, column);
  if (p.columns - column == 2) dot_tile<T, kRows, 2>(p, row, column);
  if (p.columns - column == 1) dot_tile<T, kRows, 1>(p, row, column);
}

template <class T>
void dots(const DotProducts<T>& p) {
  int64_t row = 0;
  for (; row + 4 <= p.rows; row += 4) dot_rows<T, 4>(p, row);
  for (; row < p.rows; ++row) dot_rows<T, 1>(p, row);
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
    .packing_rows = most_rows(kPanelVectors),
    .multiply = multiply<T>,
    .multiply_and_pack = multiply_and_pack<T>,
    .pack = pack<T>,
    .dots = dots<T>,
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
