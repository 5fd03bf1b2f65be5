// Runs plans from XLA's original custom call, which is all that JAX had before its FFI.
//
// That call gives no shapes, so `treadle.jax_experimental.custom_call` writes the launch's whole
// argument list into the opaque bytes, as native 64-bit words:
//
//   counts     of operands, of outputs and of argument words
//   operands   for each, the index of the argument word that takes its address
//   outputs    for each, that index, and the number of bytes to zero before the launch
//   words      the launch's arguments, with zeros for the addresses
//   key        the remaining bytes: the plan's content hash
//
// jaxlib does not export the function that fails a call. So one more result follows the outputs:
// the report, a text that is empty after a good launch, and which the JAX program checks.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/call_buffers.h"
#include "core/function_ref.h"
#include "core/plan.h"

namespace treadle {

constexpr size_t kLegacyReportBytes = 1024;  // The terminating zero included.

class LegacyCall {
 public:
  using Launch = FunctionRef<std::optional<Failure>(const Plan&, const std::vector<uint64_t>&)>;

  explicit LegacyCall(std::string_view opaque);

  // Returns the report, cut to fit.
  std::string run(void** operands, void** results, const CallBuffers& buffers, Launch launch) const;

  size_t operand_count, output_count;

 private:
  size_t word_count_;
  std::string_view table_;
};

// The target for the CPU.
void legacy_call(void** results, void** operands, const char* opaque, size_t size,
                 void* status) noexcept;

}  // namespace treadle
