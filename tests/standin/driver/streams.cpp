// Streams and events.
#include <algorithm>

#include "driver/work.h"

namespace standin {
namespace {

struct Event {
  int device;
  bool timed;
  std::shared_ptr<Task> task = nullptr;
  std::shared_ptr<Capture> capture = nullptr;
  std::vector<cu::Node> frontier = {};
};

Registry<cu::Event, Event> events;

// For the host to ask about, which it may not do during a capture.
Stream& watched(cu::Stream handle) {
  Stream& stream = stream_in_use(handle);
  if (stream.capture) stream.capture->invalidate(capture_unsupported, "the stream is capturing");
  refuse_if_unsafe();
  if (stream.legacy && (!stream.last || stream.last->done)) submit(stream, nullptr);
  return stream;
}

Event& watched(cu::Event handle) {
  Event& event = *events[handle];
  require_health(event.device);
  if (event.capture) event.capture->invalidate(captured_event, "the event was captured");
  refuse_if_unsafe();
  return event;
}

void join(Stream& stream, const Event& event) {
  require(!event.capture->ended, invalid_value, "the event's capture has ended");
  if (stream.legacy)
    event.capture->invalidate(capture_implicit, "the legacy stream cannot capture");
  if (stream.capture && stream.capture != event.capture)
    stream.capture->invalidate(capture_merge, "the event belongs to another capture");
  stream.capture = event.capture;
  for (cu::Node node : event.frontier)
    if (!std::count(stream.frontier.begin(), stream.frontier.end(), node))
      stream.frontier.push_back(node);
}

}  // namespace

extern "C" {

cu::Result cuStreamCreateWithPriority(cu::Stream* stream, unsigned flags, int) {
  return guarded([&] {
    require(flags <= cu::kNonBlocking, invalid_value, "unknown flags");
    out(stream) = streams.add(std::make_shared<Stream>(Stream{current_device(), !flags}));
  });
}

cu::Result cuStreamDestroy_v2(cu::Stream stream) {
  return guarded([&] {
    if (auto& capture = streams[stream]->capture) capture->valid = false;
    streams.remove(stream);
  });
}

cu::Result cuStreamGetCtx(cu::Stream stream, cu::Context* context) {
  return guarded([&] {
    Stream& named = stream_named(stream);
    // Nothing promises that a capture allows this, and its twin, cuStreamGetDevice, is refused.
    if (named.capture) named.capture->invalidate(capture_unsupported, "the stream is capturing");
    out(context) = context_of(named.device);
  });
}

cu::Result cuStreamQuery(cu::Stream handle) {
  return guarded([&] {
    Stream& stream = watched(handle);
    require(poll(stream.last), not_ready, "the stream has work");
    require_health(stream.device);
  });
}

cu::Result cuStreamSynchronize(cu::Stream handle) {
  return guarded([&] {
    Stream& stream = watched(handle);
    if (stream.legacy) submit(stream, nullptr);
    finish(stream.last);
    require_health(stream.device);
  });
}

cu::Result cuStreamWaitEvent(cu::Stream handle, cu::Event awaited, unsigned flags) {
  return guarded([&] {
    require(!flags, invalid_value, "unknown flags");
    Stream& stream = stream_in_use(handle);
    Event& event = *events[awaited];
    if (event.capture) return join(stream, event);
    if (!event.task) return;
    if (stream.capture)
      stream.capture->invalidate(capture_isolation, "the event is from outside the capture");
    submit(stream, nullptr, event.task);
  });
}

cu::Result cuEventCreate(cu::Event* event, unsigned flags) {
  return guarded([&] {
    require(flags < 8, invalid_value, "unknown flags");
    out(event) =
        events.add(std::make_shared<Event>(Event{current_device(), !(flags & cu::kNoTiming)}));
  });
}

cu::Result cuEventDestroy_v2(cu::Event event) {
  return guarded([&] { events.remove(event); });
}

cu::Result cuEventRecord(cu::Event recorded, cu::Stream handle) {
  return guarded([&] {
    Stream& stream = stream_in_use(handle);
    Event& event = *events[recorded];
    require(event.device == stream.device, invalid_handle, "the event is another context's");
    if (!stream.capture) submit(stream, nullptr);
    event.task = stream.capture ? nullptr : stream.last;
    event.capture = stream.capture;
    event.frontier = stream.frontier;
  });
}

cu::Result cuEventQuery(cu::Event handle) {
  return guarded([&] {
    Event& event = watched(handle);
    require(poll(event.task), not_ready, "the event is not complete");
    require_health(event.device);
  });
}

cu::Result cuEventSynchronize(cu::Event handle) {
  return guarded([&] {
    Event& event = watched(handle);
    finish(event.task);
    require_health(event.device);
  });
}

cu::Result cuEventElapsedTime(float* milliseconds, cu::Event first, cu::Event second) {
  return guarded([&] {
    Event &start = watched(first), &end = watched(second);
    require(start.timed && end.timed, invalid_handle, "an event has no timing");
    require(start.task && end.task, invalid_handle, "an event was never recorded");
    require(start.device == end.device, invalid_handle, "the events are of different contexts");
    require(start.task->done && end.task->done, not_ready, "an event is not complete");
    out(milliseconds) = end.task->finished_at - start.task->finished_at;
  });
}

}  // extern "C"
}  // namespace standin
