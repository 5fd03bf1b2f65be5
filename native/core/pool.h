// The process's helper threads.
//
// A caller offers its work to idle helpers and starts on it at once. When it runs out of work it
// withdraws the offers that nobody took, and waits only for helpers that joined. So no caller ever
// depends on a helper being free, and any number of callers, nested ones too, can share the pool.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>

#include "core/function_ref.h"

namespace treadle {

constexpr int kMaxThreads = 1024;

// The threads that one caller may use, its own included. Helpers start when first needed.
int num_threads();
void set_num_threads(int count);

// Calls `task` once for each index in [0, count), on up to `num_threads()` threads, and returns
// when all calls have. If a task throws, later ones may be skipped and the exception is rethrown.
void parallel_for(int64_t count, FunctionRef<void(int64_t index)> task);

// Sends a signal to every helper, whatever it is doing.
void signal_helpers(int signal);

// The helpers that work for one caller. Only that caller may use its methods.
class Team {
 public:
  // Each helper that joins calls `work` once, with its own slot from 1 up; 0 is the caller's.
  // Some may never join, so whoever is present must be able to do all the work.
  explicit Team(FunctionRef<void(int slot)> work) : work_(work) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { dismiss(); }

  // Makes offers until the team has `size` slots or no helper is idle. It may be called again.
  // A lone caller gets the same helper in the same slot every time, and so finds warm caches.
  void recruit(int size);

  // Waits for the helpers that joined, and rethrows the first exception that any of them threw.
  void finish();

 private:
  friend class Helper;

  void join(int slot) noexcept;
  void wake_two();
  void dismiss() noexcept;

  const FunctionRef<void(int slot)> work_;
  int size_ = 1;
  std::atomic<int> reach_{0};  // Every helper with an offer from this team has a lower index.
  std::atomic<int> next_to_wake_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

}  // namespace treadle
