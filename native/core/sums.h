// Applies the records that kernels append to sinks, so that every cell ends up with its starting
// value combined with all its records, whatever the order, the chunks and the number of workers.
#pragma once

#include <cstdint>
#include <vector>

#include "core/worker.h"

namespace treadle {

// Why no sink can have this form, or null if one can.
const char* sink_spec_error(const SinkSpec& spec);

// The sums of one step of one launch. Nothing here throws: running out of memory is remembered,
// and `failed` reports it. Destroying the object early, after a failed check, discards the records.
//
//   Sums sums(specs, args, threads, workers);
//   on each worker w:  sums.open(w), run chunks that call sums.drain(w, sink), sums.close(w)
//   once all have closed:  parts = sums.prepare_merge()
//   on any `parts` threads, or fewer:  sums.merge()
//
// All calls need the default floating-point mode.
class Sums {
 public:
  // `specs` and `args` must outlive the object. Workers are numbered from 0 to `workers` - 1, and
  // cost nothing unless they open.
  Sums(const std::vector<SinkSpec>& specs, const uint64_t* args, int64_t threads,
       int workers) noexcept;
  ~Sums();
  Sums(const Sums&) = delete;
  Sums& operator=(const Sums&) = delete;

  // The worker's sinks, or null if memory ran out. A worker may open again after closing.
  Sink* open(int worker) noexcept;
  // Empties one of the worker's sinks.
  void drain(int worker, int64_t sink) noexcept;
  // Drains all of the worker's sinks, and settles its ordered sums.
  void close(int worker) noexcept;

  // How many threads the merge can keep busy: 1 for a small one, 0 if nothing is left to do.
  int prepare_merge() noexcept;
  // Writes cells until none are left. Several threads may call it at once, and share the work.
  void merge() noexcept;

  // Whether memory ran out, leaving the cells unspecified. Cheap, and safe on any thread.
  bool failed() const noexcept;

 private:
  friend void release_scratch();

  struct State;
  State* state_;
};

// Scratch memory of all launches in the process, in bytes.
struct ScratchBytes {
  int64_t held;  // Now, including what is kept for the next launch.
  int64_t peak;  // The most held since the last `release_scratch`.
};
ScratchBytes scratch_bytes();

// Frees the scratch that no running launch uses, and restarts the peak.
void release_scratch();

// Caps the scratch held; a launch that needs more fails as out of memory. Negative: no cap.
void set_scratch_limit(int64_t bytes);

}  // namespace treadle
