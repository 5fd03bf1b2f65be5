// The fastest way to accumulators: when a batch stays within a span of dense pages, a small table
// gives each page's place, with no hashing and no branch.
#pragma once

#include <array>
#include <cstdint>

#include "core/sums/page.h"

namespace treadle::sums {

// The cells that some records start at.
struct Targets {
  uint64_t* cells;
  int count;
  uint64_t first_page;  // All their components lie in these pages.
  uint64_t pages;

  // Moves on to later components.
  void advance(int components) const {
    with_best_simd([components, cells = cells, count = count] {
      for (int r = 0; r < count; ++r) cells[r] += components;
    });
  }
};

class Directory {
 public:
  static constexpr int kMostPages = 384;

  Directory() {}  // Leaves the table uninitialised.

  bool covers(const Targets& targets) const {
    return targets.first_page >= first_page_ &&
           targets.first_page + targets.pages <= first_page_ + pages_;
  }

  void restart_at(uint64_t first_page) {
    first_page_ = first_page;
    pages_ = 0;
  }

  void append(const Page& page, size_t accumulator_bytes) {
    origins_[pages_++] = reinterpret_cast<uintptr_t>(page.accumulators) -
                         page.number * kPageCells * accumulator_bytes;
  }

  template <class Accumulator>
  Accumulator* accumulator_of(uint64_t cell) const {
    const uintptr_t origin = origins_[(cell >> kPageBits) - first_page_];
    return reinterpret_cast<Accumulator*>(origin + cell * sizeof(Accumulator));
  }

  // Calls `visit(r, accumulators)` for the records from `start` to `end`, with the accumulators of
  // r, r + 1, ... in an array. Finding a group's addresses before any of its stores lets the
  // processor overlap more of the updates.
  template <class Accumulator, int Group, class Visit>
  void for_each_group(const Targets& targets, int start, int end, Visit visit) const {
    const uint64_t* const cells = targets.cells;
    const auto visit_group = [&](int64_t r, auto group, auto origin_of) {
      for (size_t k = 0; k < group.size(); ++k) {
        const uint64_t cell = cells[r + k];
        group[k] = reinterpret_cast<Accumulator*>(origin_of(cell) + cell * sizeof(Accumulator));
      }
      visit(r, group);
    };
    const auto by_page = [this, first = first_page_](uint64_t cell) {
      return origins_[(cell >> kPageBits) - first];
    };
    using Whole = std::array<Accumulator*, Group>;
    int64_t r = start;
    if (targets.pages == 1) {
      const auto fixed = [origin = by_page(cells[0])](uint64_t) { return origin; };
      for (; r + Group <= end; r += Group) visit_group(r, Whole{}, fixed);
    }
    for (; r + Group <= end; r += Group) visit_group(r, Whole{}, by_page);
    for (; r < end; ++r) visit_group(r, std::array<Accumulator*, 1>{}, by_page);
  }

 private:
  uint64_t first_page_ = 0;
  uint64_t pages_ = 0;
  uintptr_t origins_[kMostPages];  // Where cell 0's accumulator would be, going by each page.
};

}  // namespace treadle::sums
