#pragma once

#include <array>
#include <cstddef>

#include "backend/cuda/driver.h"

namespace flowstone::cuda {

// The way from the host to a GPU: pinned pages that are filled in turn, each only after its last
// copy has run. Small pieces gather in a page, and go in one copy to an area of the GPU that every
// batch uses anew. For one thread at a time, with the context current.
class Staging {
 public:
  static constexpr std::size_t kPageSize = 4 << 20;
  static constexpr std::size_t kLargestPiece = kPageSize / 2;
  static constexpr std::size_t kAlignment = 16;

  explicit Staging(CUstream stream);

  bool has_room(std::size_t bytes) const { return used_ + kAlignment + bytes <= kPageSize; }
  // Where the bytes will be after the next send, until the one after it.
  CUdeviceptr add(const void* data, std::size_t bytes);
  void send();

  // Any number of bytes, straight to their place. Nothing may be waiting to be sent.
  void upload(const void* from, CUdeviceptr to, std::size_t bytes);

 private:
  struct Page {
    void* memory = nullptr;
    CUevent copied = nullptr;
    bool is_in_flight = false;
  };

  void send_to(CUdeviceptr to);

  CUstream stream_;
  CUdeviceptr area_ = 0;
  std::array<Page, 4> pages_;
  std::size_t current_ = 0;
  std::size_t used_ = 0;
};

}  // namespace flowstone::cuda
