// Runs each step of a plan on as many threads as its measured pace makes worthwhile.
#include "core/plan.h"

#include <algorithm>
#include <new>
#include <numeric>

#include "core/job.h"
#include "core/keys.h"
#include "core/profile.h"
#include "core/ready_thread.h"
#include "core/reordering.h"
#include "core/shares.h"

namespace treadle {
namespace {

// A step without loops that should take less than this is not worth a look at the clock.
constexpr double kBriefNs = 1'000;
// The least work that repays bringing in a thread.
constexpr double kShareNs = 4'000;
// Arguments can make a loop far longer than last time. So a step that looks small first runs this
// fraction of itself, and calls for help if that took longer than a cold start explains.
constexpr uint32_t kProbeFraction = 16;
constexpr double kSlowProbeNs = 50'000;
// SIMD groups this slow are split among threads that would otherwise have nothing to do.
constexpr double kSlowGroupNs = 200'000;
// Whole rows are dealt out only if each worker gets this many lots of them, to even out the work.
constexpr int64_t kLeastRowUnits = 4;
// A thread that takes less than this would not repay a look at its key.
constexpr double kKeyedNs = 20;

bool is_brief(const Step& step, int64_t threads) {
  return !step.has_loops && expected_ns(step, threads) < kBriefNs;
}

Failure out_of_memory(const Plan& plan) noexcept {
  try {
    return {"MemoryError", "kernel `" + plan.name + "` ran out of memory"};
  } catch (const std::bad_alloc&) {
    return {"MemoryError", "out of memory"};  // Short enough for a string to hold in place.
  }
}

// Cuts a job into units, the smallest pieces that go to different workers, and hands them out.
class Scheduler {
 public:
  explicit Scheduler(Job& job)
      : job_(job),
        expected_ns_(expected_ns(job.step, job.threads)),
        unit_(choose_unit()),
        units_(static_cast<uint32_t>(divide_up(job.threads, unit_))) {}

  // Returns the time that all workers together spent in the kernel.
  double run(JobWorker& caller) {
    const Range all{0, units_};
    if (job_.workers == 1 || units_ == 1) return run_timed(caller, all);
    if (expected_ns_ >= 2 * kShareNs) return run_shared(caller, all, expected_ns_);
    if (!job_.step.has_loops) return run_timed(caller, all);
    // With so few units a probe would be much of the job, and with no measurement it could be huge.
    if (units_ < kProbeFraction && !job_.step.pace.is_measured()) {
      return run_shared(caller, all, units_ * kShareNs);
    }
    const Range probe{0, std::max(1u, units_ / kProbeFraction)}, rest{probe.end, units_};
    const double probe_ns = run_timed(caller, probe);
    if (probe_ns < kSlowProbeNs) return probe_ns + run_timed(caller, rest);
    return probe_ns + run_shared(caller, rest, probe_ns / probe.size() * rest.size());
  }

 private:
  int64_t choose_unit() const {
    const Step& step = job_.step;
    if (step.rows > 1) {
      const int64_t rows = step.rows * static_cast<int64_t>(job_.args[job_.rank() - 1]);
      const int64_t units = job_.threads / rows;
      if (units >= kLeastRowUnits * job_.workers && units < INT32_MAX) return rows;
    }
    const int64_t block = job_.serial_block();
    const int64_t unit = block < step.granule ? std::lcm(block, step.granule) : block;
    const int64_t units = divide_up(job_.threads, unit);
    if (units < job_.workers && step.pace.is_measured() && expected_ns_ / units > kSlowGroupNs) {
      return divide_up(job_.threads / block, job_.workers) * block;
    }
    return units > INT32_MAX ? unit * divide_up(units, INT32_MAX) : unit;
  }

  int64_t first_thread(uint32_t unit) const { return unit < units_ ? unit * unit_ : job_.threads; }

  double run_timed(JobWorker& worker, Range range) const {
    const int64_t start = now_ns();
    worker.run(first_thread(range.begin), first_thread(range.end));
    return static_cast<double>(now_ns() - start);
  }

