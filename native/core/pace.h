// How long a step takes, learnt from its launches. It steers scheduling and never the answer.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace treadle {

inline int64_t now_ns() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(time).count();
}

// Concurrent launches may overwrite each other's measurements, which is harmless.
class Pace {
 public:
  explicit Pace(float guess) : estimate_(guess), latest_(guess) {}
  Pace(const Pace& other) : Pace(other.ns_per_thread()) {}

  float ns_per_thread() const { return estimate_.load(std::memory_order_relaxed); }
  bool is_measured() const { return measured_.load(std::memory_order_relaxed); }

  // Speeding up is believed at once. Slowing down has to happen twice in a row, or be drastic,
  // since one page fault or interrupt can outweigh a small launch.
  void record(double ns, double threads) {
    const float pace = static_cast<float>(std::max(ns, 1.0) / threads);
    const float previous = latest_.load(std::memory_order_relaxed);
    measured_.store(true, std::memory_order_relaxed);
    if (ns < kMostlyOverheadNs && pace > previous) return;
    latest_.store(pace, std::memory_order_relaxed);
    estimate_.store(ns > kDrasticNs ? pace : std::min(pace, previous), std::memory_order_relaxed);
  }

 private:
  static constexpr double kMostlyOverheadNs = 1e3;
  static constexpr double kDrasticNs = 5e5;

  std::atomic<float> estimate_;
  std::atomic<float> latest_;
  std::atomic<bool> measured_{false};
};

}  // namespace treadle
