#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace flowstone {

// The process has one pool. It starts on first use and again after a fork. A caller that finds it
// busy, or is one of its workers, does the work itself.

// How many threads a parallel call from this thread may use, the caller included.
int thread_count();

// Calls body(task) for each task in [0, tasks), with denormals flushed as they are in the caller.
// Of the exceptions thrown, that of the lowest task is rethrown.
void parallel_for(std::int64_t tasks, FunctionRef<void(std::int64_t)> body);

// Calls body(first, last) over pieces of [0, count) that are at least `grain` long. The pieces
// depend on the thread count, so a result must not depend on where they are cut.
void parallel_ranges(std::int64_t count, std::int64_t grain,
                     FunctionRef<void(std::int64_t, std::int64_t)> body);

// Sets thread_count() for this thread while it lives. 0 means every core the process may use.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int previous_;
};

}  // namespace flowstone
