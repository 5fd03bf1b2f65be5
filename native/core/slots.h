// Hands out slots in thread order on many workers.
//
// A step that reserves slots is right when it runs in order. Any part of it can also run early, on
// private counters that hold what the threads before it will leave. Those values come from a
// counting pass, a version of the kernel that does nothing but add to the counters.
#pragma once

#include <vector>

#include "core/function_ref.h"
#include "core/payoff.h"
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

struct Slots {
  Entry count;  // Adds to the counters what the step's entry would, and has no other effect.
  std::vector<Counter> counters;
  mutable Payoff payoff;
};

// Runs the job in counted parts where that pays, and otherwise calls `run_in_order`. Like that, it
// returns the time that all workers together spent in the step's entry.
double run_with_slots(Job& job, JobWorker& caller, FunctionRef<double()> run_in_order);

}  // namespace treadle
