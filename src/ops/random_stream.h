#pragma once

#include <atomic>
#include <cstdint>
#include <random>

#include "backend/word_reader.h"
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

}  // namespace flowstone