  double run_shared(JobWorker& caller, Range range, double range_ns) const {
    const int slots = static_cast<int>(std::min<int64_t>(job_.workers, range.size()));
    const auto slots_worth = [&](double ns) {
      return static_cast<int>(std::clamp<double>(ns / kShareNs, 1, slots));
    };
    const int sharers = slots_worth(range_ns);
    Shares shares(range, sharers, slots);
    std::atomic<int64_t> total_ns{0};

    const auto work = [&](JobWorker& worker, const auto& after_chunk) {
      double ns_per_unit = range_ns / range.size(), busy_ns = 0;
      for (Range chunk; (chunk = shares.claim(worker.slot(), ns_per_unit)).size() > 0;) {
        const double ns = run_timed(worker, chunk);
        // Chunks shrink at once where the work gets heavier, and grow only by doubling.
        ns_per_unit = std::max((ns + 1) / chunk.size(), ns_per_unit / 2);
        after_chunk(busy_ns += ns);
      }
      total_ns += static_cast<int64_t>(busy_ns);
    };
    const auto help = [&](int slot) {
      JobWorker helper(job_, slot);
      work(helper, [](double) {});
      helper.close_sinks();
    };

    Team team(help);
    int wanted = sharers;
    team.recruit(wanted);
    // The job may prove larger than expected, and helpers that were busy may have come free.
    work(caller, [&](double busy_ns) {
      if (slots_worth(busy_ns) > wanted) shares.admit(wanted = slots_worth(busy_ns));
      team.recruit(wanted);
    });
    team.finish();
    return static_cast<double>(total_ns);
  }

  Job& job_;
  const double expected_ns_;
  const int64_t unit_;  // In kernel threads.
  const uint32_t units_;
};

bool is_worth_keys(const Job& job) {
  return job.workers > 1 && expected_ns(job.step, job.threads) >= 2 * kShareNs &&
         job.step.pace.ns_per_thread() * job.threads >= kKeyedNs * job.args[0];
}

void merge(Sums& sums) {
  const int parts = sums.prepare_merge();
  if (parts == 1) sums.merge();
  if (parts > 1) parallel_for(parts, [&](int64_t) { sums.merge(); });
}

std::optional<Failure> run_step(const Plan& plan, const Step& step, const uint64_t* args,
                                size_t words, int64_t threads) {
  Job job(plan, step, args, words, threads);
  JobWorker caller(job, 0);
  if (step.list_keys && !(is_worth_keys(job) && has_distinct_keys(job))) job.serial_axes = plan.rank;
  if (step.entry && is_brief(step, threads)) {
    caller.run(0, threads);
  } else {
    const auto schedule = [&] { return Scheduler(job).run(caller); };
    const auto whole = [&] { return step.slots ? run_with_slots(job, caller, schedule) : schedule(); };
    const double ns = step.tails ? run_with_tails(job, caller, whole) : whole();
    if (!job.report.failed()) step.pace.record(ns, padded(step, threads));
  }
  if (job.sums && !job.report.failed()) {
    caller.close_sinks();
    merge(*job.sums);
    if (job.sums->failed()) throw std::bad_alloc();
  }
  return job.report.deliver();
}

}  // namespace

std::optional<Failure> run_steps(const Plan& plan, const uint64_t* args, size_t words,
                                 const Unset* unset) noexcept {
  try {
    const int64_t threads = count_threads(args, plan.rank);
    if (threads < 0) {
      return Failure{"ValueError", "kernel `" + plan.name + "`: launched 2**63 threads or more"};
    }
    const bool is_timed = is_profiling();
    const int64_t start = is_timed ? now_ns() : 0;
    const auto run = [&](const Step& step, const uint64_t* args, size_t words, int64_t threads) {
      return run_step(plan, step, args, words, threads);
    };
    std::optional<Failure> failure;
    if (!plan.reordering || !run_reordered(plan, args, words, unset, run, failure)) {
      if (threads == 0) return std::nullopt;
      for (auto step = plan.steps.begin(); step != plan.steps.end() && !failure; ++step) {
        failure = run(*step, args, words, threads);
      }
    }
    if (failure) return failure;
    if (is_timed) note_launch(plan.name, kOnCpu, now_ns() - start);
    return std::nullopt;
  } catch (const std::bad_alloc&) {
    return out_of_memory(plan);
  } catch (const Interrupted&) {
    return Failure{};
  }
}

std::optional<Failure> run_plan(const Plan& plan, const uint64_t* args, size_t words,
                                const Unset* unset) noexcept {
  return on_ready_thread([&] { return run_steps(plan, args, words, unset); });
}

bool is_brief(const Plan& plan, const uint64_t* args) noexcept {
  const int64_t threads = count_threads(args, plan.rank);
  if (plan.reordering) return threads <= 0;
  return threads <= 0 || std::all_of(plan.steps.begin(), plan.steps.end(),
                                     [&](const Step& step) { return is_brief(step, threads); });
}

}  // namespace treadle
