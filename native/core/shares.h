// Divides a range of work among the slots of a team, and rebalances it by stealing.
//
// Each slot starts with an equal, consecutive share, so that from launch to launch a thread meets
// the data that is already in its cache. It works from the front of its share. When that is empty
// it takes over the back half of another's.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace treadle {

// A stretch of units of work. Two 32-bit ends fit in one atomic word.
struct alignas(8) Range {
  uint32_t begin, end;
  uint32_t size() const { return end - begin; }
};

class Shares {
 public:
  // Only the first `sharers` of the `slots` start with work.
  Shares(Range all, int sharers, int slots);

  // Call it before slots beyond the sharers start to claim.
  void admit(int slots) { admitted_.store(slots, std::memory_order_relaxed); }

  // The next chunk for `slot`, or an empty one if no work is left. `ns_per_unit` sets its size.
  Range claim(int slot, double ns_per_unit);

 private:
  struct alignas(128) Share {
    std::atomic<Range> range{Range{0, 0}};
  };
  static_assert(std::atomic<Range>::is_always_lock_free);

  bool steal(int thief, uint32_t least);

  const std::unique_ptr<Share[]> shares_;
  std::atomic<int> admitted_;
};

}  // namespace treadle
