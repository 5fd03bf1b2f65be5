// A *run* is the work of one call from XLA, on XLA's stream: a launch, or a trace's graph.
//
// Its launches share one status. So it waits only to read the flag of a branch or a loop.
#pragma once

#include "core/graph.h"
#include "cuda/plan.h"

namespace treadle::cuda {

// What a run must be given.
struct Needs {
  size_t status = 0;     // Bytes, and so 0 if nothing can fail or print.
  size_t workspace = 0;  // Bytes.
  bool handles = false;  // Whether it looks in the table of ids.
  bool enqueues = false;
};

Needs needs_of(const Plan& plan, const uint64_t* args, size_t count);
Needs needs_of(const treadle::Graph& graph);

// Does now what may wait for the whole device, and what no capture should see. Needs a Scope.
void prepare_run(const treadle::Plan& plan, Device& device);

struct Run {
  const treadle::Plan& plan;
  const uint64_t* words;
  size_t count;
  Device& device;
  cu::Stream stream;
  Workspace workspace;
};

// Leaves failures and prints in `status`, but for those that it meets at a flag. Needs a Scope.
std::optional<Failure> enqueue(const Run& run, cu::Address status);

// With a status of its own, for which it waits if anything can fail or print. Needs a Scope.
std::optional<Failure> complete(const Run& run);

}  // namespace treadle::cuda
