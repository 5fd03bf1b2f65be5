// The life of a step's sums. While the step runs, each worker drains its sinks into private layers
// (sums/layer.h), so workers share nothing. Afterwards the layers' pages are grouped by
// destination, and one thread merges each group into the cells. The result cannot depend on timing,
// because float sums stay exact until the merge rounds them (sums/float_sum.h) and every other
// update is free of order (sums/order_free.cpp).
#include "core/sums.h"

#include <algorithm>
#include <atomic>

#include "core/sums/method.h"
#include "core/sums/ordered.h"
#include "core/sums/window.h"

namespace treadle {

using namespace sums;

namespace {

constexpr int kMostRetainedStates = 16;

// Rough costs of merging, in nanoseconds, and the least that is worth another thread.
constexpr int64_t kRecordCost = 2;
constexpr int64_t kDensePageCost = 1500;
constexpr int64_t kThreadCost = 4000;

bool is_float(Scalar type) { return type >= Scalar::f16; }

size_t size_of(Scalar type) {
  switch (type) {
    case Scalar::i8:
    case Scalar::u8: return 1;
    case Scalar::i16:
    case Scalar::u16:
    case Scalar::bf16:
    case Scalar::f16: return 2;
    case Scalar::i32:
    case Scalar::u32:
    case Scalar::f32: return 4;
    default: return 8;
  }
}

bool is_ordered(const SinkSpec& spec) {
  return spec.update == Update::ordered_add || spec.update == Update::settle;
}

const char* bundle_error(const SinkSpec& spec) {
  if (spec.cell != Scalar::f32 || spec.value != Scalar::f32 || spec.update != Update::add) {
    return "only float32 adds can have a depth";
  }
  if (spec.depth < 0 || int64_t{spec.width} * spec.depth > kBundledValues / 4) {
    return "width times depth must be from 0 to 1024";
  }
  const bool fits = (spec.depth == 1 ? spec.width : spec.depth) % 4 == 0;
  return fits ? nullptr : "depth must be a multiple of 4, or be 1 with a width that is";
}

const Method& method_for(const SinkSpec& spec) {
  return is_float(spec.cell) && spec.update == Update::add
             ? float_sum_method(spec.cell)
             : order_free_method(spec.cell, spec.update);
}

// Turns the addresses into cell numbers, in place, and finds the pages that they span.
Batch make_batch(const SinkSpec& spec, const Sink& sink, int count) {
  // Distances from the first record take 32 bits, for which SIMD has min and max.
  constexpr uint64_t kReach = uint64_t{1} << 30;
  const int shift = __builtin_ctzll(size_of(spec.cell));
  const uint64_t first = sink.addresses[0] >> shift;
  const Targets anywhere{sink.addresses, count, 0, kNoPage};
  Batch batch{anywhere, false, sink.values, spec.width, spec.depth, spec.value};
  with_best_simd([&, cells = sink.addresses, count, shift, origin = first - kReach] {
    uint64_t all_bits = 0;
    int32_t least = kReach, most = kReach;
    for (int r = 0; r < count; ++r) {
      const uint64_t distance = (cells[r] >>= shift) - origin;
      all_bits |= distance;
      least = std::min(least, static_cast<int32_t>(distance));
      most = std::max(most, static_cast<int32_t>(distance));
    }
    if (all_bits >= 2 * kReach) return;
    batch.one_target = least == most;
    batch.targets.first_page = (origin + least) >> kPageBits;
    batch.targets.pages =
        ((origin + most + spec.width - 1) >> kPageBits) - batch.targets.first_page + 1;
  });
  return batch;
}

struct alignas(kCacheLine) WorkerScratch {
  explicit WorkerScratch(BlockPool& pool) : arena(pool) {}

  Arena arena;
  Sink* sinks = nullptr;  // Null until the worker opens.
  Table* tables = nullptr;
  OrderedSums* ordered = nullptr;
  WindowKeeper** keepers = nullptr;  // For each sink; null if it can have no window.
};

// A page with its siblings.
struct MergeTask {
  const Page* page;
  const Method* method;
};

}  // namespace

struct Sums::State {
  const std::vector<SinkSpec>* specs = nullptr;
  const uint64_t* args = nullptr;
  int64_t threads = 0;
  std::vector<const Method*> methods;  // One for each table.
  std::vector<int> table_of_sink;      // -1 for an ordered sink.
  int worker_count = 0;
  BlockPool pool;
  InPlaceArrays in_place;
  std::vector<std::unique_ptr<WorkerScratch>> workers;
  std::atomic<bool> failed{false};

  MergeTask* tasks = nullptr;
  int64_t task_count = 0;
  int64_t tasks_per_claim = 0;
  int mergers = 0;
  alignas(kCacheLine) std::atomic<int64_t> next_task{0};
  std::atomic<int> next_merger{0};

  // States between launches. Slots need no lock, so a fork cannot leave one held.
  static inline std::atomic<State*> retained[kMostRetainedStates];

