#include "core/cores.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <thread>
#include <vector>

namespace treadle {
namespace {

constexpr int kUnlimited = INT_MAX;

int affinity_cores() {
#ifdef __linux__
  std::vector<cpu_set_t> mask(16);  // One cpu_set_t stops at 1,024 CPUs.
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) == 0) return CPU_COUNT_S(bytes, mask.data());
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

bool lists_cpu(const std::string& commas) {
  return ("," + commas + ",").find(",cpu,") != std::string::npos;
}

// Rounds up: a quota of 1.5 cores takes two threads to use.
int folder_quota(const std::string& folder, bool v2) {
  int64_t quota = 0, period = 0;
  if (v2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;  // "max" does not parse: no quota.
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return kUnlimited;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, kUnlimited));
}

// This process's group, from lines of the form "id:controllers:path".
std::string own_group(const std::string& root, bool v2) {
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (v2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return "";
}

// The part of `group` below the group that a mount shows, as "/a/b"; empty if it is not below.
std::string below(const std::string& group, const std::string& mounted) {
  const std::string prefix = mounted == "/" ? mounted : mounted + "/";
  if (group.compare(0, prefix.size(), prefix) != 0) return "";
  return group.substr(prefix.size() - 1);
}

int cgroup_cores(const std::string& root) {
  int cores = kUnlimited;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    std::string skipped, mounted, mount_point, type, options;
    std::istringstream(line) >> skipped >> skipped >> skipped >> mounted >> mount_point;
    std::istringstream(line.substr(dash + 3)) >> type >> skipped >> options;
    const bool v2 = type == "cgroup2";
    if (!v2 && !lists_cpu(options)) continue;
    // Every ancestor's quota binds too.
    for (std::string path = below(own_group(root, v2), mounted);; path.erase(path.rfind('/'))) {
      cores = std::min(cores, folder_quota(root + mount_point + path, v2));
      if (path.empty()) break;
    }
  }
  return cores;
}

}  // namespace

int available_cores(const std::string& root) {
  return std::max(1, std::min(affinity_cores(), cgroup_cores(root)));
}

}  // namespace treadle
