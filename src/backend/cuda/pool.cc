#include "backend/cuda/pool.h"

#include <algorithm>
#include <bit>

#include "backend/cuda/driver.h"

namespace flowstone::cuda {
namespace {

// Eight sizes to each doubling waste at most an eighth.
std::size_t block_size(std::size_t bytes) {
  const std::size_t step = std::clamp<std::size_t>(std::bit_floor(bytes) / 8, 512, 32 << 20);
  return std::max<std::size_t>((bytes + step - 1) / step, 1) * step;
}

}  // namespace

void* Pool::reuse(std::size_t bytes) {
  const std::size_t size = block_size(bytes);
  const std::lock_guard lock(mutex_);
  std::vector<void*>& spare = bins_[size].spare;
  if (spare.empty() || in_use_ + size > limit_) return nullptr;
  std::pop_heap(spare.begin(), spare.end(), std::greater<>());
  void* block = spare.back();
  spare.pop_back();
  count_in_use(size);
  return block;
}

void Pool::put_back(void* block, std::size_t bytes) noexcept {
  const std::size_t size = block_size(bytes);
  const std::lock_guard lock(mutex_);
  std::vector<void*>& spare = bins_[size].spare;
  spare.push_back(block);
  std::push_heap(spare.begin(), spare.end(), std::greater<>());
  in_use_ -= size;
}

void* Pool::grow(std::size_t bytes) {
  const std::size_t size = block_size(bytes);
  const std::lock_guard lock(mutex_);
  if (reserved_ + size > limit_) {
    fail(Code::kResourceExhausted, "out of GPU memory ({} bytes are in use, and the limit is {})",
         in_use_, limit_);
  }
  Bin& bin = bins_[size];
  bin.spare.reserve(std::bit_ceil(bin.blocks + 1));
  CUdeviceptr block = 0;
  const CUresult status = driver().cuMemAlloc(&block, size);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(Code::kResourceExhausted, "out of GPU memory ({} bytes are in use)", in_use_);
  }
  check(status, "allocating GPU memory");
  ++bin.blocks;
  reserved_ += size;
  count_in_use(size);
  return reinterpret_cast<void*>(block);
}

void Pool::free_spare() {
  const std::lock_guard lock(mutex_);
  for (auto& [size, bin] : bins_) {
    for (; !bin.spare.empty(); bin.spare.pop_back()) {
      check(driver().cuMemFree(device_pointer(bin.spare.back())), "freeing GPU memory");
      --bin.blocks;
      reserved_ -= size;
    }
  }
}

void Pool::set_limit(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  limit_ = bytes;
}

void Pool::report(GpuCounters& counters) {
  const std::lock_guard lock(mutex_);
  counters.bytes_in_use = static_cast<int64_t>(in_use_);
  counters.peak_bytes_in_use = static_cast<int64_t>(peak_);
  counters.bytes_reserved = static_cast<int64_t>(reserved_);
}

void Pool::count_in_use(std::size_t size) {
  in_use_ += size;
  peak_ = std::max(peak_, in_use_);
}

}  // namespace flowstone::cuda
