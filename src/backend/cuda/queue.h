#pragma once

#include <optional>

#include "backend/cuda/batch.h"
#include "backend/cuda/cuda.h"
#include "backend/cuda/graph_cache.h"
#include "backend/cuda/pool.h"
#include "backend/cuda/staging.h"
#include "core/function_ref.h"

namespace flowstone::cuda {

// A GPU's stream, and the work that waits to go there. For one thread at a time, with the context
// current.
class Queue {
 public:
  explicit Queue(Pool& pool);

  CUstream stream() const { return stream_; }
  void report(GpuCounters& counters) const;

  // `write` adds one command, and stages at most `staged_bytes` for it.
  using Writer = FunctionRef<void(Batch&, Staging&)>;
  void add(std::size_t staged_bytes, Writer write);
  // For a command that may be refused. Until one with this `hash` has succeeded, it is issued at
  // once: the error is then its caller's alone, and a library does its setting up outside a
  // capture.
  void add_fallible(std::size_t hash, std::size_t staged_bytes, Writer write);

  void upload(const void* from, CUdeviceptr to, std::size_t bytes);
  void download(CUdeviceptr from, void* to, std::size_t bytes);
  void flush();
  void wait();

  // If `action` runs out of memory, frees what is spare and tries once more.
  void with_memory(FunctionRef<void()> action);

 private:
  // Runs an action whose failure loses work that callers count on. Any tensor may be wrong after
  // that, so all later calls fail too.
  void vital(FunctionRef<void()> action);
  void refuse_if_broken() const;

  Pool& pool_;
  CUstream stream_;
  Staging staging_;
  Batch batch_;
  GraphCache graphs_;
  Sightings proven_;
  std::optional<std::string> failure_;
  bool is_idle_ = true;
  int64_t waits_ = 0;
  int64_t replays_ = 0;
};

}  // namespace flowstone::cuda
