#include "core/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>

#include "core/denormals.h"
#include "core/usable_cores.h"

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

TEST(UsableCores, TheTightestQuotaCounts) {
  const std::filesystem::path root = testing::TempDir() + "cgroup" + std::to_string(getpid());
  const auto write = [&](const char* name, const char* contents) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents;
    return root / name;
  };
  write("a/cpu.max", "250000 100000\n");
  write("a/b/cpu.max", "max 100000\n");
  write("a/b/c/cpu.max", "800000 100000\n");
  write("cpu/job/cpu.cfs_quota_us", "50000\n");
  write("cpu/job/cpu.cfs_period_us", "100000\n");
  write("cpu/cpu.cfs_quota_us", "-1\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_cores(write("self", "0::/a/b/c\n"), root), 3);
  EXPECT_EQ(cgroup_cores(write("self", "2:cpu,cpuacct:/job\n0::/\n"), root), 1);
  EXPECT_EQ(cgroup_cores(write("self", "3:cpuset:/job\n2:cpu:/\n"), root), 0);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace flowstone
