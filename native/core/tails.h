// Runs most of an ordered step on many workers.
//
// The compiler splits each thread into a *head*, which writes nothing, and *tails*, which have all
// the effects. A head leaves a record of the values that each tail needs. Any worker may run heads,
// ahead of their turn, and the caller runs the tails in thread order.
#pragma once

#include "core/function_ref.h"
#include "core/payoff.h"
#include "core/worker.h"

namespace treadle {

struct Job;
class JobWorker;

struct Tails {
  Entry heads;
  int lanes;  // Of the heads.
  // A launch of one row, with a thread for each record. It takes the records as one more array.
  Entry entry;
  int width;  // The 32-bit words in a record. The first is the low half of its thread's number.
  mutable Payoff payoff;
};

// Calls `run_whole` instead if the step has an entry of its own, and that is faster. Like that, it
// returns the time that all workers together spent in compiled code.
double run_with_tails(Job& job, JobWorker& caller, FunctionRef<double()> run_whole);

}  // namespace treadle
