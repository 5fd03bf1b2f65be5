// Adds a window's queue (core/worker.h) to its accumulators.
#pragma once

#include "core/sums/errors.h"

namespace treadle::sums {

// The values that the queue holds for an element of `width` cells.
constexpr int padded_width(int width) { return width + (width % 4 == 3); }

// The values of one element in the plane that starts with its component `first`.
constexpr int size_in_plane(int width, int first) {
  return std::min(padded_width(width) - first, 4);
}

// Where that plane starts among the queue's values.
constexpr int start_of_plane(int first) { return first / 4 * kPlanePitch; }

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
