#include "core/sums/in_place.h"

#include <limits>
#include <thread>

namespace treadle::sums {
namespace {

// A region and its remainders fit a core's cache, unless the ends of so many bins would not.
constexpr int kFewestRegionBits = 3;
constexpr uint64_t kMostRegions = 1024;
constexpr int kRowsAtOnce = 512;
constexpr int kPollsBeforeYielding = 2048;
constexpr int kRowsAhead = 16;  // How early cells are fetched.

typedef int32_t Word __attribute__((may_alias));
typedef int32_t IntQuad __attribute__((vector_size(16), aligned(4), may_alias));
typedef int64_t BitsQuad __attribute__((vector_size(32)));

float* float_at(uint64_t cell) { return reinterpret_cast<float*>(cell * sizeof(float)); }

const Row& row_at(const Rows& rows, int r) {
  const char* const first = reinterpret_cast<const char*>(rows.first);
  return *reinterpret_cast<const Row*>(first + r * Row::bytes(rows.width));
}

uint64_t cell_at(const Rows& rows, int r) {
  return (rows.origin + row_at(rows, r).offset) / sizeof(float);
}

void add_one(uint64_t cell, int32_t& remainder, double term, Errors& errors) {
  const auto [sum, error] = two_sum(with_remainder(*float_at(cell), remainder), term);
  const auto rounded = static_cast<float>(sum);
  // Later terms may yet bring the sum back into range.
  if (std::isinf(rounded) && std::isfinite(sum)) return errors.keep(cell, term);
  *float_at(cell) = rounded;
  remainder = static_cast<int32_t>(bit_cast<uint64_t>(sum) - bit_cast<uint64_t>(double{rounded}));
  errors.keep(cell, error);
}

template <class Value>
[[gnu::noinline]] void add_each(uint64_t cell, int32_t* remainders, const Value* terms, int count,
                                Errors& errors) {
  for (int k = 0; k < count; ++k) add_one(cell + k, remainders[k], terms[k], errors);
}

// Compilers make one instruction of this form, but not of their own conversion of vectors.
template <class Narrow, class Wide>
void widen(Narrow lanes, Wide& wide) {
  const std::decay_t<decltype(lanes[0])> from[] = {lanes[0], lanes[1], lanes[2], lanes[3]};
  wide = Wide{from[0], from[1], from[2], from[3]};
}

// The first `Count` lanes come from memory, and the others are 0.
template <int Count>
IntQuad load_some(const void* memory) {
  typedef int64_t Halves __attribute__((vector_size(16)));
  typedef int64_t Two __attribute__((aligned(4), may_alias));
  const auto* const words = static_cast<const Word*>(memory);
  if (Count == 4) return *static_cast<const IntQuad*>(memory);
  IntQuad lanes = IntQuad(Halves{*static_cast<const Two*>(memory), 0});
  if (Count == 3) lanes[2] = words[2];
  return lanes;
}

template <int Count>
void store_some(void* memory, IntQuad lanes) {
  typedef int64_t Halves __attribute__((vector_size(16)));
  typedef int64_t Two __attribute__((aligned(4), may_alias));
  if (Count == 4) return void(*static_cast<IntQuad*>(memory) = lanes);
  if (Count >= 2) *static_cast<Two*>(memory) = Halves(lanes)[0];
  if (Count % 2 == 1) static_cast<Word*>(memory)[Count - 1] = lanes[Count - 1];
}

template <class Value>
void add_alone(float* cell, int32_t* remainder, const Value* value, Errors& errors) {
  const double before = with_remainder(*cell, *remainder), term = *value, sum = before + term;
  if (unlikely(may_round(before, term) || std::fabs(sum) > std::numeric_limits<float>::max())) {
    return add_each(reinterpret_cast<uintptr_t>(cell) / sizeof(float), remainder, value, 1, errors);
  }
  const float rounded = *cell = static_cast<float>(sum);
  *remainder = static_cast<int32_t>(bit_cast<uint64_t>(sum) - bit_cast<uint64_t>(double{rounded}));
}

// Adds to `Count` cells at once, unless something rounds or overflows.
template <int Count, class Value>
void add_some(float* cells, int32_t* remainders, const Value* values, Errors& errors) {
  if (Count == 1) return add_alone(cells, remainders, values, errors);
  Quad terms, starts, wide;
  BitsQuad rests;
  if constexpr (std::is_same_v<Value, double>) {
    terms = quad_at(values);
  } else {
    widen(FloatQuad(load_some<Count>(values)), terms);
  }
  widen(FloatQuad(load_some<Count>(cells)), starts);
  widen(load_some<Count>(remainders), rests);
  const Quad before = Quad(BitsQuad(starts) + rests), sum = before + terms;
  const FloatQuad rounded = __builtin_convertvector(sum, FloatQuad);
  widen(rounded, wide);
  const BitsQuad doubts = (sum - before != terms) | (sum - terms != before) | (wide - wide != 0);
  if (unlikely(any_lane(doubts))) {
    const uint64_t cell = reinterpret_cast<uintptr_t>(cells) / sizeof(float);
    return add_each(cell, remainders, values, Count, errors);
  }
  store_some<Count>(cells, IntQuad(rounded));
  const Quad rest = Quad(BitsQuad(sum) - BitsQuad(wide));
  const auto lower = FloatQuad(Pair{rest[0], rest[1]}), upper = FloatQuad(Pair{rest[2], rest[3]});
  store_some<Count>(remainders, IntQuad(shuffle<0, 2, 4, 6>(lower, upper)));
}

}  // namespace

void InPlaceSums::Lock::lock() {
  for (int polls = 1; is_held_.load(std::memory_order_relaxed) ||
                      is_held_.exchange(true, std::memory_order_acquire);
       ++polls) {
    if (polls % kPollsBeforeYielding == 0) std::this_thread::yield();
  }
}

InPlaceSums::InPlaceSums(Pages pages)
    : pages_(pages), region_bits_(kFewestRegionBits), remainders_(pages.size()) {
  while (regions() > kMostRegions) ++region_bits_;
  locks_ = std::make_unique<Lock[]>(regions());
}

int32_t* InPlaceSums::remainders_for(uint64_t page, Arena& arena) {
  int32_t*& remainders = remainders_[page - pages_.first];
  if (unlikely(remainders == nullptr)) {
    remainders = arena.array<int32_t>(kPageCells);
    std::fill_n(remainders, kPageCells, 0);
  }
  return remainders;
}

// Memory delivers lines in order several times as fast as at random, if enough of them are wanted.
void InPlaceSums::fetch_region(uint64_t page, int rows) const {
  constexpr size_t bytes = kPageCells * sizeof(float);
  const uint64_t size = uint64_t{1} << region_bits_, first = page - (page - pages_.first) % size;
  if (rows < int64_t(size * bytes / kCacheLine / 2)) return;
  for (page = first; page < std::min(first + size, pages_.end); ++page) {
    const auto remainders = reinterpret_cast<uintptr_t>(remainders_of(page));
    for (size_t at = 0; remainders != 0 && at < bytes; at += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<void*>(page * bytes + at), 1);
      // A load, because a processor may drop prefetches that come this fast.
      [[maybe_unused]] const int32_t loaded = *reinterpret_cast<volatile int32_t*>(remainders + at);
    }
  }
}

