// Vector clocks, which tell whether one piece of work is bound to come before another. So memory
// that is freed too soon is found whichever order the work happens to run in.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

namespace standin {

// A piece of work, by its stream and its place there.
struct Moment {
  uint64_t stream = 0, position = 0;

  bool operator==(const Moment& other) const {
    return stream == other.stream && position == other.position;
  }
};

class Clock {
 public:
  bool has(Moment moment) const {
    auto found = latest_.find(moment.stream);
    return found != latest_.end() && found->second >= moment.position;
  }
  bool has(const Clock& other) const {
    return std::all_of(other.latest_.begin(), other.latest_.end(),
                       [&](auto entry) { return has(Moment{entry.first, entry.second}); });
  }

  void add(Moment moment) {
    latest_[moment.stream] = std::max(latest_[moment.stream], moment.position);
  }
  void add(const Clock& other) {
    for (auto [stream, position] : other.latest_) add(Moment{stream, position});
  }
  void remove(const Clock& other) {
    for (auto entry = latest_.begin(); entry != latest_.end();)
      entry = other.has(Moment{entry->first, entry->second}) ? latest_.erase(entry) : ++entry;
  }

 private:
  std::map<uint64_t, uint64_t> latest_;
};

// The work that is running.
inline Moment now;
// What the host has waited for, and so comes before all that it asks for next.
inline Clock& seen_by_host = *new Clock;

}  // namespace standin
