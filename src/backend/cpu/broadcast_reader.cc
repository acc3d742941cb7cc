#include "backend/cpu/broadcast_reader.h"

#include <algorithm>
#include <cstring>

namespace flowstone::cpu {
namespace {

// Writes whole vectors, so it may pass `count` by less than kVectorBytes.
template <class Word>
void fill_roughly(const void* element, int64_t count, void* to) {
  constexpr int64_t kGroup = kVectorBytes / sizeof(Word);
  Word word;
  std::memcpy(&word, element, sizeof word);
  for (int64_t i = 0; i < count; i += kGroup) {
#pragma GCC unroll 64
    for (int64_t j = 0; j < kGroup; ++j) {
      std::memcpy(static_cast<Word*>(to) + i + j, &word, sizeof word);
    }
  }
}

}  // namespace

void repeat_element(const void* element, std::size_t size, void* to) {
  switch (size) {
    case 1:
      return fill_roughly<std::uint8_t>(element, 1, to);
    case 2:
      return fill_roughly<std::uint16_t>(element, 1, to);
    case 4:
      return fill_roughly<std::uint32_t>(element, 1, to);
    default:
      return fill_roughly<std::uint64_t>(element, 1, to);
  }
}

void repeat_bytes(const std::byte* pattern, std::size_t size, std::size_t total, std::byte* to) {
  std::memmove(to, pattern, size);
  for (; size < total; size *= 2) std::memcpy(to + size, to, std::min(size, total - size));
}

BroadcastReader::BroadcastReader(const Tensor& x, const Shape& shape, int64_t block,
                                 std::byte* buffer, Axis* axes)
    : data_(x.data()), element_size_(size_of(x.dtype())), buffer_(buffer), axes_(axes) {
  auto stride = static_cast<int64_t>(element_size_);
  int64_t total = 1;
  for (int axis = shape.rank() - 1, own = x.rank() - 1; axis >= 0; --axis, --own) {
    if (shape[axis] == 1) continue;
    const bool repeats = own < 0 || x.shape()[own] == 1;
    if (rank_ > 0 && repeats == (axes_[rank_ - 1].stride == 0)) {
      axes_[rank_ - 1].size *= shape[axis];
    } else {
      axes_[rank_++] = {shape[axis], repeats ? 0 : stride};
    }
    if (!repeats) stride *= shape[axis];
    total *= shape[axis];
  }
  // A pattern that recurs within a block, as a bias does, is laid out once for all blocks.
  const Axis outermost = axes_[rank_ - 1];
  if (outermost.stride == 0 && total / outermost.size <= block) {
    period_ = total / outermost.size;
    expand_any(0, period_);
    repeat_bytes(buffer_, period_ * element_size_, std::min(total, block + period_) * element_size_,
                 buffer_);
  }
}

const void* BroadcastReader::read(int64_t first, int64_t count) const {
  if (period_ != 0) return buffer_ + first % period_ * element_size_;
  const Axis inner = axes_[0];
  const int64_t offset = first % inner.size;
  if (inner.stride != 0 && offset + count <= inner.size) {
    return start_of_run(first / inner.size) + offset * inner.stride;
  }
  expand_any(first, count);
  return buffer_;
}

const std::byte* BroadcastReader::start_of_run(int64_t run) const {
  const std::byte* start = data_;
  for (int axis = 1; axis < rank_; ++axis) {
    start += run % axes_[axis].size * axes_[axis].stride;
    run /= axes_[axis].size;
  }
  return start;
}

template <class Word>
void BroadcastReader::expand(int64_t first, int64_t count) const {
  const Axis inner = axes_[0];
  const Axis next = axes_[1];
  Word* to = reinterpret_cast<Word*>(buffer_);
  int64_t run = first / inner.size;
  int64_t offset = first % inner.size;
  while (count > 0) {
    const std::byte* from = start_of_run(run);
    for (int64_t left = next.size - run % next.size; left > 0 && count > 0;) {
      const int64_t length = std::min(count, inner.size - offset);
      int64_t runs = 1;
      if (inner.stride != 0) {
        std::memcpy(to, from + offset * inner.stride, length * sizeof(Word));
      } else if (sizeof(Word) == 4) {
        if (length == inner.size) runs = std::min(left, count / length);
        kernels_.fill(from, reinterpret_cast<std::byte*>(to), length,
                      {runs, next.stride, 4 * length});
      } else {
        fill_roughly<Word>(from, length, to);
      }
      from += runs * next.stride;
      to += runs * length;
      count -= runs * length;
      offset = 0;
      run += runs;
      left -= runs;
    }
  }
}

void BroadcastReader::expand_any(int64_t first, int64_t count) const {
  switch (element_size_) {
    case 1:
      return expand<std::uint8_t>(first, count);
    case 2:
      return expand<std::uint16_t>(first, count);
    case 4:
      return expand<std::uint32_t>(first, count);
    default:
      return expand<std::uint64_t>(first, count);
  }
}

}  // namespace flowstone::cpu
