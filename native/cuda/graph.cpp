#include "cuda/graph.h"

#include <map>
#include <vector>

#include "cuda/profile.h"

namespace treadle::cuda {

struct Capture {
  std::mutex mutex;
  std::vector<std::shared_ptr<Memory>> memory;
  // Launches on one stream run in turn, so they share the largest block that any has needed.
  std::map<cu::Stream, std::pair<cu::Address, size_t>> scratch;
};

namespace {

constexpr int kConditionalDriver = 12040;

// Sets a condition to whether the flag equals `wanted`, or to false once `failed` names a word that
// is not zero. The driver supplies cudaGraphSetConditional.
constexpr char kSetCondition[] = R"(.version 7.0
.target sm_75
.address_size 64

.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);

.visible .entry treadle_set_condition(
  .param .u64 condition, .param .u64 flag, .param .u64 bytes, .param .u64 wanted, .param .u64 failed
)
{
  .reg .pred %p<2>;
  .reg .b32 %r<4>;
  .reg .b64 %rd<7>;

  ld.param.u64 %rd0, [condition];
  ld.param.u64 %rd1, [flag];
  ld.param.u64 %rd2, [bytes];
  ld.param.u64 %rd3, [wanted];
  ld.param.u64 %rd4, [failed];
  mov.b32 %r0, 0;
$next_byte:
  ld.global.u8 %r1, [%rd1];
  or.b32 %r0, %r0, %r1;
  add.s64 %rd1, %rd1, 1;
  add.s64 %rd2, %rd2, -1;
  setp.ne.s64 %p0, %rd2, 0;
  @%p0 bra $next_byte;
  setp.ne.s32 %p0, %r0, 0;
  selp.b64 %rd5, 1, 0, %p0;
  setp.eq.s64 %p0, %rd5, %rd3;
  selp.b32 %r2, 1, 0, %p0;
  setp.eq.s64 %p1, %rd4, 0;
  @%p1 bra $set;
  ld.volatile.global.u64 %rd6, [%rd4];
  setp.eq.s64 %p1, %rd6, 0;
  selp.b32 %r2, %r2, 0, %p1;
$set:
  {
  .param .b64 param0;
  .param .b32 param1;
  st.param.b64 [param0], %rd0;
  st.param.b32 [param1], %r2;
  call.uni cudaGraphSetConditional, (param0, param1);
  }
  ret;
}
)";

// Our captures by identity, as other streams can join one by waiting for its events.
class Captures {
 public:
  static Captures& all() {
    static Captures& captures = *new Captures;
    return captures;
  }

  void add(cu::Stream stream, const std::shared_ptr<Capture>& capture) {
    const uint64_t id = capture_id(stream).value();
    const std::lock_guard lock(mutex_);
    for (auto entry = by_id_.begin(); entry != by_id_.end();) {
      entry = entry->second.expired() ? by_id_.erase(entry) : std::next(entry);
    }
    by_id_[id] = capture;
  }

  std::shared_ptr<Capture> find(std::optional<uint64_t> id) {
    if (!id) return nullptr;
    const std::lock_guard lock(mutex_);
    const auto found = by_id_.find(*id);
    return found == by_id_.end() ? nullptr : found->second.lock();
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<Capture>> by_id_;
};

struct Frontier {
  cu::Graph graph = nullptr;
  const cu::Node* nodes = nullptr;
  size_t count = 0;
};

Frontier frontier_of(cu::Stream stream) {
  Frontier at;
  int status;
  TREADLE_CU(cuStreamGetCaptureInfo_v2, stream, &status, nullptr, &at.graph, &at.nodes, &at.count);
  if (!at.graph) throw Error("the capture was broken by an earlier error; begin it again");
  return at;
}

// What decides whether one conditional node runs its body.
class Condition {
 public:
  Condition(Stream& stream, Flag flag, bool wanted, int type)
      : stream_(stream), flag_(flag), wanted_(wanted), type_(type) {
    if (flag.bytes < 1 || flag.bytes > 8) throw Error("a flag has 1 to 8 bytes", "ValueError");
    const cu::Driver& api = driver();
    if (api.version < kConditionalDriver || !api.cuGraphConditionalHandleCreate ||
        !api.cuGraphAddNode || !api.cuStreamBeginCaptureToGraph) {
      throw Error("branches and loops in graphs need CUDA 12.4; update NVIDIA's driver");
    }
    const Scope scope(stream.device);
    capture_ = Captures::all().find(capture_id(stream.current));
    if (!capture_) throw Error("a branch or loop needs a capture that Treadle began");
    TREADLE_CU(cuGraphConditionalHandleCreate, &handle_, frontier_of(stream.current).graph,
               stream.device.context(), 0, 0);
    update();
  }

