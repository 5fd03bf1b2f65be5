#include "cuda/plan.h"

#include <algorithm>
#include <stdexcept>

#include "core/job.h"
#include "cuda/graph.h"
#include "cuda/profile.h"
#include "cuda/status.h"

namespace treadle::cuda {
namespace {

enum { kScratchWord, kStatusWord, kHandlesWord, kTokenWord, kRuntimeWords };
constexpr size_t kAlignment = 256;
constexpr size_t kLargestWorkspace = size_t{1} << 40;  // XLA's refusal would not name the kernel.
constexpr int kMaxBlockThreads = 1024;
constexpr int kDriverThatLoadsInCaptures = 12030;

void require(bool condition, const char* complaint) {
  if (!condition) throw std::invalid_argument(complaint);
}

int64_t apply(Op op, int64_t a, int64_t b) {
  const auto saturated = [](bool is_negative) { return is_negative ? INT64_MIN : INT64_MAX; };
  int64_t result = 0;
  switch (op) {
    case Op::add: return __builtin_add_overflow(a, b, &result) ? saturated(a < 0) : result;
    case Op::sub: return __builtin_sub_overflow(a, b, &result) ? saturated(a < 0) : result;
    case Op::mul:
      return __builtin_mul_overflow(a, b, &result) ? saturated((a < 0) != (b < 0)) : result;
    case Op::div: b = std::max<int64_t>(b, 1); return a / b - (a % b < 0);
    case Op::min: return std::min(a, b);
    case Op::max: return std::max(a, b);
    case Op::less: return a < b;
    case Op::int32: return static_cast<int32_t>(a);
    case Op::constant: break;
  }
  return result;
}

size_t status_bytes_of(const treadle::Plan& plan) {
  const auto is_print = [](const Site& site) { return site.exception.empty(); };
  if (plan.sites.empty()) return 0;
  return kStatusBytes + (std::any_of(plan.sites.begin(), plan.sites.end(), is_print) * kPrintBytes);
}

// The words of one launch.
class Launch {
 public:
  Launch(const Plan& plan, const uint64_t* args, size_t count)
      : plan_(plan), blueprint_(plan.blueprint), args_(args) {
    if (count != static_cast<size_t>(blueprint_.arguments)) {
      throw complaint("got the wrong number of argument words", "ValueError");
    }
    const int64_t threads = count_threads(args, plan.rank);
    if (threads < 0) throw complaint("launched 2**63 threads or more", "ValueError");
    if (threads == 0) return;
    words_.resize(kRuntimeWords + count + blueprint_.words.size());
    std::copy_n(args, count, words_.begin() + kRuntimeWords);
    evaluate();
    if (words_[blueprint_.scratch] < 0 || words_[blueprint_.scratch] == INT64_MAX) {
      throw complaint("needs more scratch memory than any GPU has", "MemoryError");
    }
  }

  bool is_empty() const { return words_.empty(); }
  size_t scratch_bytes() const { return words_[blueprint_.scratch]; }

  // Calls `use(address)` with memory from the pool.
  template <class Use>
  auto with_temporary(Device& device, size_t bytes, cu::Stream stream, Use use) const {
    std::optional<Temporary> memory;
    try {
      memory.emplace(device, bytes, stream);
    } catch (const Error& error) {
      throw complaint(error.what(), error.exception);
    }
    return use(memory->address);
  }

  void enqueue(Device& device, cu::Address scratch, cu::Address status, cu::Stream stream) {
    const std::vector<cu::Function>& functions = plan_.functions(device);
    if (blueprint_.handles) words_[kHandlesWord] = device.handle_table();
    if (!plan_.sites.empty()) words_[kTokenWord] = make_token(plan_, args_);
    words_[kScratchWord] = scratch;
    words_[kStatusWord] = status;
    evaluate();
    for (const Blueprint::Step& step : blueprint_.steps) {
      const int64_t size = words_[step.size];
      if (size < 0 || (!step.entry.empty() && size > INT32_MAX)) {
        throw complaint("has too many threads for a GPU; launch it in parts", "ValueError");
      }
    }
    profiled(plan_.name, device, stream, [&] { enqueue_steps(functions, stream); });
  }

 private:
  void enqueue_steps(const std::vector<cu::Function>& functions, cu::Stream stream) {
    std::vector<void*> parameters;
    for (size_t index = 0; index < blueprint_.steps.size(); ++index) {
      const Blueprint::Step& step = blueprint_.steps[index];
      const int64_t size = words_[step.size];
      if (step.entry.empty()) {
        fill(words_[step.parameters[0]], 0, size, stream);
      } else if (size > 0) {
        parameters.clear();
        for (int64_t position : step.parameters) parameters.push_back(&words_[position]);
        TREADLE_CU(cuLaunchKernel, functions[index], size, 1, 1, step.threads, 1, 1, 0, stream,
                   parameters.data(), nullptr);
      }
    }
  }

  Error complaint(const std::string& text, const char* exception) const {
    return Error("kernel `" + plan_.name + "`: " + text, exception);
  }

