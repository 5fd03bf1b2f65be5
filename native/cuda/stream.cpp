#include "cuda/stream.h"

#include <algorithm>
#include <map>
#include <vector>

namespace treadle::cuda {
namespace {

// Counts allocations. It tells which streams have been used since a block was allocated.
std::atomic<uint64_t> allocations{0};

cu::Stream create_stream(Device& device, int priority, unsigned flags) {
  const Scope scope(device);
  cu::Stream stream;
  TREADLE_CU(cuStreamCreateWithPriority, &stream, flags, priority);
  return stream;
}

}  // namespace

// All Streams, of every device, under one lock for as long as this object lasts.
class Streams {
 public:
  Streams() : state_((driver(), shared())), lock_(state_.mutex) {}

  void add(Stream& stream) { state_.all.push_back(&stream); }
  void remove(Stream& stream) {
    state_.all.erase(std::find(state_.all.begin(), state_.all.end(), &stream));
  }

  // The device's sweeper stands in for the work that the stream has now.
  void hand_over(Stream& stream) {
    if (stream.is_capturing()) return;
    Stream& heir = sweeper(stream.device);
    make_wait(heir, stream);
    heir.use();
  }

  cu::Stream after_all(Device& device) {
    Stream& last = sweeper(device);
    for (Stream* stream : state_.all) {
      if (&stream->device == &device && !stream->is_capturing()) make_wait(last, *stream);
    }
    return last.current;
  }

  bool is_any_capturing(Device& device) const {
    return std::any_of(state_.all.begin(), state_.all.end(), [&](const Stream* stream) {
      return &stream->device == &device && stream->is_capturing();
    });
  }

  void free(const Memory::Block& block) {
    // Freeing pinned memory waits for whole devices, which would break any capture.
    const bool is_pinned = block.kind == Memory::Kind::pinned;
    std::vector<Stream*> users;
    for (Stream* stream : state_.all) {
      if (!is_pinned && !stream->is_shared_ && stream->last_use_ < block.birth) continue;
      if (stream->is_capturing()) return state_.postponed.push_back(block);
      users.push_back(stream);
    }
    const bool has_one_user = users.size() == 1 && &users[0]->device == block.device;
    Stream& last = has_one_user ? *users[0] : sweeper(*block.device);
    for (Stream* user : users) make_wait(last, *user);
    const Scope scope(*block.device);
    if (!is_pinned) return TREADLE_CU(cuMemFreeAsync, block.address, last.current);
    TREADLE_CU(cuStreamSynchronize, last.current);
    TREADLE_CU(cuMemFreeHost, reinterpret_cast<void*>(block.address));
  }

  void free_postponed() {
    std::vector<Memory::Block> blocks;
    blocks.swap(state_.postponed);
    for (const Memory::Block& block : blocks) free(block);
  }

 private:
  struct State {
    std::recursive_mutex mutex;  // A sweeper is made, and so added, under the lock.
    std::vector<Stream*> all;
    std::map<Device*, Stream*> sweepers;
    std::vector<Memory::Block> postponed;
  };

  static State& shared() {
    static State& state = *new State;
    return state;
  }

  // A stream that waits for others, so that they need not wait for each other.
  Stream& sweeper(Device& device) {
    Stream*& stream = state_.sweepers[&device];
    if (!stream) stream = new Stream(device, 0, cu::kNonBlocking);
    return *stream;
  }

  static void make_wait(Stream& waiter, Stream& awaited) {
    if (&waiter == &awaited) return;
    const Scope recording(awaited.device);
    TREADLE_CU(cuEventRecord, awaited.marker_.handle, awaited.current);
    const Scope waiting(waiter.device);
    TREADLE_CU(cuStreamWaitEvent, waiter.current, awaited.marker_.handle, 0);
  }

  State& state_;
  const std::lock_guard<std::recursive_mutex> lock_;
};

Event::Event(Device& device, bool timing) : device(device) {
  const Scope scope(device);
  TREADLE_CU(cuEventCreate, &handle, timing ? 0 : cu::kNoTiming);
}

Event::~Event() {
  ignoring_errors([&] {
    const Scope scope(device);
    TREADLE_CU(cuEventDestroy_v2, handle);
  });
}

Stream::Stream(Device& device, int priority, unsigned flags)
    : device(device), is_ours_(true), marker_(device, false), is_shared_(false) {
  current = create_stream(device, priority, flags);
  Streams().add(*this);
}

Stream::Stream(Device& device, cu::Stream foreign)
    : device(device), current(foreign), is_ours_(false), marker_(device, false), is_shared_(true) {
  const Scope scope(device);  // A default stream is that of the current context.
  if (const Device& owner = Device::of(foreign); &owner != &device) {
    throw Error("the stream belongs to cuda:" + std::to_string(owner.ordinal) + ", not cuda:" +
                    std::to_string(device.ordinal),
                "ValueError");
  }
  Streams().add(*this);
}

Stream::~Stream() {
  ignoring_errors([&] {
    Streams streams;
    streams.remove(*this);
    const Scope scope(device);
    cu::Graph abandoned = nullptr;
    if (capture && driver().cuStreamEndCapture(current, &abandoned) == 0) {
      TREADLE_CU(cuGraphDestroy, abandoned);
    }
    streams.hand_over(*this);
    if (is_ours_) TREADLE_CU(cuStreamDestroy_v2, current);
  });
}

cu::Stream Stream::use() {
  const uint64_t now = allocations;
  for (uint64_t last = last_use_; last < now && !last_use_.compare_exchange_weak(last, now);) {
  }
  return current;
}

cu::Stream Stream::share() {
  is_shared_ = true;
  return current;
}

bool Stream::is_capturing() const {
  const Scope scope(device);
  return capture_id(current).has_value();
}

void begin_stream_capture(Stream& stream) {
  Streams streams;
  streams.hand_over(stream);
  // In a stricter mode, what other libraries and threads do meanwhile would break the capture.
  TREADLE_CU(cuStreamBeginCapture_v2, stream.use(), cu::kRelaxedCapture);
}

cu::Stream after_all_streams(Device& device) { return Streams().after_all(device); }

void record_after_all_streams(Event& event) {
  TREADLE_CU(cuEventRecord, event.handle, after_all_streams(event.device));
}

void follow_all_streams(Device& device, cu::Stream stream) {
  Event done(device, false);
  record_after_all_streams(done);
  TREADLE_CU(cuStreamWaitEvent, stream, done.handle, 0);
}

bool is_any_capturing(Device& device) { return Streams().is_any_capturing(device); }

bool try_to_drain_context(Device& device) {
  const Scope scope(device);
  if (is_any_capturing(device)) return false;
  check(driver().cuCtxSynchronize(), "cuCtxSynchronize");
  return true;
}

void free_postponed() { Streams().free_postponed(); }

Memory::Memory(Device& device, Kind kind, cu::Address address)
    : block{&device, kind, address, ++allocations} {}

Memory::~Memory() {
  if (block.address) ignoring_errors([&] { Streams().free(block); });
}

std::shared_ptr<Memory> allocate_pinned(Device& device, size_t bytes) {
  const Scope scope(device);
  void* host = nullptr;
  if (bytes > 0) TREADLE_CU(cuMemHostAlloc, &host, bytes, cu::kPortable);
  return std::make_shared<Memory>(device, Memory::Kind::pinned, address_of(host));
}

}  // namespace treadle::cuda
