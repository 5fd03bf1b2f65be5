// A layer holds what one worker has contributed to any cells of one size, anywhere in memory.
//
// A page starts as a list of records, which costs little for a stray hit and sorts scattered
// traffic by destination. It becomes dense, with an accumulator for each cell, when its list has
// grown as large as those would be, or when enough traffic stays within a span of pages that fits
// the cache. Then its list stops growing. So a layer's memory is bounded both by the number of
// records and by the pages that they reach.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/sums/page.h"
#include "core/sums/scratch.h"
#include "core/sums/simd.h"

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

// Finds the accumulators of a span of dense pages, with no hashing and no branch.
class Directory {
 public:
  static constexpr int kMostPages = 384;

  // Calls `visit(r, accumulators)` for the records from `start` to `end`, with the accumulators of
  // r, r + 1, ... in an array. Finding a group's addresses before any of its stores lets the
  // processor overlap more of the updates.
  template <class Accumulator, int Group, class Visit>
  void for_each_group(const Targets& targets, int start, int end, Visit visit) const {
    const uint64_t* const cells = targets.cells;
    const auto at = [](uintptr_t origin, uint64_t cell) {
      return reinterpret_cast<Accumulator*>(origin + cell * sizeof(Accumulator));
    };
    const auto in_any_page = [this, at, first = targets.first_page](uint64_t cell) {
      return at(origins_[(cell >> kPageBits) - first], cell);
    };
    const auto visit_group = [&](int64_t r, auto group, auto locate) {
      for (size_t k = 0; k < group.size(); ++k) group[k] = locate(cells[r + k]);
      visit(r, group);
    };
    int64_t r = start;
    if (targets.pages == 1) {
      const auto in_the_page = [at, origin = origins_[0]](uint64_t cell) { return at(origin, cell); };
      for (; r + Group <= end; r += Group) {
        visit_group(r, std::array<Accumulator*, Group>{}, in_the_page);
      }
    }
    const bool in_cache = targets.pages * kPageCells * sizeof(Accumulator) <= kCachedBytes;
    const int64_t last_ahead = in_cache ? -1 : targets.count - kAhead - Group;
    for (; r + Group <= end; r += Group) {
      if (r <= last_ahead) {
        for (int k = 0; k < Group; ++k) __builtin_prefetch(in_any_page(cells[r + kAhead + k]), 1);
      }
      visit_group(r, std::array<Accumulator*, Group>{}, in_any_page);
    }
    for (; r < end; ++r) visit_group(r, std::array<Accumulator*, 1>{}, in_any_page);
  }

 private:
  friend class Layer;

  static constexpr size_t kCachedBytes = size_t{768} << 10;
  static constexpr int kAhead = 48;  // Records between a prefetch and its use.

  uintptr_t origins_[kMostPages];  // Where cell 0's accumulator would be, going by each page.
};

class Layer {
 public:
  // `workers` is how many such layers may compete for the cache.
  Layer(Arena& arena, Terms terms, int workers);

  // Fills the directory if all the targets' pages are dense, or now deserve to be.
  template <class Op>
  bool map_densely(const Targets& targets, int width, Directory& directory) {
    return map_densely(targets, width, kShape<Op>, directory);
  }

  // Combines `count` records of `Width` consecutive cells each, starting at cells[r], with
  // component c at values[c * stride + r]. `Op` gives the types Value and Accumulator, the
  // accumulator's kIdentity and `combine`. `note(r, c, accumulator)` sees what each value was
  // combined with.
  template <class Op, int Width, class Note>
  void scatter(const uint64_t* cells, const typename Op::Value* values, int stride,
               int count, Note note);

  Terms terms() const { return terms_; }
  PageIndex& index() { return index_; }
  Page* pages() const { return pages_; }
  int64_t page_count() const { return page_count_; }
  int64_t dense_pages() const { return dense_pages_; }
  int64_t record_capacity() const { return record_capacity_; }

