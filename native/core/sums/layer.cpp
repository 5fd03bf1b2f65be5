#include "core/sums/layer.h"

namespace treadle::sums {
namespace {

constexpr uint64_t kFirstBuckets = 32;

constexpr int kSmallestChunk = 16;
constexpr int kLargestChunk = 512;

// Clearing and merging a page's accumulators costs about as much as this many records.
constexpr int kRecordsWorthAPage = 256;
// A page that draws at least one value in this many finds its accumulators in the cache.
constexpr int kHotShare = 64;
// Colder pages are better served by records, until those outweigh the accumulators.
constexpr int kMostRecords = 2 * kPageCells;

// Ends every bucket, which spares the hot loops a test for null. Never written.
Page no_page;

}  // namespace

PageIndex::PageIndex(Arena& arena) : arena_(arena) { rehash(kFirstBuckets); }

Page* PageIndex::find(uint64_t number) {
  Page*& front = buckets_[number & mask_];
  for (Page** link = &front; *link != &no_page; link = &(*link)->next_in_bucket) {
    Page* page = *link;
    if (page->number != number) continue;
    *link = page->next_in_bucket;
    page->next_in_bucket = front;
    return front = page;
  }
  return nullptr;
}

void PageIndex::insert(Page* page) {
  if (++size_ > mask_ / 2) rehash(4 * (mask_ + 1));
  link(page);
}

void PageIndex::rehash(uint64_t buckets) {
  Page** const old = buckets_;
  const uint64_t old_buckets = old == nullptr ? 0 : mask_ + 1;
  buckets_ = arena_.array<Page*>(buckets);
  mask_ = buckets - 1;
  std::fill_n(buckets_, buckets, &no_page);
  for (uint64_t b = 0; b < old_buckets; ++b) {
    for (Page* page = old[b]; page != &no_page;) link(std::exchange(page, page->next_in_bucket));
  }
}

void PageIndex::link(Page* page) {
  page->next_in_bucket = std::exchange(buckets_[page->number & mask_], page);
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

bool Layer::is_busy(const Page& page, size_t record_bytes) const {
  if (page.capacity < kRecordsWorthAPage) return false;
  const int64_t newest = (page.end - reinterpret_cast<char*>(page.chunk + 1)) / record_bytes;
  return page.capacity >= kMostRecords || clock_ - page.chunk_started <= kHotShare * newest;
}

void Layer::add_chunk(Page& page, size_t record_bytes) {
  const int records = std::clamp(3 * page.capacity, kSmallestChunk, kLargestChunk);
  const size_t bytes = records * record_bytes;
  auto* chunk = static_cast<Chunk*>(arena_.allocate(sizeof(Chunk) + bytes, alignof(Chunk)));
  page.cursor = reinterpret_cast<char*>(chunk + 1);
  page.end = page.cursor + bytes;
  *chunk = {page.chunk, page.end};
  page.chunk = chunk;
  page.chunk_started = clock_;
  page.capacity += records;
  record_capacity_ += records;
}

}  // namespace treadle::sums
