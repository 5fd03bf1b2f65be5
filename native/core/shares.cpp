#include "core/shares.h"

#include <algorithm>

namespace treadle {
namespace {

// A chunk is long enough to hide the cost of claiming it, and short enough that nobody waits long
// for the last one. Between the two, chunks shrink as a share runs out.
constexpr double kShortestChunkNs = 2'000;
constexpr double kLongestChunkNs = 50'000;
constexpr uint32_t kChunksPerShare = 4;

// Ranges only decide who does what: the team orders the memory that the work touches.
constexpr auto kRelaxed = std::memory_order_relaxed;

uint32_t units_in(double ns, double ns_per_unit) {
  return static_cast<uint32_t>(std::clamp<double>(ns / ns_per_unit, 1, UINT32_MAX));
}

}  // namespace

Shares::Shares(Range all, int sharers, int slots) : shares_(new Share[slots]), admitted_(sharers) {
  // Rounding up favours the low slots, which are the first to arrive.
  const auto boundary = [&](int slot) {
    return all.begin + static_cast<uint32_t>((uint64_t{all.size()} * slot + sharers - 1) / sharers);
  };
  for (int slot = 0; slot < sharers; ++slot) {
    shares_[slot].range.store({boundary(slot), boundary(slot + 1)}, kRelaxed);
  }
}

Range Shares::claim(int slot, double ns_per_unit) {
  const uint32_t least = units_in(kShortestChunkNs, ns_per_unit);
  const uint32_t most = units_in(kLongestChunkNs, ns_per_unit);
  std::atomic<Range>& own = shares_[slot].range;
  do {
    for (Range left = own.load(kRelaxed); left.size() > 0;) {
      const uint32_t size = std::clamp(left.size() / kChunksPerShare, least, most);
      const uint32_t cut = left.begin + std::min(size, left.size());
      if (own.compare_exchange_weak(left, {cut, left.end}, kRelaxed)) return {left.begin, cut};
    }
  } while (steal(slot, least));
  return {0, 0};
}

// Work on its way to another thief goes unseen, and is safe to miss: that thief will do it.
bool Shares::steal(int thief, uint32_t least) {
  const int slots = std::max(admitted_.load(kRelaxed), thief + 1);
  for (int distance = 1; distance < slots; ++distance) {
    std::atomic<Range>& victim = shares_[(thief + distance) % slots].range;
    for (Range left = victim.load(kRelaxed); left.size() > 0;) {
      const uint32_t cut = left.size() <= least ? left.begin : left.begin + left.size() / 2;
      if (victim.compare_exchange_weak(left, {left.begin, cut}, kRelaxed)) {
        shares_[thief].range.store({cut, left.end}, kRelaxed);
        return true;
      }
    }
  }
  return false;
}

}  // namespace treadle
