// A fixed-point accumulator that spans every double, and so adds them without error. It is slow,
// and serves only the cells whose terms lie too far apart for a pair of doubles.
#pragma once

#include <cstdint>
#include <type_traits>

namespace treadle::sums {

// A sum of zero comes out as 0.0.
class LongSum {
 public:
  // Adds term * 2^scale, which must be below 2^1100 if the term is finite. `scale` is not negative.
  void add(double term, int scale = 0);

  template <class Cell>
  Cell rounded_to() const {
    return static_cast<Cell>(rounded(/*to_odd=*/!std::is_same_v<Cell, double>));
  }

 private:
  static constexpr int kDigitBits = 32;
  static constexpr int kDigits = 72;
  static constexpr int kTermsPerCarry = 1 << 16;

  void carry();
  double rounded(bool to_odd) const;

  // Digit k counts units of 2^(32 k - 1074). Carries wait in the upper halves for many terms.
  int64_t digits_[kDigits] = {};
  int lowest_ = kDigits;
  int highest_ = 0;
  int uncarried_terms_ = 0;
  double not_finite_ = 0;  // The sum of the infinities and NaNs.
};

}  // namespace treadle::sums
