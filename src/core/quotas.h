#pragma once

#include <cstddef>
#include <string>

// How much of the machine this process may use.

namespace flowstone {

// The cores that this thread's affinity and the process's CPU quota let it keep busy. At least 1.
int usable_cores();

// The tightest quota, in cores and rounded up, of the control groups that the file `membership`
// lists and of their ancestors, under `mount`. 0 if there is none.
int cgroup_cores(const std::string& membership, const std::string& mount);

// The bytes past which Linux would kill the process: its memory, or less in a container, and swap.
std::size_t usable_memory();

// As cgroup_cores, in bytes.
std::size_t cgroup_memory(const std::string& membership, const std::string& mount);

}  // namespace flowstone
