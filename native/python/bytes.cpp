// Copies and comparisons of large dense arrays, on all cores.
#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/pool.h"
#include "python/bindings.h"
#include "python/cuda.h"

namespace treadle {
namespace {

constexpr size_t kChunkBytes = 256 << 10;

template <class Work>
void in_chunks(size_t bytes, Work work) {
  const WithoutGil released;
  parallel_for((bytes + kChunkBytes - 1) / kChunkBytes, [&](int64_t index) {
    const size_t start = index * kChunkBytes;
    work(start, std::min(kChunkBytes, bytes - start));
  });
}

char* at(uintptr_t address) { return reinterpret_cast<char*>(address); }

void copy_bytes(uintptr_t target, uintptr_t source, size_t bytes) {
  in_chunks(bytes, [&](size_t start, size_t size) {
    std::memcpy(at(target + start), at(source + start), size);
  });
}

bool are_same_bytes(uintptr_t first, uintptr_t second, size_t bytes) {
  std::atomic<bool> are_same = true;
  in_chunks(bytes, [&](size_t start, size_t size) {
    if (are_same && std::memcmp(at(first + start), at(second + start), size)) are_same = false;
  });
  return are_same;
}

}  // namespace

void bind_bytes(nb::module_& m) {
  m.def("copy_bytes", copy_bytes);
  m.def("are_same_bytes", are_same_bytes);
}

}  // namespace treadle
