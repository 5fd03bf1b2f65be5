// As in float_drain.cpp, the first loop only adds and takes notes, and errors are found afterwards.
#include "core/sums/queue.h"

#include "core/sums/inexact_flag.h"

namespace treadle::sums {
namespace {

constexpr int kRun = 8;  // Offsets are loaded this many at a time.

// Neighbouring threads often hit rows that overlap, and each would wait for the other's store. So
// the queue is taken as a table, column by column. Four columns make a block.
constexpr int kRows = 16, kBlockColumns = kBlock / kRows;

typedef uint64_t Masks __attribute__((vector_size(sizeof(Quad))));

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

// Sets the lanes for which `may_round` holds.
void mark_inexact(Masks& inexact, const Quad& a, const Quad& b) {
  const Quad sum = a + b;
  inexact |= Masks(sum - a != b) | Masks(sum - b != a);
}

// An element has `Quads` planes of four values, and then one of `Rest` values unless that is 0.
// If not `ByColumns`, the queue is taken in order, and a block's rows lie end to end.
template <int Quads, int Rest, bool ByColumns>
class QueueAdder {
 public:
  QueueAdder(const FloatQueue& queue, Errors& errors) : queue_(queue), errors_(errors) {}

  bool add_and_search() {
    Notes notes[kBlocks];
    const auto add = [&] {
      for (int block = 0; block < kBlocks; ++block) add_block<false>(block, notes[block], nullptr);
    };
    if (!might_round(add)) return false;
    bool found = false;
    for (int block = 0; block < kBlocks; ++block) {
      for (int plane = 0; plane < Quads; ++plane) found |= search<4>(block, notes[block], plane);
      if constexpr (Rest > 0) found |= search<Rest>(block, notes[block], Quads);
    }
    return found;
  }

  // Cheaper than a search, if that could seldom be skipped. Its notes also stay in the first cache.
  bool add_and_test() {
    Notes notes;
    bool found = false;
    for (int block = 0; block < kBlocks; ++block) {
      Masks suspects = {};
      add_block<true>(block, notes, &suspects);
      if constexpr (Rest > 0) found |= search<Rest>(block, notes, Quads);
      uint16_t list[4 * kBlock + 4];
      int count = 0;
      for (int k = 0; k < 4; ++k) count += list_bits(suspects[k], k * kBlock, list + count);
      found |= count > 0;
      for (int i = 0; i < count; ++i) {
        const unsigned turn = kBlock - 1 - list[i] % kBlock, k = list[i] / kBlock;
        for (int plane = 0; plane < Quads; ++plane) {
          keep_error<4>(block, notes, plane, turn % kRows, turn / kRows * 4 + k);
        }
      }
    }
    return found;
  }

 private:
  static constexpr int kWidth = 4 * Quads + Rest, kLength = queue_length(kWidth);
  static constexpr int kColumns = kLength / kRows, kBlocks = kLength / kBlock;
  static constexpr int kStep = ByColumns ? kColumns : 1;
  static_assert(kLength % kBlock == 0);

  // Where a row of a block starts in the queue.
  static size_t position_of(int block, size_t row) {
    if (ByColumns) return row * kColumns + block * kBlockColumns;
    return block * kBlock + row * kBlockColumns;
  }

  // What a block's accumulators held, by plane, then by row, and then as the queue has them.
  struct alignas(kCacheLine) Notes {
    double before[kWidth * kBlock];

    template <int Size>
    double* row(int plane, size_t row) {
      return before + 4 * plane * kBlock + row * kBlockColumns * Size;
    }
  };

  template <int Size>
  const float* terms_in(int block, int plane, size_t row) const {
    return queue_.values + plane * kPlanePitch + position_of(block, row) * Size;
  }

