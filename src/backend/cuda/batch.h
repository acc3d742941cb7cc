#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/cuda/driver.h"

namespace flowstone::cuda {

// Commands that have yet to go to the stream, as bytes. Equal bytes mean equal work.
class Batch {
 public:
  using Sizes = std::array<unsigned, 3>;

  void add_launch(CUfunction kernel, Sizes grid, Sizes block, std::string_view arguments);
  void add_copy(CUdeviceptr from, CUdeviceptr to, std::size_t bytes);
  void add_fill(CUdeviceptr to, std::uint8_t byte, std::size_t bytes);
  void add_call(std::string_view identity, std::function<void()> issue);

  const std::string& bytes() const { return bytes_; }
  int size() const { return size_; }

  // Stops at the first command that fails.
  void issue(CUstream stream) const;
  void clear();

 private:
  struct Command;

  void add(Command command, std::string_view payload);

  std::string bytes_;
  std::vector<std::function<void()>> calls_;
  int size_ = 0;
};

}  // namespace flowstone::cuda
