#pragma once

#include <cstdint>
#include <utility>

#include "backend/cpu/products/tile.h"

namespace flowstone::products {

inline constexpr int64_t kCacheLine = 64;

// Asks for upcoming memory a few rows at a time, so that the requests overlap with arithmetic.
class Prefetcher {
 public:
  // It gets through both `first` and `second` in so many `turns`.
  Prefetcher(const Upcoming& first, const Upcoming& second, int64_t turns)
      : now_(first),
        next_(second),
        share_(first.rows + second.rows <= turns ? 1 : divide_up(first.rows + second.rows, turns)) {
    if (now_.rows == 0) std::swap(now_, next_);
  }

  bool is_done() const { return now_.rows == 0; }

  [[gnu::always_inline]] void take_turn() {
    for (int64_t left = share_; left > 0 && !is_done(); --left) {
      const auto* row = static_cast<const char*>(now_.data);
      // No branch depends on the alignment of the row.
      for (int64_t at = 0; at < now_.row_bytes; at += kCacheLine)
        __builtin_prefetch(row + at, 0, 2);
      __builtin_prefetch(row + now_.row_bytes - 1, 0, 2);
      now_.data = row + now_.stride_bytes;
      if (--now_.rows == 0) now_ = std::exchange(next_, {});
    }
  }

 private:
  Upcoming now_;
  Upcoming next_;
  int64_t share_;
};

}  // namespace flowstone::products
