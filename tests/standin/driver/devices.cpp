// Initialisation, errors, devices and contexts, and the entry points that only tests call.
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "chance.h"
#include "driver/work.h"
#include "ptx/executor.h"

namespace standin {
namespace {

std::mutex lock;
std::atomic<pid_t> initialised_by{0};
bool retained[device_count];
thread_local std::vector<int> context_stack;
thread_local Error last_error{success, ""};

int devices() { return std::min<uint64_t>(setting("DEVICES", device_count), device_count); }

const char* name_of(int code) {
  switch (code) {
    case success: return "CUDA_SUCCESS";
    case invalid_value: return "CUDA_ERROR_INVALID_VALUE";
    case out_of_memory: return "CUDA_ERROR_OUT_OF_MEMORY";
    case not_initialized: return "CUDA_ERROR_NOT_INITIALIZED";
    case no_device: return "CUDA_ERROR_NO_DEVICE";
    case invalid_device: return "CUDA_ERROR_INVALID_DEVICE";
    case invalid_context: return "CUDA_ERROR_INVALID_CONTEXT";
    case invalid_ptx: return "CUDA_ERROR_INVALID_PTX";
    case unsupported_ptx_version: return "CUDA_ERROR_UNSUPPORTED_PTX_VERSION";
    case invalid_handle: return "CUDA_ERROR_INVALID_HANDLE";
    case illegal_state: return "CUDA_ERROR_ILLEGAL_STATE";
    case not_found: return "CUDA_ERROR_NOT_FOUND";
    case not_ready: return "CUDA_ERROR_NOT_READY";
    case illegal_address: return "CUDA_ERROR_ILLEGAL_ADDRESS";
    case launch_timeout: return "CUDA_ERROR_LAUNCH_TIMEOUT";
    case illegal_instruction: return "CUDA_ERROR_ILLEGAL_INSTRUCTION";
    case misaligned_address: return "CUDA_ERROR_MISALIGNED_ADDRESS";
    case launch_failed: return "CUDA_ERROR_LAUNCH_FAILED";
    case not_supported: return "CUDA_ERROR_NOT_SUPPORTED";
    case capture_unsupported: return "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED";
    case capture_invalidated: return "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED";
    case capture_merge: return "CUDA_ERROR_STREAM_CAPTURE_MERGE";
    case capture_unmatched: return "CUDA_ERROR_STREAM_CAPTURE_UNMATCHED";
    case capture_unjoined: return "CUDA_ERROR_STREAM_CAPTURE_UNJOINED";
    case capture_isolation: return "CUDA_ERROR_STREAM_CAPTURE_ISOLATION";
    case capture_implicit: return "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT";
    case captured_event: return "CUDA_ERROR_CAPTURED_EVENT";
    case capture_wrong_thread: return "CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD";
    default: return nullptr;
  }
}

int attribute_of(int device, int attribute) {
  switch (attribute) {
    case cu::kMultiprocessors: return 2;
    case cu::kPciBus: return 1 + device;
    case cu::kPciDevice:
    case cu::kPciDomain: return 0;
    case cu::kMajor: return architecture() / 10;
    case cu::kMinor: return architecture() % 10;
    case cu::kHasPools: return setting("POOLS", 1);
    default: throw Error{invalid_value, "the stand-in does not know this attribute"};
  }
}

}  // namespace

uint64_t setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv((std::string("STANDIN_") + name).c_str());
  return text ? std::strtoull(text, nullptr, 0) : otherwise;
}

cu::Result guarded(const std::function<void()>& body) {
  try {
    require(initialised_by == getpid(), not_initialized, "this process has not called cuInit");
    std::lock_guard held(lock);
    body();
    return success;
  } catch (const Error& error) {
    return (last_error = error).code;
  }
}

int valid_device(int ordinal) {
  require(ordinal >= 0 && ordinal < devices(), invalid_device, "no such device");
  return ordinal;
}

cu::Context context_of(int device) { return reinterpret_cast<cu::Context>(&retained[device]); }

int device_of(cu::Context context) {
  for (int device = 0; device < device_count; ++device)
    if (context == context_of(device) && retained[device]) return device;
  throw Error{invalid_context, "no such context"};
}

