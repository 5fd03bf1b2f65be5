// Work waits, in a stream or in a graph, until something needs it. So whatever is not ordered
// before a synchronisation has not happened by then, and a missing wait shows. When the driver is
// *hasty*, work may also run as soon as its stream and its events allow.
#pragma once

#include <thread>
#include <vector>

#include "driver/api.h"
#include "ptx/program.h"

namespace standin {

using Action = std::function<void(Conditions*)>;

struct Task {
  int device;
  Action action;
  std::vector<std::shared_ptr<Task>> after;
  Moment moment = {};
  Clock clock = {};  // Itself and all that it follows, unless the host had seen that already.
  bool done = false;
  unsigned queries = 0;
  double finished_at = 0;  // In milliseconds.
};

struct Node {
  Action action;
  std::vector<cu::Node> after;
};

struct Graph {
  cu::Graph handle = nullptr;
  Graph* root = this;  // The graph whose conditional node, at whatever depth, has this body.
  std::map<cu::Node, Node> nodes;
  std::vector<cu::Graph> bodies;
  Conditions defaults;
  std::vector<uint64_t> unused_conditions;
  std::vector<std::shared_ptr<Allocation>> allocations;

  bool has_empty_body() const;
  bool is_body() const { return root != this; }
  cu::Node add(Action, std::vector<cu::Node> after);
};

struct Stream;

struct Capture {
  std::shared_ptr<Graph> graph;
  Stream* origin;
  int mode;
  std::thread::id thread;
  uint64_t id;
  bool valid = true, ended = false;

  [[noreturn]] void invalidate(Code code, const char* reason) {
    valid = false;
    throw Error{code, reason};
  }
};

struct Stream {
  int device;
  bool blocking = true;  // Ordered against the legacy default stream.
  bool legacy = false;
  std::shared_ptr<Task> last = nullptr;
  std::shared_ptr<Capture> capture = nullptr;
  std::vector<cu::Node> frontier = {};  // What the next captured node follows.
  Moment moment = {++last_handle, 0};   // Of its last work.
};

inline bool is_hasty = false;

inline Registry<cu::Stream, Stream> streams;

// Null and 1 stand for the current context's legacy stream, and 2 for the thread's own.
Stream& stream_named(cu::Stream);
// As `stream_named`, for giving it work or waiting for it.
Stream& stream_in_use(cu::Stream);

void submit(Stream&, Action, std::shared_ptr<Task> also_after = nullptr);
// For the host, which then knows that the work is done.
void finish(const std::shared_ptr<Task>&);
void finish_device(int device);
// Finishes the task once it has been asked a few times, so that a polling loop ends.
bool poll(const std::shared_ptr<Task>&);

void refuse_while_capturing(int device, const char* reason);
// For calls that only a relaxed capture tolerates.
void refuse_if_unsafe();

}  // namespace standin
