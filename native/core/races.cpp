#include "core/races.h"

#include <array>
#include <memory>
#include <new>
#include <unordered_map>
#include <unordered_set>

namespace treadle {
namespace {

constexpr uint64_t kPageCells = 256;
constexpr uint64_t kRecentPages = 4096;

uint32_t thread_of(uint64_t access) { return access >> 32; }
Touch touch_of(uint64_t access) { return Touch{static_cast<uint32_t>(access) >> kPlaceBits}; }

// Threads run in order, so if any other thread has touched a cell in some way, the first one has.
struct Cell {
  uint64_t load, store, atomic;
};

}  // namespace

class Races {
 public:
  uint64_t note(uint64_t first, uint64_t count, uint64_t access, bool changes) {
    const Touch touch = touch_of(access);
    const uint32_t thread = thread_of(access);
    if (touch == Touch::lock && locking_ != thread) lockers_.insert(locking_ = thread);
    const auto races_with = [&](uint64_t other) {
      if (other == 0 || thread_of(other) == thread) return false;
      return locking_ != thread || lockers_.count(thread_of(other)) == 0;
    };
    for (uint64_t position = first; position < first + count; ++position) {
      Cell& cell = at(position);
      uint64_t& own =
          touch == Touch::load ? cell.load : touch == Touch::store ? cell.store : cell.atomic;
      if ((touch != Touch::store || changes) && races_with(cell.store)) return cell.store;
      if (&own != &cell.atomic && races_with(cell.atomic)) return cell.atomic;
      if (&own != &cell.load && races_with(cell.load)) return cell.load;
      if (own == 0) own = access;
    }
    return 0;
  }

 private:
  using Page = std::array<Cell, kPageCells>;

  Cell& at(uint64_t position) {
    const uint64_t number = position / kPageCells;
    auto& [known, page] = recent_[number % kRecentPages];
    if (known != number || !page) {
      std::unique_ptr<Page>& kept = pages_[number];
      if (!kept) kept = std::make_unique<Page>();
      known = number, page = kept.get();
    }
    return (*page)[position % kPageCells];
  }

  std::unordered_map<uint64_t, std::unique_ptr<Page>> pages_;
  std::array<std::pair<uint64_t, Page*>, kRecentPages> recent_{};
  // A thread that has taken a lock may see what others did that took one too.
  std::unordered_set<int64_t> lockers_;
  int64_t locking_ = -1;
};

uint64_t note_access(Races** races, uint64_t address, uint32_t bytes, uint32_t shift,
                     uint64_t access, uint32_t changes) noexcept {
  try {
    if (!*races) *races = new Races;
    return (*races)->note(address >> shift, bytes >> shift, access, changes != 0);
  } catch (const std::bad_alloc&) {
    return uint64_t{kOutOfMemory} << kPlaceBits;
  }
}

void forget_accesses(Races* races) noexcept { delete races; }

}  // namespace treadle
