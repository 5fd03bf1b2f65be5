// How many cores this process may keep busy.
#pragma once

#include <string>

namespace treadle {

// The lesser of the CPU affinity mask's size and the cgroup quota; at least 1. `root` is the
// folder under which /proc and the cgroup mounts are looked up.
int available_cores(const std::string& root = "");

}  // namespace treadle
