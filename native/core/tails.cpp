// Workers claim chunks in thread order, and run their heads into a ring of journals. The caller
// takes each finished chunk off the front of the ring, and claims one itself when there is none.
//
// Heads have no effect, so a chunk whose heads fail a check or leave too many records is simply run
// again in its turn. That raises what a single worker would have.
#include "core/tails.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "core/doorbell.h"
#include "core/job.h"
#include "core/journal.h"

namespace treadle {
namespace {

// The least work that repays bringing in a worker, and the time that a chunk should take.
constexpr double kWorkerNs = 10'000, kChunkNs = 25'000;
constexpr int kChunksPerWorker = 8;
// The records that stay in the cache until their tails run, and the most that a chunk may leave.
constexpr size_t kCachedWords = 16 << 10, kMostWords = 1 << 20;
// Records hold only 32 bits of their thread's number.
constexpr int64_t kLongestChunk = int64_t{1} << 30;

// Has the effects of threads whose turn has come. It belongs to the caller.
class Front {
 public:
  Front(Job& job, JobWorker& caller)
      : job_(job), tails_(*job.step.tails), caller_(caller), args_(job.args, job.args + job.words) {
    std::fill_n(args_.begin(), job.rank(), 1);
    args_.resize(job.words + 3, tails_.width * sizeof(uint32_t));
  }

  // `begin` is the first thread of the records' chunk. Returns false if a check has failed.
  bool run_tails(Words& records, int64_t begin) {
    const auto thread_of = [&](int64_t record) {
      return begin + (records.data()[record * tails_.width] - static_cast<uint32_t>(begin));
    };
    if (const int64_t count = records.size() / tails_.width) {
      args_[job_.words] = reinterpret_cast<uintptr_t>(records.data());
      args_[job_.rank() - 1] = args_[job_.words + 1] = count;
      if (caller_.call(tails_.entry, args_.data(), 0, count, begin)) {
        Worker culprit = caller_.state();
        culprit.thread = thread_of(culprit.thread);
        caller_.fail(culprit, begin);
      }
      records.clear();
    }
    return !job_.report.failed();
  }

  void run_threads(int64_t begin, int64_t end) {
    if (job_.step.entry) return caller_.run(begin, end);
    Journal journal(tails_, job_.interruption);
    const auto catch_up = [&] { return run_tails(records_, begin); };
    const auto outcome = journal.run(job_.args, begin, end, records_, kCachedWords, catch_up);
    if (catch_up() && outcome == Journal::Outcome::failed_check) caller_.fail(journal, begin);
  }

 private:
  Job& job_;
  const Tails& tails_;
  JobWorker& caller_;
  std::vector<uint64_t> args_;
  Words records_;
};

class Pipeline {
 public:
  Pipeline(Job& job, Front& front)
      : job_(job), tails_(*job.step.tails), front_(front), ring_(kChunksPerWorker * job.workers) {}

  double run() {
    const auto help = [&](int) { this->help(); };
    Team team(help);
    try {
      lead(team);
    } catch (...) {
      stop();
      throw;
    }
    stop();
    team.finish();
    return static_cast<double>(busy_ns_);
  }

 private:
  struct alignas(128) Chunk {
    int64_t begin = 0, end = 0;
    Words records;
    bool is_complete = false;
    std::atomic<bool> is_ready{false};
  };

  bool has_room() const { return claimed_ - finished_ < static_cast<int64_t>(ring_.size()); }

  // Null if no thread is left, or if the ring is full.
  Chunk* claim(int64_t threads) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (is_all_claimed_ || !has_room()) return nullptr;
    Chunk& chunk = ring_[claimed_++ % ring_.size()];
    chunk.begin = next_thread_;
    chunk.end = next_thread_ += std::min(threads, job_.threads - next_thread_);
    if (chunk.end == job_.threads) is_all_claimed_ = true;
    return &chunk;
  }

  // The work is often all in a few threads, so chunks start small and grow only by doubling.
  int64_t next_size(int64_t threads, int64_t start_ns, size_t words) {
    const int64_t ns = now_ns() - start_ns, lanes = tails_.lanes;
    busy_ns_ += ns;
    const double growth = std::min({2.0, kChunkNs / (ns + 1), kCachedWords / (words + 1.0)});
    const int64_t longest = std::min(job_.threads / (4 * job_.workers), kLongestChunk);
    const int64_t wanted = std::min(static_cast<int64_t>(threads * growth + lanes / 2.0), longest);
    return std::max<int64_t>(wanted / lanes, 1) * lanes;
  }

