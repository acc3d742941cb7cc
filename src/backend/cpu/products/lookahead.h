#pragma once

#include "backend/cpu/products/pieces.h"
#include "core/small_vector.h"

namespace flowstone::products {

// Memory that is fetched bit by bit during the products, so that it holds up no other work.
struct Fetch {
  const void* data;
  int64_t bytes;  // of a row
  int64_t rows = 1;
  int64_t stride = 0;
};
using Fetches = SmallVector<Fetch, 9>;

// Fetches into the second-level cache, in about as many steps as it is told.
class Lookahead {
 public:
  Lookahead(const Fetches& fetches, int64_t steps) : next_(fetches.begin()), end_(fetches.end()) {
    int64_t lines = 0;
    for (const Fetch& fetch : fetches) lines += divide_up(fetch.bytes, kLine) * fetch.rows;
    share_ = lines > 0 ? divide_up(lines, steps) : 0;
  }

  [[gnu::always_inline]] void step() {
    const char* at = at_;
    for (int64_t left = share_; left > 0; --left, at += kLine) {
      if (at >= row_end_) [[unlikely]] {
        if (!start_row()) return;
        at = at_;
      }
      __builtin_prefetch(at, 0, 2);
    }
    at_ = at;
  }

 private:
  static constexpr int64_t kLine = 64;

  [[gnu::always_inline]] bool start_row() {
    if (next_ == end_) {
      share_ = 0;
      return false;
    }
    at_ = static_cast<const char*>(next_->data) + row_ * next_->stride;
    row_end_ = at_ + next_->bytes;
    if (++row_ >= next_->rows) {
      row_ = 0;
      ++next_;
    }
    return true;
  }

  const Fetch* next_;
  const Fetch* end_;
  int64_t share_;  // lines
  int64_t row_ = 0;
  const char* at_ = nullptr;
  const char* row_end_ = nullptr;
};

}  // namespace flowstone::products