  void evaluate() {
    int64_t* next = words_.data() + kRuntimeWords + blueprint_.arguments;
    for (const auto& [op, a, b] : blueprint_.words) {
      *next++ = op == Op::constant ? a : apply(op, words_[a], words_[b]);
    }
  }

  const Plan& plan_;
  const Blueprint& blueprint_;
  const uint64_t* const args_;
  std::vector<int64_t> words_;
};

}  // namespace

Plan::Plan(treadle::Plan names, Blueprint given)
    : treadle::Plan(std::move(names)),
      blueprint(std::move(given)),
      status_bytes(status_bytes_of(*this)) {
  for_gpu = true;
  require(1 <= rank && rank <= kMaxRank, "`rank` must be from 1 to 12");
  require(0 <= batch_axes && batch_axes <= rank, "`batch_axes` must be from 0 to the rank");
  require(rank <= blueprint.arguments && blueprint.arguments <= INT32_MAX,
          "`arguments` must count the extents and the parameters' words");

  // For each word so far, whether it depends on those of the runtime.
  std::vector<bool> is_late(kRuntimeWords + blueprint.arguments);
  std::fill_n(is_late.begin(), kRuntimeWords, true);
  const auto exists = [&](int64_t word) { return static_cast<size_t>(word) < is_late.size(); };
  for (const auto& [op, a, b] : blueprint.words) {
    require(op == Op::constant || (exists(a) && exists(b)), "a word must come from earlier ones");
    is_late.push_back(op != Op::constant && (is_late[a] || (op != Op::int32 && is_late[b])));
  }
  require(exists(blueprint.scratch) && !is_late[blueprint.scratch],
          "`scratch` must be a word that depends on the arguments alone");
  for (const Blueprint::Step& step : blueprint.steps) {
    require(exists(step.size) && std::all_of(step.parameters.begin(), step.parameters.end(), exists),
            "a step names a word that does not exist");
    require(step.entry.empty() ? step.parameters.size() == 1
                               : 1 <= step.threads && step.threads <= kMaxBlockThreads,
            "a step must clear one address, or have blocks of 1 to 1024 threads");
  }
}

const std::vector<cu::Function>& Plan::functions(Device& device) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = functions_.find(device.ordinal); found != functions_.end()) {
    return found->second;
  }
  if (driver().version < kDriverThatLoadsInCaptures && is_any_capturing(device)) {
    throw Error("kernel `" + name +
                "`: a driver before CUDA 12.3 cannot load code during a capture; run the work once "
                "before the capture, or update NVIDIA's driver");
  }
  const cu::Module module = device.load(blueprint.ptx, "kernel `" + name + "`");
  std::vector<cu::Function> loaded;
  for (const Blueprint::Step& step : blueprint.steps) {
    cu::Function& function = loaded.emplace_back();
    if (!step.entry.empty()) TREADLE_CU(cuModuleGetFunction, &function, module, step.entry.c_str());
  }
  return functions_[device.ordinal] = std::move(loaded);
}

void launch(const Plan& plan, const uint64_t* args, size_t count, Stream& stream) {
  Device& device = stream.device;
  const Scope scope(device);
  Launch launch(plan, args, count);
  if (launch.is_empty()) return;
  plan.functions(device);  // That can take long, so it is not left until the lock is held.
  const cu::Address status = plan.sites.empty() ? 0 : shared_status(device);
  const cu::Stream handle = stream.use();
  const auto enqueue = [&](cu::Address scratch) {
    std::unique_lock lock(device.status_mutex, std::defer_lock);
    if (status) lock.lock();
    launch.enqueue(device, scratch, status, handle);
  };
  const size_t bytes = launch.scratch_bytes();
  if (bytes == 0) return enqueue(0);
  if (const cu::Address kept = captured_scratch(stream, bytes)) return enqueue(kept);
  launch.with_temporary(device, bytes, handle, enqueue);
}

std::optional<size_t> workspace_bytes(const Plan& plan, const uint64_t* args, size_t count) try {
  const Launch launch(plan, args, count);
  if (launch.is_empty() || launch.scratch_bytes() > kLargestWorkspace) return std::nullopt;
  return launch.scratch_bytes() == 0 ? 0 : launch.scratch_bytes() + kAlignment;
} catch (const Error&) {
  return std::nullopt;
}

void launch_apart(const Plan& plan, const uint64_t* args, size_t count, Device& device,
                  cu::Stream stream, cu::Address status, Workspace workspace) {
  Launch launch(plan, args, count);
  if (launch.is_empty()) return;
  const auto enqueue = [&](cu::Address scratch) { launch.enqueue(device, scratch, status, stream); };
  const size_t bytes = launch.scratch_bytes();
  if (bytes == 0 || bytes + kAlignment <= workspace.bytes) {
    return enqueue((workspace.address + kAlignment - 1) / kAlignment * kAlignment);
  }
  launch.with_temporary(device, bytes, stream, enqueue);
}

}  // namespace treadle::cuda
