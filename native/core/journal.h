// Collects the records that heads leave for their tails, and puts them in thread order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <exception>
#include <vector>

#include "core/function_ref.h"
#include "core/worker.h"

namespace treadle {

class Interruption;
struct Tails;

// A list of words that grows without being cleared each time.
class Words {
 public:
  const uint32_t* data() const { return memory_.data(); }
  size_t size() const { return size_; }
  void clear() { size_ = 0; }

  // Returns the first of the new words.
  uint32_t* extend(size_t count) {
    if (size_ + count > memory_.size()) memory_.resize(std::max(2 * size_ + count, kFewest));
    size_ += count;
    return memory_.data() + size_ - count;
  }

 private:
  static constexpr size_t kFewest = 1024;

  std::vector<uint32_t> memory_;
  size_t size_ = 0;
};

// One worker's.
class Journal : public Worker {
 public:
  enum class Outcome { complete, failed_check, given_up };

  Journal(const Tails& tails, Interruption* interruption);

  // Runs the heads of [begin, end), and adds their records to `records`. Each time that those pass
  // `most_words`, it gives up unless `make_room` empties them and returns true.
  Outcome run(const uint64_t* args, int64_t begin, int64_t end, Words& records, size_t most_words,
              FunctionRef<bool()> make_room);

 private:
  static int32_t note(Worker* worker, const uint32_t* planes, int64_t count,
                      uint64_t active) noexcept;
  bool add(const uint32_t* planes, int64_t count, uint64_t active) noexcept;
  void close_group();

  const Tails& tails_;
  Interruption* const interruption_;
  Words* records_ = nullptr;
  size_t room_ = 0, most_words_ = 0;
  const FunctionRef<bool()>* make_room_ = nullptr;
  bool has_given_up_ = false;
  std::exception_ptr error_;

  // Lanes leave their records in turns, so each has a list until its group has ended.
  std::vector<Words> lanes_;
  uint32_t group_ = 0;
  uint64_t busy_lanes_ = 0;
};

}  // namespace treadle