// `Last` is the number of cells after a row's other quads, from 1 to 4.
template <int Last>
void InPlaceSums::add_rows(const Rows& given, Arena& arena, Errors& errors) {
  const Rows rows = given;
  const int whole = rows.width - Last;
  struct Place {
    float* cells;
    int32_t* remainders;
  } places[kRowsAtOnce + kRowsAhead];
  for (int r = 0; r < rows.count; ++r) {
    const uint64_t cell = cell_at(rows, r);
    places[r] = {float_at(cell), remainders_for(cell / kPageCells, arena) + cell % kPageCells};
  }
  std::fill_n(places + rows.count, kRowsAhead, places[0]);
  const auto fetch = [last = rows.width - 1](Place place) {
    __builtin_prefetch(place.cells, 1);
    __builtin_prefetch(place.remainders, 1);
    if (Last <= 2 && last < 2) return;
    __builtin_prefetch(place.cells + last, 1);
    __builtin_prefetch(place.remainders + last, 1);
  };
  std::for_each(places, places + kRowsAhead, fetch);
  Place next = places[0];  // Loaded a row early, so that it need not wait for the stores.
  for (int r = 0; r < rows.count; ++r) {
    const auto [cells, remainders] = std::exchange(next, places[r + 1]);
    fetch(places[r + kRowsAhead]);
    const auto* const values = reinterpret_cast<const float*>(&row_at(rows, r) + 1);
    for (int c = 0; c < whole; c += 4) add_some<4>(cells + c, remainders + c, values + c, errors);
    add_some<Last>(cells + whole, remainders + whole, values + whole, errors);
  }
}

