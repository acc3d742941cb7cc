#pragma once

#include <cstddef>

#include "core/allocator.h"
#include "core/poison.h"

namespace flowstone::cpu {

// Uninitialised memory aligned to 64 bytes: on the stack if it fits, otherwise from the pool.
template <std::size_t kLocalBytes>
class Scratch {
  static_assert(kLocalBytes >= 1024, "the pool aligns only blocks of a kilobyte or more");

 public:
  explicit Scratch(std::size_t bytes)
      : bytes_(bytes), data_(bytes <= kLocalBytes ? local_ : allocate(bytes)) {
    if (bytes <= kLocalBytes) poison(local_ + bytes, local_ + kLocalBytes);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (bytes_ > kLocalBytes) deallocate(data_, bytes_);
    unpoison(local_, local_ + kLocalBytes);
  }

  template <class T = std::byte>
  T* data() {
    return static_cast<T*>(data_);
  }

 private:
  alignas(64) char local_[kLocalBytes];
  std::size_t bytes_;
  void* data_;
};

}  // namespace flowstone::cpu
