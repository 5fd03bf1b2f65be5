#include "core/sums/page.h"

#include <algorithm>

namespace treadle::sums {
namespace {

constexpr uint64_t kFirstBuckets = 32;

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

}  // namespace treadle::sums
