// Waiting that is quick when the wait is short, and free when it is long.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/pace.h"

namespace treadle {

// The condition must be read and written with sequentially consistent atomics: then either the
// waiter sees it hold, or the ringer sees the waiter.
class Doorbell {
 public:
  // Spins, then sleeps. A polite waiter lets other threads have its core while it spins.
  template <class Condition>
  void wait(Condition holds, bool polite) {
    // A waiter that is woken too late spins afresh, since the next ring tends to follow soon.
    while (!spin(holds, polite)) {
      std::unique_lock<std::mutex> lock(mutex_);
      asleep_ = true;
      if (!holds()) wakeup_.wait(lock);
    }
  }

  // For a waiter that has other duties. Returns whether the condition holds.
  template <class Condition>
  bool wait_a_while(Condition holds) {
    if (spin(holds, /*polite=*/false)) return true;
    std::unique_lock<std::mutex> lock(mutex_);
    asleep_ = true;
    if (!holds()) wakeup_.wait_for(lock, kWhile);
    return holds();
  }

  // Call it after making the condition hold. Returns whether anybody was asleep.
  bool ring() {
    if (!asleep_ || !asleep_.exchange(false)) return false;
    { std::lock_guard<std::mutex> wait_for_the_sleeper_to_settle(mutex_); }
    wakeup_.notify_all();
    return true;
  }

 private:
  // About what it costs to sleep and be woken, so spinning at most doubles the cost of a wait.
  static constexpr int64_t kSpinNs = 100'000;
  static constexpr int kPollsPerRound = 128;
  static constexpr std::chrono::milliseconds kWhile{100};

  template <class Condition>
  static bool spin(Condition holds, bool polite) {
    if (holds()) return true;
    for (const int64_t deadline = now_ns() + kSpinNs; now_ns() < deadline;) {
      for (int poll = 0; poll < kPollsPerRound; ++poll) {
        relax();
        if (holds()) return true;
      }
      if (polite) std::this_thread::yield();
    }
    return false;
  }

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
  }

  std::atomic<bool> asleep_{false};
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

}  // namespace treadle
