// The updates that are associative and commutative as they stand: wrapping add, and, or, xor, min
// and max. Each maps its values to unsigned keys on which it is add, or, xor or max, all of which
// have the identity 0, so an accumulator that is still 0 needs no merging.
#include <functional>
#include <limits>
#include <numeric>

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

template <class Bits, class Combine>
struct Keys {
  using Value = Bits;
  using Accumulator = Bits;
  static constexpr Bits kIdentity = 0;
  static Bits combine(Bits a, Bits b) { return static_cast<Bits>(Combine{}(a, b)); }
};

// Flipping the sign bit orders signed integers as unsigned ones. Flipping all bits turns min into
// max, and `and` into `or`.
template <class Bits, class Combine, Bits Flip>
struct IntegerUpdate {
  using Op = Keys<Bits, Combine>;

  static Bits key(Bits value) { return value ^ Flip; }
  static void apply(Bits& cell, Bits other) { cell = Op::combine(key(cell), other) ^ Flip; }
};

// Keys rise from -inf through -0.0 and 0.0 to inf, or fall for min. A NaN gets the identity.
template <class Bits, int kFractionBits, Bits Flip>
struct FloatExtremum {
  using Op = Keys<Bits, Larger>;
  static constexpr Bits kSign = kSignBit<Bits>;
  static constexpr Bits kInfinity = (kSign - 1) >> kFractionBits << kFractionBits;

  static Bits key(Bits value) {
    const Bits ordered = value ^ (value & kSign ? kAllBits<Bits> : kSign);
    return (value & (kSign - 1)) > kInfinity ? 0 : ordered ^ Flip;
  }
  static void apply(Bits& cell, Bits other) {
    const Bits ordered = other ^ Flip;
    if (other > key(cell)) cell = ordered ^ (ordered & kSign ? kSign : kAllBits<Bits>);
  }
};

template <class Op, class Bits>
[[gnu::noinline]] void add_keys(Layer& layer, const Targets& targets, const Bits* keys) {
  if (const Directory* directory = layer.map_densely<Op>(targets, 1)) {
    directory->for_each_group<Bits, 8>(targets, 0, targets.count, [=](int64_t r, auto group) {
      for (Bits* accumulator : group) *accumulator = Op::combine(*accumulator, keys[r++]);
    });
  } else {
    layer.scatter<Op, 1>(targets.cells, keys, kStride, targets.count, [](int64_t, int, Bits) {});
  }
}

template <class Op, class Bits>
[[gnu::noinline]] Bits combine_all(const Bits* keys, int count) {
  Bits all = 0;
  with_best_simd(
      [&all, keys, count] { all = std::accumulate(keys, keys + count, all, Op::combine); });
  return all;
}

template <class Rule, class Bits>
void drain(Table& table, const Batch& batch) {
  using Op = typename Rule::Op;
  for (int c = 0; c < batch.width; ++c) {
    Targets targets = batch.targets;
    if (c > 0) targets.advance(1);
    Bits* const keys = static_cast<Bits*>(batch.values) + c * kStride;
    with_best_simd([keys, count = targets.count] {
      for (int r = 0; r < count; ++r) keys[r] = Rule::key(keys[r]);
    });
    if (batch.one_target) keys[0] = combine_all<Op>(keys, std::exchange(targets.count, 1));
    if (table.workers > 1) {
      add_keys<Op>(table.top(Terms{}).layer, targets, keys);
      continue;
    }
    // Nothing can race for the cells, and a thread's plain store comes before its record.
    for (int r = 0; r < targets.count; ++r) {
      Rule::apply(*reinterpret_cast<Bits*>(targets.cells[r] * sizeof(Bits)), keys[r]);
    }
  }
}

template <class Bits>
[[gnu::noinline]] Mask nonzero_keys(const Bits* keys) {
  Mask mask = 0;
  with_best_simd([&mask, keys] {
    Mask nonzero = 0;
    for (int i = 0; i < kBlock; ++i) nonzero |= bit_if(keys[i] != 0, i);
    mask = nonzero;
  });
  return mask;
}

template <class Rule, class Bits>
void apply_accumulators(Bits* __restrict cells, const Bits* __restrict keys) {
  for (int start = 0; start < kPageCells; start += kBlock, cells += kBlock, keys += kBlock) {
    Bits hits = 0;
    for (int i = 0; i < kBlock; ++i) hits += keys[i] != 0;
    if (hits == kBlock) {
      for (int i = 0; i < kBlock; ++i) Rule::apply(cells[i], keys[i]);
    } else if (hits != 0) {
      for_each_bit(nonzero_keys(keys), [&](int i) { Rule::apply(cells[i], keys[i]); });
    }
  }
}

template <class Rule, class Bits>
void merge(const Page& first, MergeSpace&) {
  Bits* const cells = first.cells<Bits>();
  for (const Page* page = &first; page != nullptr; page = page->sibling) {
    page->for_each_record<Bits>([=](int offset, Bits key) { Rule::apply(cells[offset], key); });
    if (const auto* keys = static_cast<const Bits*>(page->accumulators)) {
      with_best_simd([=] { apply_accumulators<Rule>(cells, keys); });
    }
  }
}

template <class Rule, class Bits = typename Rule::Op::Value>
constexpr Method kMethod{drain<Rule, Bits>, nullptr, merge<Rule, Bits>};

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

template <class Bits, int kFractionBits>
const Method& float_method(Update update) {
  return update == Update::min ? kMethod<FloatExtremum<Bits, kFractionBits, kAllBits<Bits>>>
                               : kMethod<FloatExtremum<Bits, kFractionBits, 0>>;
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
    case Scalar::f16: return float_method<uint16_t, 10>(update);
    case Scalar::bf16: return float_method<uint16_t, 7>(update);
    case Scalar::f32: return float_method<uint32_t, 23>(update);
    default: return float_method<uint64_t, 52>(update);
  }
}

}  // namespace treadle::sums
