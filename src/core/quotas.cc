#include "core/quotas.h"

#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>

namespace flowstone {
namespace {

// Without a quota, version 2 writes "max" and version 1 writes -1.
int cores_in(const std::string& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<int>(std::ceil(quota / period)) : 0;
}

std::size_t memory_in(const std::string& folder) {
  std::size_t bytes = 0;
  if (!(std::ifstream(folder + "/memory.max") >> bytes)) {
    std::ifstream(folder + "/memory.limit_in_bytes") >> bytes;
  }
  return bytes;
}

template <class T>
T tighter(T a, T b) {
  return a == 0 || b == 0 ? a + b : std::min(a, b);
}

template <class T>
T tightest(const std::string& membership, const std::string& mount, const std::string& controller,
           T (*quota_in)(const std::string& folder)) {
  T quota = 0;
  std::ifstream lines(membership);
  std::string id;
  std::string controllers;
  std::string path;
  const std::string listed = "," + controller + ",";
  const std::string own_root = mount + "/" + controller;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    const bool is_listed = ("," + controllers + ",").find(listed) != std::string::npos;
    if (!controllers.empty() && !is_listed) continue;
    const std::string& root = is_listed ? own_root : mount;
    for (; path.starts_with('/'); path.resize(path.rfind('/'))) {
      quota = tighter(quota, quota_in(root + path));
    }
    quota = tighter(quota, quota_in(root));
  }
  return quota;
}

}  // namespace

int cgroup_cores(const std::string& membership, const std::string& mount) {
  return tightest(membership, mount, "cpu", cores_in);
}

std::size_t cgroup_memory(const std::string& membership, const std::string& mount) {
  return tightest(membership, mount, "memory", memory_in);
}

int usable_cores() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(1, tighter(cores, cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup")));
}

std::size_t usable_memory() {
  struct sysinfo machine {};
  sysinfo(&machine);
  const std::size_t quota = cgroup_memory("/proc/self/cgroup", "/sys/fs/cgroup");
  return tighter<std::size_t>(machine.totalram * machine.mem_unit, quota) +
         machine.totalswap * machine.mem_unit;
}

}  // namespace flowstone
