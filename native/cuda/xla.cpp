#include "cuda/xla.h"

#include <cstdio>
#include <cstdlib>

#include "core/legacy_call.h"
#include "core/xla_call.h"
#include "cuda/run.h"
#include "cuda/status.h"

namespace treadle::cuda {
namespace {

class DeviceBuffers final : public CallBuffers {
 public:
  explicit DeviceBuffers(cu::Stream stream) : stream_(stream) {}

  bool is_gpu() const override { return true; }
  void zero(void* data, size_t size) const override { fill(address_of(data), 0, size, stream_); }
  void copy(void* target, const void* source, size_t size) const override {
    cuda::copy(address_of(target), address_of(source), size, stream_);
  }
  void copy_and_wait(void* target, const void* source, size_t size) const override {
    copy(target, source, size);
    TREADLE_CU(cuStreamSynchronize, stream_);
  }

 private:
  const cu::Stream stream_;
};

Workspace workspace_in(const xla::Buffer* buffer) {
  if (!buffer) return {};
  Workspace workspace{address_of(buffer->data), 1};
  for (int64_t axis = 0; axis < buffer->rank; ++axis) workspace.bytes *= buffer->extents[axis];
  return workspace;
}

// Calls `work` with XLA's stream and its device, in a Scope.
template <class Work>
std::optional<Failure> on_stream_of(const xla::CallFrame& frame, Work work) try {
  xla::StreamRequest request{sizeof request, nullptr, frame.context, nullptr};
  if (xla::Error* error = frame.api->get_stream(&request)) throw XlaFailure{error};
  const auto stream = static_cast<cu::Stream>(request.stream);
  // XLA can say the device too, but from a place in its table that not every version keeps.
  Device& device = Device::of(stream);
  const Scope scope(device);
  return work(device, stream);
} catch (const Error& error) {
  return Failure{error.exception, error.what()};
}

std::optional<Failure> prepare(const xla::CallFrame& frame) {
  return on_stream_of(frame, [&](Device& device, cu::Stream) -> std::optional<Failure> {
    const treadle::Plan* plan = plan_of(frame);
    if (plan && plan->for_gpu) prepare_run(*plan, device);
    return std::nullopt;
  });
}

std::optional<Failure> launch(const xla::CallFrame& frame) {
  return on_stream_of(frame, [&](Device& device, cu::Stream stream) {
    if (const void* status = status_to_deliver(frame)) {
      return await_outcome(device, stream, address_of(status)).failure;
    }
    return run_call(frame, DeviceBuffers(stream), [&](const XlaCall& call) {
      const Workspace workspace = workspace_in(call.spare_result);
      const Run run{*call.plan, call.words.data(), call.words.size(), device, stream, workspace};
      return call.status ? enqueue(run, address_of(call.status)) : complete(run);
    });
  });
}

}  // namespace

xla::Error* xla_initializer(xla::CallFrame* frame) noexcept {
  return answer_xla(*frame, 0, prepare);
}

xla::Error* xla_handler(xla::CallFrame* frame) noexcept { return answer_xla(*frame, 0, launch); }

xla::Error* traceable_xla_handler(xla::CallFrame* frame) noexcept {
  return answer_xla(*frame, xla::kCommandBufferCompatible, launch);
}

void legacy_call(cu::Stream stream, void** buffers, const char* opaque, size_t size,
                 void*) noexcept {
  const LegacyCall call({opaque, size});
  void** results = buffers + call.operand_count;
  try {
    Device& device = Device::of(stream);
    const Scope scope(device);
    const std::string report = call.run(
        buffers, results, DeviceBuffers(stream),
        [&](const treadle::Plan& plan, const std::vector<uint64_t>& words) {
          try {
            return complete({plan, words.data(), words.size(), device, stream, {}});
          } catch (const Error& error) {
            return std::optional(Failure{error.exception, error.what()});
          }
        });
    const cu::Address target = address_of(results[call.output_count]);
    if (report.empty()) return fill(target, 0, 1, stream);
    copy(target, address_of(report.c_str()), report.size() + 1, stream);
  } catch (const std::exception& error) {
    // With no way to write the report, going on would pass off garbage as results.
    std::fprintf(stderr, "Treadle cannot report a failure to JAX: %s\n", error.what());
    std::abort();
  }
}

}  // namespace treadle::cuda
