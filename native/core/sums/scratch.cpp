#include "core/sums/scratch.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

namespace treadle::sums {
namespace {

constexpr size_t kSlabBytes = size_t{2}
                              << 20;  // One huge page: scattered writes miss the TLB less.
constexpr size_t kBlocksPerSlab = kSlabBytes / BlockPool::kBlockBytes;
// Past this many large pieces of the wrong sizes, one is freed for each that is made.
constexpr size_t kMostIdleMisfits = 32;

std::atomic<int64_t> held{0};
std::atomic<int64_t> peak{0};
std::atomic<int64_t> most_allowed{-1};

// Needs no lock, so a fork cannot leave one held.
std::atomic<Allocation*> idle_loans[4];

Allocation allocate_counted(size_t bytes, size_t alignment) {
  const int64_t total = held += static_cast<int64_t>(bytes);
  const int64_t limit = most_allowed;
  void* memory = nullptr;
  if ((limit >= 0 && total > limit) || posix_memalign(&memory, alignment, bytes) != 0) {
    held -= static_cast<int64_t>(bytes);
    throw std::bad_alloc();
  }
  for (int64_t seen = peak; seen < total && !peak.compare_exchange_weak(seen, total);) {
  }
  return Allocation(static_cast<char*>(memory), CountedFree{bytes});
}

Allocation allocate_slabs(size_t bytes) {
  Allocation memory = allocate_counted(bytes, kSlabBytes);
#ifdef MADV_HUGEPAGE
  madvise(memory.get(), bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

}  // namespace

int64_t held_bytes() { return held; }
int64_t peak_bytes() { return peak; }
void restart_peak() { peak = held.load(); }
void limit_bytes(int64_t limit) { most_allowed = limit; }

void CountedFree::operator()(char* memory) const {
  std::free(memory);
  held -= static_cast<int64_t>(bytes);
}

Loan::Loan(size_t bytes) {
  for (auto& idle : idle_loans) {
    memory_.reset(idle.exchange(nullptr));
    if (memory_ != nullptr) break;
  }
  if (memory_ != nullptr && memory_->get_deleter().bytes >= bytes) return;
  memory_.reset();
  memory_ = std::make_unique<Allocation>(allocate_counted(bytes, 2 * kCacheLine));
}

Loan::~Loan() {
  Allocation* const memory = memory_.release();
  for (auto& idle : idle_loans) {
    Allocation* empty = nullptr;
    if (idle.compare_exchange_strong(empty, memory)) return;
  }
  delete memory;
}

void Loan::release_idle() {
  for (auto& idle : idle_loans) delete idle.exchange(nullptr);
}

char* BlockPool::take() {
  const std::lock_guard<std::mutex> lock(mutex_);
  if (taken_ == slabs_.size() * kBlocksPerSlab) slabs_.push_back(allocate_slabs(kSlabBytes));
  const size_t block = taken_++;
  return slabs_[block / kBlocksPerSlab].get() + block % kBlocksPerSlab * kBlockBytes;
}

char* BlockPool::take_large(size_t bytes) {
  // Few sizes, so that the next step is likely to find what it needs.
  const size_t grain = bytes > kSlabBytes / 2 ? kSlabBytes : kBlockBytes;
  bytes = (bytes + grain - 1) / grain * grain;
  const std::lock_guard<std::mutex> lock(mutex_);
  const auto fits = [bytes](const Allocation& idle) { return idle.get_deleter().bytes == bytes; };
  auto found = std::find_if(large_.begin() + large_taken_, large_.end(), fits);
  if (found == large_.end()) {
    if (large_.size() >= large_taken_ + kMostIdleMisfits) large_.erase(found - 1);
    large_.push_back(grain == kSlabBytes ? allocate_slabs(bytes)
                                         : allocate_counted(bytes, kCacheLine));
    found = large_.end() - 1;
  }
  std::swap(*found, large_[large_taken_]);
  return large_[large_taken_++].get();
}

void BlockPool::shrink_to(int64_t bytes) {
  while (large_.size() > large_taken_ && held > bytes) large_.pop_back();
  while (slabs_.size() * kBlocksPerSlab >= taken_ + kBlocksPerSlab && held > bytes) {
    slabs_.pop_back();
  }
}

Arena::Arena(BlockPool& pool)
    : pool_(pool), home_(allocate_counted(BlockPool::kBlockBytes, kCacheLine)) {
  use(home_.get());
}

void Arena::reset() { use(home_.get()); }

void* Arena::allocate_elsewhere(size_t bytes) {
  if (bytes > BlockPool::kBlockBytes) return pool_.take_large(bytes);
  use(pool_.take());
  return allocate(bytes, kCacheLine);
}

void Arena::use(char* block) {
  next_ = reinterpret_cast<uintptr_t>(block);
  end_ = next_ + BlockPool::kBlockBytes;
}

}  // namespace treadle::sums