 private:
  struct Shape {
    size_t record_bytes;
    size_t accumulator_bytes;
    void (*clear)(void* accumulators);
  };

  template <class Op>
  static void clear(void* accumulators) {
    auto* first = static_cast<typename Op::Accumulator*>(accumulators);
    with_best_simd([first] { std::fill_n(first, kPageCells + kOverhang, Op::kIdentity); });
  }

  template <class Op>
  static constexpr Shape kShape{sizeof(Record<typename Op::Value>),
                                sizeof(typename Op::Accumulator), clear<Op>};

  template <class Op>
  [[gnu::noinline]] typename Op::Accumulator add_one(uint64_t cell, typename Op::Value value);

  bool map_densely(const Targets& targets, int width, const Shape& shape, Directory& directory);
  Page& page_with_room(uint64_t number, const Shape& shape);
  Page& page_numbered(uint64_t number);
  void add_chunk(Page& page, const Shape& shape);
  void make_dense(Page& page, const Shape& shape);

  Arena& arena_;
  PageIndex index_;
  Page* pages_ = nullptr;
  int64_t credit_;  // Values seen that have not yet paid for a dense page.
  uint64_t widest_span_;  // That may be made dense at once.
  int64_t page_count_ = 0;
  int64_t dense_pages_ = 0;
  int64_t record_capacity_ = 0;
  Terms terms_;
};

template <class Op, int Width, class Note>
void Layer::scatter(const uint64_t* cells, const typename Op::Value* values, int stride,
                    int count, Note note) {
  using Accumulator = typename Op::Accumulator;
  using Entry = Record<typename Op::Value>;
  PageIndex::Fronts fronts = index_.fronts();
  for (int64_t r = 0; r < count; ++r) {
    const uint64_t cell = cells[r];
    const uint64_t offset = cell % kPageCells;
    Page* page = fronts[cell >> kPageBits];
    // Asking for the last component's page turns away a record that straddles two.
    const uint64_t number = (cell + Width - 1) >> kPageBits;
    if (likely(page->dense_number == number)) {
      Accumulator* accumulators = static_cast<Accumulator*>(page->accumulators) + offset;
      for (int c = 0; c < Width; ++c) {
        const Accumulator before = accumulators[c];
        accumulators[c] = Op::combine(before, values[c * stride + r]);
        note(r, c, before);
      }
    } else if (likely(page->number == number &&
                      size_t(page->end - page->cursor) >= Width * sizeof(Entry))) {
      auto* entries = reinterpret_cast<Entry*>(page->cursor);
      page->cursor += Width * sizeof(Entry);
      __builtin_prefetch(entries, 1);
      __builtin_prefetch(reinterpret_cast<char*>(entries) + kCacheLine, 1);
      for (int c = 0; c < Width; ++c) {
        entries[c] = {static_cast<uint16_t>(offset + c), values[c * stride + r]};
        note(r, c, Op::kIdentity);
      }
    } else {
      for (int c = 0; c < Width; ++c) note(r, c, add_one<Op>(cell + c, values[c * stride + r]));
      fronts = index_.fronts();
    }
  }
}

template <class Op>
typename Op::Accumulator Layer::add_one(uint64_t cell, typename Op::Value value) {
  using Accumulator = typename Op::Accumulator;
  using Entry = Record<typename Op::Value>;
  Page& page = page_with_room(cell >> kPageBits, kShape<Op>);
  const auto offset = static_cast<uint16_t>(cell % kPageCells);
  if (page.accumulators != nullptr) {
    Accumulator& accumulator = static_cast<Accumulator*>(page.accumulators)[offset];
    return std::exchange(accumulator, Op::combine(accumulator, value));
  }
  *reinterpret_cast<Entry*>(page.cursor) = {offset, value};
  page.cursor += sizeof(Entry);
  return Op::kIdentity;
}

}  // namespace treadle::sums
