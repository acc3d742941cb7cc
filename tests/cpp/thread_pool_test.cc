#include "core/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <thread>

#include "core/denormals.h"
#include "core/quotas.h"

namespace flowstone {
namespace {

// Ends only if `threads` threads run `body` at once.
void on_all_threads(int threads, FunctionRef<void()> body) {
  const ThreadLimit limit(threads);
  std::latch together(threads);
  parallel_for(threads, [&](std::int64_t) {
    together.arrive_and_wait();
    body();
  });
}

TEST(ThreadPool, RangesCoverEverythingOnceForConcurrentCallers) {
  const auto call_often = [] {
    for (int count = 0; count < 400; ++count) {
      const ThreadLimit limit(1 + count % 5);
      std::vector<int> visits(count);
      parallel_ranges(count, 7, [&](std::int64_t first, std::int64_t last) {
        EXPECT_GE(last - first, std::min(count, 7));
        parallel_for(last - first, [&](std::int64_t i) { ++visits[first + i]; });
      });
      EXPECT_EQ(visits, std::vector<int>(count, 1));
    }
  };
  const std::jthread other(call_often);
  call_often();
}

TEST(ThreadPool, WorkersTreatDenormalsAsTheCallerDoes) {
  for (const bool flush : {true, false}) {
    const DenormalMode mode(flush);
    const bool expected = denormals_are_flushed();
    on_all_threads(usable_cores() + 2, [&] { EXPECT_EQ(denormals_are_flushed(), expected); });
  }
}

TEST(ThreadPool, RethrowsTheLowestFailure) {
  const ThreadLimit limit(4);
  try {
    parallel_for(100, [](std::int64_t task) {
      if (task >= 37) throw std::runtime_error(std::to_string(task));
    });
    FAIL() << "nothing was thrown";
  } catch (const std::runtime_error& error) {
    EXPECT_STREQ(error.what(), "37");
  }
}

TEST(ThreadPool, AForkedChildGetsItsOwnWorkers) {
  on_all_threads(3, [] {});
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    std::atomic<int> calls = 0;
    on_all_threads(3, [&] { ++calls; });
    _exit(calls);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFEXITED(status));
  EXPECT_EQ(WEXITSTATUS(status), 3);
}

}  // namespace
}  // namespace flowstone
