#include "core/sums/window.h"

#include "core/strided.h"
#include "core/sums/float_drain.h"

namespace treadle::sums {
namespace {

constexpr uint64_t kCellBytes = 4, kPageBytes = kPageCells * kCellBytes;
// Offsets into a larger array could not be told apart in 32 bits.
constexpr uint64_t kLargestArray = uint64_t{1} << 31;
// An array is small if all workers' strips of it would have no more pages than this between them.
constexpr uint64_t kFewPages = 512;
// Bins save memory but cost time, so they wait until strips, or lists, would outgrow this.
constexpr uint64_t kAllowedBytes = uint64_t{128} << 20;
// A strip is this much longer than what it must cover, so that few pages are emptied twice.
constexpr uint64_t kRoomToMove = 4, kShortestStrip = 32;
// The records that show how widely the sums range: few at first, so that the window opens soon.
constexpr int kFirstSample = 64, kFullBatch = kSinkCapacity - kSinkSlack;
// The values, from all workers, that pay for a page of remainders.
constexpr int64_t kPriceInPlace = kPageCells / 4;
constexpr uint64_t kCachedPages = 12;  // In a core's own cache.
constexpr int kWaryQueues = 4;
constexpr uint32_t kIdleSpacing = 16;
static_assert(kLongestQueue * kIdleSpacing <= kPageBytes - kWidestInWindow * kCellBytes,
              "any window has these cells");
constexpr uint32_t kMinusZero = 0x80000000;

// Past the allowance, all workers' strips of doubles take half as much memory as the array.
uint64_t longest_strip(Pages array, int workers) {
  const uint64_t allowed = std::max(kAllowedBytes / (2 * kPageBytes), array.size() / 4) / workers;
  return std::min(std::max(allowed, 2 * kShortestStrip), array.size());
}

// A worker looks while the sums are in its own cache, so that the merge fetches fewer from there.
Mask blocks_hit(const double* sums) {
  Mask blocks = 0;
  with_best_simd([&] {
    for (int block = 0; block < kPageCells / kBlock; ++block, sums += kBlock) {
      uint64_t differences = was_hit(sums[0]);
      if (differences == 0) {
        for (int i = 0; i < kBlock; ++i) {
          differences |= bit_cast<uint64_t>(sums[i]) ^ bit_cast<uint64_t>(-0.0);
        }
      }
      blocks |= bit_if(differences != 0, block);
    }
  });
  return blocks;
}

}  // namespace

bool can_have_window(const SinkSpec& spec) {
  const bool is_integer = spec.cell == Scalar::i32 || spec.cell == Scalar::u32;
  const int widest = spec.cell == Scalar::f32 ? kWidestInWindow : is_integer;
  return spec.update == Update::add && spec.value == spec.cell && !spec.depth &&
         spec.width <= widest;
}

Pages pages_for_window(const SinkSpec& spec, const uint64_t* args) {
  if (spec.word < 0) return {};
  const auto bytes = StridedArray(args + spec.word, spec.ndim, spec.element_size).bounds();
  if (bytes.empty || uint64_t(bytes.last - bytes.first) + 1 >= kLargestArray) return {};
  return {bytes.first / kPageBytes, bytes.last / kPageBytes + 1};
}

bool is_large(Pages array, int workers) {
  return array.size() > std::max(kFewPages / workers, 2 * kShortestStrip);
}

WindowKeeper::WindowKeeper(Table& table, InPlaceArrays& in_place, const SinkSpec& spec,
                           const uint64_t* args, int64_t threads, Window& window)
    : table_(table),
      arrays_(in_place),
      window_(window),
      width_(spec.width),
      address_(args[spec.word]),
      array_(pages_for_window(spec, args)),
      longest_strip_(longest_strip(array_, table.workers)),
      errors_(spec.cell == Scalar::f32 ? table.arena.make<Errors>(table) : nullptr),
      expected_(std::min<int64_t>(threads / table.workers, INT32_MAX) * width_),
      credit_(expected_) {
  window_.patience = kFirstSample - 1;
}

bool WindowKeeper::take(const Batch& batch) {
  const Targets& targets = batch.targets;
  seen_ += targets.count * width_;
  // Only unexpected values suggest that more will come. They count twice, so that a window opens
  // before the records would make other pages dense.
  if (seen_ > expected_) credit_ += 2 * targets.count * width_;
  const Pages wanted{targets.first_page, targets.first_page + targets.pages};
  const bool is_sample = window_.size == 0 && targets.count > window_.patience;
  // With bounds checks off, records may lie outside the array.
  const bool fits = !batch.one_target && targets.pages != kNoPage && array_.has(wanted);
  if (!fits || !move_over(wanted, is_sample)) {
    shut();
    return false;
  }
  if (is_sample) is_scattered_ = wanted.size() > kCachedPages;
  if (is_binning_) return false;
  errors_ ? add_floats(batch) : add_integers(batch);
  return true;
}

// Only a sample can start a strip. The other records are strays, or the last of a launch.
bool WindowKeeper::move_over(Pages wanted, bool is_sample) {
  if (is_binning_ || (!is_sample && window_.size == 0 && !covered_.has(wanted))) return false;
  const int64_t each = price_of_page(wanted.size(), table_.workers);
  if (strip_.has(wanted)) {
    if (!pay((covered_.joined(wanted).size() - covered_.size()) * each)) return false;
  } else if (!is_sample || prefers_lists(wanted)) {
    return false;
  } else if (std::min(wanted.size() + wanted.size() / 4, array_.size()) > longest_strip_) {
    return start_binning(wanted);
  } else {
    if (!pay(wanted.size() * each)) return false;
    start_strip(wanted);
  }
  cover(wanted);
  return true;
}

// Beyond the cache, lists beat accumulators unless one miss serves several values.
bool WindowKeeper::prefers_lists(Pages wanted) const {
  const uint64_t values = std::max(expected_, seen_) * table_.workers;
  // Single values may fill lists of nearly twice the array's size.
  const uint64_t cells = width_ == 1 ? array_.size() * kPageCells : 0;
  return width_ <= 2 && wanted.size() > widest_span(table_.workers) &&
         values <= std::max(kAllowedBytes / 2 / sizeof(Record<float>), cells + cells / 16);
}

bool WindowKeeper::start_binning(Pages wanted) {
  if (bins_ == nullptr) {
    if (!pay(wanted.size() * kPriceInPlace / table_.workers)) return false;
    bins_ = table_.arena.make<Bins>(in_place(), array_.first, width_, table_, errors_);
  }
  open(array_, 0);
  return is_binning_ = true;
}

bool WindowKeeper::pay(int64_t price) {
  if (credit_ < price) return false;
  credit_ -= price;
  return true;
}

char* WindowKeeper::accumulators_of(uint64_t page) const {
  return memory_ + (page - strip_.first) * page_bytes();
}

void WindowKeeper::start_strip(Pages wanted) {
  for (uint64_t page = covered_.first; page < covered_.end; ++page) {
    const void* const sums = accumulators_of(page);
    errors_ ? in_place().add_floats(page, static_cast<const double*>(sums), table_.arena, *errors_)
            : in_place().add_integers(page, static_cast<const uint32_t*>(sums));
  }
  covered_ = {};
  if (capacity_ < std::min(2 * wanted.size(), longest_strip_)) {
    const uint64_t roomy = std::max(kRoomToMove * wanted.size(), kShortestStrip);
    capacity_ = is_large(array_, table_.workers) ? std::min(roomy, longest_strip_) : array_.size();
    memory_ = table_.arena.array<char>(capacity_ * page_bytes());
  }
  // Most of the spare pages go on the side that the window is moving to.
  const uint64_t spare = capacity_ - wanted.size();
  uint64_t behind = wanted.first < strip_.first ? spare - spare / 8 : spare / 8;
  if (strip_.size() == 0) behind = spare / 2;
  const uint64_t first = std::max(wanted.first, array_.first + behind) - behind;
  strip_.first = std::min(first, array_.end - capacity_);
  strip_.end = strip_.first + capacity_;
}

void WindowKeeper::cover(Pages wanted) {
  const Pages both = covered_.joined(wanted);
  for (uint64_t page = both.first; page < both.end; ++page) {
    if (covered_.has({page, page + 1})) continue;
    with_best_simd([sums = static_cast<void*>(accumulators_of(page)), is_float = errors_] {
      is_float ? void(std::fill_n(static_cast<double*>(sums), kPageCells, -0.0))
               : void(std::fill_n(static_cast<uint32_t*>(sums), kPageCells, 0));
    });
  }
  const auto moved = static_cast<uint32_t>((covered_.first - both.first) * kPageBytes);
  for (int r = 0; r < window_.queued; ++r) window_.offsets[r] += moved;
  open(covered_ = both, padded_width(width_) - 1);
}

void WindowKeeper::open(Pages pages, int overhang) {
  if (window_.offsets == nullptr) {
    window_.offsets = table_.arena.array<uint32_t>(queue_length(width_));
    window_.values = table_.arena.array<char>(start_of_plane(width_ + 3) * kCellBytes);
  }
  window_.start = static_cast<uint32_t>(pages.first * kPageBytes - address_);
  window_.size = static_cast<uint32_t>(pages.size() * kPageBytes - overhang * kCellBytes);
  window_.patience = 0;
}

void WindowKeeper::shut() {
  if (window_.queued > 0) add_queue();
  window_.size = 0;
  window_.patience = kFullBatch;
  is_binning_ = false;
}

void WindowKeeper::add_floats(const Batch& batch) {
  const auto* values = static_cast<const float*>(batch.values);
  auto* const sums = reinterpret_cast<double*>(accumulators_of(covered_.first));
  const uint64_t first = covered_.first * kPageCells;
  for (int c = 0; c < width_; ++c) {
    for (int r = 0; r < batch.targets.count; ++r) {
      const uint64_t cell = batch.targets.cells[r] + c;
      const auto [sum, error] = two_sum(sums[cell - first], values[c * kStride + r]);
      sums[cell - first] = sum;
      if (unlikely(is_lost(error))) errors_->keep(cell, error);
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

void WindowKeeper::add_queue() {
  const int count = window_.queued, length = queue_length(width_);
  credit_ += count * width_;
  if (is_binning_) {
    const Pages reached = bins_->take(window_);
    window_.queued = 0;
    // Nothing misses this window, so only its queue can show that a strip would now do.
    if (reached.size() > 0 && 2 * kRoomToMove * reached.size() <= longest_strip_) shut();
    return;
  }
  window_.queued = 0;
  auto* const values = static_cast<uint32_t*>(window_.values);
  // The rest of the queue adds nothing, to cells that do not wait for each other.
  for (int r = count; r < length; ++r) window_.offsets[r] = r * kIdleSpacing;
  for (int first = 0; count < length && first < width_; first += 4) {
    uint32_t* const plane = values + start_of_plane(first);
    const int size = size_in_plane(width_, first);
    std::fill(plane + count * size, plane + length * size, errors_ ? kMinusZero : 0);
  }
  void* const sums = accumulators_of(covered_.first);
  if (!errors_) return add_integer_queue(window_.offsets, values, static_cast<uint32_t*>(sums));
  const FloatQueue queue{window_.offsets, static_cast<const float*>(window_.values), width_,
                         static_cast<double*>(sums), covered_.first * kPageCells, is_scattered_};
  const bool has_rounded = add_float_queue(queue, wariness_ > 0, *errors_);
  wariness_ = has_rounded ? kWaryQueues : std::max(wariness_ - 1, 0);
}

void WindowKeeper::close() {
  shut();
  if (bins_ != nullptr) bins_->flush();
  if (errors_ != nullptr) errors_->hand_over();
  if (covered_.size() == 0) return;
  Layer& layer = table_.add_level(Terms::floats)->layer;
  for (uint64_t page = covered_.first; page < covered_.end; ++page) {
    void* const sums = accumulators_of(page);
    const Mask blocks = errors_ ? blocks_hit(static_cast<double*>(sums)) : kAllBlocks;
    if (blocks != 0) layer.adopt(page, sums, blocks);
  }
  strip_ = covered_ = {};
  capacity_ = 0;
}

}  // namespace treadle::sums
