// A fixed-point accumulator that spans every double, and so adds them without error. It is slow,
// and serves only the cells whose terms lie too far apart for a pair of doubles.
#pragma once

#include <cstdint>

namespace treadle::sums {

// Takes up to 2^31 terms. A sum of zero comes out as 0.0.
class LongSum {
 public:
  // Adds term * 2^scale, which must be below 2^1100 if the term is finite. `scale` is not negative.
  void add(double term, int scale = 0);

  double rounded_to_nearest() const { return rounded(false); }
  double rounded_to_odd() const { return rounded(true); }

 private:
  static constexpr int kDigitBits = 32;
  static constexpr int kDigits = 72;

  double rounded(bool to_odd) const;

  // Digit k counts units of 2^(32 k - 1074). Carries wait in the upper halves until the end.
  int64_t digits_[kDigits] = {};
  int lowest_ = kDigits;
  int highest_ = 0;
  double not_finite_ = 0;  // The sum of the infinities and NaNs.
};

}  // namespace treadle::sums
