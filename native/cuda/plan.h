// A launch that is compiled for GPUs, and its runner.
//
// A launch works on 64-bit *words*: the addresses of the scratch, the status (status.h) and the table
// of ids; a token that names the launch; the extents and parameters; and then those that the plan
// computes. A blueprint names a word by its position.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/plan.h"
#include "cuda/stream.h"

namespace treadle::cuda {

// On two earlier words, as int64. `add`, `sub` and `mul` saturate; `div` rounds down, and takes `b`
// as at least 1; `int32` extends the low half of `a`.
enum class Op : uint8_t { constant, add, sub, mul, div, min, max, less, int32 };

// Each number but `threads` and a constant is the position of a word.
struct Blueprint {
  struct Word {
    Op op;
    int64_t a, b;
  };
  struct Step {
    std::string entry;  // If empty, the step clears `size` bytes at its one parameter.
    int64_t size;       // Otherwise in blocks of a 1-D grid. An empty step is skipped.
    int threads;
    std::vector<int64_t> parameters;
  };

  std::string ptx;
  int64_t arguments;  // How many words the extents and parameters take.
  std::vector<Word> words;
  int64_t scratch;  // Its bytes. It is aligned to 256, and starts with any contents.
  std::vector<Step> steps;
  bool handles;  // Whether the table of ids is used.
};

// The base has its names and sites, and no steps. It must be held by a shared_ptr.
struct Plan : treadle::Plan, std::enable_shared_from_this<Plan> {
  // Throws std::invalid_argument for a blueprint that the runner could not trust.
  Plan(treadle::Plan names, Blueprint blueprint);

  // One for each step. The first call for a device has the driver compile them. Needs a Scope.
  const std::vector<cu::Function>& functions(Device& device) const;

  const Blueprint blueprint;
  const size_t status_bytes;  // 0 if it can neither fail nor print.

 private:
  mutable std::mutex mutex_;
  mutable std::map<int, std::vector<cu::Function>> functions_;
};

// `args` is as for `run_plan`. A failed check comes out of a later `synchronize`.
void launch(const Plan& plan, const uint64_t* args, size_t count, Stream& stream);

// Memory that the caller lends to a launch. The pool serves if it is too small.
struct Workspace {
  cu::Address address = 0;
  size_t bytes = 0;
};

// Enough for the launch's scratch. Empty if the launch has no threads, or will be refused.
std::optional<size_t> workspace_bytes(const Plan& plan, const uint64_t* args, size_t count);

// Launches on a stream that is not ours. Needs a Scope.
void launch_apart(const Plan& plan, const uint64_t* args, size_t count, Device& device,
                  cu::Stream stream, cu::Address status, Workspace workspace);

}  // namespace treadle::cuda
