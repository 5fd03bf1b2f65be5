// Sorts a worker's queues by region (sums/in_place.h), so that one turn at a lock serves many rows.
#pragma once

#include "core/sums/in_place.h"
#include "core/sums/queue.h"

namespace treadle::sums {

class Bins {
 public:
  // Offsets count from the page `first`. Without `errors`, the values are integers.
  Bins(InPlaceSums& sums, uint64_t first, int width, Table& table, Errors* errors);

  // Takes what the window has queued, and gives the pages that it reaches.
  Pages take(const Window& window);
  void flush();

 private:
  struct Bin {
    char* end = nullptr;   // Of its rows. Null until the first comes.
    char* last = nullptr;  // The place of the row that fills it.
  };

  template <int Planes>
  Pages take_rows(const Window& window);
  Pages classify(const Window& window, uint32_t* regions);
  void open(Bin& bin);
  void flush(Bin& bin);

  InPlaceSums& sums_;
  const uint64_t first_;
  const int width_;
  Arena& arena_;
  Errors* const errors_;
  const size_t usable_;  // The bytes before a bin's last row.
  Bin* const bins_;      // For each region, and then one for the rows that are dropped.
  char* const dropped_;
};

}  // namespace treadle::sums
