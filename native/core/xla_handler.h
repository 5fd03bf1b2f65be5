// Runs plans from inside XLA programs.
//
// The handler keeps no state. All that it needs beyond the buffers is in the call's one attribute,
// a byte string that `treadle._jax.lowering` writes. Its numbers are little-endian uint32, and a
// text is a length followed by that many bytes:
//
//   format           kXlaFormat
//   package          text: empty, or in an exported program the kernel's code (docs/export.md)
//   name             text: the kernel's, for errors
//   key              text: the plan's content hash
//   extents          one for each launch axis that is not a batch axis: a number, or
//                    kXlaExtentOfBuffer, a position among the operands and results, and an axis
//   parameter count
//   parameters       a source, a number of axes and an element size in bytes for each
//
// Parameters take operands and results in order. Array extents come from the buffers, and batch
// extents from the first result, so an attribute holds for any batch size and any shard of a batch.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/xla_abi.h"

namespace treadle {

constexpr uint32_t kXlaFormat = 2;
constexpr uint32_t kXlaExtentOfBuffer = UINT32_MAX;

// Where a parameter's array is found.
enum class XlaSource : uint32_t {
  absent,
  operand,
  updated_operand,  // The next result, which starts with the next operand's values.
  zeroed_result,
  raw_result,  // The kernel overwrites all of it.
};

// Checks a package and registers its plan under `call`, which is the rest of the attribute, or else
// returns why it cannot. So a call finds a plan only if all that it reads has passed the checksum.
using PackageLoader = std::string (*)(std::string_view package, std::string_view call);
void set_package_loader(PackageLoader loader);

xla::Error* xla_handler(xla::CallFrame* frame) noexcept;

}  // namespace treadle
