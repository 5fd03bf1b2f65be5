// Facts about the memory of strided arrays, which decide what variant of a kernel may run on them.
#pragma once

#include <cstdint>

namespace treadle {

// A view of an array's words in an argument block: its address, its extents, its byte strides.
class StridedArray {
 public:
  static constexpr int kMaxAxes = 16;

  StridedArray(const uint64_t* words, int axes, int64_t element_bytes)
      : words_(words), axes_(axes), element_bytes_(element_bytes) {}

  // Whether neighbours along the last axis are not neighbours in memory.
  bool has_strided_rows() const {
    return axes_ > 0 && extent(axes_ - 1) > 1 && stride(axes_ - 1) != element_bytes_;
  }

  // Whether it is C-contiguous, with exactly this shape.
  bool conforms_to(const uint64_t* extents, int rank) const;

  // Both may say yes wrongly, where strides interleave in irregular ways, but never no.
  bool may_overlap_itself() const;
  bool may_overlap(const StridedArray& other) const;

  // Its lowest and highest byte.
  struct Bounds {
    int64_t first, last;
    bool empty;
  };
  Bounds bounds() const;

 private:
  int64_t extent(int axis) const { return static_cast<int64_t>(words_[1 + axis]); }
  int64_t stride(int axis) const { return static_cast<int64_t>(words_[1 + axes_ + axis]); }

  const uint64_t* words_;
  int axes_;
  int64_t element_bytes_;
};

}  // namespace treadle
