// Gives compiled code the stack that it needs, whichever thread launches it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/function_ref.h"
#include "core/thread_local.h"

namespace treadle {

// The size of the stacks that we make. A kernel's local arrays and spills take under half of it.
constexpr size_t kStackBytes = size_t{8} << 20;

// The addresses on a stack that have half of that below them.
struct Roomy {
  uintptr_t low = 0, high = 0;
  bool is_known = false;

  bool has(uintptr_t address) const { return low <= address && address <= high; }
};

// Those of this thread's present stack.
inline TREADLE_THREAD_LOCAL Roomy roomy;

[[gnu::cold]] Roomy find_roomy() noexcept;

// Whether the caller has less room than that. Every launch asks, so it is inline.
inline bool is_stack_short() noexcept {
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (__builtin_expect(roomy.has(here), true)) return false;
  if (!roomy.is_known) roomy = find_roomy();
  return !roomy.has(here);
}

// Runs `work`, which must not throw, on another stack of this same thread. Returns false, having
// done nothing, if there is no memory for one.
bool run_on_large_stack(FunctionRef<void()> work);

}  // namespace treadle
