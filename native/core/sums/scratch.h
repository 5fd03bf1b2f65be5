// Scratch memory that lasts for one step and is then reused whole. All of it is counted, and
// allocation throws std::bad_alloc when the system or the limit refuses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

namespace treadle::sums {

constexpr size_t kCacheLine = 64;
// What may be kept for the next launch.
constexpr int64_t kMostRetainedBytes = int64_t{256} << 20;

int64_t held_bytes();
int64_t peak_bytes();
void restart_peak();
void limit_bytes(int64_t limit);

struct CountedFree {
  size_t bytes;
  void operator()(char* memory) const;
};
using Allocation = std::unique_ptr<char, CountedFree>;

// One uninitialised stretch of memory, which is kept afterwards for the next loan.
class Loan {
 public:
  explicit Loan(size_t bytes);
  ~Loan();

  char* data() const { return memory_->get(); }

  static void release_idle();

 private:
  std::unique_ptr<Allocation> memory_;
};

// Deals equal blocks to the arenas of one launch. Sharing them keeps the memory retained near what
// one step needs, however the work is split among the workers from step to step.
class BlockPool {
 public:
  static constexpr size_t kBlockBytes = size_t{256} << 10;

  char* take();
  // More than a block, in one piece.
  char* take_large(size_t bytes);
  void take_all_back() { taken_ = large_taken_ = 0; }
  // Frees unused memory until the process holds no more than `bytes`, or none is left here.
  void shrink_to(int64_t bytes);

 private:
  std::mutex mutex_;
  std::vector<Allocation> slabs_;
  size_t taken_ = 0;
  std::vector<Allocation> large_;  // Those taken come first.
  size_t large_taken_ = 0;
};

// One worker's bump allocator. Its first block is its own, and so stays in that worker's cache.
class Arena {
 public:
  explicit Arena(BlockPool& pool);

  void* allocate(size_t bytes, size_t alignment) {
    const uintptr_t start = (next_ + alignment - 1) & ~(alignment - 1);
    if (start + bytes > end_) return allocate_elsewhere(bytes);
    next_ = start + bytes;
    return reinterpret_cast<void*>(start);
  }

  // Uninitialised.
  template <class T>
  T* array(size_t count) {
    return static_cast<T*>(allocate(count * sizeof(T), kCacheLine));
  }

  template <class T, class... Arguments>
  T* make(Arguments&&... arguments) {
    static_assert(std::is_trivially_destructible_v<T>);
    return new (allocate(sizeof(T), alignof(T))) T{std::forward<Arguments>(arguments)...};
  }

  void reset();

 private:
  void* allocate_elsewhere(size_t bytes);
  void use(char* block);

  uintptr_t next_ = 0;
  uintptr_t end_ = 0;
  BlockPool& pool_;
  Allocation home_;
};

}  // namespace treadle::sums
