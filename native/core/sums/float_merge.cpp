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

// With room for no more records than this, following them is cheaper than sweeping the page.
constexpr int kFewRecords = kPageCells / 4;

struct Leftover {
  int offset;
  int scale;
  double term;
};

// Calls `visit` with the first cell of each.
template <class Visit>
void for_each_block(Mask blocks, Visit visit) {
  for_each_bit(blocks, [&](int block) { visit(block * kBlock); });
}

// Adds a block of terms, and tells which of the `errors` matter.
Mask add_block(double* __restrict sums, const double* terms, double* __restrict errors) {
  Mask inexact = 0;
  for (int i = 0; i < kBlock; ++i) {
    const auto [sum, error] = two_sum(sums[i], terms[i]);
    sums[i] = sum;
    errors[i] = error;
    inexact |= bit_if(is_lost(error), i);
  }
  return inexact;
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
  return sum.rounded_to<Cell>();
}

// `low` may be null.
template <class Cell>
void round_block(const Cell* starts, const double* high, const double* low,
                 Cell* __restrict results, int count) {
  uint64_t low_bits = 0;
  if (low != nullptr) for_block(count, [&](int i) { low_bits |= bit_cast<uint64_t>(low[i]); });
  if (bit_cast<double>(low_bits) == 0) {
    uint64_t doubts = 0;
    for_block(count, [&](int i) {
      const auto start = static_cast<double>(starts[i]);
      results[i] = static_cast<Cell>(start + high[i]);
      doubts |= -uint64_t{may_round(start, high[i])};
    });
    if (std::is_same_v<Cell, double> || doubts == 0) return;
    for_block(count, [&](int i) {
      results[i] = round_once<Cell>(two_sum(static_cast<double>(starts[i]), high[i]));
    });
    return;
  }
  Mask wrong = 0;
  for_block(count, [&](int i) {
    wrong |= bit_if(!try_rounding(starts[i], high[i], low[i], results[i]), i);
  });
  for_each_bit(wrong, [&](int i) {
    results[i] = round_slowly(starts[i], high[i], low[i], nullptr, nullptr);
  });
}

template <class Cell>
class PageSum {
 public:
  PageSum(const Page& first, MergeSpace& space)
      : first_(first), cells_(first.cells<Cell>()), space_(space) {}

  void merge() {
    start();
    for (const Page* page = &first_; page != nullptr; page = page->sibling) add(*page);
    if constexpr (std::is_same_v<Cell, float>) {
      if (first_.remainders != nullptr) add_remainders();
    }
    if (unlikely(!leftovers_.empty())) write_cells_with_leftovers();
    write_cells();
  }

 private:
  void start() {
    int64_t records = 0;
    for (const Page* page = &first_; page != nullptr; page = page->sibling) {
      records += page->capacity;
      if (page->accumulators != nullptr) blocks_ |= page->blocks;
      if (high_ == nullptr && (page->terms == Terms::floats || page->terms == Terms::doubles)) {
        high_ = static_cast<double*>(page->accumulators);
      }
    }
    sweep_ = blocks_ != 0 || records > kFewRecords;
    if (high_ == nullptr) high_ = cleared(space_.high);
  }

