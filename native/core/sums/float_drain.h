// What the ways of draining a float sum have in common.
#pragma once

#include "core/sums/float_sum.h"

namespace treadle::sums {

constexpr int kColumns = 4;  // Components that share one page look-up, when added one by one.

template <class V>
struct Add {
  using Value = V;
  using Accumulator = double;
  static constexpr double kIdentity = -0.0;
  static double combine(double sum, V value) { return sum + value; }
};

// One value for each target.
void add_floats(Table& table, const Targets& targets, const float* values);
// Up to kColumns columns of sums of a few floats, which are seldom long and never huge.
void add_partial_sums(Table& table, const Targets& targets, int width, const double* sums);
// Hands what additions to the level's accumulators have lost to the layer below.
void add_errors(Table& table, Level& level, const Targets& targets, const double* errors);

// Takes columns of values, unless they are too narrow to gain, or their pages too seldom hit.
bool try_adding_as_rows(Table& table, Targets targets, int width, float* values);
// Bundles with one value for each cell.
void add_runs(Table& table, const Batch& batch);
// Bundles with several values for each cell.
void add_stacks(Table& table, const Batch& batch);

// Collects values for single cells among some targets' pages, and passes them on in batches.
template <class Value, class Flush>
class Strays {
 public:
  Strays(const Targets& within, Flush flush)
      : targets_{cells_, 0, within.first_page, within.pages}, flush_(flush) {}

  // At most kBlock calls may follow each `make_room`.
  void add_if(bool condition, uint64_t cell, Value value) {
    cells_[targets_.count] = cell;
    values_[targets_.count] = value;
    targets_.count += condition;
  }

  void make_room() {
    if (targets_.count > kCapacity - kBlock) flush();
  }

  void flush() {
    if (targets_.count > 0) flush_(targets_, values_);
    targets_.count = 0;
  }

 private:
  static constexpr int kCapacity = 512;

  uint64_t cells_[kCapacity];
  Value values_[kCapacity];
  Targets targets_;
  Flush flush_;
};

inline auto stray_floats(Table& table, const Targets& within) {
  const auto flush = [&table](const Targets& targets, const float* values) {
    add_floats(table, targets, values);
  };
  return Strays<float, decltype(flush)>(within, flush);
}

inline auto stray_errors(Table& table, Level& level, const Targets& within) {
  const auto flush = [&table, &level](const Targets& targets, const double* errors) {
    add_errors(table, level, targets, errors);
  };
  return Strays<double, decltype(flush)>(within, flush);
}

}  // namespace treadle::sums
