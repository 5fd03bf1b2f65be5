// Brings all the terms of one page together, and rounds each cell once.
//
// Terms are added into a `high` double for each cell, the errors of that into a `low` one, and the
// errors of that are kept as leftovers. Most pages need no `low`, and nearly all have no leftovers.
// Start + high + low is rounded directly where two doubles can hold it, and any other cell goes
// through a LongSum.
#include <vector>

#include "core/sums/float_sum.h"
#include "core/sums/long_sum.h"

namespace treadle::sums {
namespace {

// With fewer records than this, it is cheaper to clear just their cells than the page.
constexpr int kFewRecords = kPageCells / 8;
// With more, it is cheaper to find the cells that were hit by looking at them all.
constexpr int kManyRecords = 2 * kPageCells;

struct Leftover {
  int offset;
  int scale;
  double term;
};

bool was_hit(double sum) { return bit_cast<uint64_t>(sum) != bit_cast<uint64_t>(-0.0); }

// Adds a block of terms, replaces them with their errors, and tells which of those matter.
Mask add_block(double* __restrict sums, double* __restrict terms) {
  Mask inexact = 0;
  for (int i = 0; i < kBlock; ++i) {
    const auto [sum, error] = two_sum(sums[i], terms[i]);
    sums[i] = sum;
    terms[i] = error;
    inexact |= bit_if(is_lost(error), i);
  }
  return inexact;
}

template <class Cell>
Cell round_once(RoundedSum value) {
  if constexpr (std::is_same_v<Cell, double>) {
    return value.sum;
  } else {
    return static_cast<Cell>(round_to_odd(value));
  }
}

// Rounds start + high + low into `result`, which is right only if this returns true.
template <class Cell>
bool try_rounding(Cell start, double high, double low, Cell& result) {
  const RoundedSum upper = two_sum(static_cast<double>(start), high);
  const RoundedSum lower = two_sum(upper.error, low);
  // The negations turn a zero of either sign into -0.0, which keeps the sign of a zero sum.
  result = round_once<Cell>(two_sum(upper.sum, -(0.0 - lower.sum)));
  return lower.error == 0;
}

template <class Cell>
[[gnu::noinline]] Cell round_slowly(Cell start, double high, double low, const Leftover* first,
                                    const Leftover* last) {
  LongSum sum;
  sum.add(static_cast<double>(start));
  sum.add(high);
  if (std::isfinite(high)) sum.add(low);  // Otherwise it is a meaningless NaN.
  for (; first != last; ++first) sum.add(first->term, first->scale);
  if constexpr (std::is_same_v<Cell, double>) {
    return sum.rounded_to_nearest();
  } else {
    return static_cast<Cell>(sum.rounded_to_odd());
  }
}

template <class Cell>
class PageSum {
 public:
  PageSum(const Page& first, MergeSpace& space)
      : first_(first), cells_(first.cells<Cell>()), space_(space) {}

  void merge() {
    start();
    for (const Page* page = &first_; page != nullptr; page = page->sibling) add(*page);
    if (unlikely(!leftovers_.empty())) write_cells_with_leftovers();
    low_ == nullptr ? write_cells<false>() : write_cells<true>();
  }

 private:
  // Sums of doubles round so often that testing for it costs more than it saves.
  static constexpr bool kAlwaysLow = std::is_same_v<Cell, double>;

  void start() {
    bool dense = false;
    for (const Page* page = &first_; page != nullptr; page = page->sibling) {
      records_ += page->capacity;
      dense |= page->accumulators != nullptr;
      if (high_ == nullptr && page->terms != Terms::scaled_doubles) {
        high_ = static_cast<double*>(page->accumulators);
      }
    }
    sweep_ = dense || records_ > kManyRecords;
    if (high_ == nullptr) high_ = cleared(space_.high);
    if (kAlwaysLow) low_ = cleared(space_.low);
    if (records_ > kPageCells / 2) prefetch_cells();
  }

  // Prefetching never faults, so it may touch cells that were not hit.
  void prefetch_cells() const {
    for (int i = 0; i < kPageCells; i += kCacheLine / sizeof(Cell)) {
      __builtin_prefetch(cells_ + i, 1, 2);
    }
  }

  double* cleared(double* sums) const {
    if (sweep_ || records_ > kFewRecords) {
      std::fill_n(sums, kPageCells, -0.0);
    } else {
      for_each_recorded_offset([sums](int offset) { sums[offset] = -0.0; });
    }
    return sums;
  }

  template <class Visit>
  void for_each_recorded_offset(Visit visit) const {
    const auto visit_offset = [&visit](int offset, auto) { visit(offset); };
    for (const Page* page = &first_; page != nullptr; page = page->sibling) {
      page->terms == Terms::floats ? page->for_each_record<float>(visit_offset)
                                   : page->for_each_record<double>(visit_offset);
    }
  }

