// Takes the records of a float sum into a worker's layers; float_sum.h says why nothing is lost.
//
// The scalar loop only adds, and notes what it added to. A vector loop then repeats the additions
// to find their errors, which is cheaper than testing each one on the spot.
#include <limits>

#include "core/sums/float_sum.h"

namespace treadle::sums {
namespace {

constexpr int kRun = 256;     // Records between searches for errors; keeps the notes in L1.
constexpr int kColumns = 4;   // Components that share one page look-up.
constexpr int kLanes = 16;    // Independent sums when all records hit one cell.
constexpr int kFewestToFold = 4 * kLanes;

template <class V>
struct Add {
  using Value = V;
  using Accumulator = double;
  static constexpr double kIdentity = -0.0;
  static double combine(double sum, V value) { return sum + value; }
};

struct Workspace {
  double before[kColumns][kRun];
  double errors[kColumns * kRun];
  uint64_t error_cells[kColumns * kRun];
};

[[gnu::noinline]] void add_doubles(Table& table, Level& level, const uint64_t* cells,
                                   const double* values, int count);

// Appends the errors of one component's additions to the workspace; returns how many it now holds.
template <class Value>
int collect_errors(Workspace& space, int found, const double* before, const uint64_t* cells,
                   int column, const Value* values, int count) {
  for (int start = 0; start < count; start += kBlock) {
    const int size = std::min(kBlock, count - start);
    double errors[kBlock];
    Mask inexact = 0;
    for (int i = 0; i < size; ++i) {
      errors[i] = two_sum(before[start + i], values[start + i]).error;
      inexact |= bit_if(is_lost(errors[i]), i);
    }
    for_each_bit(inexact, [&](int i) {
      space.errors[found] = errors[i];
      space.error_cells[found++] = cells[start + i] + column;
    });
  }
  return found;
}

template <int Width, class Value>
void add_columns(Table& table, Level& level, const uint64_t* cells, int column, const Value* values,
                 int count) {
  if (level.workspace == nullptr) level.workspace = table.arena.array<Workspace>(1);
  Workspace& space = *static_cast<Workspace*>(level.workspace);
  for (int start = 0; start < count; start += kRun) {
    const int size = std::min(kRun, count - start);
    level.layer.scatter<Add<Value>, Width>(
        cells + start, column, values + start, kStride, size,
        [&space](int64_t r, int c, double before) { space.before[c][r] = before; });
    if (level.layer.dense_pages() == 0) continue;
    int found = 0;
    for (int c = 0; c < Width; ++c) {
      found = collect_errors(space, found, space.before[c], cells + start, column + c,
                             values + c * kStride + start, size);
    }
    if (found == 0) continue;
    if (level.for_errors == nullptr) {
      const bool scaled = level.layer.pages()->terms == Terms::scaled_doubles;
      level.for_errors = table.add_level(scaled ? Terms::scaled_doubles : Terms::doubles);
    }
    add_doubles(table, *level.for_errors, space.error_cells, space.errors, found);
  }
}

void add_doubles(Table& table, Level& level, const uint64_t* cells, const double* values,
                 int count) {
  with_best_simd([&] { add_columns<1>(table, level, cells, 0, values, count); });
}

// Sums `count` values, a multiple of kLanes, into the lanes, and tells whether any error is left.
template <class Value>
bool fold(const Value* values, int count, double* __restrict lanes, double* __restrict errors) {
  double sums[kLanes];
  uint64_t lost[kLanes] = {};
  std::fill_n(sums, kLanes, -0.0);
  for (int start = 0; start < count; start += kLanes) {
#pragma GCC unroll 1
    for (int i = 0; i < kLanes; ++i) {
      const auto [sum, error] = two_sum(sums[i], values[start + i]);
      sums[i] = sum;
      errors[start + i] = error;
      lost[i] |= -uint64_t{is_lost(error)};
    }
  }
  std::copy_n(sums, kLanes, lanes);
  return std::any_of(lost, lost + kLanes, [](uint64_t flag) { return flag != 0; });
}

// Additions to one accumulator would each wait for the last, so they are summed in SIMD lanes
// first, and then their errors are, until none is left.
template <class Value>
void add_to_one_cell(Table& table, uint64_t cell, Value* values, int count) {
  static_assert(kStride % kLanes == 0);
  while (count % kLanes != 0) values[count++] = Value{-0.0};
  uint64_t cells[kLanes];
  std::fill_n(cells, kLanes, cell);
  double lanes[kLanes], buffers[2][kStride];
  double *errors = buffers[0], *spare = buffers[1];
  for (bool more = fold(values, count, lanes, errors);; std::swap(errors, spare)) {
    add_doubles(table, table.top(Terms::doubles), cells, lanes, kLanes);
    if (!more) return;
    // A NaN error comes from a lane that is not finite, and must not turn an infinity into NaN.
    for (int r = 0; r < count; ++r) errors[r] = is_lost(errors[r]) ? errors[r] : -0.0;
    more = fold(errors, count, lanes, spare);
  }
}

bool is_huge(double value) {
  return (std::fabs(value) >= kHuge) & (std::fabs(value) <= std::numeric_limits<double>::max());
}

void divert_huge(Table& table, const uint64_t* cells, int column, double* values, int count) {
  uint64_t any = 0;
  for (int r = 0; r < count; ++r) any |= -uint64_t{is_huge(values[r])};
  if (likely(any == 0)) return;
  for (int r = 0; r < count; ++r) {
    if (!is_huge(values[r])) continue;
    const uint64_t cell = cells[r] + column;
    const double scaled = std::exchange(values[r], 0.0) * kHugeFactor;
    add_doubles(table, table.top(Terms::scaled_doubles), &cell, &scaled, 1);
  }
}

// Adds `width` components, the first of which is component `first` of the records.
template <class Value>
[[gnu::noinline]] void add_values(Table& table, const uint64_t* cells, bool one_cell, int first,
                                  int width, Value* values, int count) {
  with_best_simd([=, &table] {
    constexpr bool wide = std::is_same_v<Value, double>;
    if constexpr (wide) {
      for (int c = 0; c < width; ++c) {
        divert_huge(table, cells, first + c, values + c * kStride, count);
      }
    }
    if (one_cell && count >= kFewestToFold) {
      for (int c = 0; c < width; ++c) {
        add_to_one_cell(table, cells[0] + first + c, values + c * kStride, count);
      }
      return;
    }
    Level& level = table.top(wide ? Terms::doubles : Terms::floats);
    for (int c = 0; c < width; c += kColumns) {
      const Value* columns = values + c * kStride;
      switch (width - c) {
        case 1: add_columns<1>(table, level, cells, first + c, columns, count); break;
        case 2: add_columns<2>(table, level, cells, first + c, columns, count); break;
        case 3: add_columns<3>(table, level, cells, first + c, columns, count); break;
        default: add_columns<kColumns>(table, level, cells, first + c, columns, count);
      }
    }
  });
}

[[gnu::noinline]] void add_halves(Table& table, const Batch& batch, bool one_cell) {
  float widened[kStride];
  for (int c = 0; c < batch.width; ++c) {
    const Half* halves = static_cast<const Half*>(batch.values) + c * kStride;
    with_best_simd([&widened, halves, count = batch.count] {
      for (int r = 0; r < count; ++r) widened[r] = static_cast<float>(halves[r]);
    });
    add_values(table, batch.addresses, one_cell, c, 1, widened, batch.count);
  }
}

}  // namespace

template <class Cell>
void drain_float_sum(Table& table, const Batch& batch) {
  bool one_cell;
  with_best_simd([&] { one_cell = number_cells<Cell>(batch); });
  const auto add = [&](auto* values) {
    add_values(table, batch.addresses, one_cell, 0, batch.width, values, batch.count);
  };
  switch (batch.value_type) {
    case Scalar::f16: return add_halves(table, batch, one_cell);
    case Scalar::f32: return add(static_cast<float*>(batch.values));
    default: return add(static_cast<double*>(batch.values));
  }
}

const Method& float_sum_method(Scalar cell) {
  static constexpr Method f16{drain_float_sum<Half>, merge_float_sum<Half>};
  static constexpr Method f32{drain_float_sum<float>, merge_float_sum<float>};
  static constexpr Method f64{drain_float_sum<double>, merge_float_sum<double>};
  return cell == Scalar::f16 ? f16 : cell == Scalar::f32 ? f32 : f64;
}

}  // namespace treadle::sums
