#include "core/sums/layer.h"

namespace treadle::sums {
namespace {

constexpr int kSmallestChunk = 16;
constexpr int kLargestChunk = 512;
constexpr int kMostRecords = 2 * kPageCells;

// The spans of all workers together should fit the shared cache; a narrow one fits a core's own.
constexpr int kSharedPages = 1024;
constexpr int kPrivatePages = 32;

// Lets the first page of a small launch turn dense after a few hundred values.
constexpr int64_t kFirstCredit = 768;

// The values that pay for clearing and merging a dense page: more in a span that fills the cache.
int64_t price_of_page(uint64_t span) { return kPageCells / 4 + 2 * static_cast<int64_t>(span); }

}  // namespace

Layer::Layer(Arena& arena, Terms terms, int workers)
    : arena_(arena),
      index_(arena),
      credit_(kFirstCredit),
      widest_span_(std::clamp(kSharedPages / workers, kPrivatePages, Directory::kMostPages)),
      terms_(terms) {}

bool Layer::map_densely(const Targets& targets, int width, const Shape& shape,
                        Directory& directory) {
  const int64_t values = int64_t{targets.count} * width;
  if (targets.pages > Directory::kMostPages || targets.pages > uint64_t(values)) return false;
  const auto enter = [&](uint64_t k, const Page& page) {
    directory.origins_[k] = reinterpret_cast<uintptr_t>(page.accumulators) -
                            page.number * kPageCells * shape.accumulator_bytes;
  };
  const PageIndex::Fronts fronts = index_.fronts();
  int64_t missing = 0;
  for (uint64_t k = 0; k < targets.pages; ++k) {
    const uint64_t number = targets.first_page + k;
    const Page* page = fronts[number];
    if (page->number != number) page = index_.find(number);
    if (page != nullptr && page->accumulators != nullptr) {
      enter(k, *page);
    } else if (targets.pages > widest_span_) {
      return false;
    } else {
      ++missing;
    }
  }
  credit_ += values;
  if (missing == 0) return true;
  const int64_t price = missing * price_of_page(targets.pages);
  if (credit_ < price) return false;
  credit_ -= price;
  for (uint64_t k = 0; k < targets.pages; ++k) {
    Page& page = page_numbered(targets.first_page + k);
    if (page.accumulators == nullptr) make_dense(page, shape);
    enter(k, page);
  }
  return true;
}

Page& Layer::page_with_room(uint64_t number, const Shape& shape) {
  Page& page = page_numbered(number);
  if (page.accumulators == nullptr && page.cursor == page.end) {
    page.capacity >= kMostRecords ? make_dense(page, shape) : add_chunk(page, shape);
  }
  return page;
}

Page& Layer::page_numbered(uint64_t number) {
  if (Page* known = index_.find(number)) return *known;
  Page* page = arena_.make<Page>();
  page->number = number;
  page->terms = terms_;
  index_.insert(page);
  page->next_in_layer = std::exchange(pages_, page);
  ++page_count_;
  return *page;
}

void Layer::make_dense(Page& page, const Shape& shape) {
  page.accumulators = arena_.array<char>((kPageCells + kOverhang) * shape.accumulator_bytes);
  shape.clear(page.accumulators);
  page.dense_number = page.number;
  ++dense_pages_;
}

void Layer::add_chunk(Page& page, const Shape& shape) {
  const int records = std::clamp(3 * page.capacity, kSmallestChunk, kLargestChunk);
  const size_t bytes = records * shape.record_bytes;
  auto* chunk = static_cast<Chunk*>(arena_.allocate(sizeof(Chunk) + bytes, alignof(Chunk)));
  page.cursor = reinterpret_cast<char*>(chunk + 1);
  page.end = page.cursor + bytes;
  *chunk = {page.chunk, page.end};
  page.chunk = chunk;
  page.capacity += records;
  record_capacity_ += records;
}

}  // namespace treadle::sums
