#include "core/sums/window.h"

#include "core/sums/float_drain.h"

namespace treadle::sums {
namespace {

constexpr uint64_t kCellBytes = 4, kPageBytes = kPageCells * kCellBytes;
// Offsets into a larger array could not be told apart in 32 bits.
constexpr uint64_t kLargestArray = uint64_t{1} << 31;
// A strip has room for the window to move on, and is not worth making much shorter than this.
constexpr uint64_t kSparePages = 56, kGrowth = 8;
// Fewer records than this are the last of a launch, unless they have missed an open window.
constexpr int kFullBatch = kSinkCapacity - kSinkSlack;
constexpr uint64_t kCachedPages = 12;  // In a core's own cache.
constexpr int kWaryQueues = 4;
constexpr uint32_t kMinusZero = 0x80000000;

struct Count {
  using Accumulator = uint32_t;
  static constexpr uint32_t kIdentity = 0;
};

}  // namespace

bool can_have_window(const SinkSpec& spec) {
  const bool is_integer = spec.cell == Scalar::i32 || spec.cell == Scalar::u32;
  const int widest = spec.cell == Scalar::f32 ? kWidestInWindow : is_integer;
  return spec.update == Update::add && spec.value == spec.cell && !spec.depth &&
         spec.width <= widest;
}

WindowKeeper::WindowKeeper(Table& table, const SinkSpec& spec, const uint64_t* args,
                           int64_t threads, Window& window)
    : table_(table),
      window_(window),
      width_(spec.width),
      is_float_(spec.cell == Scalar::f32),
      address_(args[spec.word]),
      array_(StridedArray(args + spec.word, spec.ndim, spec.element_size).bounds()),
      credit_(std::min<int64_t>(threads / table.workers, INT32_MAX) * width_) {}

bool WindowKeeper::take(const Batch& batch) {
  const Targets& targets = batch.targets;
  const bool was_open = std::exchange(window_.size, 0) != 0;
  // Beyond the cache, lists beat accumulators unless one miss serves several values.
  const uint64_t widest = width_ > 2 ? kLargestArray / kPageBytes : widest_span(table_.workers);
  if (batch.one_target || targets.pages > widest) return false;
  if (array_.empty || uint64_t(array_.last - array_.first) + 1 >= kLargestArray) return false;
  const Pages wanted{targets.first_page, targets.first_page + targets.pages};
  if (!was_open && targets.count < kFullBatch && !covered_.has(wanted)) return false;
  if (!can_afford(wanted, targets.count)) return false;
  if (!strip_.has(wanted)) start_strip(wanted);
  cover(wanted);
  if (targets.count >= kFullBatch) is_scattered_ = wanted.size() > kCachedPages;
  is_float_ ? add_floats(batch) : add_integers(batch);
  return true;
}

char* WindowKeeper::accumulators_of(uint64_t page) const {
  return memory_ + (page - strip_.first) * page_bytes();
}

bool WindowKeeper::can_afford(Pages wanted, int records) {
  // Twice their worth, so that a window opens before the records would make other pages dense.
  credit_ += 2 * records * width_;
  const int64_t each = price_of_page(wanted.size(), table_.workers);
  int64_t price = 0;
  if (strip_.has(wanted)) {
    for (uint64_t page = wanted.first; page < wanted.end; ++page) {
      if (!covered_.has({page, page + 1}) && !level_->layer.index().find(page)) price += each;
    }
  } else {
    price = wanted.size() * each;
  }
  if (credit_ < price) return false;
  credit_ -= price;
  return true;
}

void WindowKeeper::start_strip(Pages wanted) {
  // Each new strip repeats pages of the others, so they grow fast, as far as the work justifies.
  const uint64_t growth = std::min<uint64_t>(kGrowth * strip_.size(), credit_ / kPageCells);
  const uint64_t behind = std::max(wanted.size() / 2 + 1, growth);
  const uint64_t ahead = std::max(behind, kSparePages);
  const uint64_t lowest = array_.first / kPageBytes, end = array_.last / kPageBytes + 1;
  // With bounds checks off, records may lie outside the array.
  strip_ = {std::min(wanted.first, std::max(lowest + behind, wanted.first) - behind),
            std::max(wanted.end, std::min(end, wanted.end + ahead))};
  covered_ = {};
  memory_ = table_.arena.array<char>(strip_.size() * page_bytes());
  level_ = table_.add_level(Terms::floats);
  if (errors_ != nullptr) return;
  errors_ = table_.arena.make<Errors>(table_, *level_);
  window_.offsets = table_.arena.array<uint32_t>(kQueueLength);
  window_.values = table_.arena.array<char>(kQueueLength * padded_width(width_) * kCellBytes);
}

void WindowKeeper::cover(Pages wanted) {
  for (uint64_t page = wanted.first; page < wanted.end; ++page) {
    if (covered_.has({page, page + 1})) continue;
    void* const memory = accumulators_of(page);
    is_float_ ? level_->layer.adopt<Add<float>>(page, static_cast<double*>(memory))
              : level_->layer.adopt<Count>(page, static_cast<uint32_t*>(memory));
  }
  const bool touches = wanted.first <= covered_.end && covered_.first <= wanted.end;
  const Pages both{std::min(wanted.first, covered_.first), std::max(wanted.end, covered_.end)};
  covered_ = touches ? both : wanted;
  window_.start = static_cast<uint32_t>(covered_.first * kPageBytes - address_);
  const uint64_t overhang = (padded_width(width_) - 1) * kCellBytes;
  window_.size = static_cast<uint32_t>(covered_.size() * kPageBytes - overhang);
}

void WindowKeeper::add_floats(const Batch& batch) {
  const auto* values = static_cast<const float*>(batch.values);
  auto* const sums = reinterpret_cast<double*>(accumulators_of(covered_.first));
  for (int r = 0; r < batch.targets.count; ++r) {
    for (int c = 0; c < width_; ++c) {
      const uint64_t cell = batch.targets.cells[r] + c;
      double& sum = sums[cell - covered_.first * kPageCells];
      const double term = values[c * kStride + r], before = std::exchange(sum, sum + term);
      if (unlikely(may_round(before, term))) errors_->keep(cell, before, term);
    }
  }
}

void WindowKeeper::add_integers(const Batch& batch) {
  const auto* values = static_cast<const uint32_t*>(batch.values);
  auto* const sums = reinterpret_cast<uint32_t*>(accumulators_of(covered_.first));
  for (int r = 0; r < batch.targets.count; ++r) {
    sums[batch.targets.cells[r] - covered_.first * kPageCells] += values[r];
  }
}

void WindowKeeper::add_queue(int count) {
  credit_ += count * width_;
  // The rest of the queue adds nothing, to cells that do not wait for each other.
  const int size = std::min(padded_width(width_), 4);
  auto* const values = static_cast<uint32_t*>(window_.values);
  for (int r = count; r < kQueueLength; ++r) window_.offsets[r] = r * 32;
  for (int part = 0; part < padded_width(width_); part += size) {
    uint32_t* const plane = values + part * kQueueLength;
    std::fill(plane + count * size, plane + kQueueLength * size, is_float_ ? kMinusZero : 0);
  }
  void* const sums = accumulators_of(covered_.first);
  if (!is_float_) return add_integer_queue(window_.offsets, values, static_cast<uint32_t*>(sums));
  const FloatQueue queue{window_.offsets, static_cast<const float*>(window_.values), width_,
                         static_cast<double*>(sums), covered_.first * kPageCells, is_scattered_};
  const bool has_rounded = add_float_queue(queue, wariness_ > 0, *errors_);
  wariness_ = has_rounded ? kWaryQueues : std::max(wariness_ - 1, 0);
}

void WindowKeeper::hand_over_errors() {
  if (errors_ != nullptr) errors_->hand_over();
}

}  // namespace treadle::sums
