#include "core/sums/long_sum.h"

#include <algorithm>
#include <cmath>

#include "core/sums/floats.h"

namespace treadle::sums {
namespace {

__extension__ using Uint128 = unsigned __int128;

constexpr int kLeastExponent = -1074;
constexpr int kPrecision = 53;

}  // namespace

void LongSum::add(double term, int scale) {
  if (!std::isfinite(term)) {
    not_finite_ += term;
    return;
  }
  if (term == 0) return;
  const auto bits = bit_cast<uint64_t>(term);
  const int exponent = bits >> 52 & 0x7ff;
  const uint64_t fraction = bits & ((uint64_t{1} << 52) - 1);
  const uint64_t significand = exponent == 0 ? fraction : fraction | uint64_t{1} << 52;
  const int position = std::max(exponent - 1, 0) + scale;
  const int first = position / kDigitBits;
  const int64_t sign = term < 0 ? -1 : 1;
  Uint128 rest = Uint128{significand} << position % kDigitBits;
  for (int k = first; k < first + 3; ++k, rest >>= kDigitBits) {
    digits_[k] += sign * static_cast<uint32_t>(rest);
  }
  lowest_ = std::min(lowest_, first);
  highest_ = std::max(highest_, first + 3);  // One more, for carries.
  if (++uncarried_terms_ == kTermsPerCarry) carry();
}

void LongSum::carry() {
  for (int k = lowest_; k < highest_; ++k) {
    digits_[k + 1] += digits_[k] >> kDigitBits;
    digits_[k] = static_cast<uint32_t>(digits_[k]);
  }
  uncarried_terms_ = 0;
}

double LongSum::rounded(bool to_odd) const {
  if (not_finite_ != 0) return not_finite_;

  uint32_t size[kDigits];
  const auto carry_through = [&](int64_t sign) {
    int64_t carry = 0;
    for (int k = lowest_; k <= highest_; ++k) {
      carry += sign * digits_[k];
      size[k] = static_cast<uint32_t>(carry);
      carry >>= kDigitBits;
    }
    return carry;
  };
  const bool negative = carry_through(1) < 0;
  if (negative) carry_through(-1);

  int top = highest_;
  while (top >= lowest_ && size[top] == 0) --top;
  if (top < lowest_) return 0.0;

  // The top three digits hold at least 65 bits; the last bit stands for the digits below them.
  Uint128 head = 0;
  for (int k = top; k > top - 3; --k) head = head << kDigitBits | (k >= lowest_ ? size[k] : 0);
  for (int k = lowest_; k <= top - 3; ++k) head |= size[k] != 0;

  const int cut = 3 * kDigitBits - __builtin_clz(size[top]) - kPrecision;
  auto kept = static_cast<uint64_t>(head >> cut);
  const Uint128 half = Uint128{1} << (cut - 1);
  const Uint128 rest = head & (2 * half - 1);
  if (to_odd) {
    kept |= rest != 0;
  } else {
    kept += rest + (kept & 1) > half;
  }
  // A subnormal sum is a multiple of the least double, so scaling cannot round a second time.
  const int exponent = (top - 2) * kDigitBits + cut + kLeastExponent;
  const double result = std::ldexp(static_cast<double>(kept), exponent);
  return negative ? -result : result;
}

}  // namespace treadle::sums
