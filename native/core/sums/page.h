// Contributions are kept by page. A cell is numbered by its address divided by its size, and 4,096
// cells make a page, so aliased arrays and views meet in the same pages without being known to.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/sums/scratch.h"
#include "core/sums/simd.h"

namespace treadle::sums {

constexpr int kPageBits = 12;
constexpr int kPageCells = 1 << kPageBits;
constexpr uint64_t kNoPage = ~uint64_t{0};
static_assert(kPageCells == 64 * kBlock, "a mask has a bit for each block of a page");
constexpr Mask kAllBlocks = ~Mask{0};
// Accumulators past the end of a dense page, for the last components of a record that straddles.
constexpr int kOverhang = 15;

struct Pages {
  uint64_t first = 0, end = 0;

  uint64_t size() const { return end - first; }
  bool has(Pages other) const { return first <= other.first && other.end <= end; }
  bool overlaps(Pages other) const { return first < other.end && other.first < end; }
  // With any that lie between.
  Pages joined(Pages other) const {
    return size() == 0 ? other : Pages{std::min(first, other.first), std::max(end, other.end)};
  }
};

// Never faults, so it may name memory that is not ours.
inline void prefetch(uintptr_t start, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<void*>(start + offset), 0, 2);
  }
}

template <class Value>
struct [[gnu::packed]] Record {
  uint16_t offset;
  Value value;
};

// Records follow the header.
struct Chunk {
  Chunk* previous;
  int size;
};

// How to read the pages of a float sum. A page of split doubles has no records, and two
// accumulators side by side for each cell.
enum class Terms : uint8_t { floats, doubles, scaled_doubles, split_doubles };

// What one layer holds for one page: records and, once it is dense, an accumulator for each cell.
struct Page {
  uint64_t number = kNoPage;
  void* accumulators = nullptr;
  Mask blocks = kAllBlocks;  // Those of the accumulators that may have been hit.
  Chunk* chunk = nullptr;  // The newest; all others are full.
  int room = 0;            // For more records in that chunk.
  int capacity = 0;        // Of all chunks.
  Terms terms = Terms::floats;
  Page* next_in_bucket = nullptr;
  Page* next_in_layer = nullptr;
  Page* sibling = nullptr;  // The same page in another layer; set for the merge.
  int32_t* remainders = nullptr;  // Of sums in place, if there are any; likewise.

  template <class Cell>
  Cell* cells() const {
    return reinterpret_cast<Cell*>(number * kPageCells * sizeof(Cell));
  }

  // Calls `visit(records, count)` with at most a block of records at a time.
  template <class Value, class Visit>
  void for_each_run(Visit visit) const {
    using Entry = Record<Value>;
    for (const Chunk* part = chunk; part != nullptr; part = part->previous) {
      const auto* records = reinterpret_cast<const Entry*>(part + 1);
      const int64_t count = part->size - (part == chunk ? room : 0);
      for (int64_t r = 0; r < count; r += kBlock) {
        // The processor cannot guess where the list goes on.
        if (part->previous != nullptr) {
          prefetch(reinterpret_cast<uintptr_t>(part->previous) + r * sizeof(Entry),
                   kBlock * sizeof(Entry));
        }
        visit(records + r, static_cast<int>(std::min<int64_t>(kBlock, count - r)));
      }
    }
  }

  template <class Value, class Visit>
  void for_each_record(Visit visit) const {
    for_each_run<Value>([visit](const Record<Value>* records, int count) {
      for (int r = 0; r < count; ++r) visit(int{records[r].offset}, Value{records[r].value});
    });
  }
};

// A chained hash table of pages.
class PageIndex {
 public:
  explicit PageIndex(Arena& arena);

  uint64_t size() const { return size_; }

  Page* find(uint64_t number) const {
    Page* page = bucket(number);
    while (page != nullptr && page->number != number) page = page->next_in_bucket;
    return page;
  }

  void insert(Page* page);

 private:
  // Fibonacci hashing, so that a strided view's pages spread as well as consecutive ones.
  Page*& bucket(uint64_t number) const {
    return buckets_[number * 0x9e3779b97f4a7c15 >> (64 - bits_)];
  }
  void rehash(int bits);
  void link(Page* page);

  Arena& arena_;
  Page** buckets_ = nullptr;
  int bits_ = 0;
  uint64_t size_ = 0;
};

}  // namespace treadle::sums
