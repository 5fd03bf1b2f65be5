// Gives compiled code the stack that it needs, whichever thread launches it.
#pragma once

#include <cstddef>

#include "core/function_ref.h"

namespace treadle {

// The size of the stacks that we make. A kernel's local arrays and spills take under half of it.
constexpr size_t kStackBytes = size_t{8} << 20;

// Whether less than half of that is left below the caller.
bool is_stack_short() noexcept;

// Runs `work`, which must not throw, on another stack of this same thread. Returns false, having
// done nothing, if there is no memory for one.
bool run_on_large_stack(FunctionRef<void()> work);

}  // namespace treadle
