// Streams and events, and memory that is freed only after the streams that may be using it.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "cuda/device.h"

namespace treadle::cuda {

struct Capture;

class Event {
 public:
  Event(Device& device, bool timing);
  Event(const Event&) = delete;
  ~Event();

  Device& device;
  cu::Event handle;
};

class Stream {
 public:
  Stream(Device& device, int priority, unsigned flags = 0);
  Stream(Device& device, cu::Stream foreign);
  Stream(const Stream&) = delete;
  ~Stream();

  // Where to enqueue work. Memory that exists now will outlast it.
  cu::Stream use();
  // The same, for another library, which may enqueue work at any time.
  cu::Stream share();
  bool is_capturing() const;

  Device& device;

  // While the body of a branch or loop is being captured, work goes to a stream of its own.
  std::atomic<cu::Stream> current;
  std::shared_ptr<Capture> capture;  // If it was begun on this stream.

 private:
  friend class Streams;

  const bool is_ours_;
  Event marker_;
  std::atomic<bool> is_shared_;
  std::atomic<uint64_t> last_use_{0};
};

// Begins a capture. The stream's earlier work still counts for `after_all_streams`.
void begin_stream_capture(Stream& stream);

// A stream that waits for all that the device's Streams have been given, outside captures.
cu::Stream after_all_streams(Device& device);

// Holds back another library's stream, or an event, until that same work is done. Needs a Scope.
void follow_all_streams(Device& device, cu::Stream stream);
void record_after_all_streams(Event& event);

bool is_any_capturing(Device& device);

// Waits for every library's work, unless a Stream is being captured. It breaks any capture that
// we cannot know of, so it is a last resort.
bool try_to_drain_context(Device& device);

// Frees the memory that was dropped during captures which have since ended.
void free_postponed();

class Memory {
 public:
  enum class Kind { device, pinned };

  // Takes over an allocation. Streams that were last used before this cannot hold it up.
  Memory(Device& device, Kind kind, cu::Address address);
  Memory(const Memory&) = delete;
  ~Memory();

  struct Block {
    Device* device;
    Kind kind;
    cu::Address address;
    uint64_t birth;
  };
  const Block block;
};

std::shared_ptr<Memory> allocate_pinned(Device& device, size_t bytes);

}  // namespace treadle::cuda
