#include "core/journal.h"

#include <utility>

#include "core/interruption.h"
#include "core/tails.h"

namespace treadle {

Journal::Journal(const Tails& tails, Interruption* interruption)
    : Worker{}, tails_(tails), interruption_(interruption), lanes_(tails.lanes > 1 ? tails.lanes : 0) {
  defer = note;
}

Journal::Outcome Journal::run(const uint64_t* args, int64_t begin, int64_t end, Words& records,
                              size_t most_words, FunctionRef<bool()> make_room) {
  records_ = &records;
  room_ = most_words_ = most_words;
  make_room_ = &make_room;
  has_given_up_ = false;
  const bool has_ended_early = call_entry(interruption_, tails_.heads, args, begin, end, this) != 0;
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  close_group();
  if (!has_ended_early) return Outcome::complete;
  return has_given_up_ ? Outcome::given_up : Outcome::failed_check;
}

int32_t Journal::note(Worker* worker, const uint32_t* planes, int64_t count,
                      uint64_t active) noexcept {
  auto& self = *static_cast<Journal*>(worker);
  Excursion* const excursion = leave_compiled_code();
  self.has_given_up_ = !self.add(planes, count, active);
  return_to_compiled_code(excursion);
  return self.has_given_up_;
}

// An exception cannot unwind through compiled code.
bool Journal::add(const uint32_t* planes, int64_t count, uint64_t active) noexcept try {
  const size_t lanes = tails_.lanes, width = tails_.width;
  size_t added = 0;
  if (lanes == 1) {
    std::copy_n(planes, count, records_->extend(added = width));
  } else {
    const int first = __builtin_ctzll(active);
    if (const uint32_t group = planes[first] - first; group != std::exchange(group_, group)) {
      close_group();
    }
    busy_lanes_ |= active;
    for (; active; active &= active - 1, added += width) {
      const int lane = __builtin_ctzll(active);
      uint32_t* const record = lanes_[lane].extend(width);
      for (int64_t k = 0; k < count; ++k) record[k] = planes[k * lanes + lane];
    }
  }
  const bool is_full = added > room_;
  room_ = is_full ? most_words_ : room_ - added;
  return !is_full || (*make_room_)();
} catch (...) {
  error_ = std::current_exception();
  return false;
}

void Journal::close_group() {
  for (; busy_lanes_; busy_lanes_ &= busy_lanes_ - 1) {
    Words& own = lanes_[__builtin_ctzll(busy_lanes_)];
    std::copy_n(own.data(), own.size(), records_->extend(own.size()));
    own.clear();
  }
}

}  // namespace treadle
