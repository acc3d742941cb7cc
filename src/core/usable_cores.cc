#include "core/usable_cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>

namespace flowstone {
namespace {

// Without a quota, version 2 writes "max" and version 1 writes -1.
int quota_in(const std::string& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<int>(std::ceil(quota / period)) : 0;
}

int tighter(int a, int b) { return a == 0 || b == 0 ? a + b : std::min(a, b); }

}  // namespace

int cgroup_cores(const std::string& membership, const std::string& mount) {
  int cores = 0;
  std::ifstream lines(membership);
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    const bool has_cpu = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!controllers.empty() && !has_cpu) continue;
    const std::string root = has_cpu ? mount + "/cpu" : mount;
    for (; path.starts_with('/'); path.resize(path.rfind('/'))) {
      cores = tighter(cores, quota_in(root + path));
    }
    cores = tighter(cores, quota_in(root));
  }
  return cores;
}

int usable_cores() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(1, tighter(cores, cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup")));
}

}  // namespace flowstone
