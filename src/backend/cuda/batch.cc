#include "backend/cuda/batch.h"

#include <cstring>
#include <type_traits>

namespace flowstone::cuda {
namespace {

enum class Kind : std::uint32_t { kLaunch, kCopy, kFill, kCall };

// The driver reads a whole struct, which may end in padding that its fields did not cover.
constexpr std::size_t padded(std::size_t bytes) { return (bytes + 15) / 16 * 16; }

}  // namespace

// Followed by a kernel's arguments or a call's identity, padded with zeros.
struct Batch::Command {
  Kind kind;
  std::uint32_t byte = 0;
  std::uint64_t payload_size = 0;
  CUfunction kernel = nullptr;
  Sizes grid{};
  Sizes block{};
  CUdeviceptr from = 0;
  CUdeviceptr to = 0;
  std::uint64_t bytes = 0;
  std::uint64_t call = 0;  // in calls_
};

void Batch::add_launch(CUfunction kernel, Sizes grid, Sizes block, std::string_view arguments) {
  add({.kind = Kind::kLaunch, .kernel = kernel, .grid = grid, .block = block}, arguments);
}

void Batch::add_copy(CUdeviceptr from, CUdeviceptr to, std::size_t bytes) {
  add({.kind = Kind::kCopy, .from = from, .to = to, .bytes = bytes}, {});
}

void Batch::add_fill(CUdeviceptr to, std::uint8_t byte, std::size_t bytes) {
  add({.kind = Kind::kFill, .byte = byte, .to = to, .bytes = bytes}, {});
}

void Batch::add_call(std::string_view identity, std::function<void()> issue) {
  calls_.push_back(std::move(issue));
  add({.kind = Kind::kCall, .call = calls_.size() - 1}, identity);
}

void Batch::add(Command command, std::string_view payload) {
  static_assert(std::has_unique_object_representations_v<Command> && sizeof command % 16 == 0);
  command.payload_size = payload.size();
  const std::size_t start = bytes_.size();
  bytes_.resize(start + sizeof command + padded(payload.size()));
  std::memcpy(&bytes_[start], &command, sizeof command);
  payload.copy(&bytes_[start + sizeof command], payload.size());
  ++size_;
}

void Batch::issue(CUstream stream) const {
  const Driver& api = driver();
  for (std::size_t at = 0; at < bytes_.size();) {
    Command command{};
    std::memcpy(&command, &bytes_[at], sizeof command);
    void* payload = const_cast<char*>(&bytes_[at + sizeof command]);
    at += sizeof command + padded(command.payload_size);
    switch (command.kind) {
      case Kind::kLaunch:
        check(api.cuLaunchKernel(command.kernel, command.grid[0], command.grid[1], command.grid[2],
                                 command.block[0], command.block[1], command.block[2], 0, stream,
                                 &payload, nullptr),
              "launching a kernel");
        break;
      case Kind::kCopy:
        check(api.cuMemcpyDtoDAsync(command.to, command.from, command.bytes, stream),
              "copying on the GPU");
        break;
      case Kind::kFill:
        check(api.cuMemsetD8Async(command.to, command.byte, command.bytes, stream),
              "filling GPU memory");
        break;
      case Kind::kCall:
        calls_[command.call]();
        break;
    }
  }
}

void Batch::clear() {
  bytes_.clear();
  calls_.clear();
  size_ = 0;
}

}  // namespace flowstone::cuda
