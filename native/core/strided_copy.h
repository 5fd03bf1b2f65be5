// A copy between strided arrays that do not overlap. A source with strides of zero makes a fill.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace treadle {

class StridedCopy {
 public:
  struct Axis {
    int64_t extent, target_stride, source_stride;
  };

  // Every extent is positive.
  StridedCopy(int64_t item_bytes, const std::vector<Axis>& axes);

  void run(char* target, const char* source) const { run_from(0, target, source); }

  // The whole copy's size if it is one run of bytes, or else 0.
  int64_t dense_bytes() const { return axes_.front().extent == 1 ? item_bytes_ : 0; }

 private:
  void run_from(size_t axis, char* target, const char* source) const;

  int64_t item_bytes_;      // As many as are consecutive on both sides.
  std::vector<Axis> axes_;  // Merged where they can be. There is at least one.
};

}  // namespace treadle
