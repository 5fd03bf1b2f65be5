// Loads the driver at its first use, and turns what it complains of into exceptions.
#pragma once

#include <stdexcept>
#include <string>

#include "cuda/driver.h"

namespace treadle::cuda {

struct Error : std::runtime_error {
  explicit Error(const std::string& message, const char* exception = "RuntimeError")
      : runtime_error(message), exception(exception) {}

  const char* exception;  // The name of a Python builtin class.
};

// Throws if there is no driver that this process can use.
const cu::Driver& driver();

void check(cu::Result result, const char* call);

#define TREADLE_CU(name, ...) \
  ::treadle::cuda::check(::treadle::cuda::driver().name(__VA_ARGS__), #name)

// For destructors. A fault of the device is reported by every later call too, and after a fork
// there is nothing to release.
template <class Action>
void ignoring_errors(Action action) noexcept {
  try {
    action();
  } catch (const std::exception&) {
  }
}

}  // namespace treadle::cuda
