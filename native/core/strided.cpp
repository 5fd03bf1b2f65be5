#include "core/strided.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace treadle {
namespace {

// Any multiple of `stride` from 0 to `most` times.
struct Term {
  int64_t stride, most;
};

// Decides whether one multiple from each term, and up to `slack` more, can add up to a target.
// That is hard in general, so the search gives up with a yes; strides that nest leave few choices.
class SumSearch {
 public:
  explicit SumSearch(int64_t slack) : slack_(slack) {}

  void add(int64_t stride, int64_t most) {
    if (stride == 0 || most == 0) return;
    Term* end = terms_ + count_;
    Term* place = std::find_if(terms_, end, [&](Term term) { return term.stride <= stride; });
    if (place == end || place->stride != stride) {
      std::move_backward(place, end, end + 1);
      *place = {stride, 0};
      ++count_;
    }
    place->most += most;
  }

  bool may_reach(int64_t target, int from = 0) {
    if (from == count_) return target <= slack_;
    int64_t divisor = terms_[from].stride, others = slack_;
    for (int index = from + 1; index < count_; ++index) {
      divisor = std::gcd(divisor, terms_[index].stride);
      others += terms_[index].stride * terms_[index].most;
    }
    if (target % divisor > slack_) return false;
    const auto [stride, most] = terms_[from];
    for (int64_t times = std::min(most, target / stride);
         times >= 0 && target - times * stride <= others; --times) {
      if (--budget_ < 0 || may_reach(target - times * stride, from + 1)) return true;
    }
    return false;
  }

 private:
  const int64_t slack_;
  Term terms_[2 * StridedArray::kMaxAxes];  // By falling stride.
  int count_ = 0;
  int budget_ = 10'000;
};

}  // namespace

StridedArray::Bounds StridedArray::bounds() const {
  const auto address = static_cast<int64_t>(words_[0]);
  Bounds bounds{address, address + element_bytes_ - 1, false};
  for (int axis = 0; axis < axes_; ++axis) {
    bounds.empty |= extent(axis) == 0;
    (stride(axis) < 0 ? bounds.first : bounds.last) += (extent(axis) - 1) * stride(axis);
  }
  return bounds;
}

bool StridedArray::conforms_to(const uint64_t* extents, int rank) const {
  if (rank != axes_) return false;
  uint64_t packed = element_bytes_;
  for (int axis = axes_ - 1; axis >= 0; --axis) {
    if (words_[1 + axis] != extents[axis]) return false;
    if (extent(axis) > 1 && static_cast<uint64_t>(stride(axis)) != packed) return false;
    packed *= extents[axis];
  }
  return true;
}

// It does not if each axis steps over everything that the finer axes cover.
bool StridedArray::may_overlap_itself() const {
  bool crowded = false;
  for (int axis = 0; axis < axes_; ++axis) {
    if (extent(axis) == 0) return false;
    if (extent(axis) == 1) continue;
    int64_t covered = element_bytes_;
    for (int finer = 0; finer < axes_; ++finer) {
      if (finer != axis && std::abs(stride(finer)) <= std::abs(stride(axis))) {
        covered += (extent(finer) - 1) * std::abs(stride(finer));
      }
    }
    crowded |= std::abs(stride(axis)) < covered;
  }
  return crowded;
}

// A common byte is some way above this array's first byte and some way below the other's last.
bool StridedArray::may_overlap(const StridedArray& other) const {
  const Bounds mine = bounds(), theirs = other.bounds();
  if (mine.empty || theirs.empty || mine.last < theirs.first || theirs.last < mine.first) {
    return false;
  }
  if (mine.first == theirs.first) return true;
  SumSearch search(element_bytes_ + other.element_bytes_ - 2);
  for (const StridedArray* array : {this, &other}) {
    for (int axis = 0; axis < array->axes_; ++axis) {
      search.add(std::abs(array->stride(axis)), array->extent(axis) - 1);
    }
  }
  return search.may_reach(theirs.last - mine.first);
}

}  // namespace treadle
