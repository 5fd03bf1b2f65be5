// Adds float32 values for consecutive cells with SIMD instructions: a row of up to four quads
// shares one page look-up. Rows are padded with -0.0, which leaves an accumulator as it was.
#include "core/sums/float_drain.h"
#include "core/sums/inexact_flag.h"

namespace treadle::sums {
namespace {

constexpr int kMostQuads = (kOverhang + 1) / 4;
constexpr int kRowsAhead = 16;      // How early the accumulators of a scattered row are fetched.
constexpr int kNotedValues = 1024;  // Between searches for errors; keeps the notes in L1.

typedef uint64_t MaskQuad __attribute__((vector_size(32)));

// Calls `body` with the number of quads as a constant.
template <class Body>
void with_quads(int quads, Body body) {
  static_assert(kMostQuads == 4);
  switch (quads) {
    case 1: return with_best_simd([&] { body(std::integral_constant<int, 1>{}); });
    case 2: return with_best_simd([&] { body(std::integral_constant<int, 2>{}); });
    case 3: return with_best_simd([&] { body(std::integral_constant<int, 3>{}); });
    default: return with_best_simd([&] { body(std::integral_constant<int, 4>{}); });
  }
}

// Turns four values from each of four columns into a quad in each of four rows.
void transpose(const float* const* columns, int first, float* rows, int pitch) {
  const FloatQuad a = quad_at(columns[0] + first), b = quad_at(columns[1] + first);
  const FloatQuad c = quad_at(columns[2] + first), d = quad_at(columns[3] + first);
  const FloatQuad ab01 = shuffle<0, 4, 1, 5>(a, b), ab23 = shuffle<2, 6, 3, 7>(a, b);
  const FloatQuad cd01 = shuffle<0, 4, 1, 5>(c, d), cd23 = shuffle<2, 6, 3, 7>(c, d);
  quad_at(rows) = shuffle<0, 1, 4, 5>(ab01, cd01);
  quad_at(rows + pitch) = shuffle<2, 3, 6, 7>(ab01, cd01);
  quad_at(rows + 2 * pitch) = shuffle<0, 1, 4, 5>(ab23, cd23);
  quad_at(rows + 3 * pitch) = shuffle<2, 3, 6, 7>(ab23, cd23);
}

// Scattered rows wait for memory, which leaves time to test each addition on the spot. The number
// of records must be a multiple of 4.
template <int Quads>
void add_transposed(Table& table, Level& level, const Directory& directory, const Targets& targets,
                    int first_cell, const float* const* columns) {
  constexpr int width = 4 * Quads;
  alignas(kCacheLine) float values[kBlock][width];
  alignas(kCacheLine) double before[kBlock][width];
  double* sums[kStride + kRowsAhead];
  const int count = targets.count;
  for (int r = 0; r < count; ++r) {
    sums[r] = directory.accumulator_of<double>(targets.cells[r] + first_cell);
  }
  std::fill_n(sums + count, kRowsAhead, &before[0][0]);
  auto errors = stray_errors(table, level, targets);
  for (int start = 0; start < count; start += kBlock) {
    const int size = std::min(kBlock, count - start);
    const uint64_t* const cells = targets.cells + start;
    for (int c = 0; c < width; c += 4) {
      const float* const four[] = {columns[c], columns[c + 1], columns[c + 2], columns[c + 3]};
      for (int r = 0; r < size; r += 4) transpose(four, start + r, values[r] + c, width);
    }
    MaskQuad suspects = {};  // For each place in a quad, a bit for each row; the last is lowest.
    double* next = sums[start];  // Loaded a row early, so that it need not wait for the stores.
    for (int r = 0; r < size; ++r) {
      double* const row = std::exchange(next, sums[start + r + 1]);
      const double* const soon = sums[start + r + kRowsAhead];
      for (int c = 0; c < width; c += 8) __builtin_prefetch(soon + c, 1);
      __builtin_prefetch(soon + width - 1, 1);
      MaskQuad inexact = {};
      for (int c = 0; c < width; c += 4) {
        const float* const terms = values[r] + c;
        const Quad a = quad_at(row + c), b = {terms[0], terms[1], terms[2], terms[3]}, sum = a + b;
        quad_at(row + c) = sum;
        quad_at(before[r] + c) = a;
        inexact |= MaskQuad(sum - a != b) | MaskQuad(sum - b != a);  // As in `may_round`.
      }
      suspects = suspects + suspects - inexact;
    }
    for_each_bit(suspects[0] | suspects[1] | suspects[2] | suspects[3], [&](int bit) {
      const int r = size - 1 - bit;
      Mask places = 0;
      for (int k = 0; k < 4; ++k) places |= (suspects[k] >> bit & 1) << k;
      errors.make_room();
      for_each_bit(places, [&](int place) {
        for (int c = place; c < width; c += 4) {
          const double error = two_sum(before[r][c], values[r][c]).error;
          errors.add_if(is_lost(error), cells[r] + first_cell + c, error);
        }
      });
    });
  }
  errors.flush();
}

// As in float_drain.cpp, the first loop only adds and takes notes, and errors are found afterwards.
template <int Quads>
void add_rows(Table& table, Level& level, const Directory& directory, const Targets& targets,
              const float* rows) {
  constexpr int width = 4 * Quads, run = kNotedValues / width;
  alignas(kCacheLine) double before[kNotedValues];
  auto errors = stray_errors(table, level, targets);
  for (int start = 0; start < targets.count; start += run) {
    const int size = std::min(run, targets.count - start);
    const float* const values = rows + start * width;
    const auto add = [&before, values, start](int64_t first, auto sums) {
      for (size_t k = 0; k < sums.size(); ++k) {
        for (int c = 0; c < width; c += 4) {
          const int64_t at = (first - start + k) * width + c;
          Quad total = quad_at(before + at) = quad_at(sums[k] + c);
          add_widened(total, values + at);
          quad_at(sums[k] + c) = total;
        }
      }
    };
    const int end = start + size;
    const bool suspect =
        might_round([&] { directory.for_each_group<double, 4>(targets, start, end, add); });
    for (int block = 0; suspect && block < size * width; block += kBlock) {
      const int count = std::min(kBlock, size * width - block);
      errors.make_room();
      for_each_bit(inexact_additions(before + block, values + block, count), [&](int i) {
        const int at = block + i;
        const double error = two_sum(before[at], values[at]).error;
        errors.add_if(is_lost(error), targets.cells[start + at / width] + at % width, error);
      });
    }
  }
  errors.flush();
}

// A list must name only cells that exist, so inactive lanes are left out.
void add_runs_sparsely(Table& table, const Batch& batch) {
  const Targets& targets = batch.targets;
  const auto* value = static_cast<const float*>(batch.values);
  auto strays = stray_floats(table, targets);
  for (int r = 0; r < targets.count; ++r) {
    for (int c = 0; c < batch.width; ++c, ++value) {
      strays.make_room();
      strays.add_if(was_hit(*value), targets.cells[r] + c, *value);
    }
  }
  strays.flush();
}

// Three components gain only by the early fetching, so their cells must outgrow the cache. They
// lose if successive records hit adjacent elements: their padded rows then overlap, and each waits
// for the other's store. A sample shows that.
bool gains_from_rows(const Targets& targets, int width) {
  constexpr int kCachedPages = 16, kSample = 32;
  if (width != 3) return width > 3;
  if (targets.pages <= kCachedPages) return false;
  int adjacent = 0;
  for (int r = 1; r < std::min(kSample, targets.count); ++r) {
    const uint64_t cell = targets.cells[r], previous = targets.cells[r - 1];
    adjacent += cell == previous + width || previous == cell + width;
  }
  return adjacent <= kSample / 8;
}

constexpr std::array<float, kStride> kNoValues = [] {
  std::array<float, kStride> values{};
  for (float& value : values) value = -0.0f;
  return values;
}();

}  // namespace

bool try_adding_as_rows(Table& table, Targets targets, int width, float* values) {
  if (!gains_from_rows(targets, width)) return false;
  Level& level = table.top(Terms::floats);
  const Directory* const directory = level.layer.map_densely<Add<float>>(targets, width);
  if (directory == nullptr) return false;
  static_assert(kStride % 4 == 0);
  for (; targets.count % 4 != 0; ++targets.count) {
    targets.cells[targets.count] = targets.cells[0];
    for (int c = 0; c < width; ++c) values[c * kStride + targets.count] = -0.0f;
  }
  for (int first = 0; first < width; first += 4 * kMostQuads) {
    const float* columns[4 * kMostQuads];
    for (int c = 0; c < 4 * kMostQuads; ++c) {
      columns[c] = first + c < width ? values + (first + c) * kStride : kNoValues.data();
    }
    with_quads((width - first + 3) / 4, [&](auto quads) {
      add_transposed<quads>(table, level, *directory, targets, first, columns);
    });
  }
  return true;
}

void add_runs(Table& table, const Batch& batch) {
  Level& level = table.top(Terms::floats);
  Targets rows = batch.targets;
  const Directory* const directory = level.layer.map_densely<Add<float>>(rows, batch.width);
  if (directory == nullptr) return add_runs_sparsely(table, batch);

  // A long run is cut into equal rows.
  int quads = kMostQuads;
  while (batch.width % (4 * quads) != 0) --quads;
  uint64_t cells[kBundledValues / 4];
  if (const int width = 4 * quads, parts = batch.width / width; parts > 1) {
    for (int part = 0; part < parts; ++part) {
      for (int r = 0; r < rows.count; ++r) cells[r * parts + part] = rows.cells[r] + width * part;
    }
    rows.cells = cells;
    rows.count *= parts;
  }
  with_quads(quads, [&](auto quads) {
    add_rows<quads>(table, level, *directory, rows, static_cast<const float*>(batch.values));
  });
}

}  // namespace treadle::sums
