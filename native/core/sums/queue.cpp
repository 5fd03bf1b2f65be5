// As in float_drain.cpp, the first loop only adds and takes notes, and errors are found afterwards.
#include "core/sums/queue.h"

#include "core/sums/float_drain.h"
#include "core/sums/inexact_flag.h"

namespace treadle::sums {
namespace {

// Offsets are loaded this many at a time: in many virtual machines, a load may not pass a store
// whose address is unknown.
constexpr int kRun = 8;
constexpr int kRunsAhead = 2;  // How early scattered accumulators are fetched.

// Neighbouring threads often hit rows that overlap, and each would wait for the other's store. So
// the queue is taken as a square, column by column.
constexpr int kSide = 16;
static_assert(kSide * kSide == kQueueLength);

// Keeps the compiler from putting a load off until its use.
size_t load_now(size_t offset) {
  asm("" : "+r"(offset));
  return offset;
}

typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));

// `Size` float32 values, widened.
template <int Size>
struct Wide;

template <>
struct Wide<1> {
  using Type = double;
  static void load(const float* values, Type& wide) { wide = values[0]; }
};

template <>
struct Wide<2> {
  using Type = Pair;
  static void load(const float* values, Type& wide) { wide = Pair{values[0], values[1]}; }
};

template <>
struct Wide<4> {
  using Type = Quad;
  static void load(const float* v, Type& wide) { wide = Quad{v[0], v[1], v[2], v[3]}; }
};

// `Size` values are added by one instruction, and an element has `Parts` of those.
template <int Size, int Parts>
class QueueAdder {
 public:
  QueueAdder(const FloatQueue& queue, Errors& errors) : queue_(queue), errors_(errors) {}

  bool add_and_search() {
    const auto add = [this] { add_runs(0, kQueueLength, [](int, auto&, auto&, auto&) {}); };
    if (!might_round(add)) return false;
    bool found = false;
    for (int start = 0; start < Parts * kPlane; start += kBlock) {
      const Mask inexact = inexact_additions(before_ + start, queue_.values + start, kBlock);
      for_each_bit(inexact, [&](int i) { keep_error(start + i); });
      found |= inexact != 0;
    }
    return found;
  }

  // Cheaper than a search, if that could seldom be skipped.
  bool add_and_test() {
    typedef uint64_t Masks __attribute__((vector_size(sizeof(Quad))));
    static_assert(Size == 4);
    bool found = false;
    for (int first = 0; first < kQueueLength; first += kBlock) {
      Masks suspects = {}, inexact = {};  // A bit for each turn; the last is lowest.
      add_runs(first, first + kBlock, [&](int part, auto& a, auto& b, auto& sum) {
        if (part == 0) inexact = Masks{};
        inexact |= Masks(sum - a != b) | Masks(sum - b != a);  // As in `may_round`.
        if (part == Parts - 1) suspects = suspects + suspects - inexact;
      });
      for (int k = 0; k < Size; ++k) {
        found |= suspects[k] != 0;
        for_each_bit(suspects[k], [&](int bit) {
          const int at = position_of(first + kBlock - 1 - bit) * Size + k;
          for (int part = 0; part < Parts; ++part) keep_error(part * kPlane + at);
        });
      }
    }
    return found;
  }

 private:
  using Sums = typename Wide<Size>::Type;
  static constexpr int kPlane = Size * kQueueLength;
  static constexpr int kStep = Size == 1 ? 1 : kSide;

  static unsigned position_of(unsigned turn) {
    return Size == 1 ? turn % kQueueLength : turn % kSide * kSide + turn / kSide % kSide;
  }

  // Calls `each(part, before, terms, sum)` for each addition.
  template <class Each>
  void add_runs(int first, int end, Each each) {
    char* const sums = reinterpret_cast<char*>(queue_.sums);
    const uint32_t* const offsets = queue_.offsets;
    const float* const values = queue_.values;
    const bool is_scattered = queue_.is_scattered;
    for (int turn = first; turn < end; turn += kRun) {
      const size_t start = position_of(turn), soon = position_of(turn + kRunsAhead * kRun);
      for (int k = 0; is_scattered && k < kRun; ++k) {
        const char* const row = sums + 2 * size_t{offsets[soon + k * kStep]};
        for (int at = 0; at < Parts * Size; at += 8) __builtin_prefetch(row + 8 * at, 1);
        if (Size > 2) __builtin_prefetch(row + 8 * (Parts * Size - 1), 1);
      }
      size_t found[kRun];
#pragma GCC unroll 8
      for (int k = 0; k < kRun; ++k) found[k] = load_now(offsets[start + k * kStep]);
#pragma GCC unroll 8
      for (int k = 0; k < kRun; ++k) {
#pragma GCC unroll 4
        for (int part = 0; part < Parts; ++part) {
          const size_t at = part * kPlane + (start + k * kStep) * Size;
          Sums& cells = reinterpret_cast<Sums*>(sums + 2 * found[k])[part];
          Sums terms;
          Wide<Size>::load(values + at, terms);
          const Sums before = cells, sum = before + terms;
          cells = sum;
          *reinterpret_cast<Sums*>(before_ + at) = before;
          each(part, before, terms, sum);
        }
      }
    }
  }

  void keep_error(int at) {
    const uint64_t cell = queue_.first_cell + queue_.offsets[at % kPlane / Size] / sizeof(float);
    errors_.keep(cell + at / kPlane * Size + at % Size, before_[at], queue_.values[at]);
  }

  const FloatQueue& queue_;
  Errors& errors_;
  alignas(kCacheLine) double before_[Parts * kPlane];
};

template <int Size, int Parts>
bool add(const FloatQueue& queue, bool expects_errors, Errors& errors) {
  bool found;
  with_best_simd([&] {
    QueueAdder<Size, Parts> adder(queue, errors);
    if constexpr (Size == 4) {
      if (expects_errors || !kHasInexactFlag) return void(found = adder.add_and_test());
    }
    found = adder.add_and_search();
  });
  return found;
}

}  // namespace

void Errors::keep(uint64_t cell, double before, double term) {
  cells_[count_] = cell;
  values_[count_] = two_sum(before, term).error;
  count_ += is_lost(values_[count_]);
  if (unlikely(count_ == kCapacity)) hand_over();
}

[[gnu::noinline]] void Errors::hand_over() {
  if (count_ == 0) return;
  add_errors(table_, level_, {cells_, std::exchange(count_, 0), 0, kNoPage}, values_);
}

bool add_float_queue(const FloatQueue& queue, bool expects_errors, Errors& errors) {
  static_assert(kWidestInWindow == 16);
  switch (padded_width(queue.width)) {
    case 1: return add<1, 1>(queue, expects_errors, errors);
    case 2: return add<2, 1>(queue, expects_errors, errors);
    case 4: return add<4, 1>(queue, expects_errors, errors);
    case 8: return add<4, 2>(queue, expects_errors, errors);
    case 12: return add<4, 3>(queue, expects_errors, errors);
    default: return add<4, 4>(queue, expects_errors, errors);
  }
}

void add_integer_queue(const uint32_t* offsets, const uint32_t* values, uint32_t* sums) {
  for (int start = 0; start < kQueueLength; start += kRun) {
    size_t found[kRun];
#pragma GCC unroll 8
    for (int k = 0; k < kRun; ++k) found[k] = load_now(offsets[start + k]);
#pragma GCC unroll 8
    for (int k = 0; k < kRun; ++k) {
      *reinterpret_cast<uint32_t*>(reinterpret_cast<char*>(sums) + found[k]) += values[start + k];
    }
  }
}

}  // namespace treadle::sums
