#include "core/interruption.h"

#include <pthread.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "core/doorbell.h"
#include "core/float_mode.h"
#include "core/pool.h"
#include "core/thread_local.h"

namespace treadle {
namespace {

constexpr auto kTick = std::chrono::milliseconds(100);
constexpr auto kRelaxed = std::memory_order_relaxed;

TREADLE_THREAD_LOCAL Interruption* own = nullptr;
// Null unless this thread is in compiled code that can be abandoned.
TREADLE_THREAD_LOCAL Excursion* volatile under_way = nullptr;

void on_nudge(int) {
  const int error = errno;
  return_to_compiled_code(leave_compiled_code());
  errno = error;
}

// Returns whether the signal is ours to send.
bool claim_signal() {
  struct sigaction action {};
  if (sigaction(kNudge, nullptr, &action) != 0) return false;
  if (action.sa_handler == on_nudge) return true;
  if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) return false;
  action.sa_handler = on_nudge;
  sigemptyset(&action.sa_mask);
  action.sa_flags = SA_RESTART | SA_NODEFER;  // So a jump has no mask to restore.
  return sigaction(kNudge, &action, nullptr) == 0;
}

}  // namespace

// Like a helper, it is never destroyed. It sleeps soundly while nothing is launched.
class Watchdog {
 public:
  // Without a thread of its own it does nothing, and launches run to their end.
  Watchdog() {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    try {
      std::thread([this] { watch(); }).detach();
    } catch (const std::system_error&) {
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  void begin() {
    watched_.store(pthread_self(), kRelaxed);
    ++events_;
    bell_.ring();
  }

  void end() { events_.store(events_.load(kRelaxed) + 1, std::memory_order_release); }

  bool take_due() { return due_.load(kRelaxed) && due_.exchange(false); }

 private:
  [[noreturn]] void watch() {
#ifdef __linux__
    pthread_setname_np(pthread_self(), "treadle-watch");
#endif
    for (;;) {
      const uint64_t seen = events_;
      std::this_thread::sleep_for(kTick);
      if (events_ != seen) continue;
      if (seen % 2 == 0) {
        bell_.wait([&] { return events_ != seen; }, /*polite=*/true);
      } else {
        due_ = true;
        if (claim_signal()) pthread_kill(watched_, kNudge);
      }
    }
  }

  std::atomic<uint64_t> events_{0};  // Beginnings and ends, so it is odd during a launch.
  std::atomic<pthread_t> watched_{};
  std::atomic<bool> due_{false};
  Doorbell bell_;
};

namespace {

Watchdog* watchdog = nullptr;
[[maybe_unused]] const int fork_hook = pthread_atfork(nullptr, nullptr, [] { watchdog = nullptr; });

}  // namespace

Interruption::Interruption(FunctionRef<bool()> should_stop)
    : should_stop_(should_stop), watchdog_(watchdog ? *watchdog : *(watchdog = new Watchdog)) {
  own = this;
  watchdog_.begin();
}

Interruption::~Interruption() {
  watchdog_.end();
  own = nullptr;
}

Interruption* Interruption::current() noexcept { return own && !own->asking_ ? own : nullptr; }

bool Interruption::exists_on_this_thread() noexcept { return own != nullptr; }

bool Interruption::poll() noexcept {
  if (own == this && watchdog_.take_due()) ask();
  return stopped_;
}

[[gnu::cold]] void Interruption::ask() noexcept {
  if (stopped_) return;
  asking_ = true;
  stopped_ = should_stop_();
  DefaultFloatMode::reassert();
  asking_ = false;
  if (stopped_ && claim_signal()) signal_helpers(kNudge);
}

int32_t Excursion::run(Entry entry, const uint64_t* args, int64_t begin, int64_t end,
                       Worker* worker) {
  if (sigsetjmp(exit, /*savemask=*/0) != 0) {
    for (void* block : blocks) std::free(block);
    if (races) forget_accesses(races);
    throw Interrupted{};
  }
  return_to_compiled_code(this);
  const int32_t outcome = entry(args, begin, end, worker);
  leave_compiled_code();
  return outcome;
}

Excursion* leave_compiled_code() noexcept {
  Excursion* const excursion = under_way;
  under_way = nullptr;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return excursion;
}

void return_to_compiled_code(Excursion* excursion) noexcept {
  if (!excursion) return;
  excursion->interruption.poll();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  // In this order, a helper cannot miss both the flag and the one signal that follows it.
  under_way = excursion;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (excursion->interruption.stopped()) siglongjmp(leave_compiled_code()->exit, 1);
}

namespace guarded {
namespace {

// Returns the place where the block is noted, or null if there is no room to note it.
void** place_of(void* block, Excursion* excursion) noexcept {
  if (!excursion) return nullptr;
  for (void*& each : excursion->blocks) {
    if (each == block) return &each;
  }
  try {
    return &excursion->blocks.emplace_back();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace

void* realloc(void* block, size_t bytes) noexcept {
  Excursion* const excursion = leave_compiled_code();
  void** const place = place_of(block, excursion);
  void* const moved = std::realloc(block, bytes);
  if (place && moved) *place = moved;
  return_to_compiled_code(excursion);
  return moved;
}

void free(void* block) noexcept {
  Excursion* const excursion = leave_compiled_code();
  if (void** const place = place_of(block, excursion)) *place = nullptr;
  std::free(block);
  return_to_compiled_code(excursion);
}

uint64_t note_access(Races** races, uint64_t address, uint32_t bytes, uint32_t shift,
                     uint64_t access, uint32_t changes) noexcept {
  Excursion* const excursion = leave_compiled_code();
  const uint64_t rival = treadle::note_access(races, address, bytes, shift, access, changes);
  if (excursion) excursion->races = *races;
  return_to_compiled_code(excursion);
  return rival;
}

void forget_accesses(Races* races) noexcept {
  Excursion* const excursion = leave_compiled_code();
  if (excursion) excursion->races = nullptr;
  treadle::forget_accesses(races);
  return_to_compiled_code(excursion);
}

}  // namespace guarded
}  // namespace treadle
