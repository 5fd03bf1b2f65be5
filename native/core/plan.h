// A compiled launch, and the one runner that Python and XLA both hand it to.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/pace.h"
#include "core/slots.h"
#include "core/tails.h"
#include "core/worker.h"

namespace treadle {

// One pass of compiled code over all of a launch's threads.
struct Step {
  Entry entry;      // It may be null if there are `tails`, whose heads have one lane.
  int64_t granule;  // Chunks are multiples of this many threads where they can be.
  int serial_axes;  // This many trailing axes run in order on one worker.
  bool has_loops;   // Whether the time that a thread takes can depend on the arguments.
  std::vector<SinkSpec> sinks;
  std::optional<Slots> slots;  // Present if only its counters keep the serial axes in order.
  mutable Pace pace;
  // In a reordering, for each of the step's own axes: the launch's, or -1 if it is none of them.
  std::vector<int> axes = {};
  int rows = 1;  // It is fastest on chunks that are a multiple of this many whole rows.
  // If present, all axes run in order unless core/keys.h finds that they need not.
  Entry list_keys = nullptr;
  std::optional<Tails> tails = std::nullopt;  // Only if all axes are serial.
};

// The same launch as steps with extents of their own. core/reordering.h runs it.
struct Reordering {
  using Planner = void (*)(const uint64_t* args, int32_t workers, uint64_t* results);

  Planner planner;
  int facts;  // How many words the planner gives the steps.
  std::vector<Step> steps;
  std::vector<int> fillable;  // The first argument word of each array that the steps may fill.
};

// A check or a print in a kernel. In `text`, {0} stands for a value and {thread} for the thread.
struct Site {
  std::string exception;  // The name of a Python builtin class; empty for a print.
  std::string text;
  std::string formats;  // A letter for each value: i, u, f (a double's bits) or b.
};

struct Graph;

struct Plan {
  std::string name;
  int rank;  // Batch axes included.
  int batch_axes;
  std::vector<Step> steps;
  std::vector<Site> sites;
  std::shared_ptr<void> code;  // Keeps the steps' entries loaded.
  std::vector<int> first_thread;  // Its coordinates on the last axes, for messages.
  bool for_gpu = false;           // Then it is a cuda::Plan, and `run_plan` is not for it.
  // For a whole trace under XLA, which has no steps or axes: this runs on the call's words.
  std::shared_ptr<const Graph> graph = nullptr;
  std::optional<Reordering> reordering = std::nullopt;
};

// For each of a reordering's fillable arrays, its bytes if they are still to be zeroed, or else 0.
constexpr size_t kMostFillable = 32;
using Unset = std::array<size_t, kMostFillable>;

// One thread of a launch, as messages name it.
struct Thread {
  int64_t rank, batch_axes;
  int64_t coordinates[kMaxRank];
};

struct Failure {
  std::string exception;  // The name of a Python builtin class.
  std::string message;
  Thread thread = {};  // The one that the message names at `thread_position`, or else of rank 0.
  size_t thread_position = 0;
};

// `args` holds `words` words: the launch's `rank` extents, then the parameters. Needs no lock, and
// may be called from any number of threads. Of several failed checks, returns the lowest chunk's.
// The failure is empty if this thread's Interruption stopped the launch.
std::optional<Failure> run_plan(const Plan& plan, const uint64_t* args, size_t words,
                                const Unset* unset = nullptr) noexcept;

// The same, for a caller that is inside `on_ready_thread`.
std::optional<Failure> run_steps(const Plan& plan, const uint64_t* args, size_t words,
                                 const Unset* unset = nullptr) noexcept;

// Whether the launch is sure to end within a few microseconds.
bool is_brief(const Plan& plan, const uint64_t* args) noexcept;

// A table of plans by content hash. The first plan given for a key stays until the process ends.
void register_plan(std::string_view key, std::shared_ptr<const Plan> plan);

// Null if there is none. Takes no lock and allocates nothing.
const Plan* find_plan(std::string_view key) noexcept;

}  // namespace treadle
