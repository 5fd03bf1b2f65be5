// Where kernels leave their failed checks and prints, and how those reach the host.
// treadle._gpu.routines.status is the writing side.
#pragma once

#include <optional>

#include "core/plan.h"
#include "cuda/stream.h"

namespace treadle::cuda {

struct Plan;

struct Status {
  uint64_t lock;
  uint64_t token;  // Of the launch that failed, or 0.
  uint64_t thread;
  uint64_t site;
  uint64_t values[kSiteValues];
  // Each print is a token, a thread, a site, a count and that many values. A zero ends them early.
  uint64_t prints;
  uint64_t capacity;  // In words.
  uint64_t cursor;
};

constexpr size_t kStatusBytes = 512;
constexpr size_t kPrintBytes = size_t{8} << 20;
static_assert(sizeof(Status) == 47 * 8 && sizeof(Status) <= kStatusBytes);

// Prepares kStatusBytes at `status`, and the print buffer that follows them.
void reset_status(cu::Address status, size_t print_bytes, cu::Stream stream);

// Waits for the stream, writes out the prints, and returns the failure.
std::optional<Failure> deliver_status(cu::Address status, cu::Stream stream);

// The status of all launches on Streams. Needs a Scope.
cu::Address shared_status(Device& device);

// A word that differs from launch to launch, and leads back to the plan and extents for good.
uint64_t make_token(const Plan& plan, const uint64_t* extents);

// Each waits, writes out what the device has printed, and returns its first failure just once.
std::optional<Failure> synchronize(Device& device);
std::optional<Failure> synchronize(Stream& stream);
std::optional<Failure> synchronize(Event& event);

}  // namespace treadle::cuda
