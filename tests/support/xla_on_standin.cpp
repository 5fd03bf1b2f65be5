// Plays XLA's CUDA back end for a handler: XLA's CPU back end calls these, and they move the buffers
// to the device, pass a stream, and bring the results back.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "core/xla_abi.h"
#include "cuda/driver.h"

using namespace treadle;
using Handler = xla::Error* (*)(xla::CallFrame*);

namespace {

cu::Driver api;
cu::Context context;
cu::Stream stream;
cu::Pool pool;
Handler initializer, plain, traceable;
// What the handlers have done in the execute stage. Only the stand-in counts.
struct Count {
  uint64_t (*total)();
  uint64_t while_executing;
} waits, loads;
std::mutex mutex;

#define CU(name, ...) \
  if (api.name(__VA_ARGS__)) std::fputs("xla_on_standin: " #name " failed\n", stderr), std::abort()

cu::Address address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

size_t bytes_of(const xla::Buffer& buffer) {
  // By XLA_FFI_DataType.
  static const size_t kSizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 0, 0, 8, 2};
  size_t bytes = kSizes[buffer.dtype];
  for (int64_t axis = 0; axis < buffer.rank; ++axis) bytes *= buffer.extents[axis];
  return bytes;
}

struct Current {
  Current() { CU(cuCtxPushCurrent_v2, context); }
  ~Current() { CU(cuCtxPopCurrent_v2, &context); }
};

// Buffers that are the same on the host are the same on the device.
using Placements = std::map<void*, cu::Address>;

struct Staged {
  Staged(xla::Buffers& buffers, Placements& placed, bool has_values) : original(buffers.items) {
    for (int64_t k = 0; k < buffers.count; ++k) {
      xla::Buffer& buffer = copies.emplace_back(*original[k]);
      const size_t bytes = bytes_of(buffer);
      cu::Address none = 0, &there = bytes ? placed[buffer.data] : none;
      if (bytes && !there) {
        CU(cuMemAllocFromPoolAsync, &there, (bytes + 3) / 4 * 4, pool, stream);
        CU(cuMemsetD8Async, there, 0xa5, (bytes + 3) / 4 * 4, stream);
        if (has_values) CU(cuMemcpyAsync, there, address(buffer.data), bytes, stream);
      }
      buffer.data = reinterpret_cast<void*>(there);
    }
    for (const xla::Buffer& buffer : copies) pointers.push_back(&buffer);
    buffers.items = pointers.data();
  }

  void fetch() const {
    for (size_t k = 0; k < copies.size(); ++k) {
      const size_t bytes = bytes_of(copies[k]);
      if (!bytes) continue;
      CU(cuMemcpyAsync, address(original[k]->data), address(copies[k].data), bytes, stream);
    }
  }

  const xla::Buffer* const* original;
  std::vector<xla::Buffer> copies;
  std::vector<const xla::Buffer*> pointers;
};

xla::Error* counted(Handler handler, xla::CallFrame* frame) {
  if (!waits.total) return handler(frame);
  for (Count* count : {&waits, &loads}) count->while_executing -= count->total();
  xla::Error* error = handler(frame);
  for (Count* count : {&waits, &loads}) count->while_executing += count->total();
  return error;
}

xla::Error* run_plainly(xla::CallFrame* frame) { return counted(plain, frame); }

// As for a command buffer, which a call that waits would break.
xla::Error* trace_and_replay(xla::CallFrame* frame) {
  constexpr int kThreadLocalCapture = 1;
  CU(cuStreamBeginCapture_v2, stream, kThreadLocalCapture);
  xla::Error* error = counted(traceable, frame);
  cu::Graph graph;
  cu::GraphExec executable;
  CU(cuStreamEndCapture, stream, &graph);
  CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
  CU(cuGraphLaunch, executable, stream);
  CU(cuStreamSynchronize, stream);
  CU(cuGraphExecDestroy, executable);
  CU(cuGraphDestroy, graph);
  return error;
}

xla::Error* on_device(xla::CallFrame* given, Handler handler) {
  if (given->extension) return plain(given);
  const std::lock_guard lock(mutex);
  const Current current;
  xla::Api xla_api = *given->api;
  xla_api.get_stream = [](xla::StreamRequest* request) -> xla::Error* {
    request->stream = stream;
    return nullptr;
  };
  xla::CallFrame frame = *given;
  frame.api = &xla_api;
  Placements placed;
  const Staged operands(frame.operands, placed, true), results(frame.results, placed, false);
  CU(cuStreamSynchronize, stream);
  xla::Error* error = initializer(&frame);
  if (!error) error = handler(&frame);
  results.fetch();
  for (const auto& [host, there] : placed) CU(cuMemFreeAsync, there, stream);
  CU(cuStreamSynchronize, stream);
  return error;
}

}  // namespace

extern "C" {

void start(const char* driver, cu::Context primary, Handler initializing, Handler handler,
           Handler traceable_handler) {
  void* library = dlopen(driver, RTLD_NOW);
#define FIND(name, ...) api.name = reinterpret_cast<decltype(api.name)>(dlsym(library, #name));
  TREADLE_CUDA_FUNCTIONS(FIND)
  waits.total = reinterpret_cast<uint64_t (*)()>(dlsym(library, "standin_waits"));
  loads.total = reinterpret_cast<uint64_t (*)()>(dlsym(library, "standin_loads"));
  context = primary, initializer = initializing, plain = handler, traceable = traceable_handler;
  const Current current;
  const cu::PoolProperties properties{cu::kPinnedAllocation, 0, cu::kOnDevice, 0, {}};
  CU(cuMemPoolCreate, &pool, &properties);
  CU(cuStreamCreateWithPriority, &stream, cu::kNonBlocking, 0);
}

xla::Error* run(xla::CallFrame* frame) { return on_device(frame, run_plainly); }
xla::Error* run_traced(xla::CallFrame* frame) { return on_device(frame, trace_and_replay); }

uint64_t count_waits() { return waits.while_executing; }
uint64_t count_loads() { return loads.while_executing; }
}
