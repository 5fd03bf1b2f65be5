// Adds a window's queue (core/worker.h) to its accumulators.
#pragma once

#include "core/sums/method.h"

namespace treadle::sums {

// The values that the queue holds for an element of `width` cells.
constexpr int padded_width(int width) { return width <= 2 ? width : (width + 3) / 4 * 4; }

// What additions to the accumulators have lost, on its way to the layer below theirs.
class Errors {
 public:
  Errors(Table& table, Level& level) : table_(table), level_(level) {}

  void keep(uint64_t cell, double before, double term);
  void hand_over();

 private:
  static constexpr int kCapacity = 256;

  Table& table_;
  Level& level_;
  int count_ = 0;
  uint64_t cells_[kCapacity];
  double values_[kCapacity];
};

struct FloatQueue {
  const uint32_t* offsets;
  const float* values;
  int width;
  double* sums;
  uint64_t first_cell;  // That of sums[0].
  bool is_scattered;    // Whether the sums outgrow a core's cache.
};

// For a full queue. Returns whether anything may have rounded; `expects_errors` is only a hint.
bool add_float_queue(const FloatQueue& queue, bool expects_errors, Errors& errors);
void add_integer_queue(const uint32_t* offsets, const uint32_t* values, uint32_t* sums);

}  // namespace treadle::sums
