#pragma once

#include <cstddef>
#include <cstdint>

namespace flowstone::cpu {

// An axis of a copy, with the bytes from one position to the next in the source and the target.
struct CopyAxis {
  std::int64_t size;
  std::int64_t from;
  std::int64_t to;
};

// The inner loops of copies. Each writes `rows` of `width` adjacent elements, and no byte more.
struct RowKernels {
  // From as many adjacent elements. Here they are bytes, and at least 16.
  void (*copy)(const std::byte* from, std::byte* to, std::int64_t width, CopyAxis rows);
  // From one element of four bytes.
  void (*fill)(const std::byte* from, std::byte* to, std::int64_t width, CopyAxis rows);
  // From a column of elements of four bytes, `stride` apart. Columns are adjacent.
  void (*transpose)(const std::byte* from, std::int64_t stride, std::byte* to, std::int64_t width,
                    CopyAxis rows);
};

RowKernels row_kernels();

}  // namespace flowstone::cpu