  void update() const {
    Device& device = stream_.device;
    const Scope scope(device);
    const cu::Function function = device.set_condition.get([&] {
      cu::Function found;
      const cu::Module module = device.load(kSetCondition, "the kernel that tests a condition");
      TREADLE_CU(cuModuleGetFunction, &found, module, "treadle_set_condition");
      return found;
    });
    const cu::Address failed =
        type_ == cu::kWhile ? shared_status(device) + offsetof(Status, token) : 0;
    uint64_t words[] = {handle_, flag_.address, static_cast<uint64_t>(flag_.bytes), wanted_, failed};
    void* parameters[] = {words, words + 1, words + 2, words + 3, words + 4};
    TREADLE_CU(cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, stream_.use(), parameters, nullptr);
  }

  // `body` is the caller's code, so it runs outside any Scope.
  void add_node(FunctionRef<void()> body) const {
    const cu::Stream outer = stream_.current;
    stream_.current = begin_body(outer);
    try {
      body();
      // An empty body hangs a driver before CUDA 12.8. Setting its own condition changes nothing.
      if (is_body_empty()) update();
    } catch (...) {
      ignoring_errors([&] { end_body(outer); });
      throw;
    }
    end_body(outer);
  }

 private:
  bool is_body_empty() const {
    const Scope scope(stream_.device);
    return frontier_of(stream_.current).count == 0;
  }

  cu::Stream begin_body(cu::Stream outer) const {
    const Scope scope(stream_.device);
    const Frontier at = frontier_of(outer);
    cu::ConditionalNode parameters{
        cu::kConditionalNode, {}, handle_, type_, 1, nullptr, stream_.device.context(), {}};
    cu::Node node;
    TREADLE_CU(cuGraphAddNode, &node, at.graph, at.nodes, at.count, &parameters);
    TREADLE_CU(cuStreamUpdateCaptureDependencies, outer, &node, 1, cu::kSetDependencies);
    cu::Stream inner;
    TREADLE_CU(cuStreamCreateWithPriority, &inner, cu::kNonBlocking, 0);
    TREADLE_CU(cuStreamBeginCaptureToGraph, inner, parameters.bodies[0], nullptr, nullptr, 0,
               cu::kRelaxedCapture);
    Captures::all().add(inner, capture_);
    const std::lock_guard lock(capture_->mutex);
    capture_->scratch[inner] = capture_->scratch[outer];
    return inner;
  }

  void end_body(cu::Stream outer) const {
    const cu::Stream inner = stream_.current.exchange(outer);
    const Scope scope(stream_.device);
    {
      const std::lock_guard lock(capture_->mutex);
      capture_->scratch[outer] = capture_->scratch[inner];
      capture_->scratch.erase(inner);
    }
    cu::Graph body;
    const cu::Result ended = driver().cuStreamEndCapture(inner, &body);
    TREADLE_CU(cuStreamDestroy_v2, inner);
    check(ended, "cuStreamEndCapture");
  }

