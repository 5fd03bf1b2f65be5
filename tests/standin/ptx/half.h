#pragma once

#include <cmath>
#include <cstdint>

namespace standin {

// Arithmetic goes through double, which is wide enough that rounding twice does no harm.
struct Half {
  uint16_t bits;

  Half() = default;

  explicit Half(double value) {
    double size = std::fabs(value);
    if (std::isnan(value)) {
      bits = 0x7FFF;
      return;
    }
    if (size >= 65520) {
      bits = 0x7C00;
    } else {
      int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
      bits = ((exponent + 14) << 10) + int(std::nearbyint(std::ldexp(size, 10 - exponent)));
    }
    bits |= std::signbit(value) << 15;
  }

  operator double() const {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                  : exponent == 0 ? fraction * 0x1p-24
                                  : std::ldexp(1024 + fraction, exponent - 25);
    return bits >> 15 ? -size : size;
  }
};

}  // namespace standin
