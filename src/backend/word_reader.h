#pragma once

#include "backend/philox.h"

namespace flowstone {

// Reads a stream a word at a time, for host kernels that cannot tell how much they will need.
class WordReader {
 public:
  explicit WordReader(RandomStream stream) : stream_(stream) {}

  std::uint32_t word() {
    if (next_ == block_.size()) {
      block_ = philox::block_at(stream_);
      stream_ = philox::advanced(stream_, 1);
      next_ = 0;
    }
    return block_[next_++];
  }

  std::uint64_t two_words() {
    const std::uint64_t low = word();
    return std::uint64_t{word()} << 32 | low;
  }

  // Both lie in [0, 1).
  float single_fraction() { return static_cast<float>(word() & 0x7FFFFFU) * 0x1p-23F; }
  double fraction() {
    const int64_t high = word() & 0xFFFFFU;
    return static_cast<double>(high << 32 | word()) * 0x1p-52;
  }

 private:
  RandomStream stream_;
  std::array<std::uint32_t, 4> block_ = {};
  std::size_t next_ = 4;
};

}  // namespace flowstone
