// Lets all the devices of a JAX program fail together.
//
// If one device's part of a launch failed alone, the others would wait for it in their next
// collective, until XLA ended the process. So such a part writes its failure into a result, its
// *report*. The devices agree on one report (`treadle._jax.partition.failures`), and then each
// raises that as its *verdict*.
#pragma once

#include <cstdint>
#include <optional>

#include "core/call_buffers.h"
#include "core/plan.h"

namespace treadle {

// To JAX it is an array of int64.
struct FailureReport {
  int64_t failed;
  Thread thread;  // Of rank 0 if the failure names none.
  int64_t thread_position;
  char exception[32];
  char message[1888];  // Without the thread, which JAX has yet to place in the whole launch.
};
static_assert(sizeof(FailureReport) == 2048);

void write_report(const std::optional<Failure>& failure, void* report, const CallBuffers& buffers);

Failure read_report(const void* report, const CallBuffers& buffers);

}  // namespace treadle
