// What compiled code needs of the thread that calls it: a large stack, and the default float mode.
#pragma once

#include <optional>

#include "core/float_mode.h"
#include "core/plan.h"
#include "core/stack.h"

namespace treadle {

template <class Work>
[[gnu::cold, gnu::noinline]] std::optional<Failure> on_large_stack(const Work& work) noexcept {
  std::optional<Failure> failure;
  if (run_on_large_stack([&] { failure = work(); })) return failure;
  return Failure{"MemoryError", "out of memory"};  // Short enough for a string to hold in place.
}

// `work` must not throw. Getting ready is a good part of a tiny launch, so a graph does it once.
template <class Work>
std::optional<Failure> on_ready_thread(const Work& work) noexcept {
  const DefaultFloatMode mode;
  return is_stack_short() ? on_large_stack(work) : work();
}

}  // namespace treadle
