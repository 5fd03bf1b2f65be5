#include "core/keys.h"

#include <algorithm>
#include <new>
#include <vector>

#include "core/job.h"

namespace treadle {
namespace {

constexpr int32_t kNoKey = -1;

bool are_distinct(std::vector<int32_t>& keys) {
  keys.erase(std::remove(keys.begin(), keys.end(), kNoKey), keys.end());
  if (std::adjacent_find(keys.begin(), keys.end(), std::greater_equal<>()) == keys.end()) return true;
  // A bit for each possible key is quickest, while that takes no more room than a few copies.
  const size_t range = static_cast<size_t>(*std::max_element(keys.begin(), keys.end())) + 1;
  if (range / 256 > keys.size()) {
    std::sort(keys.begin(), keys.end());
    return std::adjacent_find(keys.begin(), keys.end()) == keys.end();
  }
  std::vector<bool> is_taken(range);
  for (const int32_t key : keys) {
    if (is_taken[key]) return false;
    is_taken[key] = true;
  }
  return true;
}

}  // namespace

bool has_distinct_keys(const Job& job) try {
  const uint64_t count = job.args[0];
  std::vector<int32_t> keys(count, kNoKey);
  std::vector<uint64_t> args{count};
  args.insert(args.end(), job.args + job.plan.rank, job.args + job.words);
  args.insert(args.end(), {reinterpret_cast<uintptr_t>(keys.data()), count, sizeof(int32_t)});
  Worker worker{};
  const auto end = static_cast<int64_t>(count);
  if (call_entry(job.interruption, job.step.list_keys, args.data(), 0, end, &worker)) return false;
  return are_distinct(keys);
} catch (const std::bad_alloc&) {
  return false;  // Running in order needs no memory.
}

}  // namespace treadle
