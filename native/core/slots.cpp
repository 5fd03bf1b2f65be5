// The launch is cut into consecutive parts and a tail, and runs in two rounds:
//
//   | run by the caller ->          <- counted by helpers | tail |
//
// First the caller runs parts from the front on the real counters, which needs no count, while
// helpers count parts from the back until they meet it. So nobody idles, and if no helper is free
// nothing is counted. A scan then gives each counted part its starting values, and leaves the
// tail's in the real counters. In the second round all workers share those parts and the tail.
#include "core/slots.h"

#include <algorithm>

#include "core/counter_copies.h"
#include "core/job.h"
#include "core/shares.h"

namespace treadle {
namespace {

// The least work that repays bringing a worker in twice, and the least for one more part.
constexpr double kWorkerNs = 15'000;
constexpr double kPartNs = 5'000;
constexpr int kMostPartsPerWorker = 16;

// Clearing and scanning the copies may cost this fraction of the launch.
constexpr double kCopyBudget = 0.25;
constexpr double kCopyNsPerByte = 0.25;
constexpr double kMostCopyBytes = 32 << 20;

constexpr auto kRelaxed = std::memory_order_relaxed;

struct Layout {
  int workers = 0;
  int parts = 0;  // Without the tail.
};

int at_most(int limit, double value) { return static_cast<int>(std::min<double>(limit, value)); }

// Parts are many where their copies are cheap, since that evens out the workers' loads.
Layout choose_layout(const Job& job, size_t copy_bytes) {
  const double ns = expected_ns(job.step, job.threads);
  const double bytes = std::min(ns * kCopyBudget / kCopyNsPerByte, kMostCopyBytes);
  const double most_parts = std::min({bytes / std::max<size_t>(copy_bytes, 1) + 1, ns / kPartNs,
                                      static_cast<double>(job.threads / job.step.granule) - 1});
  const int workers = at_most(job.workers, std::min(ns / kWorkerNs, most_parts));
  if (workers < 2) return {};
  return {workers, workers * at_most(kMostPartsPerWorker, most_parts / workers)};
}

class CountedRun {
 public:
  // The first part is always the caller's, so part p has copy p - 1.
  CountedRun(Job& job, JobWorker& caller, const CounterCopies& copies, Layout layout)
      : job_(job),
        caller_(caller),
        copies_(copies),
        layout_(layout),
        unclaimed_(Range{1, static_cast<uint32_t>(layout.parts)}) {
    // A tail longer than a worker's share of the second round would keep the others waiting.
    const int64_t groups = job.threads / job.step.granule;
    front_groups_ = std::max<int64_t>(groups - groups / (layout.workers + 1), layout.parts);
  }

  double run() {
    const int first_counted = run_front_and_count_back();
    if (job_.report.failed()) return 0;
    if (count_failed_ || first_counted == layout_.parts) {
      run_timed(caller_, job_.args, first_thread(first_counted), job_.threads);
    } else {
      copies_.scan(first_counted - 1, layout_.parts - 1);
      run_rest(first_counted);
    }
    return static_cast<double>(busy_ns_);
  }

 private:
  int64_t first_thread(int part) const {
    const int64_t each = front_groups_ / layout_.parts, extra = front_groups_ % layout_.parts;
    return (each * part + std::min<int64_t>(part, extra)) * job_.step.granule;
  }

  // Returns a part, or -1 if none is left.
  int claim(bool from_front) {
    for (Range left = unclaimed_.load(kRelaxed); left.size() > 0;) {
      const Range rest{left.begin + from_front, left.end - !from_front};
      if (unclaimed_.compare_exchange_weak(left, rest, kRelaxed)) {
        return static_cast<int>(from_front ? left.begin : rest.end);
      }
    }
    return -1;
  }

  void run_timed(JobWorker& worker, const uint64_t* args, int64_t begin, int64_t end) {
    const int64_t start = now_ns();
    worker.run(args, begin, end);
    busy_ns_ += now_ns() - start;
  }

  void count(int part) {
    Worker worker{};
    worker.drain = worker.print = [](Worker*, int64_t) {};
    copies_.clear(part - 1);
    const std::vector<uint64_t> args = copies_.arguments(part - 1);
    const int64_t begin = first_thread(part), end = first_thread(part + 1);
    if (call_entry(job_.interruption, job_.step.slots->count, args.data(), begin, end, &worker)) {
      count_failed_ = true;
    }
  }

  // Returns the first part that has not run.
  int run_front_and_count_back() {
    const auto help = [&](int) {
      for (int part; !count_failed_ && !job_.report.failed() && (part = claim(false)) >= 0;) {
        count(part);
      }
    };
    Team team(help);
    int done = 0;
    do {
      team.recruit(layout_.workers);
      run_timed(caller_, job_.args, first_thread(done), first_thread(done + 1));
      ++done;
    } while (claim(true) >= 0);
    team.finish();
    return done;
  }

  // The caller starts with the tail, which is the longest. Helpers take parts from the back, in the
  // order that they counted them; the caller then takes them from the front.
  void run_rest(int first) {
    unclaimed_.store({static_cast<uint32_t>(first), static_cast<uint32_t>(layout_.parts)});
    const auto run_parts = [&](JobWorker& worker, bool from_front) {
      for (int part; (part = claim(from_front)) >= 0;) {
        const std::vector<uint64_t> args = copies_.arguments(part - 1);
        run_timed(worker, args.data(), first_thread(part), first_thread(part + 1));
      }
    };
    const auto help = [&](int slot) {
      JobWorker helper(job_, slot);
      run_parts(helper, false);
      helper.close_sinks();
    };
    Team team(help);
    team.recruit(std::min(layout_.workers, layout_.parts - first + 1));
    run_timed(caller_, job_.args, first_thread(layout_.parts), job_.threads);
    run_parts(caller_, true);
    team.finish();
  }

  Job& job_;
  JobWorker& caller_;
  const CounterCopies& copies_;
  const Layout layout_;
  int64_t front_groups_;  // SIMD groups before the tail.
  std::atomic<Range> unclaimed_;
  std::atomic<bool> count_failed_{false};
  std::atomic<int64_t> busy_ns_{0};
};

}  // namespace

double run_with_slots(Job& job, JobWorker& caller, FunctionRef<double()> run_in_order) {
  const int64_t blocks = job.threads / job.serial_block();
  if (blocks >= job.workers || expected_ns(job.step, job.threads) < 2 * kWorkerNs) {
    return run_in_order();
  }
  const Slots& slots = *job.step.slots;
  CounterCopies copies(slots.counters, job.args, job.words);
  const Layout layout = choose_layout(job, copies.bytes_each());
  if (!copies.are_possible() || layout.workers <= blocks) return run_in_order();

  const bool counts = slots.payoff.should_try(job.step.pace.ns_per_thread() / blocks) &&
                      copies.allocate(layout.parts - 1);
  const int64_t start = now_ns();
  const double busy_ns = counts ? CountedRun(job, caller, copies, layout).run() : run_in_order();
  if (!job.report.failed()) {
    slots.payoff.record(counts, static_cast<float>(now_ns() - start) / job.threads);
  }
  return busy_ns;
}

}  // namespace treadle
