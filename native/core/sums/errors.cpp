#include "core/sums/errors.h"

#include "core/sums/float_drain.h"

namespace treadle::sums {

// Nearly every error is part of one term, and so fits the shorter record of a float32.
void Errors::hand_over() {
  uint64_t short_cells[kCapacity];
  float short_values[kCapacity];
  int shorts = 0, longs = 0;
  for (size_t k = 0, count = std::exchange(count_, 0); k < count; ++k) {
    if (const auto narrowed = static_cast<float>(values_[k]); likely(narrowed == values_[k])) {
      short_cells[shorts] = cells_[k];
      short_values[shorts++] = narrowed;
    } else {
      cells_[longs] = cells_[k];
      values_[longs++] = values_[k];
    }
  }
  if (shorts > 0) add_floats(table_, {short_cells, shorts, 0, kNoPage}, short_values);
  if (longs > 0) add_partial_sums(table_, {cells_, longs, 0, kNoPage}, 1, values_);
}

}  // namespace treadle::sums
