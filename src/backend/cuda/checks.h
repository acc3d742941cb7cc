#pragma once

#include <optional>
#include <vector>

#include "backend/cuda/gpu.h"

namespace flowstone::cuda {

// The checks that one thread has left on one GPU. Each has a word of the GPU's memory.
class Checks {
 public:
  static Checks& of_this_thread(Gpu& gpu);

  explicit Checks(Gpu& gpu) : gpu_(gpu) {}

  // The word for the next check. It may have to wait for the earlier ones to free theirs.
  void* next_word();
  // Once the kernel that has that word is queued.
  void add(Complaint complain) { pending_.push_back(std::move(complain)); }

  int count() const { return collected_ + static_cast<int>(pending_.size()); }
  std::optional<LateError> settle();

 private:
  void collect();

  Gpu& gpu_;
  Tensor words_;
  bool are_words_clear_ = false;  // but for those of pending checks
  std::vector<Complaint> pending_;
  int collected_ = 0;  // read from the GPU, but not settled
  std::optional<LateError> first_error_;
};

}  // namespace flowstone::cuda
