// Keeps accumulators ready for the part of an array that a worker's sums reach, so that adding to
// one needs no look-up. A window opens where a batch of records was dense, grows as later ones miss
// it narrowly, and closes when one is scattered.
//
// Its pages lie end to end in a *strip* of memory, and are cleared only as the window reaches them.
// Each strip is a layer of its own, so the merge needs to know nothing of windows.
#pragma once

#include "core/strided.h"
#include "core/sums/queue.h"

namespace treadle::sums {

bool can_have_window(const SinkSpec& spec);

// The runtime's side of one sink's window.
class WindowKeeper {
 public:
  WindowKeeper(Table& table, const SinkSpec& spec, const uint64_t* args, int64_t threads,
               Window& window);

  // Moves the window over the records and adds them, or else closes it and returns false. The queue
  // must be empty.
  bool take(const Batch& batch);

  void add_queue(int count);
  void hand_over_errors();

 private:
  struct Pages {
    uint64_t first = 0, end = 0;

    uint64_t size() const { return end - first; }
    bool has(Pages other) const { return first <= other.first && other.end <= end; }
  };

  size_t page_bytes() const { return kPageCells * (is_float_ ? sizeof(double) : sizeof(uint32_t)); }
  char* accumulators_of(uint64_t page) const;
  bool can_afford(Pages wanted, int records);
  void start_strip(Pages wanted);
  void cover(Pages wanted);
  void add_floats(const Batch& batch);
  void add_integers(const Batch& batch);

  Table& table_;
  Window& window_;
  const int width_;
  const bool is_float_;
  const uint64_t address_;
  const StridedArray::Bounds array_;
  int64_t credit_;  // Values, seen or expected, that have not yet paid for a page.

  Level* level_ = nullptr;  // The newest strip's.
  char* memory_ = nullptr;
  Pages strip_, covered_;
  Errors* errors_ = nullptr;
  bool is_scattered_ = false;
  int wariness_ = 0;  // For how many more queues errors are expected.
};

}  // namespace treadle::sums