int current_device() {
  require(!context_stack.empty(), invalid_context, "this thread has no current context");
  return context_stack.back();
}

extern "C" {

cu::Result cuDriverGetVersion(int* version) {
  if (!version) return invalid_value;
  *version = driver_version();
  return success;
}

cu::Result cuInit(unsigned flags) {
  if (flags) return invalid_value;
  if (!devices()) return no_device;
  pid_t nobody = 0;
  bool is_first = initialised_by.compare_exchange_strong(nobody, getpid());
  return guarded([&] {
    if (!is_first) return;
    chance.seed(setting("SEED", 0));
    memory::limit = setting("MEMORY", memory::limit);
  });
}

cu::Result cuGetErrorName(cu::Result code, const char** name) {
  *name = name_of(code);
  return *name ? success : invalid_value;
}

// Unlike the real driver, it gives the particular reason.
cu::Result cuGetErrorString(cu::Result code, const char** text) {
  *text = code == last_error.code ? last_error.reason.c_str() : name_of(code);
  return *text ? success : invalid_value;
}

cu::Result cuDeviceGetCount(int* count) {
  return guarded([&] { out(count) = devices(); });
}

cu::Result cuDeviceGet(cu::Device* device, int ordinal) {
  return guarded([&] { out(device) = valid_device(ordinal); });
}

cu::Result cuDeviceGetName(char* name, int size, cu::Device device) {
  return guarded([&] { std::snprintf(&out(name), size, "Stand-in GPU %d", valid_device(device)); });
}

cu::Result cuDeviceGetAttribute(int* value, int attribute, cu::Device device) {
  return guarded([&] { out(value) = attribute_of(valid_device(device), attribute); });
}

cu::Result cuDeviceTotalMem_v2(size_t* bytes, cu::Device device) {
  return guarded([&] { valid_device(device), out(bytes) = memory::limit; });
}

cu::Result cuDevicePrimaryCtxRetain(cu::Context* context, cu::Device device) {
  return guarded([&] {
    retained[valid_device(device)] = true;
    out(context) = context_of(device);
  });
}

cu::Result cuCtxPushCurrent_v2(cu::Context context) {
  return guarded([&] { context_stack.push_back(device_of(context)); });
}

cu::Result cuCtxPopCurrent_v2(cu::Context* context) {
  return guarded([&] {
    cu::Context popped = context_of(current_device());
    context_stack.pop_back();
    if (context) *context = popped;
  });
}

cu::Result cuCtxGetCurrent(cu::Context* context) {
  return guarded(
      [&] { out(context) = context_stack.empty() ? nullptr : context_of(current_device()); });
}

cu::Result cuCtxGetDevice(cu::Device* device) {
  return guarded([&] { out(device) = current_device(); });
}

cu::Result cuCtxSynchronize() {
  return guarded([&] {
    int device = current_device();
    refuse_while_capturing(device, "a stream of this context is capturing");
    finish_device(device);
    require_health(device);
  });
}

void standin_seed(uint64_t seed) {
  guarded([&] { chance.seed(seed); });
}

void standin_hasten(bool is_on) {
  guarded([&] { is_hasty = is_on; });
}

uint64_t standin_loads() { return counts.loads; }
uint64_t standin_waits() { return counts.waits; }
uint64_t standin_memory_in_use(int device) { return memory::used(device); }

// Frames that are reserved already come on top. Returns the old limit.
uint64_t standin_limit_memory(uint64_t bytes) {
  uint64_t frames = memory::reserved(0);
  return std::exchange(memory::limit, bytes + frames) - frames;
}

uint64_t standin_thread_instructions() { return thread_instructions; }

// Finishes all work and mends broken contexts. Returns what had broken one, or null.
const char* standin_recover() {
  cu::Result code = guarded([&] {
    std::optional<Error> found;
    for (int device = 0; device < device_count; ++device) finish_device(device);
    for (auto& fault : faults)
      if (fault) found = std::exchange(fault, std::nullopt);
    if (found) throw *found;
  });
  return code == success || code == not_initialized ? nullptr : last_error.reason.c_str();
}

}  // extern "C"
}  // namespace standin
