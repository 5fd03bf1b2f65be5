#include "core/strided_copy.h"

#include <algorithm>
#include <cstring>

namespace treadle {
namespace {

// A fill doubles what it has written until it is this long, so that it reads from the cache.
constexpr int64_t kPatternBytes = 16 << 10;

void repeat(char* target, const char* item, int64_t item_bytes, int64_t count) {
  const int64_t total = item_bytes * count;
  if (std::all_of(item, item + item_bytes, [&](char byte) { return byte == *item; })) {
    std::memset(target, *item, total);
    return;
  }
  std::memcpy(target, item, item_bytes);
  for (int64_t done = item_bytes, pattern = item_bytes; done < total;) {
    const int64_t bytes = std::min(pattern, total - done);
    std::memcpy(target + done, target, bytes);
    done += bytes;
    if (pattern < kPatternBytes) pattern = done;
  }
}

// With a constant for `bytes`, each item is one move.
inline void copy_items(char* target, const char* source, StridedCopy::Axis axis, size_t bytes) {
  for (int64_t index = 0; index < axis.extent; ++index) {
    std::memcpy(target + index * axis.target_stride, source + index * axis.source_stride, bytes);
  }
}

}  // namespace

StridedCopy::StridedCopy(int64_t item_bytes, const std::vector<Axis>& axes)
    : item_bytes_(item_bytes) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (axis->extent == 1) continue;
    const auto follows = [&](Axis inner) {
      return axis->target_stride == inner.extent * inner.target_stride &&
             axis->source_stride == inner.extent * inner.source_stride;
    };
    if (axes_.empty() && follows({item_bytes_, 1, 1})) {
      item_bytes_ *= axis->extent;
    } else if (!axes_.empty() && follows(axes_.front())) {
      axes_.front().extent *= axis->extent;
    } else {
      axes_.insert(axes_.begin(), *axis);
    }
  }
  if (axes_.empty()) axes_.push_back({1, 0, 0});
}

void StridedCopy::run_from(size_t index, char* target, const char* source) const {
  const Axis axis = axes_[index];
  if (index + 1 < axes_.size()) {
    for (int64_t at = 0; at < axis.extent; ++at) {
      run_from(index + 1, target + at * axis.target_stride, source + at * axis.source_stride);
    }
  } else if (axis.source_stride == 0 && axis.target_stride == item_bytes_) {
    repeat(target, source, item_bytes_, axis.extent);
  } else if (item_bytes_ == 4) {
    copy_items(target, source, axis, 4);
  } else if (item_bytes_ == 8) {
    copy_items(target, source, axis, 8);
  } else {
    copy_items(target, source, axis, item_bytes_);
  }
}

}  // namespace treadle
