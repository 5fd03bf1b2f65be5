// Exact float sums.
//
// Invariant: the terms held for a cell, over all layers of all workers, add up to exactly the sum
// of its records. A record kept in a list is such a term. An accumulator is a double; adding to it
// may round, but two-sum recovers the error exactly, and the error becomes a record for the layer
// below. That is rare for float32 values, and for doubles it is rare from the second layer on. An
// error is at most 2^-53 of its accumulator, so the layers shrink geometrically and are few.
//
// Where doubles come thick and fast, each is cut into two halves as short as a float32, for two
// accumulators that share a cache line. Then rounding is rare in the first layer too.
//
// Two-sum is exact unless it overflows. Finite values of 2^900 and more are therefore scaled down,
// exactly, into layers of their own; no possible number of smaller values can overflow. Infinities
// and NaNs need no care: without overflow, IEEE addition combines them alike in any order.
//
// Accumulators start at -0.0, the identity of addition. One stays so only while all that it gets is
// -0.0, which gives a zero sum its sign and tells the merge which cells to leave alone.
//
// The merge adds a cell's terms to its starting value, still without error, and rounds once.
#pragma once

#include "core/sums/floats.h"
#include "core/sums/method.h"

namespace treadle::sums {

constexpr double kHuge = 0x1p900;
constexpr int kHugeScale = 512;
constexpr double kHugeFactor = 0x1p-512;

inline bool was_hit(double sum) { return bit_cast<uint64_t>(sum) != bit_cast<uint64_t>(-0.0); }

// Which of up to a block of additions may have rounded.
template <class Value>
Mask inexact_additions(const double* before, const Value* terms, int count) {
  Mask inexact = 0;
  for_block(count, [&](int i) { inexact |= bit_if(may_round(before[i], terms[i]), i); });
  return inexact;
}

// Cell is Half, BrainFloat, float or double.
template <class Cell>
void merge_float_sum(const Page& page, MergeSpace& space);

}  // namespace treadle::sums
