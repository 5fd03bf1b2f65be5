#include "core/pool.h"

#include <pthread.h>
#include <signal.h>

#include <algorithm>

#include "core/doorbell.h"
#include "core/float_mode.h"
#include "core/interruption.h"
#include "core/stack.h"

namespace treadle {

// One thread and its mailbox. Helpers are never destroyed, so ringing one is always safe and the
// process can exit whatever they are doing.
class alignas(128) Helper {
 public:
  // Leaves the helper reserved for ever if the system refuses a thread: launches do without it.
  void start() {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) return;
    size_t stack_bytes = 0;
    pthread_attr_getstacksize(&attributes, &stack_bytes);
    pthread_attr_setstacksize(&attributes, std::max(stack_bytes, kStackBytes));
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

    // The thread inherits this mask, which leaves signals to the application's own threads.
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF, kNudge}) sigdelset(&blocked, own);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    if (pthread_create(&thread_, &attributes, serve, this) == 0) {
      started_ = true;
      state_ = kIdle;
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    pthread_attr_destroy(&attributes);
  }

  bool offer(const Team* team, int slot) {
    if (!change(kIdle, kReserved)) return false;
    slot_ = slot;
    state_ = offered(team);
    return true;
  }

  // Returns whether the helper was asleep on the team's offer.
  bool wake_for(const Team* team) { return state_ == offered(team) && offer_bell_.ring(); }

  void withdraw(const Team* team) { change(offered(team), kIdle); }

  void wait_until_done_with(const Team* team) {
    const auto is_done = [&] { return state_ != working(team); };
    Interruption* const interruption = Interruption::current();
    if (!interruption) return done_bell_.wait(is_done, /*polite=*/false);
    while (!done_bell_.wait_a_while(is_done)) interruption->poll();
  }

  void send(int signal) const {
    if (started_) pthread_kill(thread_, signal);
  }

 private:
  // The state is a team's address, or zero, plus a bit that says the helper is spoken for.
  static constexpr uintptr_t kIdle = 0, kReserved = 1;
  static uintptr_t offered(const Team* team) { return reinterpret_cast<uintptr_t>(team); }
  static uintptr_t working(const Team* team) { return offered(team) | kReserved; }

  bool change(uintptr_t from, uintptr_t to) {
    return state_ == from && state_.compare_exchange_strong(from, to);
  }

  Team* accept_offer() {
    for (;;) {
      uintptr_t state = kIdle;
      const auto has_offer = [&] { return (state = state_) != kIdle && !(state & kReserved); };
      offer_bell_.wait(has_offer, /*polite=*/true);
      if (change(state, state | kReserved)) return reinterpret_cast<Team*>(state);
    }
  }

  static void* serve(void* address) {
    Helper& self = *static_cast<Helper*>(address);
#ifdef __linux__
    pthread_setname_np(pthread_self(), "treadle");
#endif
    const DefaultFloatMode mode;
    for (;;) {
      Team* team = self.accept_offer();
      team->join(self.slot_);
      self.state_ = kIdle;  // From here on the team may be gone.
      self.done_bell_.ring();
    }
  }

  std::atomic<uintptr_t> state_{kReserved};
  int slot_ = 0;
  pthread_t thread_{};
  std::atomic<bool> started_{false};
  Doorbell offer_bell_, done_bell_;
};

namespace {

std::atomic<int> thread_limit{1};
std::atomic<Helper*> helpers[kMaxThreads - 1];

// A forked child has none of the threads, and starts its own when it needs them.
void forget_helpers() {
  for (auto& helper : helpers) helper.store(nullptr, std::memory_order_relaxed);
}
[[maybe_unused]] const int fork_hook = pthread_atfork(nullptr, nullptr, forget_helpers);

Helper& helper_at(int index) {
  Helper* helper = helpers[index];
  if (helper) return *helper;
  Helper* fresh = new Helper;
  if (!helpers[index].compare_exchange_strong(helper, fresh)) {
    delete fresh;
    return *helper;
  }
  fresh->start();
  return *fresh;
}

}  // namespace

int num_threads() { return thread_limit.load(std::memory_order_relaxed); }

void set_num_threads(int count) { thread_limit = std::clamp(count, 1, kMaxThreads); }

void signal_helpers(int signal) {
  for (const Helper* helper : helpers) {
    if (helper) helper->send(signal);
  }
}

void Team::recruit(int size) {
  const int before = size_, candidates = num_threads() - 1;
  for (int index = 0; index < candidates && size_ < size; ++index) {
    if (!helper_at(index).offer(this, size_)) continue;
    ++size_;
    if (index >= reach_) reach_ = index + 1;
  }
  if (size_ == before) return;
  next_to_wake_ = 0;
  wake_two();
}

// Waking a sleeper is a system call, so the woken share the job: it takes logarithmic time.
void Team::wake_two() {
  for (int woken = 0; woken < 2 && next_to_wake_ < reach_;) {
    const int index = next_to_wake_++;
    if (index < reach_) woken += helper_at(index).wake_for(this);
  }
}

void Team::join(int slot) noexcept {
  try {
    wake_two();
    work_(slot);
  } catch (...) {
    if (!failed_.exchange(true)) error_ = std::current_exception();
  }
}

void Team::dismiss() noexcept {
  const int reach = reach_;
  for (int index = 0; index < reach; ++index) helper_at(index).withdraw(this);
  for (int index = 0; index < reach; ++index) helper_at(index).wait_until_done_with(this);
  reach_ = 0;
}

void Team::finish() {
  dismiss();
  if (error_) std::rethrow_exception(error_);
}

void parallel_for(int64_t count, FunctionRef<void(int64_t)> task) {
  std::atomic<int64_t> next{0};
  const auto work = [&](int) {
    for (int64_t index = next++; index < count; index = next++) task(index);
  };
  Team team(work);
  team.recruit(static_cast<int>(std::min<int64_t>(count, kMaxThreads)));
  work(0);
  team.finish();
}

}  // namespace treadle
