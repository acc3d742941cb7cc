#include "backend/cuda/queue.h"

namespace flowstone::cuda {
namespace {

// The GPU starts on a long step while the host is still queueing the rest.
constexpr int kLongestBatch = 256;

CUstream make_stream() {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  return stream;
}

}  // namespace

Queue::Queue(Pool& pool) : pool_(pool), stream_(make_stream()), staging_(stream_) {}

void Queue::report(GpuCounters& counters) const {
  counters.waits = waits_;
  counters.graph_replays = replays_;
}

void Queue::add(std::size_t staged_bytes, Writer write) {
  refuse_if_broken();
  if (!staging_.has_room(staged_bytes)) flush();
  write(batch_, staging_);
  if (batch_.size() >= kLongestBatch) flush();
}

void Queue::add_fallible(std::size_t hash, std::size_t staged_bytes, Writer write) {
  if (proven_.contains(hash)) return add(staged_bytes, write);
  flush();
  Batch alone;
  write(alone, staging_);
  is_idle_ = false;
  vital([&] { staging_.send(); });
  with_memory([&] {
    is_idle_ = false;
    alone.issue(stream_);
  });
  proven_.add(hash);
}

void Queue::upload(const void* from, CUdeviceptr to, std::size_t bytes) {
  if (bytes <= Staging::kLargestPiece) {
    return add(bytes, [&](Batch& batch, Staging& staging) {
      batch.add_copy(staging.add(from, bytes), to, bytes);
    });
  }
  flush();
  is_idle_ = false;
  vital([&] { staging_.upload(from, to, bytes); });
}

void Queue::download(CUdeviceptr from, void* to, std::size_t bytes) {
  flush();
  if (!std::exchange(is_idle_, true)) ++waits_;
  // The driver takes care of the staging that pageable memory needs.
  vital([&] {
    check(driver().cuMemcpyDtoHAsync(to, from, bytes, stream_), "work on the GPU");
    check(driver().cuStreamSynchronize(stream_), "work on the GPU");
  });
}

void Queue::flush() {
  refuse_if_broken();
  if (batch_.size() == 0) return;
  is_idle_ = false;
  vital([&] {
    staging_.send();
    if (CUgraphExec graph = graphs_.find_or_capture(batch_, stream_)) {
      check(driver().cuGraphLaunch(graph, stream_), "launching a CUDA graph");
      ++replays_;
    } else {
      batch_.issue(stream_);
    }
  });
  batch_.clear();
}

void Queue::wait() {
  flush();
  if (is_idle_) return;
  vital([&] { check(driver().cuStreamSynchronize(stream_), "work on the GPU"); });
  is_idle_ = true;
  ++waits_;
}

void Queue::with_memory(FunctionRef<void()> action) {
  try {
    return action();
  } catch (const Error& error) {
    if (error.code() != Code::kResourceExhausted) throw;
  }
  wait();
  graphs_.clear();  // they point at spare blocks
  pool_.free_spare();
  action();
}

void Queue::vital(FunctionRef<void()> action) {
  try {
    action();
  } catch (const std::exception& error) {
    failure_ = error.what();
    refuse_if_broken();
  }
}

void Queue::refuse_if_broken() const {
  if (failure_) fail(Code::kInternal, "{}; this process can no longer use the GPU", *failure_);
}

}  // namespace flowstone::cuda