  void add(const Page& page) {
    if (unlikely(page.terms == Terms::scaled_doubles)) return add_huge(page);
    const auto add_record = [this, high = high_](int offset, double term) {
      const auto [sum, error] = two_sum(high[offset], term);
      high[offset] = sum;
      if (kAlwaysLow || unlikely(is_lost(error))) add_low(offset, error);
    };
    page.terms == Terms::floats ? page.for_each_record<float>(add_record)
                                : page.for_each_record<double>(add_record);
    if (page.accumulators != nullptr && page.accumulators != high_) {
      add_accumulators(static_cast<double*>(page.accumulators));
    }
  }

  void add_low(int offset, double term) {
    if (!kAlwaysLow && low_ == nullptr) start_low();
    const auto [sum, error] = two_sum(low_[offset], term);
    low_[offset] = sum;
    if (unlikely(is_lost(error))) keep(offset, 0, error);
  }

  [[gnu::noinline]] void start_low() { low_ = cleared(space_.low); }

  [[gnu::noinline]] void keep(int offset, int scale, double term) {
    leftovers_.push_back({offset, scale, term});
  }

  void add_accumulators(double* terms) {
    for (int start = 0; start < kPageCells; start += kBlock) {
      if (add_block(high_ + start, terms + start) == 0) continue;
      if (low_ == nullptr) start_low();
      for_each_bit(add_block(low_ + start, terms + start),
                   [&](int i) { keep(start + i, 0, terms[start + i]); });
    }
  }

  [[gnu::noinline]] void add_huge(const Page& page) {
    page.for_each_record<double>([this](int offset, double term) { keep(offset, kHugeScale, term); });
    const auto* terms = static_cast<const double*>(page.accumulators);
    for (int offset = 0; terms != nullptr && offset < kPageCells; ++offset) {
      if (was_hit(terms[offset])) keep(offset, kHugeScale, terms[offset]);
    }
  }

  // Writing one cell leaves its sums at -0.0, so that a second visit changes nothing.
  [[gnu::noinline]] void write_cells_with_leftovers() {
    std::sort(leftovers_.begin(), leftovers_.end(),
              [](const Leftover& a, const Leftover& b) { return a.offset < b.offset; });
    const Leftover* const end = leftovers_.data() + leftovers_.size();
    for (const Leftover *first = leftovers_.data(), *last = first; first != end; first = last) {
      const int offset = first->offset;
      while (last != end && last->offset == offset) ++last;
      const double high = std::exchange(high_[offset], -0.0);
      const double low = low_ == nullptr ? 0.0 : std::exchange(low_[offset], -0.0);
      cells_[offset] = round_slowly(cells_[offset], high, low, first, last);
    }
  }

  template <bool HasLow>
  void write_cells() {
    const auto write = [cells = cells_, highs = high_, lows = low_](int offset) {
      const Cell start = cells[offset];
      const double high = std::exchange(highs[offset], -0.0);
      if constexpr (HasLow) {
        const double low = std::exchange(lows[offset], -0.0);
        Cell result;
        const bool right = try_rounding(start, high, low, result);
        cells[offset] = likely(right) ? result : round_slowly(start, high, low, nullptr, nullptr);
      } else {
        const RoundedSum total = two_sum(static_cast<double>(start), high);
        cells[offset] = likely(!is_lost(total.error)) ? static_cast<Cell>(total.sum)
                                                      : round_once<Cell>(total);
      }
    };
    if (!sweep_) return for_each_recorded_offset(write);
    for (int start = 0; start < kPageCells; start += kBlock) {
      Mask hit = 0;
      for (int i = 0; i < kBlock; ++i) hit |= bit_if(was_hit(high_[start + i]), i);
      if (hit == kWholeBlock && write_block<HasLow>(start)) continue;
      for_each_bit(hit, [&](int i) { write(start + i); });
    }
  }

  // Writes a whole block with SIMD, or nothing if some cell needs the slow way.
  template <bool HasLow>
  bool write_block(int start) {
    Cell* const cells = cells_ + start;
    const double* const high = high_ + start;
    Cell results[kBlock];
    uint64_t wrong = 0;
    for (int i = 0; i < kBlock; ++i) {
      if constexpr (HasLow) {
        wrong |= -uint64_t{!try_rounding(cells[i], high[i], low_[start + i], results[i])};
      } else {
        results[i] = round_once<Cell>(two_sum(static_cast<double>(cells[i]), high[i]));
      }
    }
    if (wrong == 0) std::copy_n(results, kBlock, cells);
    return wrong == 0;
  }

  const Page& first_;
  Cell* const cells_;
  MergeSpace& space_;
  double* high_ = nullptr;
  double* low_ = nullptr;
  int64_t records_ = 0;  // An upper bound.
  bool sweep_ = false;
  std::vector<Leftover> leftovers_;
};

}  // namespace

template <class Cell>
void merge_float_sum(const Page& page, MergeSpace& space) {
  with_best_simd([&] { PageSum<Cell>(page, space).merge(); });
}

template void merge_float_sum<Half>(const Page&, MergeSpace&);
template void merge_float_sum<float>(const Page&, MergeSpace&);
template void merge_float_sum<double>(const Page&, MergeSpace&);

}  // namespace treadle::sums
