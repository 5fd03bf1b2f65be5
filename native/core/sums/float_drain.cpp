// Takes the records of a float sum into a worker's layers; float_sum.h says why nothing is lost.
//
// The scalar loop only adds, and notes what it added to. If the processor says that something
// rounded, a vector loop repeats the additions to find their errors, which is far cheaper than
// testing each one on the spot.
#include "core/sums/float_drain.h"

#include <limits>

#include "core/sums/inexact_flag.h"

namespace treadle::sums {
namespace {

constexpr int kRun = 256;  // Records between searches for errors; keeps the notes in L1.
constexpr int kLanes = 16;   // Independent sums when all records hit one cell.
constexpr int kFewestToFold = 4 * kLanes;
constexpr int kFewestToSplit = kRun;
constexpr int kErrorsPerBatch = 1024;

struct Halves {
  double upper, lower;
};

// Only for dense pages, so it needs no `combine`.
struct AddSplit {
  using Value = double;
  using Accumulator = Halves;
  static constexpr Halves kIdentity{-0.0, -0.0};
};

struct Workspace {
  double before[kColumns][kRun];
  double errors[kErrorsPerBatch + kColumns * kRun];
  uint64_t error_cells[kErrorsPerBatch + kColumns * kRun];
};

template <int Width, class Value>
[[gnu::noinline]] void add_to_level(Table& table, Level& level, const Targets& targets,
                                    const Value* values);

void add_to_cell(Table& table, Terms terms, uint64_t cell, const double* values, int count) {
  uint64_t cells[kLanes];
  std::fill_n(cells, count, cell);
  add_to_level<1>(table, table.top(terms), {cells, count, cell >> kPageBits, 1}, values);
}

// Adds to two neighbouring accumulators, and returns what they held.
Pair add_pair(double* sums, Pair terms) {
  const Pair before = *reinterpret_cast<Pair*>(sums);
  *reinterpret_cast<Pair*>(sums) = before + terms;
  return before;
}

// Stores limit this loop, so it pairs up components to add and records to note.
template <int Width, class Value>
void add_densely(Workspace& space, const Directory& directory, const Targets& targets, int start,
                 int end, const Value* values) {
  constexpr int group = Width == 1 ? 8 : 4;
  directory.for_each_group<double, group>(targets, start, end, [&](int64_t first, auto sums) {
    constexpr int size = std::tuple_size_v<decltype(sums)>;
    const auto value = [&](int c, int k) -> double { return values[c * kStride + first + k]; };
    const auto add = [&](int c, int k) {
      return std::exchange(sums[k][c], sums[k][c] + value(c, k));
    };
    const auto note = [&](int c, int k, Pair before) {
      *reinterpret_cast<Pair*>(&space.before[c][first - start + k]) = before;
    };
    if constexpr (size == 1) {
      for (int c = 0; c < Width; ++c) space.before[c][first - start] = add(c, 0);
    } else {
#pragma GCC unroll 4
      for (int k = 0; k < size; k += 2) {
        for (int c = 0; c + 1 < Width; c += 2) {
          const Pair a = add_pair(sums[k] + c, Pair{value(c, k), value(c + 1, k)});
          const Pair b = add_pair(sums[k + 1] + c, Pair{value(c, k + 1), value(c + 1, k + 1)});
          note(c, k, Pair{a[0], b[0]});
          note(c + 1, k, Pair{a[1], b[1]});
        }
        if (Width % 2 != 0) note(Width - 1, k, Pair{add(Width - 1, k), add(Width - 1, k + 1)});
      }
    }
  });
}

// Appends the errors of a run's additions to the workspace; returns how many it now holds.
template <int Width, class Value>
int collect_errors(Workspace& space, int found, const uint64_t* cells, const Value* values,
                   int count) {
  const auto error = [&](int c, int r) {
    return two_sum(space.before[c][r], values[c * kStride + r]).error;
  };
  uint16_t suspects[Width * kRun + kBlock];
  int listed = 0;
  for (int c = 0; c < Width; ++c) {
    for (int start = 0; start < count; start += kBlock) {
      const int size = std::min(kBlock, count - start);
      const Mask inexact =
          inexact_additions(space.before[c] + start, values + c * kStride + start, size);
      if (likely(__builtin_popcountll(inexact) <= kBlock / 4)) {
        listed += list_bits(inexact, c * kRun + start, suspects + listed);
        continue;
      }
      // Passing on some zeros is cheaper than picking out so many errors.
      for_block(size, [&](int i) {
        space.errors[found + i] = lost_or_identity(error(c, start + i));
        space.error_cells[found + i] = cells[start + i] + c;
      });
      found += size;
    }
  }
  for (int k = 0; k < listed; ++k) {
    const int c = suspects[k] / kRun, r = suspects[k] % kRun;
    space.errors[found] = error(c, r);
    space.error_cells[found] = cells[r] + c;
    found += is_lost(space.errors[found]);
  }
  return found;
}

Workspace& workspace_of(Table& table, Level& level) {
  if (level.workspace == nullptr) level.workspace = table.arena.array<Workspace>(1);
  return *static_cast<Workspace*>(level.workspace);
}

// Hands the first `count` errors in the level's workspace to the layer below.
void pass_errors_down(Table& table, Level& level, const Targets& targets, int count) {
  Workspace& space = workspace_of(table, level);
  const Targets errors{space.error_cells, count, targets.first_page, targets.pages};
  add_errors(table, level, errors, space.errors);
}

template <int Width, class Value>
void add_columns(Table& table, Level& level, const Targets& targets, const Value* values) {
  Workspace& space = workspace_of(table, level);
  Layer& layer = level.layer;
  const Directory* const directory = layer.map_densely<Add<Value>>(targets, Width);
  int found = 0;
  for (int start = 0; start < targets.count; start += kRun) {
    const int size = std::min(kRun, targets.count - start);
    const uint64_t* const cells = targets.cells + start;
    const bool suspect = might_round([&] {
      if (directory != nullptr) {
        return add_densely<Width>(space, *directory, targets, start, start + size, values);
      }
      layer.scatter<Add<Value>, Width>(
          cells, values + start, kStride, size,
          [&space](int64_t r, int c, double before) { space.before[c][r] = before; });
    });
    if (suspect && layer.dense_pages() > 0) {
      found = collect_errors<Width>(space, found, cells, values + start, size);
    }
    if (found >= kErrorsPerBatch || (found > 0 && start + size == targets.count)) {
      pass_errors_down(table, level, targets, std::exchange(found, 0));
    }
  }
}

template <int Width, class Value>
void add_to_level(Table& table, Level& level, const Targets& targets, const Value* values) {
  with_best_simd([&] { add_columns<Width>(table, level, targets, values); });
}

// Exact. A value that is not finite stays whole, and the lower half leaves a zero's sign alone.
Halves split(double value) {
  constexpr uint64_t kLowerBits = (uint64_t{1} << 26) - 1;
  const uint64_t cut = kLowerBits & -uint64_t{value == value};
  const double upper = bit_cast<double>(bit_cast<uint64_t>(value) & ~cut);
  return {upper, lost_or_identity(value - upper)};
}

template <int Width>
void add_split(Table& table, Level& level, const Directory& directory, const Targets& targets,
               const double* values) {
  constexpr int run = kRun / 2;
  Workspace& space = workspace_of(table, level);
  alignas(kCacheLine) double terms[Width][2 * run];
  int found = 0;
  for (int start = 0; start < targets.count; start += run) {
    const int size = std::min(run, targets.count - start);
    for (int c = 0; c < Width; ++c) {
      for (int r = 0; r < size; ++r) {
        const Halves halves = split(values[c * kStride + start + r]);
        terms[c][2 * r] = halves.upper;
        terms[c][2 * r + 1] = halves.lower;
      }
    }
    const auto add = [&](int64_t first, auto sums) {
      for (size_t k = 0; k < sums.size(); ++k) {
        const int64_t at = 2 * (first - start + k);
        for (int c = 0; c < Width; ++c) {
          *reinterpret_cast<Pair*>(space.before[c] + at) =
              add_pair(&sums[k][c].upper, *reinterpret_cast<Pair*>(terms[c] + at));
        }
      }
    };
    const int end = start + size;
    const bool suspect =
        might_round([&] { directory.for_each_group<Halves, 4>(targets, start, end, add); });
    for (int c = 0; suspect && c < Width; ++c) {
      for (int block = 0; block < 2 * size; block += kBlock) {
        const double *before = space.before[c] + block, *added = terms[c] + block;
        for_each_bit(inexact_additions(before, added, std::min(kBlock, 2 * size - block)),
                     [&](int i) {
                       space.errors[found] = two_sum(before[i], added[i]).error;
                       space.error_cells[found] = targets.cells[start + (block + i) / 2] + c;
                       found += is_lost(space.errors[found]);
                     });
      }
    }
    if (found >= kErrorsPerBatch || (found > 0 && end == targets.count)) {
      pass_errors_down(table, level, targets, std::exchange(found, 0));
    }
  }
}

// Adds `Width` components, split if they are doubles and their pages deserve to be dense.
template <int Width, class Value>
void add_to_top(Table& table, const Targets& targets, const Value* values) {
  constexpr bool wide = std::is_same_v<Value, double>;
  if constexpr (wide) {
    if (targets.count >= kFewestToSplit) {
      Level& level = table.top(Terms::split_doubles);
      if (const Directory* directory = level.layer.map_densely<AddSplit>(targets, Width)) {
        return with_best_simd([&] { add_split<Width>(table, level, *directory, targets, values); });
      }
    }
  }
  add_to_level<Width>(table, table.top(wide ? Terms::doubles : Terms::floats), targets, values);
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
  double lanes[kLanes], buffers[2][kStride];
  double *errors = buffers[0], *spare = buffers[1];
  for (bool more = fold(values, count, lanes, errors);; std::swap(errors, spare)) {
    add_to_cell(table, Terms::doubles, cell, lanes, kLanes);
    if (!more) return;
    for (int r = 0; r < count; ++r) errors[r] = lost_or_identity(errors[r]);
    more = fold(errors, count, lanes, spare);
  }
}

bool is_huge(double value) {
  return (std::fabs(value) >= kHuge) & (std::fabs(value) <= std::numeric_limits<double>::max());
}

void divert_huge(Table& table, const Targets& targets, int column, double* values) {
  bool any;
  with_best_simd([&any, values, count = targets.count] {
    uint64_t flags = 0;
    for (int r = 0; r < count; ++r) flags |= -uint64_t{is_huge(values[r])};
    any = flags != 0;
  });
  for (int r = 0; any && r < targets.count; ++r) {
    if (!is_huge(values[r])) continue;
    const double scaled = std::exchange(values[r], 0.0) * kHugeFactor;
    add_to_cell(table, Terms::scaled_doubles, targets.cells[r] + column, &scaled, 1);
  }
}

// Adds `width` components, and leaves the targets at one of them.
template <class Value>
void add_values(Table& table, const Batch& batch, int width, Value* values) {
  constexpr bool wide = std::is_same_v<Value, double>;
  const Targets& targets = batch.targets;
  for (int c = 0; c < width; ++c) {
    Value* const column = values + c * kStride;
    if constexpr (wide) divert_huge(table, targets, c, column);
    if (batch.one_target && targets.count >= kFewestToFold) {
      with_best_simd([&] { add_to_one_cell(table, targets.cells[0] + c, column, targets.count); });
    }
  }
  if (batch.one_target && targets.count >= kFewestToFold) return;
  if constexpr (!wide) {
    if (try_adding_as_rows(table, targets, width, values)) return;
  }
  for (int c = 0; c < width; c += kColumns) {
    if (c > 0) targets.advance(kColumns);
    const Value* const columns = values + c * kStride;
    switch (width - c) {
      case 1: add_to_top<1>(table, targets, columns); break;
      case 2: add_to_top<2>(table, targets, columns); break;
      case 3: add_to_top<3>(table, targets, columns); break;
      default: add_to_top<kColumns>(table, targets, columns);
    }
  }
}

template <class Narrow>
[[gnu::noinline]] void add_halves(Table& table, const Batch& batch) {
  float widened[kStride];
  for (int c = 0; c < batch.width; ++c) {
    const Narrow* halves = static_cast<const Narrow*>(batch.values) + c * kStride;
    with_best_simd([&widened, halves, count = batch.targets.count] {
      for (int r = 0; r < count; ++r) widened[r] = static_cast<float>(halves[r]);
    });
    if (c > 0) batch.targets.advance(1);
    add_values(table, batch, 1, widened);
  }
}

void drain(Table& table, const Batch& batch) {
  if (batch.depth == 1) return add_runs(table, batch);
  if (batch.depth > 1) return add_stacks(table, batch);
  switch (batch.value_type) {
    case Scalar::f16: return add_halves<Half>(table, batch);
    case Scalar::bf16: return add_halves<BrainFloat>(table, batch);
    case Scalar::f32:
      return add_values(table, batch, batch.width, static_cast<float*>(batch.values));
    default: return add_values(table, batch, batch.width, static_cast<double*>(batch.values));
  }
}

// Moves what records left past the ends of dense pages to the cells that it belongs to.
void move_overhangs(Table& table) {
  for (const Level* level : table.tops) {
    if (level == nullptr || level->layer.dense_pages() == 0) continue;
    for (const Page* page = level->layer.pages(); page != nullptr; page = page->next_in_layer) {
      auto* const sums = static_cast<double*>(page->accumulators);
      if (sums == nullptr) continue;
      const int each = page->terms == Terms::split_doubles ? 2 : 1;
      for (int k = each * kPageCells; k < each * (kPageCells + kOverhang); ++k) {
        const double sum = std::exchange(sums[k], -0.0);
        const uint64_t cell = page->number * kPageCells + k / each;
        if (was_hit(sum)) add_to_cell(table, Terms::doubles, cell, &sum, 1);
      }
    }
  }
}

}  // namespace

void add_floats(Table& table, const Targets& targets, const float* values) {
  add_to_top<1>(table, targets, values);
}

void add_partial_sums(Table& table, const Targets& targets, int width, const double* sums) {
  Level& level = table.top(Terms::doubles);
  switch (width) {
    case 1: return add_to_level<1>(table, level, targets, sums);
    case 2: return add_to_level<2>(table, level, targets, sums);
    case 3: return add_to_level<3>(table, level, targets, sums);
    default: return add_to_level<kColumns>(table, level, targets, sums);
  }
}

void add_errors(Table& table, Level& level, const Targets& targets, const double* errors) {
  if (level.for_errors == nullptr) {
    const bool scaled = level.layer.terms() == Terms::scaled_doubles;
    level.for_errors = table.add_level(scaled ? Terms::scaled_doubles : Terms::doubles);
  }
  add_to_level<1>(table, *level.for_errors, targets, errors);
}

const Method& float_sum_method(Scalar cell) {
  static constexpr Method f16{drain, move_overhangs, merge_float_sum<Half>};
  static constexpr Method f32{drain, move_overhangs, merge_float_sum<float>};
  static constexpr Method f64{drain, move_overhangs, merge_float_sum<double>};
  static constexpr Method bf16{drain, move_overhangs, merge_float_sum<BrainFloat>};
  if (cell == Scalar::bf16) return bf16;
  return cell == Scalar::f16 ? f16 : cell == Scalar::f32 ? f32 : f64;
}

}  // namespace treadle::sums
