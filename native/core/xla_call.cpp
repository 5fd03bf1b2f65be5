#include "core/xla_call.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/graph.h"
#include "core/verdict.h"

namespace treadle {
namespace {

constexpr int64_t kMaxExtent = INT32_MAX;

std::atomic<PackageLoader> package_loader{nullptr};

// Thrown for a call that cannot be launched.
struct Refusal {
  std::string reason;
};

[[noreturn]] void refuse_malformed() {
  throw Refusal{"the call's buffers and attribute do not match; compile the JAX program again"};
}

class AttributeReader {
 public:
  explicit AttributeReader(const xla::Attributes& attributes) {
    if (attributes.count != 1 || attributes.types[0] != xla::AttributeType::string) {
      refuse_malformed();
    }
    const auto* bytes = static_cast<const xla::Bytes*>(attributes.values[0]);
    rest_ = {bytes->data, bytes->size};
  }

  uint32_t number() {
    uint32_t value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view text() { return take(number()); }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view take(size_t size) {
    if (size > rest_.size()) refuse_malformed();
    const std::string_view front(rest_.data(), size);
    rest_.remove_prefix(size);
    return front;
  }

  std::string_view rest_;
};

class BufferReader {
 public:
  explicit BufferReader(const xla::Buffers& buffers) : buffers_(buffers) {}

  const xla::Buffer& peek(int64_t min_rank) const {
    if (next_ == buffers_.count || buffers_.items[next_]->rank < min_rank) refuse_malformed();
    return *buffers_.items[next_];
  }

  const xla::Buffer& take(int64_t min_rank) {
    const xla::Buffer& buffer = peek(min_rank);
    ++next_;
    return buffer;
  }

  const xla::Buffer* spare() const {
    return next_ < buffers_.count ? buffers_.items[next_] : nullptr;
  }

