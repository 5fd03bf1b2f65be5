// Plain loops that the compiler vectorises, run with the widest instructions the processor has.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

namespace treadle::sums {

#if defined(__x86_64__) && !defined(__AVX2__)
inline const bool kHasAvx2 = [] {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
         __builtin_cpu_supports("bmi2");
}();

template <class Body>
[[gnu::target("avx2,bmi,bmi2,popcnt"), gnu::flatten]] void run_with_avx2(Body body) {
  body();
}

// Compiles `body`, and all that it calls and that can be inlined, once for each instruction set.
template <class Body>
void with_best_simd(Body body) {
  kHasAvx2 ? run_with_avx2(body) : body();
}
#else
template <class Body>
void with_best_simd(Body body) {
  body();
}
#endif

// Four values in one register or two, and anywhere in an array of their type.
typedef float FloatQuad __attribute__((vector_size(16), aligned(4), may_alias));
typedef double Quad __attribute__((vector_size(32), aligned(8), may_alias));
// Likewise, two.
typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));

inline const FloatQuad& quad_at(const float* values) {
  return *reinterpret_cast<const FloatQuad*>(values);
}
inline FloatQuad& quad_at(float* values) { return *reinterpret_cast<FloatQuad*>(values); }
inline const Quad& quad_at(const double* values) { return *reinterpret_cast<const Quad*>(values); }
inline Quad& quad_at(double* values) { return *reinterpret_cast<Quad*>(values); }

// For four lanes of 0 or -1.
template <class Lanes>
bool any_lane(const Lanes& lanes) {
  typedef int64_t Two __attribute__((vector_size(16)));
  Two halves[2];
  std::memcpy(halves, &lanes, sizeof halves);
  const Two both = halves[0] | halves[1];
#ifdef __SSE2__
  return __builtin_ia32_movmskpd(Pair(both)) != 0;
#else
  return (both[0] | both[1]) != 0;
#endif
}

// Picks from the elements of two quads, numbered straight through.
template <int... Picks>
FloatQuad shuffle(FloatQuad a, FloatQuad b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Picks...);
#else
  typedef int32_t Indices __attribute__((vector_size(16)));
  return __builtin_shuffle(a, b, Indices{Picks...});
#endif
}

// Adds four floats. Quads go by reference, as their calling convention varies with the target.
inline void add_widened(Quad& sums, const float* values) {
  sums += Quad{values[0], values[1], values[2], values[3]};
}

template <class To, class From>
To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// Keeps the compiler from putting a load off until its use. In many virtual machines a load may not
// pass a store whose address is unknown, so addresses are best loaded several at a time.
inline size_t load_now(size_t value) {
  asm("" : "+r"(value));
  return value;
}

inline bool likely(bool condition) { return __builtin_expect(condition, true); }
inline bool unlikely(bool condition) { return __builtin_expect(condition, false); }

// Loops note their exceptional elements in a mask, a block at a time, and so stay free of branches.
using Mask = uint64_t;
constexpr int kBlock = 64;
constexpr Mask kWholeBlock = ~Mask{0};

inline constexpr std::array<Mask, kBlock> kBits = [] {
  std::array<Mask, kBlock> bits{};
  for (int i = 0; i < kBlock; ++i) bits[i] = Mask{1} << i;
  return bits;
}();

// A table, because not every instruction set can shift each lane by its own amount.
inline Mask bit_if(bool condition, int i) { return kBits[i] & -Mask{condition}; }

// A loop over at most a block, with a copy of fixed length for the usual, whole one.
template <class Body>
void for_block(int count, Body body) {
  if (likely(count == kBlock)) {
    for (int i = 0; i < kBlock; ++i) body(i);
  } else {
    for (int i = 0; i < count; ++i) body(i);
  }
}

template <class Visit>
void for_each_bit(Mask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(__builtin_ctzll(mask));
}

// Lists `base` plus the position of each set bit, and returns how many there are. It goes four at a
// time, which makes its branch predictable, and so may scribble on four places past the last.
inline int list_bits(Mask mask, int base, uint16_t* list) {
  const int count = __builtin_popcountll(mask);
  do {
    for (int k = 0; k < 4; ++k, mask &= mask - 1) {
      *list++ = static_cast<uint16_t>(base + __builtin_ctzll(mask | kBits[kBlock - 1]));
    }
  } while (mask != 0);
  return count;
}

}  // namespace treadle::sums
