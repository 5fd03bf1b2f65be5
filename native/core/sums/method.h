// What the float sums and the order-free updates each provide: a way to drain and a way to merge.
#pragma once

#include <cstdint>

#include "core/sums.h"
#include "core/sums/layer.h"
#include "core/worker.h"

namespace treadle::sums {

constexpr int kStride = static_cast<int>(kSinkCapacity);

// A layer as a link in a table. Only float sums have more than one.
struct Level {
  Level(Arena& arena, Terms terms, int workers, Level* next)
      : layer(arena, terms, workers), next_in_table(next) {}

  Layer layer;
  Level* next_in_table;
  Level* for_errors = nullptr;
  void* workspace = nullptr;
};

// One worker's contributions under one method, from any number of sinks.
struct Table {
  Arena& arena;
  int workers;  // In the step.
  Level* levels = nullptr;
  Level* tops[4] = {};  // By `Terms`.

  Level& top(Terms terms) {
    Level*& level = tops[static_cast<int>(terms)];
    if (level == nullptr) level = add_level(terms);
    return *level;
  }

  Level* add_level(Terms terms) {
    return levels = arena.make<Level>(arena, terms, workers, levels);
  }
};

// The contents of a sink. A drain may overwrite the values.
struct Batch {
  Targets targets;
  bool one_target;  // All records have the same address.
  void* values;
  int width;
  int depth;
  Scalar value_type;
};

// A merging thread's room for one page of sums.
struct MergeSpace {
  double high[kPageCells];
  double low[kPageCells];
};

// Sinks with the same Method object share a table, since they may hit the same cells.
struct Method {
  void (*drain)(Table& table, const Batch& batch);
  // Readies a table for the merge; may be null.
  void (*close)(Table& table);
  // Applies a page and its siblings to the cells. Cells that no record hit may be unmapped or in
  // use by other threads, so it neither reads nor writes them.
  void (*merge)(const Page& page, MergeSpace& space);
};

const Method& float_sum_method(Scalar cell);
const Method& order_free_method(Scalar cell, Update update);

}  // namespace treadle::sums
