#include "core/call_buffers.h"

#include <algorithm>
#include <cstring>

#include "core/pool.h"

namespace treadle {
namespace {

// Below this size, waking a helper costs more than it saves.
constexpr size_t kParallelFillBytes = size_t{1} << 20;
constexpr size_t kFillChunkBytes = size_t{1} << 18;

}  // namespace

void HostBuffers::zero(void* data, size_t size) const {
  if (size < kParallelFillBytes) {
    if (size > 0) std::memset(data, 0, size);
    return;
  }
  parallel_for((size + kFillChunkBytes - 1) / kFillChunkBytes, [=](int64_t chunk) {
    const size_t start = chunk * kFillChunkBytes;
    std::memset(static_cast<char*>(data) + start, 0, std::min(kFillChunkBytes, size - start));
  });
}

void HostBuffers::copy(void* target, const void* source, size_t size) const {
  if (size > 0) std::memcpy(target, source, size);
}

}  // namespace treadle
