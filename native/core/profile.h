// Counts and times launches by kernel while any profile is open.
//
// Totals only grow, and a profile is the difference of two readings. So profiles can overlap, and
// threads share no lock.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace treadle {

inline std::atomic<int> open_profiles{0};

inline bool is_profiling() { return open_profiles.load(std::memory_order_relaxed) > 0; }

constexpr int kOnCpu = -1;

// `device` is a GPU's ordinal, or kOnCpu. Throws only std::bad_alloc.
void note_launch(std::string_view kernel, int device, int64_t ns);

// The name, device, launches and nanoseconds of each kernel that has ever been noted.
std::vector<std::tuple<std::string, int, int64_t, int64_t>> launch_totals();

}  // namespace treadle
