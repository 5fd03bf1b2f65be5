#include "core/stack.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <utility>

namespace treadle {
namespace {

constexpr size_t kGuardBytes = size_t{1} << 20;  // Wide, since a frame can be.
constexpr size_t kMappedBytes = kGuardBytes + kStackBytes;

// Kept between launches, so that its pages are touched only once.
struct Spare {
  void* mapping = nullptr;
  ~Spare() {
    if (mapping) munmap(std::exchange(mapping, nullptr), kMappedBytes);
  }
};

thread_local Spare spare;
thread_local const FunctionRef<void()>* pending_work = nullptr;

void* map_stack() {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
  void* const mapping = mmap(nullptr, kMappedBytes, PROT_READ | PROT_WRITE, kFlags, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  mprotect(mapping, kGuardBytes, PROT_NONE);
  return mapping;
}

}  // namespace

Roomy find_roomy() noexcept {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {0, 0, true};
  void* bottom = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &bottom, &bytes);
  pthread_attr_destroy(&attributes);
  const auto low = reinterpret_cast<uintptr_t>(bottom);
  return {low + kStackBytes / 2, low + bytes, true};
}

bool run_on_large_stack(FunctionRef<void()> work) {
  ucontext_t caller, callee;
  if (getcontext(&callee) != 0) return false;
  // Taken out while in use, since `work` may fill half of it and ask for another.
  void* const mapping = spare.mapping ? std::exchange(spare.mapping, nullptr) : map_stack();
  if (!mapping) return false;
  callee.uc_stack.ss_sp = static_cast<char*>(mapping) + kGuardBytes;
  callee.uc_stack.ss_size = kStackBytes;
  callee.uc_link = &caller;
  const auto low = reinterpret_cast<uintptr_t>(callee.uc_stack.ss_sp);
  const Roomy outer = std::exchange(roomy, {low + kStackBytes / 2, low + kStackBytes, true});
  pending_work = &work;
  makecontext(&callee, [] { (*pending_work)(); }, 0);
  const bool has_run = swapcontext(&caller, &callee) == 0;
  roomy = outer;
  if (void* const other = std::exchange(spare.mapping, mapping)) munmap(other, kMappedBytes);
  return has_run;
}

}  // namespace treadle
