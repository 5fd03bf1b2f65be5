// Stops a long launch part-way, though compiled code never looks for a reason to stop.
//
// Compiled code holds no lock, so a signal that lands in it is as safe as a call that it made. Ten
// times a second a watchdog signals the thread whose launch is still running. That thread asks
// whether to stop, and then resumes the kernel, or jumps out of it and signals the helpers to do the
// same. A signal that lands in the runtime takes effect when compiled code is next entered.
#pragma once

#include <setjmp.h>
#include <signal.h>

#include <atomic>
#include <vector>

#include "core/function_ref.h"
#include "core/races.h"
#include "core/worker.h"

namespace treadle {

// Ignored by default, and hardly used. It is left alone if the application handles it.
constexpr int kNudge = SIGURG;

class Watchdog;

// Unwinds the workers of a launch that was stopped.
struct Interrupted {};

// While it lives, this thread's launches can be stopped. A process may have only one at a time.
class Interruption {
 public:
  // `should_stop` runs on this thread, and may do anything but throw.
  explicit Interruption(FunctionRef<bool()> should_stop);
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  // This thread's, or null. It is hidden from whatever `should_stop` launches.
  static Interruption* current() noexcept;
  static bool exists_on_this_thread() noexcept;

  // Whether to stop. On the thread that made the object, it first asks if that is due.
  bool poll() noexcept;
  bool stopped() const noexcept { return stopped_; }

 private:
  void ask() noexcept;

  const FunctionRef<bool()> should_stop_;
  Watchdog& watchdog_;
  bool asking_ = false;
  std::atomic<bool> stopped_{false};
};

// One call of an entry that can be abandoned.
struct Excursion {
  Interruption& interruption;
  sigjmp_buf exit;
  // What the compiled code would have freed.
  std::vector<void*> blocks;
  Races* races = nullptr;

  explicit Excursion(Interruption& interruption) : interruption(interruption) {}
  int32_t run(Entry entry, const uint64_t* args, int64_t begin, int64_t end, Worker* worker);
};

// Calls the entry, or throws Interrupted. `interruption` may be null.
inline int32_t call_entry(Interruption* interruption, Entry entry, const uint64_t* args,
                          int64_t begin, int64_t end, Worker* worker) {
  if (!interruption) return entry(args, begin, end, worker);
  return Excursion(*interruption).run(entry, args, begin, end, worker);
}

// All that compiled code calls goes between these two, unless it is safe in a signal handler. The
// second may not return, so its caller must hold nothing that has a destructor.
Excursion* leave_compiled_code() noexcept;
void return_to_compiled_code(Excursion* excursion) noexcept;

// What compiled code is linked to in place of the functions of the same names.
namespace guarded {

void* realloc(void* block, size_t bytes) noexcept;
void free(void* block) noexcept;
uint64_t note_access(Races** races, uint64_t address, uint32_t bytes, uint32_t shift,
                     uint64_t access, uint32_t changes) noexcept;
void forget_accesses(Races* races) noexcept;

}  // namespace guarded
}  // namespace treadle