  Stream& stream_;
  const Flag flag_;
  const bool wanted_;
  const int type_;
  std::shared_ptr<Capture> capture_;
  cu::Condition handle_;
};

std::shared_ptr<Memory> allocate_now(Device& device, size_t bytes) {
  return std::make_shared<Memory>(device, Memory::Kind::device, device.allocate_now(bytes));
}

}  // namespace

Graph::~Graph() {
  ignoring_errors([&] {
    const Scope scope(device_);
    TREADLE_CU(cuGraphExecDestroy, executable_);
  });
}

void Graph::launch(Stream& stream) const {
  if (&stream.device != &device_) {
    throw Error("the graph was captured on cuda:" + std::to_string(device_.ordinal) +
                    "; launch it on a stream of that device",
                "ValueError");
  }
  if (stream.is_capturing()) throw Error("a graph cannot be launched during a capture");
  const Scope scope(device_);
  const std::lock_guard lock(device_.status_mutex);
  const cu::Stream handle = stream.use();
  profiled("(graph)", device_, handle, [&] { TREADLE_CU(cuGraphLaunch, executable_, handle); });
}

void begin_capture(Stream& stream) {
  if (stream.is_capturing()) throw Error("the stream is being captured already; end that first");
  const Scope scope(stream.device);
  begin_stream_capture(stream);
  stream.capture = std::make_shared<Capture>();
  Captures::all().add(stream.current, stream.capture);
}

std::unique_ptr<Graph> end_capture(Stream& stream) {
  const Scope scope(stream.device);
  const std::shared_ptr<Capture> capture = std::move(stream.capture);
  if (!capture) throw Error("no capture was begun on this stream");
  cu::Graph graph;
  TREADLE_CU(cuStreamEndCapture, stream.current, &graph);
  cu::GraphExec executable;
  const cu::Result made = driver().cuGraphInstantiateWithFlags(&executable, graph, 0);
  TREADLE_CU(cuGraphDestroy, graph);
  check(made, "cuGraphInstantiate");
  auto result = std::make_unique<Graph>(stream.device, executable, capture);
  free_postponed();
  return result;
}

void capture_if(Stream& stream, Flag flag, Body on_true, Body on_false) {
  // Both are decided first, as the first body may change the flag.
  std::optional<Condition> is_set, is_clear;
  if (on_true) is_set.emplace(stream, flag, true, cu::kIf);
  if (on_false) is_clear.emplace(stream, flag, false, cu::kIf);
  if (on_true) is_set->add_node(*on_true);
  if (on_false) is_clear->add_node(*on_false);
}

void capture_while(Stream& stream, Flag flag, FunctionRef<void()> body) {
  const Condition condition(stream, flag, true, cu::kWhile);
  condition.add_node([&] {
    body();
    condition.update();
  });
}

std::shared_ptr<Memory> allocate(Stream& stream, size_t bytes) {
  Device& device = stream.device;
  const Scope scope(device);
  const std::optional<uint64_t> id = capture_id(stream.current);
  if (!id) {
    free_postponed();
    const cu::Address address = device.allocate(bytes, stream.current);
    auto memory = std::make_shared<Memory>(device, Memory::Kind::device, address);
    stream.use();
    return memory;
  }
  // Nothing tells us when another library's graph is gone, so its memory stays for good.
  static const auto& foreign = *new std::shared_ptr<Capture>(new Capture);
  std::shared_ptr<Capture> owner = Captures::all().find(id);
  if (!owner) owner = foreign;
  const std::lock_guard lock(owner->mutex);
  return owner->memory.emplace_back(allocate_now(device, bytes));
}

cu::Address captured_scratch(Stream& stream, size_t bytes) {
  const std::shared_ptr<Capture> capture = Captures::all().find(capture_id(stream.current));
  if (!capture) return 0;
  const std::lock_guard lock(capture->mutex);
  auto& [address, size] = capture->scratch[stream.current];
  if (size < bytes) {
    address = capture->memory.emplace_back(allocate_now(stream.device, bytes))->block.address;
    size = bytes;
  }
  return address;
}

}  // namespace treadle::cuda
