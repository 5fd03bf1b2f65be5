// The updates that are associative and commutative as they stand: wrapping add, and, or, xor, min
// and max. Each maps its values to unsigned keys on which it is add, or, xor or max, all of which
// have the identity 0, so an accumulator that is still 0 needs no merging.
#include <functional>
#include <limits>

#include "core/sums/method.h"

namespace treadle::sums {
namespace {

struct Larger {
  template <class Bits>
  Bits operator()(Bits a, Bits b) const {
    return std::max(a, b);
  }
};

template <class Bits>
constexpr Bits kAllBits = std::numeric_limits<Bits>::max();
template <class Bits>
constexpr Bits kSignBit = kAllBits<Bits> / 2 + 1;

// Flipping the sign bit orders signed integers as unsigned ones. Flipping all bits turns min into
// max, and `and` into `or`.
template <class Bits, class Combine, Bits Flip>
struct IntegerUpdate {
  using Value = Bits;
  using Accumulator = Bits;
  static constexpr Bits kIdentity = 0;

  static Bits key(Bits value) { return value ^ Flip; }
  static Bits combine(Bits a, Bits b) { return static_cast<Bits>(Combine{}(a, b)); }
  static void apply(Bits& cell, Bits other) { cell = combine(key(cell), other) ^ Flip; }
};

// Keys rise from -inf through -0.0 and 0.0 to inf, or fall for min. A NaN gets the identity.
template <class Bits, Bits Flip>
struct FloatExtremum {
  using Value = Bits;
  using Accumulator = Bits;
  static constexpr Bits kIdentity = 0;
  static constexpr int kFractionBits = sizeof(Bits) == 2 ? 10 : sizeof(Bits) == 4 ? 23 : 52;
  static constexpr Bits kSign = kSignBit<Bits>;
  static constexpr Bits kInfinity = (kSign - 1) >> kFractionBits << kFractionBits;

  static Bits key(Bits value) {
    const Bits ordered = value ^ (value & kSign ? kAllBits<Bits> : kSign);
    return (value & (kSign - 1)) > kInfinity ? 0 : ordered ^ Flip;
  }
  static Bits combine(Bits a, Bits b) { return std::max(a, b); }
  static void apply(Bits& cell, Bits other) {
    const Bits ordered = other ^ Flip;
    if (other > key(cell)) cell = ordered ^ (ordered & kSign ? kSign : kAllBits<Bits>);
  }
};

// With no other worker, nothing can race for the cells, and a thread's plain store to one has
// happened before its record is drained.
template <class Op, class Bits = typename Op::Value>
void add_keys(Table& table, bool alone, const uint64_t* cells, int column, const Bits* keys,
              int count) {
  if (alone) {
    for (int r = 0; r < count; ++r) {
      Op::apply(*reinterpret_cast<Bits*>((cells[r] + column) * sizeof(Bits)), keys[r]);
    }
  } else {
    Layer& layer = table.top(Terms{}).layer;
    layer.scatter<Op, 1>(cells, column, keys, kStride, count, [](int64_t, int, Bits) {});
  }
}

template <class Op, class Bits = typename Op::Value>
void drain(Table& table, const Batch& batch) {
  with_best_simd([&table, batch] {
    const bool one_cell = number_cells<Bits>(batch);
    const int count = batch.count;
    for (int c = 0; c < batch.width; ++c) {
      Bits* keys = static_cast<Bits*>(batch.values) + c * kStride;
      for (int r = 0; r < count; ++r) keys[r] = Op::key(keys[r]);
      if (one_cell) {
        Bits all = 0;
        for (int r = 0; r < count; ++r) all = Op::combine(all, keys[r]);
        keys[0] = all;
      }
      add_keys<Op>(table, batch.alone, batch.addresses, c, keys, one_cell ? 1 : count);
    }
  });
}

template <class Op, class Bits = typename Op::Value>
void apply_block(Bits* __restrict cells, const Bits* __restrict keys) {
  Mask hit = 0;
  for (int i = 0; i < kBlock; ++i) hit |= bit_if(keys[i] != 0, i);
  if (hit == kWholeBlock) {
    for (int i = 0; i < kBlock; ++i) Op::apply(cells[i], keys[i]);
  } else {
    for_each_bit(hit, [&](int i) { Op::apply(cells[i], keys[i]); });
  }
}

template <class Op, class Bits = typename Op::Value>
void merge(const Page& first, MergeSpace&) {
  with_best_simd([&first] {
    Bits* const cells = first.cells<Bits>();
    for (const Page* page = &first; page != nullptr; page = page->sibling) {
      page->for_each_record<Bits>([cells](int offset, Bits key) { Op::apply(cells[offset], key); });
      const auto* keys = static_cast<const Bits*>(page->accumulators);
      for (int start = 0; keys != nullptr && start < kPageCells; start += kBlock) {
        apply_block<Op>(cells + start, keys + start);
      }
    }
  });
}

template <class Op>
constexpr Method kMethod{drain<Op>, merge<Op>};

template <class Bits>
const Method& integer_method(Update update, bool is_signed) {
  constexpr Bits all = kAllBits<Bits>, sign = kSignBit<Bits>;
  switch (update) {
    case Update::add: return kMethod<IntegerUpdate<Bits, std::plus<>, 0>>;
    case Update::bit_and: return kMethod<IntegerUpdate<Bits, std::bit_or<>, all>>;
    case Update::bit_or: return kMethod<IntegerUpdate<Bits, std::bit_or<>, 0>>;
    case Update::bit_xor: return kMethod<IntegerUpdate<Bits, std::bit_xor<>, 0>>;
    case Update::min:
      return is_signed ? kMethod<IntegerUpdate<Bits, Larger, all ^ sign>>
                       : kMethod<IntegerUpdate<Bits, Larger, all>>;
    default:
      return is_signed ? kMethod<IntegerUpdate<Bits, Larger, sign>>
                       : kMethod<IntegerUpdate<Bits, Larger, 0>>;
  }
}

template <class Bits>
const Method& float_method(Update update) {
  return update == Update::min ? kMethod<FloatExtremum<Bits, kAllBits<Bits>>>
                               : kMethod<FloatExtremum<Bits, 0>>;
}

}  // namespace

const Method& order_free_method(Scalar cell, Update update) {
  switch (cell) {
    case Scalar::i8: return integer_method<uint8_t>(update, true);
    case Scalar::u8: return integer_method<uint8_t>(update, false);
    case Scalar::i16: return integer_method<uint16_t>(update, true);
    case Scalar::u16: return integer_method<uint16_t>(update, false);
    case Scalar::i32: return integer_method<uint32_t>(update, true);
    case Scalar::u32: return integer_method<uint32_t>(update, false);
    case Scalar::i64: return integer_method<uint64_t>(update, true);
    case Scalar::u64: return integer_method<uint64_t>(update, false);
    case Scalar::f16: return float_method<uint16_t>(update);
    case Scalar::f32: return float_method<uint32_t>(update);
    default: return float_method<uint64_t>(update);
  }
}

}  // namespace treadle::sums
