// A GPU, used through its primary context, which JAX and PyTorch use too.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cuda/loader.h"

namespace treadle::cuda {

// A value that is made at its first use. If that throws, the next use tries again.
template <class Value>
class Lazy {
 public:
  template <class Make>
  const Value& get(Make make) {
    if (!peek()) {
      const std::lock_guard lock(mutex_);
      if (!peek()) {
        value_ = make();
        is_made_ = true;
      }
    }
    return value_;
  }

  const Value* peek() const { return is_made_ ? &value_ : nullptr; }

 private:
  std::mutex mutex_;
  std::atomic<bool> is_made_{false};
  Value value_{};
};

// Devices last until the process ends. Methods that enqueue or allocate need a Scope.
class Device {
 public:
  static int count();
  static Device& at(int ordinal);
  // Not for a default stream. One that is being captured must be the current context's.
  static Device& of(cu::Stream stream);

  int attribute(int which) const;
  int arch() const { return 10 * attribute(cu::kMajor) + attribute(cu::kMinor); }
  std::string name() const;
  size_t total_memory() const;
  cu::Context context();

  cu::Address allocate(size_t bytes, cu::Stream stream);
  // Usable on any stream at once, and legal while streams are being captured.
  cu::Address allocate_now(size_t bytes, bool zeroed = false);
  // A stream that waits for no other, and so is soon idle.
  cu::Stream errands();

  cu::Address handle_table();
  // Modules are never unloaded, as a graph of any library may name their functions.
  cu::Module load(const std::string& ptx, const std::string& what);

  const int ordinal;

  Lazy<cu::Address> status;  // See status.h.
  std::mutex status_mutex;   // Held to enqueue work that writes the status, and to reset it.
  Lazy<cu::Function> set_condition;
  std::vector<void*> spare_mailboxes;  // See mailbox.h.
  std::mutex mailbox_mutex;

 private:
  explicit Device(int ordinal);

  cu::Device id_;
  Lazy<cu::Context> context_;
  Lazy<cu::Pool> pool_;
  Lazy<cu::Stream> errands_;
  Lazy<cu::Address> handle_table_;
};

// Makes a context current for a while, and lets this thread allocate and load code even though some
// capture is under way. Both are put back as they were.
class Scope {
 public:
  explicit Scope(Device& device) : Scope(device.context()) {}
  explicit Scope(cu::Context context);
  Scope(const Scope&) = delete;
  ~Scope();

 private:
  const cu::Driver& api_;
  int capture_mode_ = cu::kRelaxedCapture;
};

// The identity of the capture that the stream is part of. A default stream needs a Scope.
std::optional<uint64_t> capture_id(cu::Stream stream);

inline cu::Address address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Either side may be in host memory. The driver is done with a pageable source on return.
void copy(cu::Address target, cu::Address source, size_t bytes, cu::Stream stream);
void fill(cu::Address target, unsigned char byte, size_t bytes, cu::Stream stream);

// Memory from the pool, for work that is enqueued on one stream while this object lasts.
class Temporary {
 public:
  Temporary(Device& device, size_t bytes, cu::Stream stream)
      : address(device.allocate(bytes, stream)), stream_(stream) {}
  Temporary(const Temporary&) = delete;
  ~Temporary() {
    if (address) ignoring_errors([&] { TREADLE_CU(cuMemFreeAsync, address, stream_); });
  }

  const cu::Address address;

 private:
  const cu::Stream stream_;
};

}  // namespace treadle::cuda
