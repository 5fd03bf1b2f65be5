// Where kernels leave their failed checks and prints, and how those reach the host.
// treadle._gpu.routines.status is the writing side.
#pragma once

#include <optional>

#include "core/plan.h"
#include "cuda/stream.h"

namespace treadle::cuda {

struct Plan;

// It starts as zeros, and holds no address, so XLA may make one and move it.
struct Status {
  uint64_t lock;
  uint64_t token;  // Of the launch that failed, or 0.
  uint64_t thread;
  uint64_t site;
  uint64_t values[kSiteValues];
  uint64_t printed;  // In words. It goes on counting when the buffer is full.
};

// If anything prints, a buffer follows the status. Each print is a token, a thread, a site, a count
// and that many values. A zero ends them early.
constexpr size_t kStatusBytes = 512;
constexpr size_t kPrintBytes = size_t{8} << 20;
static_assert(sizeof(Status) == 45 * 8 && sizeof(Status) <= kStatusBytes);

// An integer in device memory.
struct Flag {
  cu::Address address;
  int bytes;
};

struct Outcome {
  std::optional<Failure> failure;
  bool is_set = false;
};

// Waits for the stream, writes out what has been printed since the last time, and reads the
// status and the flag. Either address may be 0. Needs a Scope.
Outcome await_outcome(Device& device, cu::Stream stream, cu::Address status, Flag flag = {});

// The status of all launches on Streams. Needs a Scope.
cu::Address shared_status(Device& device);

// A word that differs from launch to launch, and leads back to the plan and extents for good.
uint64_t make_token(const Plan& plan, const uint64_t* extents);

// Each waits, writes out what the device has printed, and returns its first failure just once.
// A device's work is that of its Streams: to wait for more would break another library's capture.
std::optional<Failure> synchronize(Device& device);
std::optional<Failure> synchronize(Stream& stream);
std::optional<Failure> synchronize(Event& event);

}  // namespace treadle::cuda
