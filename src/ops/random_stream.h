#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <random>

#include "backend/philox.h"
#include "graph/kernel_context.h"

namespace flowstone {

// A node's place in its stream, for one session.
class Generator : public Resource {
 public:
  explicit Generator(const Node* node) {
    start_.key = node->attr("seed").as_int();
    start_.counter_high = node->attr("seed2").as_int();
    if (start_.key == 0 && start_.counter_high == 0) {
      std::random_device entropy;
      start_.key = std::uint64_t{entropy()} << 32 | entropy();
      start_.counter_high = std::uint64_t{entropy()} << 32 | entropy();
    }
  }

  // The start of `blocks` blocks that nobody else is given.
  RandomStream reserve(std::uint64_t blocks) {
    return philox::advanced(start_, used_.fetch_add(blocks, std::memory_order_relaxed));
  }

 private:
  RandomStream start_;
  std::atomic<std::uint64_t> used_ = 0;
};

inline RandomStream reserve_blocks(KernelContext& k, std::uint64_t blocks) {
  return k.state<Generator>(&k.node()).reserve(blocks);
}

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
