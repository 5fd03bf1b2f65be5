// Hands out slots in thread order on many workers.
//
// A step that reserves slots is right when it runs in order. Any part of it can also run early, on
// private counters that hold what the threads before it will leave. Those values come from a
// counting pass, a version of the kernel that does nothing but add to the counters.
#pragma once

#include <atomic>
#include <vector>

#include "core/function_ref.h"
#include "core/worker.h"

namespace treadle {

struct Job;
class JobWorker;

// An array of wrapping integers, whose descriptor starts at `args[word]`.
struct Counter {
  int word;
  int ndim;
  int element_size;
  int cell_size;  // 4 or 8.
};

// Whether counting has repaid its cost. It steers scheduling and never the answer, so concurrent
// launches may overwrite each other's measurements.
class Payoff {
 public:
  Payoff() = default;
  Payoff(const Payoff&) {}

  // Picks the faster way, and now and then the other, in case things have changed. Paces are in
  // nanoseconds of elapsed time for a thread; the guess serves until a launch has run in order.
  bool should_count(float guess_in_order);
  void record(bool counted, float pace);

 private:
  // The better of the last two, since one interruption can outweigh a launch. Zero if unknown.
  struct Timing {
    std::atomic<float> best{0}, latest{0};
  };

  Timing in_order_, counted_;
  std::atomic<int> launches_since_trial_{0};
};

struct Slots {
  Entry count;  // Adds to the counters what the step's entry would, and has no other effect.
  std::vector<Counter> counters;
  mutable Payoff payoff;
};

// Runs the job in counted parts where that pays, and otherwise calls `run_in_order`. Like that, it
// returns the time that all workers together spent in the step's entry.
double run_with_slots(Job& job, JobWorker& caller, FunctionRef<double()> run_in_order);

}  // namespace treadle
