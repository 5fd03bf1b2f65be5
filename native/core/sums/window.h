// Keeps accumulators ready for the part of an array that a worker's sums reach, so that adding to
// one needs no look-up. A window opens where a batch of records was dense, and grows as later ones
// miss it. Its pages lie end to end in a *strip* of memory, and are cleared as it reaches them.
//
// The strip of a small array has room for all of it. That of a large one is short, and when the
// window moves off it, its pages are added in place (sums/in_place.h) and it starts afresh. Sums
// that range too widely for a strip are added in place too: then the window covers the whole array,
// and its queue goes to bins. The last strip becomes a layer, for the merge.
#pragma once

#include "core/sums/bins.h"

namespace treadle::sums {

bool can_have_window(const SinkSpec& spec);

// The pages of the sink's array, or none if no window can open on it.
Pages pages_for_window(const SinkSpec& spec, const uint64_t* args);

// Whether a strip for each worker would take too much memory.
bool is_large(Pages array, int workers);

// The runtime's side of one sink's window.
class WindowKeeper {
 public:
  // A large array must have been declared to `in_place`.
  WindowKeeper(Table& table, InPlaceArrays& in_place, const SinkSpec& spec, const uint64_t* args,
               int64_t threads, Window& window);

  // Moves the window over the records and adds them, or else closes it and returns false.
  bool take(const Batch& batch);

  void add_queue();
  // Leaves all that it holds in the table or in place, and closes the window.
  void close();

 private:
  size_t page_bytes() const { return kPageCells * (errors_ ? sizeof(double) : sizeof(uint32_t)); }
  char* accumulators_of(uint64_t page) const;
  InPlaceSums& in_place() { return arrays_.find(array_); }
  bool pay(int64_t price);
  bool move_over(Pages wanted, bool is_sample);
  bool prefers_lists(Pages wanted) const;
  bool start_binning(Pages wanted);
  void start_strip(Pages wanted);
  void cover(Pages wanted);
  void open(Pages pages, int overhang);
  void shut();
  void add_floats(const Batch& batch);
  void add_integers(const Batch& batch);

  Table& table_;
  InPlaceArrays& arrays_;
  Window& window_;
  const int width_;
  const uint64_t address_;
  const Pages array_;
  const uint64_t longest_strip_;
  Errors* const errors_;    // Null for integers.
  const int64_t expected_;  // This worker's values, if each thread makes one record.
  int64_t seen_ = 0;        // The values that have come as records.
  int64_t credit_;          // Values, seen or expected, that have not yet paid for a page.

  char* memory_ = nullptr;
  uint64_t capacity_ = 0;  // Of that, in pages.
  Pages strip_, covered_;
  Bins* bins_ = nullptr;
  bool is_binning_ = false;
  bool is_scattered_ = false;
  int wariness_ = 0;  // For how many more queues errors are expected.
};

}  // namespace treadle::sums
