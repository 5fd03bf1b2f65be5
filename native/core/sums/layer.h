// A layer holds what one worker has contributed to any cells of one size, anywhere in memory.
//
// A cell is numbered by its address divided by its size, and 4,096 cells make a page. A page starts
// as a list of records, which costs little for a stray hit and sorts scattered traffic by
// destination. A page that proves busy gets an accumulator for each cell, and its list stops
// growing. So a layer's memory is bounded both by the records seen and by the pages hit.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/sums/scratch.h"
#include "core/sums/simd.h"

namespace treadle::sums {

constexpr int kPageBits = 12;
constexpr int kPageCells = 1 << kPageBits;
constexpr uint64_t kNoPage = ~uint64_t{0};

template <class Value>
struct [[gnu::packed]] Record {
  uint16_t offset;
  Value value;
};

// Records follow the header.
struct Chunk {
  Chunk* previous;
  char* end;
};

// How to read the pages of a float sum.
enum class Terms : uint8_t { floats, doubles, scaled_doubles };

struct Page {
  uint64_t dense_number = kNoPage;  // Equals `number` once there are accumulators.
  void* accumulators = nullptr;
  uint64_t number = kNoPage;
  char* cursor = nullptr;  // The unused part of the newest chunk.
  char* end = nullptr;
  Page* next_in_bucket = nullptr;
  Page* next_in_layer = nullptr;
  Page* sibling = nullptr;  // The same page in another layer; set for the merge.
  Chunk* chunk = nullptr;
  int64_t chunk_started = 0;  // On the layer's clock.
  int capacity = 0;           // Of all chunks, in records.
  Terms terms = Terms::floats;

  template <class Cell>
  Cell* cells() const {
    return reinterpret_cast<Cell*>(number * kPageCells * sizeof(Cell));
  }

  template <class Value, class Visit>
  void for_each_record(Visit visit) const {
    for (const Chunk* part = chunk; part != nullptr; part = part->previous) {
      const auto* stop = reinterpret_cast<const Record<Value>*>(part == chunk ? cursor : part->end);
      for (auto* record = reinterpret_cast<const Record<Value>*>(part + 1); record != stop;
           ++record) {
        visit(int{record->offset}, Value{record->value});
      }
    }
  }
};

// A chained hash table of pages. The hash is the page number itself, so that the pages of one array
// do not collide, and a page that is found moves to the front, so that hot loops look only there.
class PageIndex {
 public:
  struct Fronts {
    Page* const* buckets;
    uint64_t mask;
    // Never null, but perhaps another page.
    Page* operator[](uint64_t number) const { return buckets[number & mask]; }
  };

  explicit PageIndex(Arena& arena);

  // Valid until the next `insert`.
  Fronts fronts() const { return {buckets_, mask_}; }
  Page* find(uint64_t number);
  void insert(Page* page);

 private:
  void rehash(uint64_t buckets);
  void link(Page* page);

  Arena& arena_;
  Page** buckets_ = nullptr;
  uint64_t mask_ = 0;
  uint64_t size_ = 0;
};

class Layer {
 public:
  Layer(Arena& arena, Terms terms) : arena_(arena), index_(arena), terms_(terms) {}

  // Combines `count` records of `Width` consecutive cells each, starting at cells[r] + column, with
  // component c at values[c * stride + r]. `Op` gives the types Value and Accumulator, the
  // accumulator's kIdentity and `combine`. `note(r, c, accumulator)` sees what each value was
  // combined with.
  template <class Op, int Width, class Note>
  void scatter(const uint64_t* cells, int column, const typename Op::Value* values, int stride,
               int count, Note note);

  PageIndex& index() { return index_; }
  Page* pages() const { return pages_; }
  int64_t page_count() const { return page_count_; }
  int64_t dense_pages() const { return dense_pages_; }
  int64_t record_capacity() const { return record_capacity_; }

 private:
  template <class Op>
  [[gnu::noinline]] typename Op::Accumulator add_one(uint64_t cell, typename Op::Value value);

  Page& page_numbered(uint64_t number);
  bool is_busy(const Page& page, size_t record_bytes) const;
  void add_chunk(Page& page, size_t record_bytes);

  Arena& arena_;
  PageIndex index_;
  Page* pages_ = nullptr;
  int64_t clock_ = 0;  // Values seen.
  int64_t page_count_ = 0;
  int64_t dense_pages_ = 0;
  int64_t record_capacity_ = 0;
  Terms terms_;
};

template <class Op, int Width, class Note>
void Layer::scatter(const uint64_t* cells, int column, const typename Op::Value* values, int stride,
                    int count, Note note) {
  using Accumulator = typename Op::Accumulator;
  using Entry = Record<typename Op::Value>;
  clock_ += count * Width;
  PageIndex::Fronts fronts = index_.fronts();
  for (int64_t r = 0; r < count; ++r) {
    const uint64_t cell = cells[r] + column;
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
  Page& page = page_numbered(cell >> kPageBits);
  const auto offset = static_cast<uint16_t>(cell % kPageCells);
  if (page.accumulators == nullptr && page.cursor == page.end) {
    if (is_busy(page, sizeof(Entry))) {
      Accumulator* fresh = arena_.array<Accumulator>(kPageCells);
      with_best_simd([fresh] { std::fill_n(fresh, kPageCells, Op::kIdentity); });
      page.accumulators = fresh;
      page.dense_number = page.number;
      ++dense_pages_;
    } else {
      add_chunk(page, sizeof(Entry));
    }
  }
  if (page.accumulators != nullptr) {
    Accumulator& accumulator = static_cast<Accumulator*>(page.accumulators)[offset];
    return std::exchange(accumulator, Op::combine(accumulator, value));
  }
  *reinterpret_cast<Entry*>(page.cursor) = {offset, value};
  page.cursor += sizeof(Entry);
  return Op::kIdentity;
}

}  // namespace treadle::sums
