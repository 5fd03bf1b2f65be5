// Capturing a stream's work as a graph, and allocating whether or not that is going on.
//
// The body of a branch or loop may hold no allocation. So no graph of ours does: its memory is
// allocated during the capture, and lasts as long as the graph.
#pragma once

#include <memory>

#include "core/function_ref.h"
#include "cuda/status.h"
#include "cuda/stream.h"

namespace treadle::cuda {

class Graph {
 public:
  Graph(Device& device, cu::GraphExec executable, std::shared_ptr<Capture> capture)
      : device_(device), executable_(executable), capture_(std::move(capture)) {}
  Graph(const Graph&) = delete;
  ~Graph();

  void launch(Stream& stream) const;

 private:
  Device& device_;
  const cu::GraphExec executable_;
  const std::shared_ptr<Capture> capture_;
};

void begin_capture(Stream& stream);
std::unique_ptr<Graph> end_capture(Stream& stream);

// Gives work to the stream. A null one does nothing.
using Body = const FunctionRef<void()>*;

void capture_if(Stream& stream, Flag flag, Body on_true, Body on_false);
void capture_while(Stream& stream, Flag flag, FunctionRef<void()> body);

std::shared_ptr<Memory> allocate(Stream& stream, size_t bytes);

// Scratch for the stream's next launch, or 0 unless we are capturing it. Needs a Scope.
cu::Address captured_scratch(Stream& stream, size_t bytes);

}  // namespace treadle::cuda
