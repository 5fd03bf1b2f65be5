// Drains stacks: the float32 values that all the lanes of a SIMD group add to one cell. A double
// nearly always holds the sum of a stack exactly, and then only that needs an accumulator.
#include "core/sums/float_drain.h"
#include "core/sums/inexact_flag.h"

namespace treadle::sums {
namespace {

constexpr int kSpareBits = 53 - 24;

// Sums `count` stacks that lie `pitch` apart. A Depth of 0 stands for any.
template <int Depth>
void sum_stacks(const float* stacks, int pitch, int depth, int count, double* sums) {
  const auto sum_by_quads = [&](int r, Quad& total) {
    const float* const stack = stacks + r * pitch;
    total = Quad{stack[0], stack[1], stack[2], stack[3]};
    for (int k = 4; k < (Depth > 0 ? Depth : depth); k += 4) add_widened(total, stack + k);
  };
  int r = 0;
  for (Quad a, b, c, d; r + 4 <= count; r += 4) {
    sum_by_quads(r, a), sum_by_quads(r + 1, b), sum_by_quads(r + 2, c), sum_by_quads(r + 3, d);
    const Quad ab = Quad{a[0], b[0], a[2], b[2]} + Quad{a[1], b[1], a[3], b[3]};
    const Quad cd = Quad{c[0], d[0], c[2], d[2]} + Quad{c[1], d[1], c[3], d[3]};
    quad_at(sums + r) = Quad{ab[0], ab[1], cd[0], cd[1]} + Quad{ab[2], ab[3], cd[2], cd[3]};
  }
  for (Quad a; r < count; ++r) {
    sum_by_quads(r, a);
    sums[r] = (a[0] + a[1]) + (a[2] + a[3]);
  }
}

// True if the exponents lie so close together that no partial sum can need more than a double.
bool sums_exactly(const float* stack, int depth) {
  uint32_t largest = 0, below_least = ~uint32_t{0};
  for (int k = 0; k < depth; ++k) {
    const uint32_t size = bit_cast<uint32_t>(stack[k]) << 1;
    largest = std::max(largest, size);
    below_least = std::min(below_least, size - 1);  // A zero wraps, and so does not count.
  }
  const int carry_bits = 32 - __builtin_clz(depth - 1);
  return static_cast<int>((largest >> 24) - ((below_least + 1) >> 24)) + carry_bits <= kSpareBits;
}

template <int Depth>
void add_stacks_of(Table& table, const Batch& batch) {
  const Targets& targets = batch.targets;
  const int depth = Depth > 0 ? Depth : batch.depth, pitch = batch.width * depth;
  alignas(kCacheLine) double sums[kColumns * kStride];
  auto strays = stray_floats(table, targets);
  for (int first = 0; first < batch.width; first += kColumns) {
    if (first > 0) targets.advance(kColumns);
    const int columns = std::min(kColumns, batch.width - first);
    for (int c = 0; c < columns; ++c) {
      const float* const stacks = static_cast<const float*>(batch.values) + (first + c) * depth;
      double* const column = sums + c * kStride;
      if (!might_round([&] { sum_stacks<Depth>(stacks, pitch, depth, targets.count, column); })) {
        continue;
      }
      for (int r = 0; r < targets.count; ++r) {
        const float* const stack = stacks + r * pitch;
        if (likely(sums_exactly(stack, depth))) continue;
        column[r] = -0.0;
        for (int k = 0; k < depth; ++k) {
          strays.make_room();
          strays.add_if(was_hit(stack[k]), targets.cells[r] + c, stack[k]);
        }
      }
    }
    add_partial_sums(table, targets, columns, sums);
  }
  strays.flush();
}

}  // namespace

void add_stacks(Table& table, const Batch& batch) {
  switch (batch.depth) {
    case 8: return with_best_simd([&] { add_stacks_of<8>(table, batch); });
    case 16: return with_best_simd([&] { add_stacks_of<16>(table, batch); });
    default: return with_best_simd([&] { add_stacks_of<0>(table, batch); });
  }
}

}  // namespace treadle::sums
