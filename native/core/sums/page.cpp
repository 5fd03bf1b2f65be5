#include "core/sums/page.h"

#include <algorithm>
#include <utility>

namespace treadle::sums {

PageIndex::PageIndex(Arena& arena) : arena_(arena) { rehash(5); }

void PageIndex::insert(Page* page) {
  if (++size_ >> bits_ != 0) rehash(bits_ + 2);
  link(page);
}

void PageIndex::rehash(int bits) {
  Page** const old = std::exchange(buckets_, arena_.array<Page*>(size_t{1} << bits));
  const size_t old_count = old == nullptr ? 0 : size_t{1} << bits_;
  bits_ = bits;
  std::fill_n(buckets_, size_t{1} << bits, nullptr);
  for (size_t b = 0; b < old_count; ++b) {
    for (Page* page = old[b]; page != nullptr;) link(std::exchange(page, page->next_in_bucket));
  }
}

void PageIndex::link(Page* page) {
  page->next_in_bucket = std::exchange(bucket(page->number), page);
}

}  // namespace treadle::sums
