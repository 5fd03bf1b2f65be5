// Exact float sums that can be cut short, for cells that other atomics also read or write.
//
// `ordered_add` adds to a cell's pending sum, and `settle` rounds that into the cell at once. All
// the records for a cell must reach one worker, in order. This is the slow path: a hash look-up for
// each value, and memory in proportion to the cells hit.
#pragma once

#include <cstdint>

#include "core/sums/long_sum.h"
#include "core/sums/scratch.h"
#include "core/worker.h"

namespace treadle::sums {

class OrderedSums {
 public:
  explicit OrderedSums(Arena& arena) : arena_(arena) {}

  void apply(const SinkSpec& spec, const Sink& records, int count);
  void settle_all();

 private:
  // The pending sum is exactly high + low + rest.
  struct Pending {
    uint64_t address = 0;  // Zero in a vacant place.
    double high = -0.0;
    double low = 0;
    LongSum* rest = nullptr;  // Few cells need one. It stays with the cell, for reuse.
    Scalar type = Scalar::f32;
    bool was_hit = false;
    bool uses_rest = false;
  };

  template <class Cell>
  void apply(const SinkSpec& spec, const Sink& records, int count);
  template <class Cell>
  static void round_into_cell(Pending& sum);
  static void settle(Pending& sum);
  void add(uint64_t address, Scalar type, double term);
  void add_to_rest(Pending& sum, double term);
  Pending& place_for(uint64_t address) const;
  uint64_t capacity() const { return places_ == nullptr ? 0 : uint64_t{1} << bits_; }
  void grow();

  Arena& arena_;
  Pending* places_ = nullptr;  // Open addressing, at most half full.
  int bits_ = 4;
  uint64_t size_ = 0;
};

}  // namespace treadle::sums
