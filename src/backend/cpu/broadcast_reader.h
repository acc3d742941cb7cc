#pragma once

#include "backend/cpu/map_kernel.h"
#include "backend/cpu/row_kernels.h"

namespace flowstone::cpu {

// Fills kVectorBytes at `to` with copies of an element of 1, 2, 4 or 8 bytes. It may lie there.
void repeat_element(const void* element, std::size_t size, void* to);

// Fills `total` bytes at `to` with a pattern of `size` bytes over and over. It may lie there.
void repeat_bytes(const std::byte* pattern, std::size_t size, std::size_t total, std::byte* to);

// Presents a tensor, block by block, as if it had been broadcast to a larger shape.
class BroadcastReader {
 public:
  static std::size_t buffer_bytes(int64_t block, std::size_t element_size) {
    return 2 * block * element_size + kVectorBytes;
  }

  // `x` has more than one element. `buffer` has buffer_bytes(), and `axes` room for every axis.
  struct Axis {
    int64_t size;
    int64_t stride;  // in bytes
  };
  BroadcastReader(const Tensor& x, const Shape& shape, int64_t block, std::byte* buffer,
                  Axis* axes);

  // At most a block of the broadcast tensor's elements. Valid until the next call.
  const void* read(int64_t first, int64_t count) const;

 private:
  const std::byte* start_of_run(int64_t run) const;
  template <class Word>
  void expand(int64_t first, int64_t count) const;
  void expand_any(int64_t first, int64_t count) const;

  const std::byte* data_;
  std::size_t element_size_;
  std::byte* buffer_;
  Axis* axes_;  // innermost first; they repeat and advance in turn
  RowKernels kernels_ = row_kernels();
  int rank_ = 0;
  int64_t period_ = 0;  // if not 0, the buffer holds all of x over and over
};

}  // namespace flowstone::cpu
