#include "backend/cuda/staging.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace flowstone::cuda {

Staging::Staging(CUstream stream) : stream_(stream) {
  check(driver().cuMemAlloc(&area_, kPageSize), "allocating GPU memory");
  for (Page& page : pages_) {
    check(driver().cuMemHostAlloc(&page.memory, kPageSize, 0), "allocating pinned memory");
    check(driver().cuEventCreate(&page.copied, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  }
}

CUdeviceptr Staging::add(const void* data, std::size_t bytes) {
  Page& page = pages_[current_];
  if (page.is_in_flight) {
    check(driver().cuEventSynchronize(page.copied), "work on the GPU");
    page.is_in_flight = false;
  }
  used_ = (used_ + kAlignment - 1) / kAlignment * kAlignment;
  const std::size_t offset = used_;
  std::memcpy(static_cast<std::byte*>(page.memory) + offset, data, bytes);
  used_ += bytes;
  return area_ + offset;
}

void Staging::send() { send_to(area_); }

void Staging::upload(const void* from, CUdeviceptr to, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes; done += kPageSize) {
    add(static_cast<const std::byte*>(from) + done, std::min(kPageSize, bytes - done));
    send_to(to + done);
  }
}

void Staging::send_to(CUdeviceptr to) {
  if (used_ == 0) return;
  Page& page = pages_[current_];
  const std::size_t bytes = std::exchange(used_, 0);
  current_ = (current_ + 1) % pages_.size();
  check(driver().cuMemcpyHtoDAsync(to, page.memory, bytes, stream_), "copying to the GPU");
  check(driver().cuEventRecord(page.copied, stream_), "cuEventRecord");
  page.is_in_flight = true;
}

}  // namespace flowstone::cuda