  static State* acquire() {
    for (auto& slot : retained) {
      if (slot.load(std::memory_order_relaxed) == nullptr) continue;
      if (State* state = slot.exchange(nullptr)) return state;
    }
    return new (std::nothrow) State;
  }

  static void retire(State* state) {
    state->clear();
    if (held_bytes() <= kMostRetainedBytes) {
      for (auto& slot : retained) {
        State* empty = nullptr;
        if (slot.compare_exchange_strong(empty, state)) return;
      }
    }
    delete state;
  }

  template <class Work>
  void unless_failed(Work work) noexcept {
    if (failed.load(std::memory_order_relaxed)) return;
    try {
      work();
    } catch (const std::bad_alloc&) {
      failed.store(true, std::memory_order_relaxed);
    }
  }

  void begin(const std::vector<SinkSpec>& sink_specs, int count) {
    specs = &sink_specs;
    if (workers.size() < size_t(count)) workers.resize(count);
    worker_count = count;
    for (const SinkSpec& spec : sink_specs) {
      if (is_ordered(spec)) {
        table_of_sink.push_back(-1);
        continue;
      }
      if (const Pages array = pages_for_window(spec, args); is_large(array, count)) {
        in_place.declare(array);
      }
      const Method* method = &method_for(spec);
      const size_t table = std::find(methods.begin(), methods.end(), method) - methods.begin();
      if (table == methods.size()) methods.push_back(method);
      table_of_sink.push_back(static_cast<int>(table));
    }
  }

  void clear() {
    for (int w = 0; w < worker_count; ++w) {
      if (workers[w] == nullptr) continue;
      workers[w]->arena.reset();
      workers[w]->sinks = nullptr;
    }
    in_place.clear();
    pool.take_all_back();
    pool.shrink_to(kMostRetainedBytes);
    methods.clear();
    table_of_sink.clear();
    worker_count = mergers = 0;
    task_count = 0;
    failed.store(false, std::memory_order_relaxed);
    next_task.store(0, std::memory_order_relaxed);
    next_merger.store(0, std::memory_order_relaxed);
  }

  WorkerScratch& scratch(int worker) {
    if (workers[worker] == nullptr) workers[worker] = std::make_unique<WorkerScratch>(pool);
    return *workers[worker];
  }

  Sink* open(WorkerScratch& worker) {
    if (worker.sinks != nullptr) return worker.sinks;
    Arena& arena = worker.arena;
    worker.ordered = arena.make<OrderedSums>(arena);
    worker.tables = arena.array<Table>(methods.size());
    for (size_t t = 0; t < methods.size(); ++t) new (worker.tables + t) Table{arena, worker_count};
    Sink* sinks = arena.array<Sink>(specs->size());
    worker.keepers = arena.array<WindowKeeper*>(specs->size());
    for (size_t s = 0; s < specs->size(); ++s) {
      const SinkSpec& spec = (*specs)[s];
      const size_t slots =
          spec.depth > 0 ? kBundledValues : size_t(spec.width) * kSinkCapacity + kSinkSlack;
      sinks[s] = {0, arena.array<uint64_t>(kSinkCapacity + kSinkSlack),
                  arena.array<char>(slots * size_of(spec.value)), {}};
      worker.keepers[s] = spec.word < 0
                              ? nullptr
                              : arena.make<WindowKeeper>(worker.tables[table_of_sink[s]], in_place,
                                                         spec, args, threads, sinks[s].window);
    }
    return worker.sinks = sinks;
  }

  template <class Visit>
  void for_each_layer(size_t table, Visit visit) {
    for (int w = 0; w < worker_count; ++w) {
      if (workers[w] == nullptr || workers[w]->sinks == nullptr) continue;
      Level* level = workers[w]->tables[table].levels;
      for (; level != nullptr; level = level->next_in_table) visit(level->layer);
    }
  }

  // Makes a task of each distinct page. The first layer's index grows to serve the whole table.
  void group_pages(size_t table) {
    PageIndex* index = nullptr;
    const bool has_remainders = methods[table] == &float_sum_method(Scalar::f32);
    for_each_layer(table, [&](Layer& layer) {
      for (Page* page = layer.pages(); page != nullptr; page = page->next_in_layer) {
        if (Page* first = index == nullptr ? nullptr : index->find(page->number)) {
          page->sibling = std::exchange(first->sibling, page);
          continue;
        }
        if (index != nullptr) index->insert(page);
        if (has_remainders) page->remainders = in_place.remainders_of(page->number);
        tasks[task_count++] = {page, methods[table]};
      }
      if (index == nullptr) index = &layer.index();
    });
  }

  void plan_merge() {
    int64_t pages = 0, cost = 0;
    for (size_t table = 0; table < methods.size(); ++table) {
      for_each_layer(table, [&](Layer& layer) {
        pages += layer.index().size();
        cost += layer.record_capacity() * kRecordCost + layer.dense_pages() * kDensePageCost;
      });
    }
    if (pages == 0) return;
    tasks = scratch(0).arena.array<MergeTask>(pages);
    for (size_t table = 0; table < methods.size(); ++table) group_pages(table);
    const int64_t shares = std::clamp<int64_t>(cost / kThreadCost, 1, task_count);
    tasks_per_claim = task_count / shares;
    mergers = static_cast<int>(std::min<int64_t>(shares, worker_count));
  }

