// Times work on a GPU for an open profile.
#pragma once

#include "core/profile.h"
#include "cuda/stream.h"

namespace treadle::cuda {

// Calls `enqueue`. For a profile it puts that between two events, and waits for the second. Work
// that is only being captured does not count. Needs a Scope.
template <class Enqueue>
void profiled(std::string_view name, Device& device, cu::Stream stream, Enqueue enqueue) {
  if (!is_profiling() || capture_id(stream)) return enqueue();
  const Event start(device, true), end(device, true);
  TREADLE_CU(cuEventRecord, start.handle, stream);
  enqueue();
  TREADLE_CU(cuEventRecord, end.handle, stream);
  TREADLE_CU(cuEventSynchronize, end.handle);
  float milliseconds = 0;
  TREADLE_CU(cuEventElapsedTime, &milliseconds, start.handle, end.handle);
  note_launch(name, device.ordinal, static_cast<int64_t>(1e6 * milliseconds));
}

}  // namespace treadle::cuda
