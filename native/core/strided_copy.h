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
  StridedCopy(char* target, const char* source, int64_t item_bytes, const std::vector<Axis>& axes);

  void run() const { run_from(0, target_, source_); }

 private:
  void run_from(size_t axis, char* target, const char* source) const;

  char* target_;
  const char* source_;
  int64_t item_bytes_;      // As many as are consecutive on both sides.
  std::vector<Axis> axes_;  // Merged where they can be. There is at least one.
};

}  // namespace treadle
