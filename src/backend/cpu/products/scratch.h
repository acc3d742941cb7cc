#pragma once

#include <algorithm>
#include <cstdint>

#include "core/allocator.h"
#include "core/shape.h"

namespace flowstone::products {

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

// Piece `index` of [0, count) cut into `pieces` that differ by at most one in length.
struct Piece {
  Piece(int64_t count, int64_t pieces, int64_t index)
      : first(count / pieces * index + std::min(index, count % pieces)),
        size(count / pieces + (index < count % pieces ? 1 : 0)) {}
  int64_t last() const { return first + size; }

  int64_t first;
  int64_t size;
};

// Uninitialised working memory, aligned for vectors if it is large enough to matter.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : bytes_(multiply_dims(count, sizeof(T))),
        data_(count > 0 ? static_cast<T*>(allocate(bytes_)) : nullptr) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { deallocate(data_, bytes_); }

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  std::size_t bytes_;
  T* data_;
};

}  // namespace flowstone::products
