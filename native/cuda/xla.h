// Runs GPU plans from inside XLA programs. core/xla_call.h and core/legacy_call.h say how a call is
// described. The device is that of XLA's stream.
#pragma once

#include <cstddef>

#include "core/xla_abi.h"
#include "cuda/driver.h"

namespace treadle::cuda {

// For XLA's initialise stage, which comes before any of a program's work and outside any capture.
// It loads the call's code.
xla::Error* xla_initializer(xla::CallFrame* frame) noexcept;

// A last result that no parameter takes is a workspace of bytes.
xla::Error* xla_handler(xla::CallFrame* frame) noexcept;

// The same, but XLA may trace it into a command buffer. That is for calls that only enqueue work:
// they leave any failure in a status, read no flag and no id, and have a large enough workspace.
xla::Error* traceable_xla_handler(xla::CallFrame* frame) noexcept;

// `buffers` has the operands and then the results.
void legacy_call(cu::Stream stream, void** buffers, const char* opaque, size_t size,
                 void* status) noexcept;

}  // namespace treadle::cuda
