#include "backend/cpu/row_kernels.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/row_kernels.cc"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include <hwy/highway.h>

#include "backend/cpu/products/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;
using Word = std::uint32_t;
using D = hn::ScalableTag<Word>;

constexpr int64_t kLanes = hn::MaxLanes(D());
// From here on, the C library's tricks outweigh the cost of calling it.
constexpr int64_t kLongRowBytes = 2048;

HWY_INLINE Word* words(std::byte* memory) { return reinterpret_cast<Word*>(memory); }
HWY_INLINE const Word* words(const std::byte* memory) {
  return reinterpret_cast<const Word*>(memory);
}

// The last piece of a row overlaps the one before.
template <class Bytes>
HWY_INLINE void copy_in_pieces(Bytes d, const std::byte* from, std::byte* to, int64_t width,
                               CopyAxis rows) {
  constexpr int64_t kPiece = hn::MaxLanes(Bytes());
  for (int64_t row = 0; row < rows.size; ++row) {
    const auto* source = reinterpret_cast<const std::uint8_t*>(from + row * rows.from);
    auto* target = reinterpret_cast<std::uint8_t*>(to + row * rows.to);
    for (int64_t i = 0; i + kPiece < width; i += kPiece) {
      hn::StoreU(hn::LoadU(d, source + i), d, target + i);
    }
    hn::StoreU(hn::LoadU(d, source + width - kPiece), d, target + width - kPiece);
  }
}

void copy(const std::byte* from, std::byte* to, int64_t width, CopyAxis rows) {
  if (kLanes == 1 || width >= kLongRowBytes) {
    for (int64_t row = 0; row < rows.size; ++row) {
      std::memcpy(to + row * rows.to, from + row * rows.from, width);
    }
  } else if (width >= 4 * kLanes) {
    copy_in_pieces(hn::ScalableTag<std::uint8_t>(), from, to, width, rows);
  } else {
    copy_in_pieces(hn::CappedTag<std::uint8_t, 16>(), from, to, width, rows);
  }
}

void fill(const std::byte* from, std::byte* to, int64_t width, CopyAxis rows) {
  const D d;
  for (int64_t row = 0; row < rows.size; ++row) {
    Word word = 0;
    std::memcpy(&word, from + row * rows.from, sizeof word);
    const auto value = hn::Set(d, word);
    Word* target = words(to + row * rows.to);
    if (width < kLanes) {
      products::HWY_NAMESPACE::store_up_to(width, value, target);
      continue;
    }
    // Stores that straddle cache lines cost twice as much, so only the ends may.
    hn::StoreU(value, d, target);
    const auto past = static_cast<int64_t>(reinterpret_cast<std::uintptr_t>(target) / 4 % kLanes);
    for (int64_t i = kLanes - past; i + kLanes < width; i += kLanes)
      hn::StoreU(value, d, target + i);
    hn::StoreU(value, d, target + width - kLanes);
  }
}

#if HWY_TARGET != HWY_SCALAR
// Four words from every fourth row.
template <class Part>
HWY_INLINE hn::Vec<Part> load_quartets(Part d, const std::byte* from, int64_t stride) {
  constexpr int64_t kPartLanes = hn::MaxLanes(Part());
  if constexpr (kPartLanes == 4) {
    return hn::LoadU(d, words(from));
  } else {
    const hn::Half<Part> half;
    return hn::Combine(d, load_quartets(half, from + kPartLanes / 2 * stride, stride),
                       load_quartets(half, from, stride));
  }
}

// Writes a vector to each of four rows.
HWY_INLINE void transpose_block(const std::byte* from, int64_t stride, std::byte* to,
                                int64_t to_stride) {
  const D d;
  const auto r0 = load_quartets(d, from, stride);
  const auto r1 = load_quartets(d, from + stride, stride);
  const auto r2 = load_quartets(d, from + 2 * stride, stride);
  const auto r3 = load_quartets(d, from + 3 * stride, stride);
  const auto even_low = hn::InterleaveLower(d, r0, r2);
  const auto odd_low = hn::InterleaveLower(d, r1, r3);
  const auto even_high = hn::InterleaveUpper(d, r0, r2);
  const auto odd_high = hn::InterleaveUpper(d, r1, r3);
  hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, words(to));
  hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, words(to + to_stride));
  hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, words(to + 2 * to_stride));
  hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, words(to + 3 * to_stride));
}
#endif

void transpose(const std::byte* from, int64_t stride, std::byte* to, int64_t width, CopyAxis rows) {
#if HWY_TARGET != HWY_SCALAR
  if (width >= kLanes && rows.size >= 4) {
    // The last blocks overlap those before them.
    for (int64_t next_row = 0; next_row < rows.size; next_row += 4) {
      const int64_t row = std::min(next_row, rows.size - 4);
      for (int64_t next = 0; next < width; next += kLanes) {
        const int64_t i = std::min(next, width - kLanes);
        transpose_block(from + i * stride + 4 * row, stride, to + row * rows.to + 4 * i, rows.to);
      }
    }
    return;
  }
#endif
  for (int64_t row = 0; row < rows.size; ++row) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < width; ++i) {
      std::memcpy(to + row * rows.to + 4 * i, from + i * stride + 4 * row, 4);
    }
  }
}

RowKernels find_row_kernels() { return {copy, fill, transpose}; }

}  // namespace
}  // namespace flowstone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::cpu {

HWY_EXPORT(find_row_kernels);

RowKernels row_kernels() { return HWY_DYNAMIC_DISPATCH(find_row_kernels)(); }

}  // namespace flowstone::cpu
#endif