void InPlaceSums::add_floats(const Rows& rows, Arena& arena, Errors& errors) {
  const std::lock_guard<Lock> held(lock_of(cell_at(rows, 0) / kPageCells));
  fetch_region(cell_at(rows, 0) / kPageCells, rows.count);
  for (int start = 0; start < rows.count; start += kRowsAtOnce) {
    const int count = std::min(kRowsAtOnce, rows.count - start);
    const Rows some{&row_at(rows, start), count, rows.width, rows.origin};
    switch (rows.width % 4) {
      case 1: with_best_simd([&] { add_rows<1>(some, arena, errors); }); break;
      case 2: with_best_simd([&] { add_rows<2>(some, arena, errors); }); break;
      case 3: with_best_simd([&] { add_rows<3>(some, arena, errors); }); break;
      default: with_best_simd([&] { add_rows<4>(some, arena, errors); });
    }
  }
}

void InPlaceSums::add_floats(uint64_t page, const double* sums, Arena& arena, Errors& errors) {
  const std::lock_guard<Lock> held(lock_of(page));
  with_best_simd([&] {
    for (int start = 0; start < kPageCells; start += kBlock) {
      Mask hit = 0;
      for (int i = 0; i < kBlock; ++i) hit |= bit_if(was_hit(sums[start + i]), i);
      if (hit == 0) continue;
      const uint64_t cell = page * kPageCells + start;
      int32_t* const remainders = remainders_for(page, arena) + start;
      for (int i = 0; i < kBlock; i += 4) {
        if (likely((hit >> i & 15) == 15)) {
          add_some<4>(float_at(cell + i), remainders + i, sums + start + i, errors);
          continue;
        }
        for_each_bit(hit & Mask{15} << i,
                     [&](int k) { add_one(cell + k, remainders[k], sums[start + k], errors); });
      }
    }
  });
}

void InPlaceSums::add_integers(const Rows& rows) {
  const std::lock_guard<Lock> held(lock_of(cell_at(rows, 0) / kPageCells));
  const auto at = [&](int r) { return reinterpret_cast<uint32_t*>(float_at(cell_at(rows, r))); };
  for (int r = 0; r < rows.count; ++r) {
    if (r + kRowsAhead < rows.count) __builtin_prefetch(at(r + kRowsAhead), 1);
    *at(r) += *reinterpret_cast<const uint32_t*>(&row_at(rows, r) + 1);
  }
}

void InPlaceSums::add_integers(uint64_t page, const uint32_t* sums) {
  const std::lock_guard<Lock> held(lock_of(page));
  auto* const cells = reinterpret_cast<uint32_t*>(float_at(page * kPageCells));
  with_best_simd([cells, sums] {
    for (int i = 0; i < kPageCells; ++i) {
      if (sums[i] != 0) cells[i] += sums[i];
    }
  });
}

void InPlaceArrays::declare(Pages array) {
  for (size_t k = arrays_.size(); k-- > 0;) {
    if (!arrays_[k].pages.overlaps(array)) continue;
    array = array.joined(arrays_[k].pages);
    arrays_.erase(arrays_.begin() + k);
  }
  arrays_.push_back({array, nullptr});
}

InPlaceSums& InPlaceArrays::find(Pages array) {
  const std::lock_guard<std::mutex> held(mutex_);
  Array& found = *std::find_if(arrays_.begin(), arrays_.end(),
                               [array](const Array& each) { return each.pages.has(array); });
  if (found.sums == nullptr) found.sums = std::make_unique<InPlaceSums>(found.pages);
  return *found.sums;
}

int32_t* InPlaceArrays::remainders_of(uint64_t page) const {
  for (const Array& array : arrays_) {
    if (array.sums && array.pages.has({page, page + 1})) return array.sums->remainders_of(page);
  }
  return nullptr;
}

}  // namespace treadle::sums
