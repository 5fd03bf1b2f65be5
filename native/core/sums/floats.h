// Error-free addition, and rounding to the narrow float types in one step.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/sums/simd.h"

#ifdef __FAST_MATH__
#error "Exact sums need IEEE arithmetic: build without -ffast-math."
#endif

namespace treadle::sums {

struct RoundedSum {
  double sum;
  double error;
};

// Knuth's two-sum: a + b == sum + error exactly. If anything is not finite, the error is NaN.
inline RoundedSum two_sum(double a, double b) {
  const double sum = a + b;
  const double b_part = sum - a;
  return {sum, (a - (sum - b_part)) + (b - b_part)};
}

// False for NaN: a sum that is not finite has lost nothing that could matter.
inline bool is_lost(double error) { return std::fabs(error) > 0; }

// Keeps the NaN error of an infinite sum from reaching a cell, and a zero one from changing a sign.
inline double lost_or_identity(double error) { return is_lost(error) ? error : -0.0; }

// Whether a + b rounds or is not finite; cheaper than two-sum. Taking the larger operand from the
// sum is always exact, so it gives back the other only if the sum was exact.
inline bool may_round(double a, double b) {
  const double sum = a + b;
  return (sum - a != b) | (sum - b != a);
}

// The exact value if it is a double, and otherwise its neighbour whose last bit is odd. That bit
// stands for all that was cut off, so rounding again to a type at least two bits narrower gives
// what rounding the exact value would.
inline double round_to_odd(RoundedSum value) {
  const auto bits = bit_cast<uint64_t>(value.sum);
  const uint64_t rounded_outward = (bits ^ bit_cast<uint64_t>(value.error)) >> 63;
  const uint64_t inexact = is_lost(value.error);
  return bit_cast<double>((bits - (rounded_outward & inexact)) | inexact);
}

template <class Cell>
Cell round_once(RoundedSum value) {
  if constexpr (std::is_same_v<Cell, double>) {
    return value.sum;
  } else {
    return static_cast<Cell>(round_to_odd(value));
  }
}

// The double that a cell holds together with its remainder: sums/in_place.h.
inline double with_remainder(float cell, int32_t remainder) {
  return bit_cast<double>(bit_cast<int64_t>(double{cell}) + remainder);
}

// IEEE binary16, for which C++17 has no type.
class Half {
 public:
  Half() = default;

  // Rounds to nearest even.
  explicit Half(double value) {
    const double size = std::fabs(value);
    if (size != size) {
      bits_ = 0x7e00;
    } else if (size >= 0x1p16) {
      bits_ = 0x7c00;
    } else if (size < 0x1p-14) {
      bits_ = static_cast<uint16_t>(bit_cast<uint64_t>(size + 0x1p28));  // Its last bit is 2^-24.
    } else {
      const uint64_t wide = bit_cast<uint64_t>(size) - (uint64_t{1023 - 15} << 52);
      const uint64_t below_half = (uint64_t{1} << 41) - 1;
      bits_ = static_cast<uint16_t>((wide + below_half + (wide >> 42 & 1)) >> 42);
    }
    if (std::signbit(value)) bits_ |= 0x8000;
  }

  explicit operator float() const {
    const uint32_t size = bits_ & 0x7fffu;
    const uint32_t normal = (size << 13) + ((127 - 15) << 23);
    const auto subnormal = bit_cast<uint32_t>(static_cast<float>(size) * 0x1p-24f);
    const uint32_t wide = size < 0x400 ? subnormal : size < 0x7c00 ? normal : normal | 0x7f800000;
    return bit_cast<float>(wide | (bits_ & 0x8000u) << 16);
  }

  explicit operator double() const { return static_cast<float>(*this); }

 private:
  uint16_t bits_;
};

// bfloat16, the upper half of a float.
class BrainFloat {
 public:
  BrainFloat() = default;

  // Rounds to nearest even. Rounding to odd at 11 bits first makes the stop at float harmless.
  explicit BrainFloat(double value) {
    const uint64_t dropped = (uint64_t{1} << 42) - 1, wide = bit_cast<uint64_t>(value);
    const auto odd = bit_cast<double>((wide | ((wide & dropped) + dropped)) & ~dropped);
    const auto bits = bit_cast<uint32_t>(static_cast<float>(odd));
    const uint32_t nearest = bits + 0x7fff + (bits >> 16 & 1);
    bits_ = static_cast<uint16_t>(value != value ? bits >> 16 | 0x40 : nearest >> 16);
  }

  explicit operator float() const { return bit_cast<float>(uint32_t{bits_} << 16); }
  explicit operator double() const { return static_cast<float>(*this); }

 private:
  uint16_t bits_;
};

}  // namespace treadle::sums
