#include "core/counter_copies.h"

#include <algorithm>
#include <cstring>

#include "core/strided.h"
#include "core/pool.h"
#include "core/sums/simd.h"

namespace treadle {
namespace {

constexpr size_t kAlignment = 128;  // No two copies share a cache line, or a pair of them.
constexpr size_t kTileBytes = 4096;
constexpr size_t kBytesPerScanTask = size_t{256} << 10;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

CounterCopies::CounterCopies(const std::vector<Counter>& counters, const uint64_t* args,
                             size_t words)
    : counters_(counters), args_(args), words_(words) {
  std::vector<Span> spans;
  for (const Counter& counter : counters) {
    const auto [first, last, empty] =
        StridedArray(args + counter.word, counter.ndim, counter.element_size).bounds();
    if (args[counter.word] == 0 || empty) continue;
    spans.push_back({uint64_t(first), uint64_t(last) + 1, counter.cell_size, 0});
  }
  std::sort(spans.begin(), spans.end(), [](auto& a, auto& b) { return a.begin < b.begin; });
  for (const Span& span : spans) {
    if (spans_.empty() || spans_.back().end <= span.begin) {
      spans_.push_back(span);
    } else {
      possible_ &= spans_.back().cell_size == span.cell_size;
      spans_.back().end = std::max(spans_.back().end, span.end);
    }
  }
  for (Span& span : spans_) {
    span.offset = bytes_each_;
    bytes_each_ += round_up(span.end - span.begin, kAlignment);
  }
}

bool CounterCopies::allocate(int copies) {
  try {
    memory_.emplace(std::max(copies * bytes_each_, kAlignment));
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void CounterCopies::clear(int copy) const {
  std::memset(memory_->data() + copy * bytes_each_, 0, bytes_each_);
}

char* CounterCopies::mirror(int copy, const Span& span, uint64_t address) const {
  return memory_->data() + copy * bytes_each_ + span.offset + (address - span.begin);
}

std::vector<uint64_t> CounterCopies::arguments(int copy) const {
  std::vector<uint64_t> args(args_, args_ + words_);
  for (const Counter& counter : counters_) {
    const uint64_t address = args_[counter.word];
    for (const Span& span : spans_) {
      if (address < span.begin || address >= span.end) continue;
      args[counter.word] = reinterpret_cast<uintptr_t>(mirror(copy, span, address));
    }
  }
  return args;
}

// A cell that no part changes is not written: it may lie between the elements of a view.
template <class Cell>
void CounterCopies::scan(const Span& span, uint64_t begin, uint64_t end, int first,
                         int last) const {
  for (uint64_t tile = begin; tile < end; tile += kTileBytes) {
    Cell* const real = reinterpret_cast<Cell*>(tile);
    const size_t size = std::min<size_t>(kTileBytes, end - tile) / sizeof(Cell);
    Cell starts[kTileBytes / sizeof(Cell)], running[kTileBytes / sizeof(Cell)];
    std::copy_n(real, size, starts);
    std::copy_n(starts, size, running);
    for (int copy = first; copy < last; ++copy) {
      Cell* const counts = reinterpret_cast<Cell*>(mirror(copy, span, tile));
      for (size_t k = 0; k < size; ++k) running[k] += std::exchange(counts[k], running[k]);
    }
    for (size_t k = 0; k < size; ++k) {
      if (running[k] != starts[k]) real[k] = running[k];
    }
  }
}

void CounterCopies::scan(int first, int last) const {
  if (first == last) return;
  const size_t stretch = round_up(kBytesPerScanTask / (last - first) + 1, kTileBytes);
  for (const Span& span : spans_) {
    parallel_for(round_up(span.end - span.begin, stretch) / stretch, [&](int64_t task) {
      const uint64_t begin = span.begin + task * stretch;
      const uint64_t end = std::min<uint64_t>(begin + stretch, span.end);
      sums::with_best_simd([&] {
        span.cell_size == 4 ? scan<uint32_t>(span, begin, end, first, last)
                            : scan<uint64_t>(span, begin, end, first, last);
      });
    });
  }
}

}  // namespace treadle
