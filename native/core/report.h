// What a step has to say: its prints and its first failed check, in thread order.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/function_ref.h"
#include "core/plan.h"

namespace treadle {

// Appends the site's text with its fields filled in: {thread}, {0} or {0:%5.2f}.
// Throws std::invalid_argument for a bad field.
void append_site(std::string& out, const Site& site, const uint64_t* values,
                 FunctionRef<std::string()> thread);

// The thread with this number. With `axes`, the extents are a reordered step's.
Thread locate_thread(const Plan& plan, const uint64_t* extents, int64_t number,
                     const std::vector<int>& axes = {});

// "7", "(1, 2)" or "7 of batch member (0, 3)".
std::string describe(const Thread& thread);

Failure failure_at(const Site& site, const uint64_t* values, const Thread& thread);

// Workers file entries in any order, under the first thread of the chunk that made them.
class Report {
 public:
  void add_prints(int64_t chunk, std::string text);
  void add_failure(int64_t chunk, Failure failure);

  // Chunks before a failure still have to run, as one of them may hold an earlier failure.
  bool failed_before(int64_t chunk) const {
    return failed_chunk_.load(std::memory_order_relaxed) < chunk;
  }
  bool failed() const { return failed_before(INT64_MAX); }

  // Once all workers are done: writes out what was printed before the failure, and returns that.
  std::optional<Failure> deliver();

 private:
  std::mutex mutex_;
  std::vector<std::pair<int64_t, std::string>> prints_;
  std::atomic<int64_t> failed_chunk_{INT64_MAX};
  std::optional<Failure> failure_;
};

}  // namespace treadle
