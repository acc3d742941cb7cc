#include "core/quotas.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace flowstone {
namespace {

TEST(Quotas, TheTightestCounts) {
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
  write("a/memory.max", "5000000000\n");
  write("a/b/memory.max", "max\n");
  write("memory/job/memory.limit_in_bytes", "4096\n");
  write("memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(cgroup_memory(write("self", "0::/a/b/c\n"), root), 5'000'000'000U);
  EXPECT_EQ(cgroup_memory(write("self", "4:memory:/job\n0::/\n"), root), 4096U);
  EXPECT_EQ(cgroup_memory(write("self", "0::/\n"), root), 0U);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace flowstone
