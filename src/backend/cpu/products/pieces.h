#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/cpu/scratch.h"
#include "core/rounding.h"
#include "core/shape.h"

namespace flowstone::products {

// Piece `index` of [0, count) cut into `pieces` that differ by at most one in length.
struct Piece {
  Piece(int64_t count, int64_t pieces, int64_t index)
      : first(count / pieces * index + std::min(index, count % pieces)),
        size(count / pieces + (index < count % pieces ? 1 : 0)) {}
  int64_t last() const { return first + size; }

  int64_t first;
  int64_t size;
};

// Scratch space for `count` elements.
template <class T>
class Workspace {
 public:
  explicit Workspace(int64_t count)
      : bytes_(multiply_dims(count, sizeof(T))), data_(bytes_.data<T>()) {}

  T* data() const { return data_; }

 private:
  cpu::Scratch<1024> bytes_;
  T* data_;
};

}  // namespace flowstone::products
