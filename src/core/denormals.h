#pragma once

#include <cstdint>

namespace flowstone {

// Whether this thread treats denormal inputs and results as zero.
bool denormals_are_flushed();

// Sets that mode while it lives. Arithmetic on denormals is many times slower.
class DenormalMode {
 public:
  explicit DenormalMode(bool flush);
  DenormalMode(const DenormalMode&) = delete;
  DenormalMode& operator=(const DenormalMode&) = delete;
  ~DenormalMode();

 private:
  std::uint64_t previous_;
};

}  // namespace flowstone
