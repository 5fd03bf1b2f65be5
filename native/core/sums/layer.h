// A layer holds what one worker has contributed to any cells of one size, anywhere in memory.
//
// A page starts as a list of records, which costs little for a stray hit and sorts scattered
// traffic by destination. It becomes dense, with an accumulator for each cell, when its list has
// grown larger than those would be, or when enough traffic stays within a span of pages that fits
// the cache. Then its list stops growing. So a layer's memory is bounded both by the number of
// records and by the pages that they reach.
//
// The templates take an `Op`, which gives the types Value and Accumulator, the accumulator's
// kIdentity, and `combine(accumulator, value)`.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/sums/directory.h"

namespace treadle::sums {

// The most pages that stay in the cache, for each of so many workers.
uint64_t widest_span(int workers);
// The values that pay for clearing and merging a dense page: more in a span that fills the cache.
int64_t price_of_page(uint64_t span, int workers);

class Layer {
 public:
  // `workers` is how many such layers may compete for the cache.
  Layer(Arena& arena, Terms terms, int workers);

  // A directory of the targets' pages if all are dense, or now deserve to be; otherwise null.
  template <class Op>
  const Directory* map_densely(const Targets& targets, int width) {
    return map_densely(targets, width, kShape<Op>);
  }

  // Takes a dense page, in memory that has no overhang. Such a layer takes no records.
  void adopt(uint64_t number, void* accumulators, Mask blocks) {
    Page& page = page_numbered(number);
    page.accumulators = accumulators;
    page.blocks = blocks;
    ++dense_pages_;
  }

  // Takes any `count` records of `Width` cells each, with component c at values[c * stride + r].
  // `note(r, c, accumulator)` sees what each value was combined with.
  template <class Op, int Width, class Note>
  void scatter(const uint64_t* cells, const typename Op::Value* values, int stride, int count,
               Note note);

  // Brings the pages' lists up to date, for reading.
  void sync();

  Terms terms() const { return terms_; }
  PageIndex& index() { return index_; }
  Page* pages() const { return pages_; }
  int64_t dense_pages() const { return dense_pages_; }
  int64_t record_capacity() const { return record_capacity_; }

 private:
  struct Shape {
    size_t record_bytes;
    size_t accumulator_bytes;
    void (*clear)(void* accumulators);
  };

  // All that `scatter` needs of a page, so small that a thousand stay in L1. The page's number
  // picks its slot, so the pages of one array do not collide. While a page has a slot, the end of
  // its list is kept only there.
  struct Slot {
    uint64_t tag;  // The page's first cell, plus the room in its newest chunk or kDense.
    char* next;    // The next record, or the accumulators.
  };
  static constexpr uint64_t kDense = kPageCells - 1;
  static constexpr uint64_t kVacant = kNoPage << kPageBits;

  static constexpr int kDirectories = 4;  // A kernel may take turns among several arrays.

  template <class Op>
  static void clear(void* accumulators) {
    auto* first = static_cast<typename Op::Accumulator*>(accumulators);
    with_best_simd([first] { std::fill_n(first, kPageCells + kOverhang, Op::kIdentity); });
  }

  template <class Op>
  static constexpr Shape kShape{sizeof(Record<typename Op::Value>),
                                sizeof(typename Op::Accumulator), clear<Op>};

  template <class Op, int Width, class Note>
  static bool try_slot(Slot& slot, uint64_t cell, const typename Op::Value* values, int stride,
                       Note note);
  template <class Op>
  [[gnu::noinline]] typename Op::Accumulator add_one(uint64_t cell, typename Op::Value value);

  const Directory* map_densely(const Targets& targets, int width, const Shape& shape);
  Slot& slot_with_room(uint64_t number, const Shape& shape);
  void sync(Page& page);
  void vacate(Slot& slot);
  void resize_slots(uint64_t count);
  Page& page_numbered(uint64_t number);
  void add_chunk(Page& page, const Shape& shape);
  void make_dense(Page& page, const Shape& shape);

  Arena& arena_;
  PageIndex index_;
  Slot* slots_ = nullptr;
  uint64_t slot_mask_ = 0;
  Page* pages_ = nullptr;
  int64_t credit_;        // Values seen that have not yet paid for a dense page.
  int workers_;
  int64_t dense_pages_ = 0;
  int64_t record_capacity_ = 0;
  Terms terms_;
  int next_directory_ = 0;
  Directory directories_[kDirectories];
};

template <class Op, int Width, class Note>
bool Layer::try_slot(Slot& slot, uint64_t cell, const typename Op::Value* values, int stride,
                     Note note) {
  using Entry = Record<typename Op::Value>;
  const uint64_t offset = cell % kPageCells;
  // Asking for the last component's page turns away a record that straddles two.
  const uint64_t room = slot.tag - (cell + Width - 1) / kPageCells * kPageCells;
  if (likely(room >= Width && room < kDense)) {
    auto* entries = reinterpret_cast<Entry*>(slot.next);
    slot = {slot.tag - Width, slot.next + Width * sizeof(Entry)};
    __builtin_prefetch(reinterpret_cast<char*>(entries) + kCacheLine, 1);
    for (int c = 0; c < Width; ++c) {
      entries[c] = {static_cast<uint16_t>(offset + c), values[c * stride]};
      note(c, Op::kIdentity);
    }
    return true;
  }
  if (unlikely(room != kDense)) return false;
  auto* sums = reinterpret_cast<typename Op::Accumulator*>(slot.next) + offset;
  for (int c = 0; c < Width; ++c) {
    note(c, std::exchange(sums[c], Op::combine(sums[c], values[c * stride])));
  }
  return true;
}

template <class Op, int Width, class Note>
void Layer::scatter(const uint64_t* cells, const typename Op::Value* values, int stride, int count,
                    Note note) {
  Slot* slots = slots_;
  uint64_t mask = slot_mask_;
  for (int64_t r = 0; r < count; ++r) {
    const uint64_t cell = cells[r];
    const auto note_this = [&](int c, typename Op::Accumulator before) { note(r, c, before); };
    Slot& slot = slots[cell / kPageCells & mask];
    if (try_slot<Op, Width>(slot, cell, values + r, stride, note_this)) continue;
    for (int c = 0; c < Width; ++c) note_this(c, add_one<Op>(cell + c, values[c * stride + r]));
    slots = slots_;
    mask = slot_mask_;
  }
}

template <class Op>
typename Op::Accumulator Layer::add_one(uint64_t cell, typename Op::Value value) {
  auto result = Op::kIdentity;
  try_slot<Op, 1>(slot_with_room(cell / kPageCells, kShape<Op>), cell, &value, 0,
                  [&result](int, typename Op::Accumulator before) { result = before; });
  return result;
}

}  // namespace treadle::sums