  // Returns the size for this worker's next chunk.
  int64_t run_heads(Chunk& chunk, Journal& journal) {
    const int64_t start = now_ns();
    const auto publish = [&](bool is_complete) {
      chunk.is_complete = is_complete;
      chunk.is_ready = true;
      ready_bell_.ring();
    };
    try {
      const auto outcome = journal.run(job_.args, chunk.begin, chunk.end, chunk.records, kMostWords,
                                       [] { return false; });
      const int64_t size = next_size(chunk.end - chunk.begin, start, chunk.records.size());
      publish(outcome == Journal::Outcome::complete);
      return size;
    } catch (...) {
      publish(false);
      throw;
    }
  }

  void help() {
    Journal journal(tails_, job_.interruption);
    for (int64_t size = tails_.lanes; !is_all_claimed_;) {
      if (Chunk* const chunk = claim(size)) size = run_heads(*chunk, journal);
      room_bell_.wait([&] { return is_all_claimed_ || has_room(); }, /*polite=*/true);
    }
  }

  void lead(Team& team) {
    Journal journal(tails_, job_.interruption);
    const double expected = expected_ns(job_.step, job_.threads);
    for (int64_t size = tails_.lanes, done = 0; done < job_.threads && !job_.report.failed();) {
      const double ns = std::max<double>(expected, busy_ns_);
      team.recruit(static_cast<int>(std::min<double>(job_.workers, ns / kWorkerNs)));
      Chunk& next = ring_[finished_ % ring_.size()];
      Chunk* const own = next.is_ready ? nullptr : claim(size);
      if (own == &next && tails_.lanes == 1) {
        const int64_t start = now_ns();
        front_.run_threads(next.begin, next.end);
        size = next_size(next.end - next.begin, start, 0);
      } else if (own) {
        size = run_heads(*own, journal);
        continue;
      } else {
        finish(next);
      }
      done = next.end;
      next.is_ready = false;
      ++finished_;
      room_bell_.ring();
    }
  }

  void finish(Chunk& chunk) {
    while (!ready_bell_.wait_a_while([&] { return chunk.is_ready.load(); })) {
      if (job_.interruption) job_.interruption->poll();
    }
    const int64_t start = now_ns();
    if (chunk.is_complete) {
      front_.run_tails(chunk.records, chunk.begin);
    } else {
      chunk.records = {};
      front_.run_threads(chunk.begin, chunk.end);
    }
    busy_ns_ += now_ns() - start;
  }

  void stop() {
    is_all_claimed_ = true;
    room_bell_.ring();
  }

  Job& job_;
  const Tails& tails_;
  Front& front_;
  std::vector<Chunk> ring_;
  std::mutex mutex_;
  int64_t next_thread_ = 0;
  std::atomic<int64_t> claimed_{0}, finished_{0}, busy_ns_{0};  // The first two count chunks.
  std::atomic<bool> is_all_claimed_{false};
  Doorbell ready_bell_, room_bell_;
};

}  // namespace

double run_with_tails(Job& job, JobWorker& caller, FunctionRef<double()> run_whole) {
  const Step& step = job.step;
  const Tails& tails = *step.tails;
  const bool is_small = step.pace.is_measured() && expected_ns(step, job.threads) < 2 * kWorkerNs;
  const bool may_gain = !is_small && (job.workers > 1 || tails.lanes > step.granule);
  if (step.entry && !may_gain) return run_whole();

  const int64_t start = now_ns();
  const bool splits = !step.entry || tails.payoff.should_try(step.pace.ns_per_thread());
  double busy_ns;
  if (!splits) {
    busy_ns = run_whole();
  } else if (Front front(job, caller); may_gain || job.threads > kLongestChunk) {
    busy_ns = Pipeline(job, front).run();
  } else {
    front.run_threads(0, job.threads);
    busy_ns = static_cast<double>(now_ns() - start);
  }
  if (!job.report.failed()) {
    tails.payoff.record(splits, static_cast<float>(now_ns() - start) / job.threads);
  }
  return busy_ns;
}

}  // namespace treadle
