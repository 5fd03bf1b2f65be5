// One step of one launch while it runs, whichever way it is divided among threads.
#pragma once

#include <new>
#include <optional>
#include <string>
#include <utility>

#include "core/interruption.h"
#include "core/plan.h"
#include "core/pool.h"
#include "core/report.h"
#include "core/sums.h"

namespace treadle {

inline int64_t divide_up(int64_t dividend, int64_t divisor) {
  return (dividend - 1) / divisor + 1;
}

// The product of the extents, or -1 if it does not fit.
inline int64_t count_threads(const uint64_t* extents, int rank) {
  int64_t total = 1;
  bool overflowed = false;
  for (int axis = 0; axis < rank; ++axis) {
    if (extents[axis] == 0) return 0;
    overflowed |= __builtin_mul_overflow(total, extents[axis], &total);
  }
  return overflowed ? -1 : total;
}

// A part-filled SIMD group takes as long as a full one.
inline double padded(const Step& step, int64_t threads) {
  return static_cast<double>(divide_up(threads, step.granule)) * step.granule;
}

inline double expected_ns(const Step& step, int64_t threads) {
  return step.pace.ns_per_thread() * padded(step, threads);
}

// What the workers of one step have in common.
struct Job {
  Job(const Plan& plan, const Step& step, const uint64_t* args, size_t words, int64_t threads)
      : plan(plan), step(step), args(args), words(words), threads(threads), workers(num_threads()) {
    if (!step.sinks.empty()) sums.emplace(step.sinks, args, threads, workers);
  }

  int rank() const { return step.axes.empty() ? plan.rank : static_cast<int>(step.axes.size()); }

  // The threads in each stretch that has to run in order.
  int64_t serial_block() const {
    return count_threads(args + plan.rank - serial_axes, serial_axes);
  }

  const Plan& plan;
  const Step& step;
  const uint64_t* const args;
  const size_t words;  // In `args`.
  const int64_t threads;
  const int workers;
  int serial_axes = step.serial_axes;
  Interruption* const interruption = Interruption::current();
  std::optional<Sums> sums;
  Report report;
};

// One operating-system thread's part in a job.
class JobWorker : Worker {
 public:
  JobWorker(Job& job, int slot) : job_(job), slot_(slot) {
    sinks = nullptr;
    drain = drain_sink;
    print = print_site;
    defer = nullptr;
  }

  int slot() const { return slot_; }

  void run(int64_t begin, int64_t end) { run(job_.args, begin, end); }

  void run(const uint64_t* args, int64_t begin, int64_t end) {
    if (call(job_.step.entry, args, begin, end, begin)) fail(*this, begin);
  }

  // Returns whether a check has failed. Prints are reported as those of `chunk`.
  bool call(Entry entry, const uint64_t* args, int64_t begin, int64_t end, int64_t chunk) {
    if (job_.report.failed_before(chunk) || !open_sinks()) return false;
    const bool failed = call_entry(job_.interruption, entry, args, begin, end, this) != 0;
    if (prints_lost_) throw std::bad_alloc();
    if (!prints_.empty()) job_.report.add_prints(chunk, std::exchange(prints_, {}));
    return failed;
  }

  const Worker& state() const { return *this; }

  void fail(const Worker& culprit, int64_t chunk) {
    const Site& site = job_.plan.sites[culprit.site];
    job_.report.add_failure(chunk, failure_at(site, culprit.values, thread_of(culprit)));
  }

  void close_sinks() {
    if (sinks) job_.sums->close(slot_);
  }

 private:
  // Returns false once the sums have run out of memory.
  bool open_sinks() {
    if (!job_.sums) return true;
    if (!sinks) sinks = job_.sums->open(slot_);
    return sinks && !job_.sums->failed();
  }

  Thread thread_of(const Worker& worker) const {
    return locate_thread(job_.plan, job_.args, worker.thread, job_.step.axes);
  }

  void append(std::string& out, const Worker& from, int64_t index) const {
    append_site(out, job_.plan.sites[index], from.values,
                [&] { return describe(thread_of(from)); });
  }

  static void drain_sink(Worker* worker, int64_t sink) noexcept {
    auto& self = *static_cast<JobWorker*>(worker);
    Excursion* const excursion = leave_compiled_code();
    self.job_.sums->drain(self.slot_, sink);
    return_to_compiled_code(excursion);
  }

  // An exception cannot unwind through compiled code.
  static void print_site(Worker* worker, int64_t index) noexcept {
    auto& self = *static_cast<JobWorker*>(worker);
    Excursion* const excursion = leave_compiled_code();
    try {
      if (!self.prints_lost_) self.append(self.prints_, self, index);
    } catch (const std::bad_alloc&) {
      self.prints_lost_ = true;
    }
    return_to_compiled_code(excursion);
  }

  Job& job_;
  const int slot_;
  std::string prints_;
  bool prints_lost_ = false;
};

}  // namespace treadle
