// Reads a call from inside an XLA program, on any platform.
//
// A handler keeps no state. All that it needs beyond the buffers is in the call's one attribute,
// a byte string that `treadle._jax.lowering` writes. Its numbers are little-endian uint32, and a
// text is a length followed by that many bytes:
//
//   format           kXlaKernelFormat, or kXlaTraceFormat for a whole trace
//   package          text: empty, or in an exported program the kernel's IR (docs/export.md)
//   name             text: the kernel's, for errors
//   key              text: a hash of the plan's content, or of the package's
//   extents          one for each launch axis that is not a batch axis: a number, or
//                    kXlaExtentOfBuffer, a position among the operands and results, and an axis
//   parameter count
//   parameters       a source, a number of axes and an element size in bytes for each
//
// Parameters take operands and results in order. Array extents come from the buffers, and batch
// extents from the first result, so an attribute holds for any batch size and any shard of a batch.
// A trace has no extents, and its parameters are its buffers.
//
// Dividing a launch among devices makes three more formats, which no exported program holds:
//
//   kXlaReportingFormat   as a kernel's, but a failure goes to one more result (core/verdict.h)
//   kXlaVerdictFormat     nothing follows. It raises the report that is its first operand
//   kXlaFenceFormat       nothing follows. Its results are its first operands, which so wait for
//                         the rest
//
// Two more let a GPU wait once for many calls (`treadle._jax.deferral`):
//
//   kXlaDeferringFormat   as a kernel's or a trace's, but one more operand, which is updated, takes
//                         failures and prints (cuda/status.h)
//   kXlaDeliveryFormat    as a fence, but it raises and prints what its next operand has taken
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/call_buffers.h"
#include "core/function_ref.h"
#include "core/plan.h"
#include "core/xla_abi.h"

namespace treadle {

constexpr uint32_t kXlaKernelFormat = 3, kXlaTraceFormat = 4;
constexpr uint32_t kXlaReportingFormat = 1000, kXlaVerdictFormat = 1001, kXlaFenceFormat = 1002;
constexpr uint32_t kXlaDeferringFormat = 1003, kXlaDeliveryFormat = 1004;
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

// A launch's argument words. Only a kernel with very many parameters makes this allocate.
class Words {
 public:
  Words() = default;
  Words(const Words&) = delete;
  Words& operator=(const Words&) = delete;

  // The pointer is good until the next call.
  uint64_t* append(size_t count) {
    if (size_ + count > capacity_) grow(2 * (size_ + count));
    size_ += count;
    return data_ + size_ - count;
  }

  const uint64_t* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  static constexpr size_t kWordsOnStack = 512;

  void grow(size_t capacity) {
    auto larger = std::make_unique<uint64_t[]>(capacity);
    std::copy_n(data_, size_, larger.get());
    on_heap_ = std::move(larger);
    data_ = on_heap_.get();
    capacity_ = capacity;
  }

  uint64_t on_stack_[kWordsOnStack];
  std::unique_ptr<uint64_t[]> on_heap_;
  uint64_t* data_ = on_stack_;
  size_t size_ = 0;
  size_t capacity_ = kWordsOnStack;
};

// Finds the plan and its arguments, and gives each result the values that it starts with.
struct XlaCall {
  XlaCall(const xla::CallFrame& frame, const CallBuffers& buffers);

  const Plan* plan;
  Words words;
  std::optional<Unset> unset;  // The results that are left for the plan's reordering to zero.
  void* report = nullptr;
  void* status = nullptr;
  const xla::Buffer* spare_result;  // The first that is left over, if any.
};

// Null for a format that has no plan.
const Plan* plan_of(const xla::CallFrame& frame);

// Null unless the call has kXlaDeliveryFormat.
const void* status_to_deliver(const xla::CallFrame& frame);

// Carries out a call of any other format. `launch` runs a plan.
std::optional<Failure> run_call(const xla::CallFrame& frame, const CallBuffers& buffers,
                                FunctionRef<std::optional<Failure>(const XlaCall&)> launch);

// Thrown when a call to XLA fails.
struct XlaFailure {
  xla::Error* error;
};

// All of a handler but the launch.
xla::Error* answer_xla(const xla::CallFrame& frame, uint32_t traits,
                       std::optional<Failure> (*launch)(const xla::CallFrame&)) noexcept;

// The handler for the CPU.
xla::Error* xla_handler(xla::CallFrame* frame) noexcept;

}  // namespace treadle
