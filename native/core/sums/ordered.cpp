#include "core/sums/ordered.h"

#include "core/sums/float_sum.h"

namespace treadle::sums {

void OrderedSums::apply(const SinkSpec& spec, const Sink& records, int count) {
  switch (spec.cell) {
    case Scalar::f16: return apply<Half>(spec, records, count);
    case Scalar::bf16: return apply<BrainFloat>(spec, records, count);
    case Scalar::f32: return apply<float>(spec, records, count);
    default: return apply<double>(spec, records, count);
  }
}

template <class Cell>
void OrderedSums::apply(const SinkSpec& spec, const Sink& records, int count) {
  const auto* const values = static_cast<const Cell*>(records.values);
  for (int r = 0; r < count; ++r) {
    for (int c = 0; c < spec.width; ++c) {
      const uint64_t address = records.addresses[r] + c * sizeof(Cell);
      if (spec.update == Update::ordered_add) {
        add(address, spec.cell, static_cast<double>(values[c * kStride + r]));
      } else if (size_ > 0) {
        settle(place_for(address));
      }
    }
  }
}

void OrderedSums::add(uint64_t address, Scalar type, double term) {
  if (2 * size_ >= capacity()) grow();
  Pending& sum = place_for(address);
  size_ += std::exchange(sum.address, address) == 0;
  if (sum.type != type) settle(sum);  // Views of different types may share an address.
  sum.type = type;
  sum.was_hit = true;
  if (std::fabs(term) >= kHuge) return add_to_rest(sum, term);  // Two-sum might overflow.
  const RoundedSum upper = two_sum(sum.high, term);
  sum.high = upper.sum;
  if (!is_lost(upper.error)) return;
  const RoundedSum lower = two_sum(sum.low, upper.error);
  sum.low = lower.sum;
  if (is_lost(lower.error)) add_to_rest(sum, lower.error);
}

void OrderedSums::add_to_rest(Pending& sum, double term) {
  if (sum.rest == nullptr) sum.rest = arena_.make<LongSum>();
  if (!std::exchange(sum.uses_rest, true)) *sum.rest = LongSum();
  sum.rest->add(term);
}

template <class Cell>
void OrderedSums::round_into_cell(Pending& sum) {
  Cell& cell = *reinterpret_cast<Cell*>(sum.address);
  if (sum.low == 0 && !sum.uses_rest) {
    cell = round_once<Cell>(two_sum(static_cast<double>(cell), sum.high));
    return;
  }
  LongSum total = sum.uses_rest ? *sum.rest : LongSum();
  for (double term : {static_cast<double>(cell), sum.high, sum.low}) total.add(term);
  cell = total.rounded_to<Cell>();
}

void OrderedSums::settle(Pending& sum) {
  if (!sum.was_hit) return;
  switch (sum.type) {
    case Scalar::f16: round_into_cell<Half>(sum); break;
    case Scalar::bf16: round_into_cell<BrainFloat>(sum); break;
    case Scalar::f32: round_into_cell<float>(sum); break;
    default: round_into_cell<double>(sum);
  }
  sum = {sum.address, -0.0, 0, sum.rest};
}

void OrderedSums::settle_all() { std::for_each_n(places_, capacity(), settle); }

OrderedSums::Pending& OrderedSums::place_for(uint64_t address) const {
  uint64_t index = address * 0x9e3779b97f4a7c15 >> (64 - bits_);
  while (places_[index].address != address && places_[index].address != 0) {
    index = (index + 1) & (capacity() - 1);
  }
  return places_[index];
}

void OrderedSums::grow() {
  const Pending* const old = places_;
  const uint64_t old_capacity = capacity();
  places_ = arena_.array<Pending>(uint64_t{2} << bits_);
  ++bits_;
  std::uninitialized_fill_n(places_, capacity(), Pending{});
  for (uint64_t k = 0; k < old_capacity; ++k) {
    if (old[k].address != 0) place_for(old[k].address) = old[k];
  }
}

}  // namespace treadle::sums