  double* cleared(double* sums) const {
    if (sweep_) {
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
    if (page.terms == Terms::split_doubles) return add_split(page);
    page.terms == Terms::floats ? add_records<float>(page) : add_records<double>(page);
    if (page.accumulators != nullptr && page.accumulators != high_) {
      const auto* const terms = static_cast<const double*>(page.accumulators);
      for_each_block(page.blocks, [&](int start) { add_terms(start, terms + start); });
    }
  }

  template <class Value>
  void add_records(const Page& page) {
    page.for_each_run<Value>([this](const Record<Value>* records, int count) {
      double before[kBlock];
      Value terms[kBlock];
      double* const high = high_;
      Mask blocks = 0;
      for (int i = 0; i < count; ++i) {
        const Record<Value> record = records[i];
        terms[i] = record.value;
        blocks |= Mask{1} << record.offset / kBlock;
        before[i] = std::exchange(high[record.offset], high[record.offset] + record.value);
      }
      blocks_ |= blocks;
      for_each_bit(inexact_additions(before, terms, count),
                   [&](int i) { add_low(records[i].offset, two_sum(before[i], terms[i]).error); });
      prefetch_cells(kCacheLine * 4);
    });
  }

  // A sweep will need the cells, so their fetching is spread over the work that comes before.
  void prefetch_cells(size_t bytes) {
    if (!sweep_ || prefetched_ >= kPageCells * sizeof(Cell)) return;
    prefetch(reinterpret_cast<uintptr_t>(cells_) + prefetched_, bytes);
    prefetched_ += bytes;
  }

  void add_low(int offset, double term) {
    if (low_ == nullptr) start_low();
    const auto [sum, error] = two_sum(low_[offset], term);
    low_[offset] = sum;
    if (unlikely(is_lost(error))) keep(offset, 0, error);
  }

  [[gnu::noinline]] void start_low() { low_ = cleared(space_.low); }

  [[gnu::noinline]] void keep(int offset, int scale, double term) {
    leftovers_.push_back({offset, scale, term});
  }

  void add_split(const Page& page) {
    const auto* const halves = static_cast<const double*>(page.accumulators);
    for (int start = 0; start < kPageCells; start += kBlock) {
      double upper[kBlock], lower[kBlock];
      for (int i = 0; i < kBlock; ++i) {
        upper[i] = halves[2 * (start + i)];
        lower[i] = halves[2 * (start + i) + 1];
      }
      add_terms(start, upper);
      add_terms(start, lower);
    }
  }

  // Adds a block of terms to the cells from `start` on.
  void add_terms(int start, const double* terms) {
    double errors[kBlock], rest[kBlock];
    if (add_block(high_ + start, terms, errors) == 0) return;
    if (low_ == nullptr) start_low();
    const Mask inexact = add_block(low_ + start, errors, rest);
    for_each_bit(inexact, [&](int i) { keep(start + i, 0, rest[i]); });
  }

  [[gnu::noinline]] void add_huge(const Page& page) {
    page.for_each_record<double>(
        [this](int offset, double term) { keep(offset, kHugeScale, term); });
    const auto* terms = static_cast<const double*>(page.accumulators);
    for (int offset = 0; terms != nullptr && offset < kPageCells; ++offset) {
      if (was_hit(terms[offset])) keep(offset, kHugeScale, terms[offset]);
    }
  }

  // A cell that was summed in place has been rounded, and needs its remainder back if it gets more.
  void add_remainders() {
    const auto add = [this](int offset) {
      const int32_t remainder = std::exchange(first_.remainders[offset], 0);
      if (remainder == 0) return;
      const double term = with_remainder(cells_[offset], remainder) - cells_[offset];
      const auto [sum, error] = two_sum(high_[offset], term);
      high_[offset] = sum;
      if (is_lost(error)) add_low(offset, error);
    };
    if (!sweep_) return for_each_recorded_offset(add);
    for (size_t k = 0, count = leftovers_.size(); k < count; ++k) add(leftovers_[k].offset);
    for_each_block(blocks_, [&](int start) {
      for_each_bit(hits_from(start), [&](int i) { add(start + i); });
    });
  }

  Mask hits_from(int start) const {
    Mask hit = 0;
    for (int i = 0; i < kBlock; ++i) hit |= bit_if(was_hit(high_[start + i]), i);
    return hit;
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

  void write_cells() {
    uint16_t offsets[2 * kBlock + 4];
    int count = 0;
    const auto write_a_block_if_full = [&] {
      if (count < kBlock) return;
      write_scattered(offsets, kBlock);
      count -= kBlock;
      std::copy_n(offsets + kBlock, count, offsets);
    };
    if (sweep_) {
      for_each_block(blocks_, [&](int start) {
        const Mask hit = hits_from(start);
        if (hit == kWholeBlock) {
          write_consecutive(start);
        } else if (hit != 0) {
          count += list_bits(hit, start, offsets + count);
          write_a_block_if_full();
        }
      });
    } else {
      for_each_recorded_offset([&](int offset) {
        offsets[count++] = offset;
        write_a_block_if_full();
      });
    }
    write_scattered(offsets, count);
  }

  void write_consecutive(int start) {
    Cell results[kBlock];
    const double* const low = low_ == nullptr ? nullptr : low_ + start;
    round_block(cells_ + start, high_ + start, low, results, kBlock);
    std::copy_n(results, kBlock, cells_ + start);
  }

  // An offset may repeat. Its first visit takes the sums, and is written last.
  void write_scattered(const uint16_t* offsets, int count) {
    Cell starts[kBlock], results[kBlock];
    double high[kBlock], low[kBlock];
    for (int i = 0; i < count; ++i) {
      starts[i] = cells_[offsets[i]];
      high[i] = std::exchange(high_[offsets[i]], -0.0);
    }
    for (int i = 0; low_ != nullptr && i < count; ++i) {
      low[i] = std::exchange(low_[offsets[i]], -0.0);
    }
    round_block(starts, high, low_ == nullptr ? nullptr : low, results, count);
    for (int i = count - 1; i >= 0; --i) cells_[offsets[i]] = results[i];
  }

  const Page& first_;
  Cell* const cells_;
  MergeSpace& space_;
  double* high_ = nullptr;
  double* low_ = nullptr;
  Mask blocks_ = 0;  // Those that may have been hit.
  bool sweep_ = false;
  size_t prefetched_ = 0;
  std::vector<Leftover> leftovers_;
};

}  // namespace

template <class Cell>
void merge_float_sum(const Page& page, MergeSpace& space) {
  with_best_simd([&] { PageSum<Cell>(page, space).merge(); });
}

template void merge_float_sum<Half>(const Page&, MergeSpace&);
template void merge_float_sum<BrainFloat>(const Page&, MergeSpace&);
template void merge_float_sum<float>(const Page&, MergeSpace&);
template void merge_float_sum<double>(const Page&, MergeSpace&);

}  // namespace treadle::sums
