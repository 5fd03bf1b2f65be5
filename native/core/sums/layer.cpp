#include "core/sums/layer.h"

namespace treadle::sums {
namespace {

constexpr uint64_t kFirstSlots = 32;

constexpr int kSmallestChunk = 16;
constexpr int kLargestChunk = 512;
constexpr int kMostRecords = 2 * kPageCells;

// The spans of all workers together should fit the shared cache; a narrow one fits a core's own.
constexpr int kSharedPages = 1024;
constexpr int kPrivatePages = 32;

// Lets the first page of a small launch turn dense after a few hundred values.
constexpr int64_t kFirstCredit = 768;

}  // namespace

uint64_t widest_span(int workers) {
  return std::clamp(kSharedPages / workers, kPrivatePages, Directory::kMostPages);
}

int64_t price_of_page(uint64_t span, int workers) {
  constexpr int64_t kAsLargeAsItsList = kPageCells * sizeof(double) / sizeof(Record<float>);
  return std::min<int64_t>(kPageCells / 4 + span * workers, kAsLargeAsItsList);
}

Layer::Layer(Arena& arena, Terms terms, int workers)
    : arena_(arena),
      index_(arena),
      credit_(kFirstCredit),
      workers_(workers),
      terms_(terms) {
  resize_slots(kFirstSlots);
}

const Directory* Layer::map_densely(const Targets& targets, int width, const Shape& shape) {
  if (targets.pages > Directory::kMostPages) return nullptr;
  for (const Directory& directory : directories_) {
    if (directory.covers(targets)) return &directory;
  }
  const int64_t values = int64_t{targets.count} * width;
  if (targets.pages > static_cast<uint64_t>(values)) return nullptr;  // Not worth a look.

  const uint64_t end = targets.first_page + targets.pages;
  int64_t missing = 0;
  for (uint64_t number = targets.first_page; number < end; ++number) {
    const Page* page = index_.find(number);
    missing += page == nullptr || page->accumulators == nullptr;
    if (missing > 0 && targets.pages > widest_span(workers_)) return nullptr;
  }
  const int64_t price = missing * price_of_page(targets.pages, workers_);
  credit_ += values;
  if (credit_ < price) return nullptr;
  credit_ -= price;

  Directory& directory = directories_[next_directory_];
  next_directory_ = (next_directory_ + 1) % kDirectories;
  directory.restart_at(targets.first_page);
  for (uint64_t number = targets.first_page; number < end; ++number) {
    Page& page = page_numbered(number);
    if (page.accumulators == nullptr) make_dense(page, shape);
    directory.append(page, shape.accumulator_bytes);
  }
  return &directory;
}

Layer::Slot& Layer::slot_with_room(uint64_t number, const Shape& shape) {
  Page& page = page_numbered(number);
  Slot& slot = slots_[number & slot_mask_];
  vacate(slot);
  if (page.accumulators == nullptr && page.room == 0) {
    page.capacity >= kMostRecords ? make_dense(page, shape) : add_chunk(page, shape);
  }
  if (page.accumulators != nullptr) {
    return slot = {number * kPageCells + kDense, static_cast<char*>(page.accumulators)};
  }
  char* const end = reinterpret_cast<char*>(page.chunk + 1) + page.chunk->size * shape.record_bytes;
  return slot = {number * kPageCells + page.room, end - page.room * shape.record_bytes};
}

void Layer::sync(Page& page) {
  const uint64_t room = slots_[page.number & slot_mask_].tag - page.number * kPageCells;
  if (room < kDense) page.room = static_cast<int>(room);
}

void Layer::sync() {
  for (Page* page = pages_; page != nullptr; page = page->next_in_layer) sync(*page);
}

void Layer::vacate(Slot& slot) {
  if (slot.tag != kVacant) sync(*index_.find(slot.tag / kPageCells));
  slot.tag = kVacant;
}

void Layer::resize_slots(uint64_t count) {
  sync();
  slots_ = arena_.array<Slot>(count);
  slot_mask_ = count - 1;
  std::fill_n(slots_, count, Slot{kVacant, nullptr});
}

Page& Layer::page_numbered(uint64_t number) {
  if (Page* known = index_.find(number)) return *known;
  if (index_.size() > slot_mask_ / 2) resize_slots(4 * (slot_mask_ + 1));
  Page* page = arena_.make<Page>();
  page->number = number;
  page->terms = terms_;
  index_.insert(page);
  page->next_in_layer = std::exchange(pages_, page);
  return *page;
}

void Layer::make_dense(Page& page, const Shape& shape) {
  vacate(slots_[page.number & slot_mask_]);
  page.accumulators = arena_.array<char>((kPageCells + kOverhang) * shape.accumulator_bytes);
  shape.clear(page.accumulators);
  ++dense_pages_;
}

void Layer::add_chunk(Page& page, const Shape& shape) {
  const int records = std::clamp(3 * page.capacity, kSmallestChunk, kLargestChunk);
  void* memory = arena_.allocate(sizeof(Chunk) + records * shape.record_bytes, alignof(Chunk));
  page.chunk = new (memory) Chunk{page.chunk, records};
  page.room = records;
  page.capacity += records;
  record_capacity_ += records;
}

}  // namespace treadle::sums
