#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "backend/cuda/batch.h"

namespace flowstone::cuda {

// Hashes of what has come before. When there are too many, it forgets them all.
class Sightings {
 public:
  bool contains(std::size_t hash) const { return hashes_.contains(hash); }
  void add(std::size_t hash) {
    if (hashes_.size() == kMost) hashes_.clear();
    hashes_.insert(hash);
  }

 private:
  static constexpr std::size_t kMost = 1 << 16;

  std::unordered_set<std::size_t> hashes_;
};

// The CUDA graphs of batches that came more than once. For one thread at a time, with the context
// current.
class GraphCache {
 public:
  static constexpr std::size_t kMostGraphs = 256;

  // Null if the batch is to be issued command by command.
  CUgraphExec find_or_capture(const Batch& batch, CUstream stream);
  void clear();

 private:
  struct Entry {
    std::string bytes;
    CUgraphExec graph;  // null if it could not be made
    std::uint64_t last_use;
  };

  bool make_room();

  Sightings seen_;
  std::unordered_map<std::size_t, Entry> entries_;  // by the hash of the bytes
  std::uint64_t clock_ = 0;                         // counts batches
};

}  // namespace flowstone::cuda