  void merge() {
    const int merger = next_merger.fetch_add(1, std::memory_order_relaxed);
    if (merger >= mergers) return;
    MergeSpace& space = *scratch(merger).arena.array<MergeSpace>(1);
    for (int64_t end = 0; end < task_count;) {
      const int64_t first = next_task.fetch_add(tasks_per_claim, std::memory_order_relaxed);
      end = std::min(first + tasks_per_claim, task_count);
      for (int64_t t = first; t < end; ++t) tasks[t].method->merge(*tasks[t].page, space);
    }
  }
};

const char* sink_spec_error(const SinkSpec& spec) {
  const bool float_sum = is_float(spec.cell) && spec.update == Update::add;
  const bool wider = is_float(spec.value) && size_of(spec.value) > size_of(spec.cell);
  if (spec.width < 1 || spec.width > (1 << 20)) return "width must be from 1 to 1048576";
  if (spec.word >= 0 && !can_have_window(spec)) return "such a sink can have no window";
  if (spec.depth != 0) return bundle_error(spec);
  if (is_ordered(spec)) {
    const bool fits = is_float(spec.cell) && spec.value == spec.cell;
    return fits ? nullptr : "ordered_add and settle need a float cell, and values of its type";
  }
  if (spec.value != spec.cell && !(float_sum && wider)) {
    return "value must have the cell's type, or be a wider float in a float add";
  }
  if (is_float(spec.cell) && !float_sum && spec.update != Update::min &&
      spec.update != Update::max) {
    return "and, or and xor need an integer cell";
  }
  return nullptr;
}

Sums::Sums(const std::vector<SinkSpec>& specs, const uint64_t* args, int64_t threads,
           int workers) noexcept
    : state_(State::acquire()) {
  if (state_ == nullptr) return;
  state_->args = args;
  state_->threads = threads;
  state_->unless_failed([&] { state_->begin(specs, workers); });
}

Sums::~Sums() {
  if (state_ != nullptr) State::retire(state_);
}

Sink* Sums::open(int worker) noexcept {
  Sink* sinks = nullptr;
  if (state_ != nullptr) {
    state_->unless_failed([&] { sinks = state_->open(state_->scratch(worker)); });
  }
  return sinks;
}

void Sums::drain(int worker, int64_t sink) noexcept {
  WorkerScratch& scratch = *state_->workers[worker];
  Sink& records = scratch.sinks[sink];
  const SinkSpec& spec = (*state_->specs)[sink];
  WindowKeeper* const keeper = scratch.keepers[sink];
  if (records.window.queued == queue_length(spec.width)) {
    state_->unless_failed([&] { keeper->add_queue(); });
    records.window.queued = 0;  // Even after a failure, or compiled code would overrun the queue.
  }
  const int count = static_cast<int>(std::exchange(records.count, 0));
  if (count == 0) return;
  if (is_ordered(spec)) {
    return state_->unless_failed([&] { scratch.ordered->apply(spec, records, count); });
  }
  const Batch batch = make_batch(spec, records, count);
  const int table = state_->table_of_sink[sink];
  state_->unless_failed([&] {
    if (keeper && keeper->take(batch)) return;
    state_->methods[table]->drain(scratch.tables[table], batch);
  });
}

void Sums::close(int worker) noexcept {
  if (failed()) return;
  for (size_t sink = 0; sink < state_->specs->size(); ++sink) drain(worker, sink);
  state_->unless_failed([&] {
    state_->workers[worker]->ordered->settle_all();
    for (size_t sink = 0; sink < state_->specs->size(); ++sink) {
      if (WindowKeeper* keeper = state_->workers[worker]->keepers[sink]) keeper->close();
    }
    for (size_t t = 0; t < state_->methods.size(); ++t) {
      Table& table = state_->workers[worker]->tables[t];
      if (const auto close = state_->methods[t]->close) close(table);
      for (Level* level = table.levels; level != nullptr; level = level->next_in_table) {
        level->layer.sync();
      }
    }
  });
}

int Sums::prepare_merge() noexcept {
  if (state_ == nullptr) return 0;
  state_->unless_failed([this] { state_->plan_merge(); });
  return state_->mergers;
}

void Sums::merge() noexcept {
  if (state_ != nullptr) state_->unless_failed([this] { state_->merge(); });
}

bool Sums::failed() const noexcept {
  return state_ == nullptr || state_->failed.load(std::memory_order_relaxed);
}

void release_scratch() {
  for (auto& slot : Sums::State::retained) delete slot.exchange(nullptr);
  Loan::release_idle();
  restart_peak();
}

ScratchBytes scratch_bytes() { return {held_bytes(), peak_bytes()}; }

void set_scratch_limit(int64_t bytes) { limit_bytes(bytes); }

}  // namespace treadle
