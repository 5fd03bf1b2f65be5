// The processor's own note that some operation has rounded. Where it is cheap to read, it spares
// the search for errors in most runs of float32 values.
#pragma once

#include <cstdint>

namespace treadle::sums {

#ifdef __x86_64__
namespace mxcsr {

constexpr uint32_t kInexact = 1 << 5;

// The clobbers keep arithmetic whose operands and results are in memory on its side of each call.
inline uint32_t read() {
  uint32_t bits;
  asm volatile("stmxcsr %0" : "=m"(bits) : : "memory");
  return bits;
}

inline void clear_inexact() {
  const uint32_t bits = read(), cleared = bits & ~kInexact;
  if (bits != cleared) asm volatile("ldmxcsr %0" : : "m"(cleared) : "memory");
}

// Some emulators never raise it.
inline const bool kInexactWorks = [] {
  [[maybe_unused]] volatile double one = 1, tiny = 0x1p-80, sum;
  clear_inexact();
  sum = one + tiny;
  return (read() & kInexact) != 0;
}();

}  // namespace mxcsr

inline const bool kHasInexactFlag = mxcsr::kInexactWorks;

// Runs `work`, and returns false only if none of the results that it stored was rounded.
template <class Work>
bool might_round(Work work) {
  mxcsr::clear_inexact();
  work();
  return (mxcsr::read() & mxcsr::kInexact) != 0 || !mxcsr::kInexactWorks;
}
#else
constexpr bool kHasInexactFlag = false;

template <class Work>
bool might_round(Work work) {
  work();
  return true;
}
#endif

}  // namespace treadle::sums
