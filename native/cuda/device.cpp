#include "cuda/device.h"

#include <vector>

namespace treadle::cuda {
namespace {

constexpr int kOldestArch = 75;
constexpr size_t kHandleTableBytes = size_t{256} << 16;  // As in treadle._ir.handle_table.
// The pool keeps up to this fraction of the GPU's memory for reuse, and leaves the rest to others.
constexpr size_t kKeptFraction = 16;

}  // namespace

Device::Device(int ordinal) : ordinal(ordinal) { TREADLE_CU(cuDeviceGet, &id_, ordinal); }

int Device::count() {
  int count;
  TREADLE_CU(cuDeviceGetCount, &count);
  return count;
}

Device& Device::at(int ordinal) {
  static const auto& all = *[] {
    std::vector<Device*> devices;
    for (int next = 0; next < count(); ++next) devices.push_back(new Device(next));
    return new auto(devices);
  }();
  if (ordinal < 0 || static_cast<size_t>(ordinal) >= all.size()) {
    throw Error("there is no device cuda:" + std::to_string(ordinal) + "; the number of GPUs is " +
                    std::to_string(all.size()),
                "ValueError");
  }
  return *all[ordinal];
}

Device& Device::of(cu::Stream stream) {
  cu::Context context;
  // Nothing promises that a capture survives a question about its stream's context.
  if (capture_id(stream)) {
    TREADLE_CU(cuCtxGetCurrent, &context);
  } else {
    TREADLE_CU(cuStreamGetCtx, stream, &context);
  }
  const Scope scope(context);
  cu::Device id;
  TREADLE_CU(cuCtxGetDevice, &id);
  int ordinal = 0;
  while (at(ordinal).id_ != id) ++ordinal;
  if (at(ordinal).context() != context) {
    throw Error("the stream belongs to a context of its own; create it in the primary context",
                "ValueError");
  }
  return at(ordinal);
}

int Device::attribute(int which) const {
  int value;
  TREADLE_CU(cuDeviceGetAttribute, &value, which, id_);
  return value;
}

std::string Device::name() const {
  char text[256] = {};
  TREADLE_CU(cuDeviceGetName, text, sizeof text - 1, id_);
  return text;
}

size_t Device::total_memory() const {
  size_t bytes;
  TREADLE_CU(cuDeviceTotalMem_v2, &bytes, id_);
  return bytes;
}

cu::Context Device::context() {
  driver();
  return context_.get([&] {
    const std::string subject = "cuda:" + std::to_string(ordinal) + " (" + name() + ")";
    if (arch() < kOldestArch) {
      throw Error(subject + " is sm_" + std::to_string(arch()) +
                  ", and Treadle needs sm_75 or later; use another device");
    }
    if (!attribute(cu::kHasPools)) {
      throw Error(subject + " has no stream-ordered allocator; use another device");
    }
    cu::Context context;
    TREADLE_CU(cuDevicePrimaryCtxRetain, &context, id_);
    return context;
  });
}

cu::Address Device::allocate(size_t bytes, cu::Stream stream) {
  if (bytes == 0) return 0;
  // A pool of our own, so that its setting changes nothing for other libraries.
  const cu::Pool pool = pool_.get([&] {
    const cu::PoolProperties properties{cu::kPinnedAllocation, 0, cu::kOnDevice, ordinal, {}};
    cu::Pool made;
    TREADLE_CU(cuMemPoolCreate, &made, &properties);
    uint64_t kept = total_memory() / kKeptFraction;
    TREADLE_CU(cuMemPoolSetAttribute, made, cu::kReleaseThreshold, &kept);
    return made;
  });
  cu::Address address = 0;
  const cu::Result result = driver().cuMemAllocFromPoolAsync(&address, bytes, pool, stream);
  if (result == cu::kOutOfMemory || (result != 0 && bytes > total_memory())) {
    throw Error("cuda:" + std::to_string(ordinal) + " is out of memory: it has no room for " +
                    std::to_string(bytes) + " more bytes",
                "MemoryError");
  }
  check(result, "cuMemAllocFromPoolAsync");
  return address;
}

cu::Address Device::allocate_now(size_t bytes, bool zeroed) {
  const cu::Address address = allocate(bytes, errands());
  if (zeroed) fill(address, 0, bytes, errands());
  TREADLE_CU(cuStreamSynchronize, errands());
  return address;
}

cu::Stream Device::errands() {
  return errands_.get([] {
    cu::Stream stream;
    TREADLE_CU(cuStreamCreateWithPriority, &stream, cu::kNonBlocking, 0);
    return stream;
  });
}

cu::Address Device::handle_table() {
  return handle_table_.get([&] { return allocate_now(kHandleTableBytes, true); });
}

cu::Module Device::load(const std::string& ptx, const std::string& what) {
  char log[4096] = {};
  int options[] = {cu::kErrorLog, cu::kErrorLogBytes};
  void* values[] = {log, reinterpret_cast<void*>(sizeof log - 1)};
  cu::Module module;
  try {
    TREADLE_CU(cuModuleLoadDataEx, &module, ptx.c_str(), 2, options, values);
  } catch (const Error& error) {
    throw Error("the driver could not load " + what + ": " + error.what() + "\n" + log,
                error.exception);
  }
  return module;
}

Scope::Scope(cu::Context context) : api_(driver()) {
  TREADLE_CU(cuCtxPushCurrent_v2, context);
  if (const cu::Result result = api_.cuThreadExchangeStreamCaptureMode(&capture_mode_)) {
    api_.cuCtxPopCurrent_v2(&context);
    check(result, "cuThreadExchangeStreamCaptureMode");
  }
}

Scope::~Scope() {
  cu::Context ours;
  api_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
  api_.cuCtxPopCurrent_v2(&ours);
}

std::optional<uint64_t> capture_id(cu::Stream stream) {
  int status;
  uint64_t id = 0;
  const cu::Result result =
      driver().cuStreamGetCaptureInfo_v2(stream, &status, &id, nullptr, nullptr, nullptr);
  // The legacy default stream cannot be used while a stream that is ordered with it is captured.
  if (result == cu::kCaptureImplicit) return 0;
  check(result, "cuStreamGetCaptureInfo");
  return status == cu::kNotCapturing ? std::nullopt : std::optional(id);
}

void copy(cu::Address target, cu::Address source, size_t bytes, cu::Stream stream) {
  if (bytes > 0) TREADLE_CU(cuMemcpyAsync, target, source, bytes, stream);
}

void fill(cu::Address target, unsigned char byte, size_t bytes, cu::Stream stream) {
  if (bytes > 0) TREADLE_CU(cuMemsetD8Async, target, byte, bytes, stream);
}

}  // namespace treadle::cuda