  // With `Tests`, each place in a quad gets a bit for each turn in `suspects`. The last is lowest.
  template <bool Tests>
  void add_block(int block, Notes& notes, Masks* suspects) {
    char* const sums = reinterpret_cast<char*>(queue_.sums);
    const uint32_t* const offsets = queue_.offsets;
    const float* const values = queue_.values;
    const bool is_scattered = queue_.is_scattered;
    Masks all = {};
#pragma GCC unroll 1
    for (size_t turn = 0; turn < kBlock; turn += kRun) {
      const size_t row = ByColumns ? turn % kRows : turn / kBlockColumns;
      const size_t column = ByColumns ? turn / kRows : 0;
      const size_t start = position_of(block, row) + column, noted = row * kBlockColumns + column;
      const size_t soon =
          ByColumns ? row * kColumns + (start + 1) % kColumns : (start + kRows) % kLength;
      if (is_scattered) prefetch_run(sums, offsets + soon);
      size_t found[kRun];
#pragma GCC unroll 8
      for (int k = 0; k < kRun; ++k) found[k] = load_now(offsets[start + k * kStep]);
#pragma GCC unroll 8
      for (int k = 0; k < kRun; ++k) {
        double* const cells = reinterpret_cast<double*>(sums + 2 * found[k]);
        const size_t at = start + k * kStep, note = noted + k * (ByColumns ? kBlockColumns : 1);
        Masks inexact = {};
#pragma GCC unroll 4
        for (int plane = 0; plane < Quads; ++plane) {
          Quad terms;
          Wide<4>::load(values + plane * kPlanePitch + at * 4, terms);
          const Quad before = quad_at(cells + 4 * plane);
          quad_at(cells + 4 * plane) = before + terms;
          quad_at(notes.before + 4 * (plane * kBlock + note)) = before;
          if (Tests) mark_inexact(inexact, before, terms);
        }
        all = all + all - inexact;
        if constexpr (Rest > 0) {
          using Sums = typename Wide<Rest>::Type;
          Sums terms;
          Wide<Rest>::load(values + Quads * kPlanePitch + at * Rest, terms);
          const Sums before = *reinterpret_cast<Sums*>(cells + 4 * Quads);
          *reinterpret_cast<Sums*>(cells + 4 * Quads) = before + terms;
          *reinterpret_cast<Sums*>(notes.before + 4 * Quads * kBlock + Rest * note) = before;
        }
      }
    }
    if (Tests) *suspects = all;
  }

  static void prefetch_run(const char* sums, const uint32_t* offsets) {
#pragma GCC unroll 8
    for (int k = 0; k < kRun; ++k) {
      const char* const row = sums + 2 * size_t{offsets[k * kStep]};
      for (int at = 0; at < kWidth; at += 8) __builtin_prefetch(row + 8 * at, 1);
      if (kWidth > 2 && kWidth % 8 != 1) __builtin_prefetch(row + 8 * (kWidth - 1), 1);
    }
  }

  template <int Size>
  bool search(int block, Notes& notes, int plane) {
    Masks suspects = {};  // For each place in a quad, a bit for each quad. The last is lowest.
    for (int row = 0; row < kRows; ++row) {
      for (int at = 0; at < kBlockColumns * Size; at += 4) {
        Masks inexact = {};
        Quad terms;
        Wide<4>::load(terms_in<Size>(block, plane, row) + at, terms);
        mark_inexact(inexact, quad_at(notes.template row<Size>(plane, row) + at), terms);
        suspects = suspects + suspects - inexact;
      }
    }
    constexpr int quads = kRows * Size, together = kBlock / quads;
    bool found = false;
    for (int first = 0; first < 4; first += together) {
      Mask mask = 0;
      for (int k = 0; k < together; ++k) mask |= suspects[first + k] << k * quads;
      found |= mask != 0;
      for_each_bit(mask, [&](unsigned bit) {
        const unsigned quad = quads - 1 - bit % quads;
        keep_error<Size>(block, notes, plane, quad / Size, quad % Size * 4 + first + bit / quads);
      });
    }
    return found;
  }

  // For the value that lies `at` places into a row of the block.
  template <int Size>
  void keep_error(int block, Notes& notes, int plane, size_t row, size_t at) {
    const uint32_t offset = queue_.offsets[position_of(block, row) + at / Size];
    const double before = notes.template row<Size>(plane, row)[at];
    errors_.keep(queue_.first_cell + offset / sizeof(float) + 4 * plane + at % Size,
                 two_sum(before, terms_in<Size>(block, plane, row)[at]).error);
  }

  const FloatQueue queue_;
  Errors& errors_;
};

// Single values are quicker to take in order, unless a sample shows that they often share a cell.
bool has_repeats(const uint32_t* offsets) {
  int repeats = 0;
  for (int r = 0; r < kRows; ++r) repeats += offsets[r] == offsets[r + 1];
  return repeats > kRows / 2;
}

template <int Width, bool ByColumns = true>
bool add(const FloatQueue& queue, bool expects_errors, Errors& errors) {
  bool found;
  with_best_simd([&] {
    QueueAdder<Width / 4, Width % 4, ByColumns> adder(queue, errors);
    if constexpr (Width >= 4) {
      if (expects_errors || !kHasInexactFlag) return void(found = adder.add_and_test());
    }
    found = adder.add_and_search();
  });
  return found;
}

template <size_t... Less>
constexpr auto adders_by_width(std::index_sequence<Less...>) {
  return std::array{add<padded_width(Less + 1)>...};
}

}  // namespace

bool add_float_queue(const FloatQueue& queue, bool expects_errors, Errors& errors) {
  static constexpr auto adders = adders_by_width(std::make_index_sequence<kWidestInWindow>{});
  if (queue.width == 1 && !has_repeats(queue.offsets)) return add<1, false>(queue, false, errors);
  return adders[queue.width - 1](queue, expects_errors, errors);
}

void add_integer_queue(const uint32_t* offsets, const uint32_t* values, uint32_t* sums) {
  for (int start = 0; start < queue_length(1); start += kRun) {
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
