#pragma once

#include <cstdint>

#include "backend/cpu/products/tile.h"

namespace flowstone::products {

inline constexpr int64_t kCacheLine = 64;

// The cache lines that a tile asks for, one at each step of its sums.
struct Ahead {
  const char* line = nullptr;
  int64_t step = 0;
};

// Shares upcoming memory out among the tiles of a panel, so that requests overlap with arithmetic.
class Prefetcher {
 public:
  Prefetcher(const Upcoming& upcoming, int64_t rows)
      : upcoming_(upcoming), share_(upcoming.rows <= rows ? 1 : divide_up(upcoming.rows, rows)) {}

  // From now on each tile takes the same line of its `depth` rows, if that covers about all.
  void spread(int64_t depth, int64_t tiles) {
    const auto starts = reinterpret_cast<std::intptr_t>(upcoming_.data) | upcoming_.stride_bytes;
    const int64_t lines =
        divide_up(upcoming_.row_bytes, kCacheLine) + (starts % kCacheLine != 0 ? 1 : 0);
    if (lines <= tiles && upcoming_.rows <= depth + 1) lines_ = lines;
  }

  // Either asks for the share of these rows at once, or says what their tile is to ask for.
  [[gnu::always_inline]] Ahead for_tile(int64_t row, int64_t rows) {
    const auto* start = static_cast<const char*>(upcoming_.data);
    if (line_ < lines_) return {start + line_++ * kCacheLine, upcoming_.stride_bytes};
    const int64_t last = lines_ > 0 ? 0 : std::min((row + rows) * share_, upcoming_.rows);
    for (int64_t i = row * share_; i < last; ++i) {
      for (int64_t at = 0; at < upcoming_.row_bytes; at += kCacheLine)
        __builtin_prefetch(start + i * upcoming_.stride_bytes + at, 0, 2);
    }
    return {};
  }

 private:
  const Upcoming& upcoming_;
  int64_t share_;      // rows of it for each row of the product
  int64_t lines_ = 0;  // in each of its rows, if requests are spread
  int64_t line_ = 0;
};

}  // namespace flowstone::products
