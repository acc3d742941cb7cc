#pragma once

#include <cstddef>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "backend/cuda/cuda.h"

namespace flowstone::cuda {

// A GPU's memory, in blocks of a few sizes that are kept for reuse. Of the spare blocks of a size
// the lowest goes first, so addresses depend only on which blocks are in use, and repeat from step
// to step. It has a lock of its own: reusing and freeing never wait for the GPU.
class Pool {
 public:
  // Null if no block of the size is spare.
  void* reuse(std::size_t bytes);
  void put_back(void* block, std::size_t bytes) noexcept;

  // These two are for one thread at a time, with the context current.
  // A new block. Throws ResourceExhausted.
  void* grow(std::size_t bytes);
  // No work may refer to the spare blocks any longer.
  void free_spare();

  void set_limit(std::size_t bytes);
  void report(GpuCounters& counters);

 private:
  struct Bin {
    std::vector<void*> spare;  // a heap, with room for all the blocks
    std::size_t blocks = 0;
  };

  void count_in_use(std::size_t size);

  std::mutex mutex_;
  std::unordered_map<std::size_t, Bin> bins_;  // by size
  std::size_t limit_ = SIZE_MAX;
  std::size_t reserved_ = 0;
  std::size_t in_use_ = 0;
  std::size_t peak_ = 0;
};

}  // namespace flowstone::cuda
