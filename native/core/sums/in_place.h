// Sums that all workers keep together, in the cells of a large array. That takes as much scratch as
// the pages that are hit, however many workers there are, and leaves little to merge.
//
// A float32 cell and its *remainder* hold a double between them. The cell is that double rounded,
// and the remainder is the difference between their bits, as doubles. So a cell that nothing has
// hit has a remainder of 0, and one whose additions lost nothing is already right. What they lose
// goes to the worker's layers, and the merge adds the remainder back for those cells alone.
//
// The array is cut into *regions* of whole pages, each with a lock. Only cells that are hit are
// read or written, so a kernel without races cannot tell that they change early.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "core/sums/errors.h"

namespace treadle::sums {

// An element that waits for its region's lock. Its values follow it.
struct Row {
  uint32_t offset;  // In bytes.

  static constexpr size_t bytes(int width) { return sizeof(Row) + width * sizeof(uint32_t); }
};

// Rows that lie end to end. All lie within one region, and each within one page.
struct Rows {
  const Row* first;
  int count;
  int width;
  uintptr_t origin;  // The address from which their offsets count.
};

class InPlaceSums {
 public:
  explicit InPlaceSums(Pages pages);

  Pages pages() const { return pages_; }
  int region_bits() const { return region_bits_; }  // Of a page's distance from the first.
  size_t regions() const { return ((pages_.size() - 1) >> region_bits_) + 1; }

  // New remainders come from the `arena`, which must last until the merge has ended.
  void add_floats(const Rows& rows, Arena& arena, Errors& errors);
  void add_floats(uint64_t page, const double* sums, Arena& arena, Errors& errors);
  void add_integers(const Rows& rows);
  void add_integers(uint64_t page, const uint32_t* sums);

  // Null if all are 0. Only for the merge, which needs no lock.
  int32_t* remainders_of(uint64_t page) const { return remainders_[page - pages_.first]; }

 private:
  // It is held for microseconds, which is less than sleeping would take.
  class alignas(kCacheLine) Lock {
   public:
    void lock();
    void unlock() { is_held_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool> is_held_{false};
  };

  Lock& lock_of(uint64_t page) { return locks_[(page - pages_.first) >> region_bits_]; }
  int32_t* remainders_for(uint64_t page, Arena& arena);
  void fetch_region(uint64_t page, int rows) const;
  template <int Last>
  void add_rows(const Rows& rows, Arena& arena, Errors& errors);

  const Pages pages_;
  int region_bits_;
  std::unique_ptr<Lock[]> locks_;
  std::vector<int32_t*> remainders_;  // By page.
};

// The in-place sums of one step. Arrays that share a page share them.
class InPlaceArrays {
 public:
  // Every array must be declared before any is found.
  void declare(Pages array);
  // Makes them on first use. Safe on any thread.
  InPlaceSums& find(Pages array);
  int32_t* remainders_of(uint64_t page) const;
  void clear() { arrays_.clear(); }

 private:
  struct Array {
    Pages pages;
    std::unique_ptr<InPlaceSums> sums;
  };

  std::mutex mutex_;
  std::vector<Array> arrays_;
};

}  // namespace treadle::sums
