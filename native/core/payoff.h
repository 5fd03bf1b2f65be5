// Which of two ways to run a step is faster, learnt from its launches. It steers scheduling and
// never the answer, so concurrent launches may overwrite each other's measurements.
#pragma once

#include <algorithm>
#include <atomic>

namespace treadle {

class Payoff {
 public:
  Payoff() = default;
  Payoff(const Payoff&) {}

  // Picks the faster way, and now and then the other, in case things have changed. Paces are in
  // nanoseconds of elapsed time for a thread; the guess serves until the plain way has run.
  bool should_try(float plain_guess) {
    const float tried = tried_.best.load(kRelaxed), measured = plain_.best.load(kRelaxed);
    if (tried == 0) return true;
    const float plain = measured > 0 ? measured : plain_guess;
    const bool pays = tried < plain;
    const float interval = pays ? (plain / tried - 1) / kTrialBudget : kMostPlainLaunches;
    const int launches = launches_since_trial_.fetch_add(1, kRelaxed) + 1;
    if (launches < kFewestLaunchesPerTrial || launches < interval) return pays;
    launches_since_trial_.store(0, kRelaxed);
    return !pays;
  }

  void record(bool tried, float pace) {
    Timing& timing = tried ? tried_ : plain_;
    const float previous = timing.latest.exchange(pace, kRelaxed);
    // A first launch pays for starting threads and touching memory, so it proves nothing alone.
    if (previous > 0 || !tried) {
      timing.best.store(previous > 0 ? std::min(pace, previous) : pace, kRelaxed);
    }
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  // Trying the slower way may cost this fraction of the time between trials.
  static constexpr float kTrialBudget = 0.01f;
  static constexpr int kFewestLaunchesPerTrial = 8;
  // A busy moment can make several workers look very slow, and that should soon be forgotten.
  static constexpr int kMostPlainLaunches = 16;

  // The better of the last two, since one interruption can outweigh a launch. Zero if unknown.
  struct Timing {
    std::atomic<float> best{0}, latest{0};
  };

  Timing plain_, tried_;
  std::atomic<int> launches_since_trial_{0};
};

}  // namespace treadle