 private:
  const xla::Buffers& buffers_;
  int64_t next_ = 0;
};

// Tracing checks a kernel's own extents, but not those of batches or symbolic shapes.
uint64_t checked_extent(int64_t extent) {
  if (extent > kMaxExtent) {
    throw Refusal{"an axis has " + std::to_string(extent) + " elements, and the limit is " +
                  std::to_string(kMaxExtent)};
  }
  return extent;
}

// Appends the descriptor of the buffer's first `ndim` axes, and returns the buffer's size in bytes.
size_t describe(const xla::Buffer& buffer, size_t ndim, size_t element_size, Words& words) {
  uint64_t* descriptor = words.append(1 + 2 * ndim);
  descriptor[0] = reinterpret_cast<uintptr_t>(buffer.data);
  size_t stride = element_size;
  for (size_t axis = ndim; axis-- > 0;) {
    descriptor[1 + axis] = checked_extent(buffer.extents[axis]);
    descriptor[1 + ndim + axis] = stride;
    stride *= buffer.extents[axis];
  }
  return stride;
}

const Plan* exported_plan(std::string_view package, std::string_view call) {
  if (const Plan* plan = find_plan(call)) return plan;
  if (const PackageLoader load = package_loader) {
    std::string complaint = load(package, call);
    if (!complaint.empty()) throw Refusal{std::move(complaint)};
  }
  return find_plan(call);
}

const Plan& read_plan(uint32_t format, AttributeReader& attribute) {
  if (format != kXlaKernelFormat && format != kXlaTraceFormat && format != kXlaReportingFormat &&
      format != kXlaDeferringFormat) {
    const bool is_newer = format > kXlaTraceFormat;
    throw Refusal{std::string("this JAX program was made with ") +
                  (is_newer ? "a newer" : "an unreleased") + " version of Treadle: it has format " +
                  std::to_string(format) + ", and this version reads " +
                  std::to_string(kXlaKernelFormat) + " and " + std::to_string(kXlaTraceFormat) +
                  (is_newer ? "; upgrade Treadle" : "; export it again")};
  }
  const std::string_view package = attribute.text();
  const Plan* exported = package.empty() ? nullptr : exported_plan(package, attribute.rest());
  const std::string_view name = attribute.text();
  const std::string_view key = attribute.text();
  const Plan* plan = package.empty() ? find_plan(key) : exported;
  if (!plan) {
    throw Refusal{"kernel `" + std::string(name) +
                  "` has not been compiled in this process; trace the JAX program here, or carry "
                  "it over with `jax.export`"};
  }
  return *plan;
}

int64_t read_extent(AttributeReader& attribute, const xla::CallFrame& frame) {
  const uint32_t extent = attribute.number();
  if (extent != kXlaExtentOfBuffer) return extent;
  int64_t position = attribute.number();
  const int64_t axis = attribute.number();
  const bool is_operand = position < frame.operands.count;
  const xla::Buffers& buffers = is_operand ? frame.operands : frame.results;
  if (!is_operand) position -= frame.operands.count;
  if (position >= buffers.count || axis >= buffers.items[position]->rank) refuse_malformed();
  return buffers.items[position]->extents[axis];
}

// Appends one parameter's descriptor, and gives its array the values that it starts with.
void prepare_parameter(AttributeReader& attribute, BufferReader& operands, BufferReader& results,
                       const CallBuffers& buffers, XlaCall& call) {
  Words& words = call.words;
  const auto source = static_cast<XlaSource>(attribute.number());
  const size_t ndim = attribute.number();
  const size_t element_size = attribute.number();
  switch (source) {
    case XlaSource::absent:
      std::fill_n(words.append(1 + 2 * ndim), 1 + 2 * ndim, 0);
      return;
    case XlaSource::operand:
      describe(operands.take(ndim), ndim, element_size, words);
      return;
    case XlaSource::updated_operand: {
      const xla::Buffer& before = operands.take(ndim);
      const xla::Buffer& after = results.take(ndim);
      const size_t size = describe(after, ndim, element_size, words);
      // The lowering asks XLA for one buffer, so normally there is nothing to copy.
      if (after.data != before.data) buffers.copy(after.data, before.data, size);
      return;
    }
    case XlaSource::zeroed_result: {
      const xla::Buffer& result = results.take(ndim);
      const int word = static_cast<int>(words.size());
      const size_t size = describe(result, ndim, element_size, words);
      if (call.unset) {
        const std::vector<int>& fillable = call.plan->reordering->fillable;
        const auto found = std::find(fillable.begin(), fillable.end(), word);
        if (found != fillable.end()) return void((*call.unset)[found - fillable.begin()] = size);
      }
      buffers.zero(result.data, size);
      return;
    }
    case XlaSource::raw_result:
      describe(results.take(ndim), ndim, element_size, words);
      return;
  }
  refuse_malformed();
}

void* take_report(BufferReader& buffers) {
  const xla::Buffer& report = buffers.take(1);
  if (report.extents[0] != sizeof(FailureReport) / sizeof(int64_t)) refuse_malformed();
  return report.data;
}

void check_aliases(const xla::CallFrame& frame) {
  BufferReader operands(frame.operands), results(frame.results);
  while (results.spare()) {
    if (results.take(0).data != operands.take(0).data) refuse_malformed();
  }
}

std::optional<Failure> launch_on_cpu(const xla::CallFrame& frame) {
  return run_call(frame, HostBuffers(), [](const XlaCall& call) {
    if (call.plan->graph) return run_graph(*call.plan->graph, call.words.data());
    const Unset* unset = call.unset ? &*call.unset : nullptr;
    return run_plan(*call.plan, call.words.data(), call.words.size(), unset);
  });
}

// XLA drops support for an interface version after a year, although the structs that we use do not
// change. So we claim the caller's own version. Callers too old to state one all accept 0.1.
void report_metadata(const xla::Api* api, uint32_t traits, xla::Metadata& metadata) {
  metadata.version = {sizeof(xla::Version), nullptr, 0, 1};
  if (api && api->version.major_version == 0) {
    metadata.version.minor_version = api->version.minor_version;
  }
  metadata.traits = traits;
}

xla::Error* make_error(const xla::Api& api, xla::ErrorCode code, const char* message) {
  xla::ErrorRequest request{sizeof request, nullptr, message, code};
  return api.create_error(&request);
}

}  // namespace

void set_package_loader(PackageLoader loader) { package_loader = loader; }

XlaCall::XlaCall(const xla::CallFrame& frame, const CallBuffers& buffers) {
  AttributeReader attribute(frame.attributes);
  BufferReader operands(frame.operands);
  BufferReader results(frame.results);
  const uint32_t format = attribute.number();
  plan = &read_plan(format, attribute);
  if (plan->for_gpu != buffers.is_gpu()) {
    throw Refusal{"kernel `" + plan->name + "` was compiled for another platform"};
  }

  if (plan->reordering) unset.emplace();
  uint64_t* extents = words.append(plan->rank);
  const int64_t* batch = results.peek(plan->batch_axes).extents;
  for (int axis = 0; axis < plan->rank; ++axis) {
    extents[axis] =
        checked_extent(axis < plan->batch_axes ? batch[axis] : read_extent(attribute, frame));
  }
  for (uint32_t left = attribute.number(); left > 0; --left) {
    prepare_parameter(attribute, operands, results, buffers, *this);
  }
  if (format == kXlaReportingFormat) report = take_report(results);
  if (format == kXlaDeferringFormat) {
    status = results.take(1).data;
    if (operands.take(1).data != status) refuse_malformed();
  }
  spare_result = results.spare();
}

const Plan* plan_of(const xla::CallFrame& frame) {
  AttributeReader attribute(frame.attributes);
  const uint32_t format = attribute.number();
  return attribute.rest().empty() ? nullptr : &read_plan(format, attribute);
}

const void* status_to_deliver(const xla::CallFrame& frame) {
  if (AttributeReader(frame.attributes).number() != kXlaDeliveryFormat) return nullptr;
  check_aliases(frame);
  if (frame.operands.count <= frame.results.count) refuse_malformed();
  return frame.operands.items[frame.results.count]->data;
}

std::optional<Failure> run_call(const xla::CallFrame& frame, const CallBuffers& buffers,
                                FunctionRef<std::optional<Failure>(const XlaCall&)> launch) {
  const uint32_t format = AttributeReader(frame.attributes).number();
  if (format == kXlaVerdictFormat) {
    BufferReader operands(frame.operands);
    return read_report(take_report(operands), buffers);
  }
  if (format == kXlaFenceFormat) {
    check_aliases(frame);
    return std::nullopt;
  }
  const XlaCall call(frame, buffers);
  std::optional<Failure> failure = launch(call);
  if (!call.report) return failure;
  write_report(failure, call.report, buffers);
  return std::nullopt;
}

xla::Error* answer_xla(const xla::CallFrame& frame, uint32_t traits,
                       std::optional<Failure> (*launch)(const xla::CallFrame&)) noexcept {
  if (frame.extension && frame.extension->type == xla::ExtensionType::metadata) {
    auto* query = reinterpret_cast<xla::MetadataExtension*>(frame.extension);
    report_metadata(frame.api, traits, *query->metadata);
    return nullptr;
  }
  const xla::Api& api = *frame.api;
  try {
    const std::optional<Failure> failure = launch(frame);
    if (!failure) return nullptr;
    const auto code = failure->exception == "MemoryError" ? xla::ErrorCode::resource_exhausted
                                                          : xla::ErrorCode::invalid_argument;
    return make_error(api, code, (failure->exception + ": " + failure->message).c_str());
  } catch (const XlaFailure& failure) {
    return failure.error;
  } catch (const Refusal& refusal) {
    return make_error(api, xla::ErrorCode::failed_precondition, refusal.reason.c_str());
  } catch (const std::exception& error) {
    // Only allocation and starting a thread can throw.
    return make_error(api, xla::ErrorCode::resource_exhausted, error.what());
  }
}

xla::Error* xla_handler(xla::CallFrame* frame) noexcept {
  return answer_xla(*frame, 0, launch_on_cpu);
}

}  // namespace treadle
