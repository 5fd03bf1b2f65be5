// What compiled code sees of the runtime. The emitter relies on the offsets asserted below.
#pragma once

#include <cstddef>
#include <cstdint>

namespace treadle {

constexpr int kMaxRank = 12;
constexpr int kSiteValues = 40;
// Not a power of two, or the components of a record would compete for one set of the cache.
constexpr int64_t kSinkCapacity = 1040;
// Compiled code may scribble on this many slots past `count`, and drains before it has fewer.
constexpr int64_t kSinkSlack = 64;
// The values that a sink of bundles holds. Compiled code drains before it lacks room for another.
constexpr int64_t kBundledValues = 4096;
constexpr int kWidestInWindow = 16;
constexpr int kLongestQueue = 16 * 44;
// The rows in a full queue. The runtime takes them a sixteenth of that apart, and with a power of
// two, short vectors would often come from one statement and wait for each other. For other widths
// it matters more to leave room in the first cache.
constexpr int queue_length(int width) {
  return width == 1 ? 256 : width == 3 || width == 4 ? kLongestQueue : 512;
}
// The values from one plane of a queue to the next, with a cache line to spare.
constexpr int kPlanePitch = 4 * kLongestQueue + 16;

enum class Scalar : uint8_t { i8, u8, i16, u16, i32, u32, i64, u64, f16, f32, f64, bf16 };
// The last two are for float adds that other atomics must see: sums/ordered.h.
enum class Update : uint8_t { add, min, max, bit_and, bit_or, bit_xor, ordered_add, settle };

// What the records of one sink mean.
struct SinkSpec {
  Scalar cell;   // The type of the cells in memory.
  Scalar value;  // The type of the values in a record.
  Update update;
  int width;  // Consecutive cells that one record updates.
  // If not 0, each record is a bundle: a SIMD group's float32 adds, `depth` for each cell in turn.
  int depth;
  // To have a window: the argument word at which the array's descriptor starts, and its form.
  int word = -1, ndim = 0, element_size = 0;
};

// Part of a sink's array for which accumulators are ready, so that a sum needs only a short record.
// It covers the elements that lie less than `size` bytes past `start`, which counts from the
// array's address, modulo 2^32.
//
// Compiled code queues each element's offset from `start`, and its values. Each four of those go to
// their own plane, and so do the last one or two. Three are padded to four with -0.0. It drains the
// sink when the queue is full, and when more records than `patience` have missed the window.
struct Window {
  uint32_t start = 0;
  uint32_t size = 0;  // Zero, or nearly a page at least.
  int32_t queued = 0;
  int32_t patience = 0;
  uint32_t* offsets = nullptr;
  void* values = nullptr;
};

// Deferred atomics. Record r applies `values[c * kSinkCapacity + r]` to cell c at `addresses[r]`.
// Bundles lie one after another instead. Where the depth is 1, a value of -0.0 stands for a lane
// that is not active, whose cell need not exist.
struct Sink {
  int64_t count;
  uint64_t* addresses;
  void* values;
  Window window;
};

// The state of one operating-system thread during one step of a launch.
struct Worker {
  int64_t site;    // Set on failure: an index into the plan's sites.
  int64_t thread;  // Set on failure: the flat index of the kernel thread.
  uint64_t values[kSiteValues];
  Sink* sinks;
  void (*drain)(Worker*, int64_t sink);
  void (*print)(Worker*, int64_t site);
  // For heads, as in core/tails.h: a record of `count` words from each active lane, with word k of
  // lane l at `planes[k * lanes + l]`. If the result is not 0, the entry must return 1 at once.
  int32_t (*defer)(Worker*, const uint32_t* planes, int64_t count, uint64_t active);
};

// Runs the kernel threads in [begin, end). Returns 0, or 1 after a failed check.
using Entry = int32_t (*)(const uint64_t* args, int64_t begin, int64_t end, Worker* worker);

static_assert(sizeof(Sink) == 7 * 8);
static_assert(offsetof(Worker, thread) == 1 * 8);
static_assert(offsetof(Worker, values) == 2 * 8);
static_assert(offsetof(Worker, sinks) == 42 * 8);
static_assert(offsetof(Worker, drain) == 43 * 8);
static_assert(offsetof(Worker, print) == 44 * 8);
static_assert(offsetof(Worker, defer) == 45 * 8);

}  // namespace treadle
