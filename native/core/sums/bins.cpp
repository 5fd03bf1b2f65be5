#include "core/sums/bins.h"

namespace treadle::sums {
namespace {

constexpr int kRun = 4;  // Compiled code queues a multiple of this many rows.
constexpr int kPageByteBits = kPageBits + 2;
constexpr size_t kSmallestBin = 1024;
constexpr size_t kBytesAhead = 2 * kCacheLine;

// For the rest of the run that fills a bin, and the padding of its last row.
size_t spare_bytes(int width) { return kRun * Row::bytes(width) + sizeof(FloatQuad); }

// The more rows take a turn together, the more of them share a cache line. All the workers' bins
// for a region come to half its size at most. A power of two wastes none of the arena's blocks.
size_t rows_per_bin(const InPlaceSums& sums, int width, int workers) {
  size_t bytes = size_t{1} << (sums.region_bits() + kPageByteBits - 1);
  for (int sharers = 1; sharers < workers && bytes > kSmallestBin; sharers *= 2) bytes /= 2;
  // A line less, so that the bins do not compete for one set of the cache.
  return (bytes - kCacheLine - spare_bytes(width)) / Row::bytes(width);
}

}  // namespace

Bins::Bins(InPlaceSums& sums, uint64_t first, int width, Table& table, Errors* errors)
    : sums_(sums),
      first_(first),
      width_(width),
      arena_(table.arena),
      errors_(errors),
      usable_(rows_per_bin(sums, width, table.workers) * Row::bytes(width)),
      bins_(arena_.array<Bin>(sums.regions() + 1)),
      dropped_(arena_.array<char>(spare_bytes(width))) {
  std::fill_n(bins_, sums.regions(), Bin{});
  bins_[sums.regions()] = {dropped_, nullptr};
}

Pages Bins::take(const Window& window) {
  switch ((width_ + 3) / 4) {
    case 1: return take_rows<1>(window);
    case 2: return take_rows<2>(window);
    case 3: return take_rows<3>(window);
    default: return take_rows<4>(window);
  }
}

template <int Planes>
Pages Bins::take_rows(const Window& window) {
  const auto* const values = static_cast<const uint32_t*>(window.values);
  const uint32_t* const offsets = window.offsets;
  const size_t last_size = size_in_plane(width_, 4 * (Planes - 1));
  const size_t row_bytes = Row::bytes(width_);
  uint32_t regions[kLongestQueue];
  Pages reached;
  with_best_simd([&] { reached = classify(window, regions); });
  Bin *const bins = bins_, &nowhere = bins[sums_.regions()];
  for (int start = 0; start < window.queued; start += kRun) {
    Bin* found[kRun];
    char* places[kRun];
    for (int k = 0; k < kRun; ++k) found[k] = bins + load_now(regions[start + k]);
    for (int k = 0; k < kRun; ++k) {
      if (unlikely(found[k]->end == nullptr)) open(*found[k]);
      places[k] = std::exchange(found[k]->end, found[k]->end + row_bytes);
    }
    nowhere.end = dropped_;
    for (int k = 0; k < kRun; ++k) {
      const size_t r = start + k;
      auto* const row = reinterpret_cast<uint32_t*>(places[k]);
      __builtin_prefetch(places[k] + kBytesAhead, 1);
      row[0] = offsets[r];
      for (int plane = 0; plane < Planes; ++plane) {
        const size_t at = plane * kPlanePitch + r * (plane < Planes - 1 ? 4 : last_size);
        std::memcpy(row + 1 + 4 * plane, values + at, sizeof(FloatQuad));
      }
    }
    for (int k = 0; k < kRun; ++k) {
      if (unlikely(places[k] == found[k]->last)) flush(*found[k]);
    }
  }
  return reached;
}

// Gives each row's region, or one past the last for a row that must not go to a bin.
Pages Bins::classify(const Window& window, uint32_t* __restrict regions) {
  const auto* const values = static_cast<const uint32_t*>(window.values);
  const uint32_t* const offsets = window.offsets;
  const int width = width_, count = window.queued, region_bits = sums_.region_bits();
  const uint32_t nothing = errors_ ? bit_cast<uint32_t>(-0.0f) : 0, nowhere = sums_.regions();
  const auto skipped = static_cast<uint32_t>(first_ - sums_.pages().first);
  const auto value = [&](int r, int c) {
    return values[start_of_plane(c) + r * size_in_plane(width, c / 4 * 4) + c % 4];
  };
  const auto straddles = [last = 4 * uint32_t(width - 1)](uint32_t offset) {
    return (offset ^ (offset + last)) >> kPageByteBits != 0;
  };
  uint32_t is_idle = 0, any_straddles = 0;
  for (int k = 0; k < count * size_in_plane(width, 0); ++k) {
    is_idle |= (values[k] == nothing) & ((width != 3) | (k % 4 != 3));
  }
  for (int r = 0; r < count; ++r) {
    regions[r] = (skipped + (offsets[r] >> kPageByteBits)) >> region_bits;
    any_straddles |= straddles(offsets[r]);
  }
  // The cells of an inactive lane need not exist.
  for (int r = 0; is_idle && r < count; ++r) {
    uint32_t differences = 0;
    for (int c = 0; c < width; ++c) differences |= value(r, c) ^ nothing;
    regions[r] = differences == 0 ? nowhere : regions[r];
  }
  for (int r = 0; any_straddles && r < count; ++r) {
    if (likely(!straddles(offsets[r])) || std::exchange(regions[r], nowhere) == nowhere) continue;
    for (int c = 0; c < width; ++c) {
      errors_->keep_whole(first_ * kPageCells + offsets[r] / 4 + c, bit_cast<float>(value(r, c)));
    }
  }
  uint32_t least = UINT32_MAX, most = 0;
  for (int r = 0; r < count; ++r) {
    const uint32_t unused = -uint32_t{regions[r] == nowhere};
    least = std::min(least, offsets[r] | unused);
    most = std::max(most, offsets[r] & ~unused);
  }
  if (least > most) return {};
  return {first_ + (least >> kPageByteBits), first_ + (most >> kPageByteBits) + 1};
}

[[gnu::noinline]] void Bins::open(Bin& bin) {
  bin.end = arena_.array<char>(usable_ + spare_bytes(width_));
  bin.last = bin.end + usable_;
}

void Bins::flush() {
  for (size_t region = 0; region < sums_.regions(); ++region) {
    Bin& bin = bins_[region];
    if (bin.end != nullptr && bin.end != bin.last - usable_) flush(bin);
  }
}

void Bins::flush(Bin& bin) {
  char* const start = bin.last - usable_;
  const auto count = static_cast<int>((std::exchange(bin.end, start) - start) / Row::bytes(width_));
  const Rows rows{reinterpret_cast<Row*>(start), count, width_, first_ << kPageByteBits};
  errors_ ? sums_.add_floats(rows, arena_, *errors_) : sums_.add_integers(rows);
}

}  // namespace treadle::sums
