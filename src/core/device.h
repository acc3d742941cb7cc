#pragma once

#include <cstddef>

namespace flowstone {

// Memory that the host cannot address. All work on one device happens in the order of the calls,
// from whichever threads, so a block may be freed as soon as its last use has been asked for.
// A device lasts as long as the process.
class Device {
 public:
  virtual ~Device() = default;

  // Aligned to 256 bytes. Throws ResourceExhausted.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void deallocate(void* block, std::size_t bytes) noexcept = 0;

  // The host's memory is free again on return.
  virtual void upload(const void* from, void* to, std::size_t bytes) = 0;
  // Waits for all earlier work.
  virtual void download(const void* from, void* to, std::size_t bytes) = 0;
  virtual void copy(const void* from, void* to, std::size_t bytes) = 0;
};

}  // namespace flowstone
