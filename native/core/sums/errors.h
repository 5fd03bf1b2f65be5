// Collects what additions to float32 cells' accumulators have lost, and passes it to the layers.
#pragma once

#include "core/sums/float_sum.h"

namespace treadle::sums {

class Errors {
 public:
  explicit Errors(Table& table) : table_(table) {}

  // Does nothing for a zero or a NaN. It has no branch on the error, which is hard to predict.
  void keep(uint64_t cell, double error) {
    cells_[count_] = cell;
    values_[count_] = error;
    count_ += is_lost(error);
    if (unlikely(count_ == kCapacity)) hand_over();
  }

  // For a term that was not added at all, and so counts whatever it is.
  void keep_whole(uint64_t cell, double term) {
    cells_[count_] = cell;
    values_[count_] = term;
    if (++count_ == kCapacity) hand_over();
  }

  void hand_over();

 private:
  static constexpr size_t kCapacity = 256;

  Table& table_;
  size_t count_ = 0;
  uint64_t cells_[kCapacity];
  double values_[kCapacity];
};

}  // namespace treadle::sums
