// Stream capture, graphs and conditional nodes.
#include <algorithm>
#include <set>
#include <utility>

#include "chance.h"
#include "driver/work.h"

namespace standin {
namespace {

constexpr int global_mode = 0;
constexpr uint64_t endless = 100'000'000;

struct Executable {
  Graph graph;
  int device;
  std::shared_ptr<Task> last_launch = nullptr;
};

Registry<cu::Graph, Graph> graphs;
Registry<cu::GraphExec, Executable> executables;
thread_local int thread_mode = global_mode;

std::shared_ptr<Graph> new_graph() {
  auto graph = std::make_shared<Graph>();
  graph->handle = graphs.add(graph);
  return graph;
}

void destroy(cu::Graph handle) {
  for (cu::Graph body : graphs[handle]->bodies) destroy(body);
  graphs.remove(handle);
}

std::vector<cu::Node> nodes_of(const Graph& graph, const cu::Node* nodes, size_t count) {
  require(nodes || !count, invalid_value, "null dependencies");
  for (size_t k = 0; k < count; ++k)
    require(graph.nodes.count(nodes[k]), invalid_value, "a node is not in this graph");
  return {nodes, nodes + count};
}

// In a random order that respects the edges.
void run(const Graph& graph, Conditions* conditions) {
  std::map<cu::Node, size_t> awaited;
  std::multimap<cu::Node, cu::Node> followers;
  std::vector<cu::Node> ready;
  for (auto& [handle, node] : graph.nodes) {
    if (!(awaited[handle] = node.after.size())) ready.push_back(handle);
    for (cu::Node earlier : node.after) followers.emplace(earlier, handle);
  }
  while (!ready.empty()) {
    std::swap(ready[chance.below(ready.size())], ready.back());
    cu::Node handle = ready.back();
    ready.pop_back();
    if (auto& action = graph.nodes.at(handle).action) action(conditions);
    for (auto [edge, end] = followers.equal_range(handle); edge != end; ++edge)
      if (!--awaited[edge->second]) ready.push_back(edge->second);
  }
}

void begin_capture(cu::Stream handle, int mode, std::shared_ptr<Graph> graph,
                   std::vector<cu::Node> after) {
  Stream& stream = stream_named(handle);
  require(mode >= 0 && mode <= cu::kRelaxedCapture, invalid_value, "an unknown mode");
  require(!stream.legacy, capture_unsupported, "the legacy stream cannot capture");
  require(!stream.capture, illegal_state, "the stream is already capturing");
  stream.capture = std::make_shared<Capture>(Capture{graph ? graph : new_graph(), &stream, mode,
                                                     std::this_thread::get_id(), ++last_handle});
  stream.frontier = std::move(after);
}

// Whether every stream that joined the capture has been waited for by its origin.
bool is_joined(const Capture& capture) {
  std::set<cu::Node> reached;
  for (auto todo = capture.origin->frontier; !todo.empty();) {
    cu::Node node = todo.back();
    todo.pop_back();
    auto& after = capture.graph->nodes.at(node).after;
    if (reached.insert(node).second) todo.insert(todo.end(), after.begin(), after.end());
  }
  for (auto& [handle, stream] : streams)
    for (cu::Node node : stream->frontier)
      if (stream->capture.get() == &capture && !reached.count(node)) return false;
  return true;
}

void require_conditionals() {
  require(driver_version() >= 12040, not_supported, "conditional nodes need CUDA 12.4");
}

}  // namespace

bool Graph::has_empty_body() const {
  return std::any_of(bodies.begin(), bodies.end(), [](cu::Graph body) {
    return graphs[body]->nodes.empty() || graphs[body]->has_empty_body();
  });
}

void refuse_while_capturing(int device, const char* reason) {
  for (auto& [handle, stream] : streams)
    if (stream->capture && stream->device == device)
      stream->capture->invalidate(capture_unsupported, reason);
}

void refuse_if_unsafe() {
  if (thread_mode == cu::kRelaxedCapture) return;
  for (auto& [handle, stream] : streams) {
    Capture* capture = stream->capture.get();
    if (!capture || capture->mode == cu::kRelaxedCapture) continue;
    bool is_own = capture->thread == std::this_thread::get_id();
    if (is_own || (thread_mode == global_mode && capture->mode == global_mode))
      capture->invalidate(capture_unsupported, "only a relaxed capture allows this call");
  }
}

extern "C" {

cu::Result cuThreadExchangeStreamCaptureMode(int* mode) {
  return guarded([&] {
    require(out(mode) >= 0 && *mode <= cu::kRelaxedCapture, invalid_value, "an unknown mode");
    std::swap(thread_mode, *mode);
  });
}

cu::Result cuStreamBeginCapture_v2(cu::Stream stream, int mode) {
  return guarded([&] { begin_capture(stream, mode, nullptr, {}); });
}

cu::Result cuStreamBeginCaptureToGraph(cu::Stream stream, cu::Graph graph, const cu::Node* after,
                                       const void* edges, size_t count, int mode) {
  return guarded([&] {
    require_conditionals();
    require(!edges, not_supported, "the stand-in knows only plain edges");
    begin_capture(stream, mode, graphs[graph], nodes_of(*graphs[graph], after, count));
  });
}

cu::Result cuStreamEndCapture(cu::Stream handle, cu::Graph* graph) {
  return guarded([&] {
    Stream& origin = stream_named(handle);
    auto capture = origin.capture;
    if (graph) *graph = nullptr;
    require(capture != nullptr, illegal_state, "the stream is not capturing");
    if (capture->origin != &origin)
      capture->invalidate(capture_unmatched, "another stream began it");
    require(capture->mode == cu::kRelaxedCapture || capture->thread == std::this_thread::get_id(),
            capture_wrong_thread, "another thread began the capture");
    bool joined = !capture->valid || is_joined(*capture);
    capture->ended = true;
    for (auto& [other, stream] : streams)
      if (stream->capture == capture) stream->capture = nullptr, stream->frontier.clear();
    if (!(joined && capture->valid) && !capture->graph->is_body()) destroy(capture->graph->handle);
    require(capture->valid, capture_invalidated, "an earlier error has invalidated the capture");
    require(joined, capture_unjoined, "a forked stream was not joined");
    if (graph) *graph = capture->graph->handle;
  });
}

cu::Result cuStreamGetCaptureInfo_v2(cu::Stream handle, int* status, uint64_t* id, cu::Graph* graph,
                                     const cu::Node** frontier, size_t* count) {
  return guarded([&] {
    Stream& stream = stream_named(handle);
    for (auto& [other, blocked] : streams)
      require(!(stream.legacy && blocked->capture && blocked->blocking &&
                blocked->device == stream.device),
              capture_implicit, "the legacy stream is unusable while a blocking stream captures");
    out(status) = !stream.capture ? 0 : stream.capture->valid ? 1 : 2;
    if (*status != 1) return;
    if (id) *id = stream.capture->id;
    if (graph) *graph = stream.capture->graph->handle;
    if (frontier) *frontier = stream.frontier.data();
    if (count) *count = stream.frontier.size();
  });
}

cu::Result cuStreamUpdateCaptureDependencies(cu::Stream handle, cu::Node* nodes, size_t count,
                                             unsigned flags) {
  return guarded([&] {
    Stream& stream = stream_in_use(handle);
    require(stream.capture != nullptr, illegal_state, "the stream is not capturing");
    auto given = nodes_of(*stream.capture->graph, nodes, count);
    if (flags == cu::kSetDependencies) stream.frontier.clear();
    stream.frontier.insert(stream.frontier.end(), given.begin(), given.end());
  });
}

cu::Result cuGraphConditionalHandleCreate(cu::Condition* condition, cu::Graph handle,
                                          cu::Context context, unsigned initial, unsigned assigns) {
  return guarded([&] {
    require_conditionals();
    device_of(context);
    Graph& root = *graphs[handle]->root;
    root.unused_conditions.push_back(out(condition) = ++last_handle);
    root.defaults[*condition] = assigns ? initial : uint32_t(garbage);
  });
}

cu::Result cuGraphAddNode(cu::Node* node, cu::Graph handle, const cu::Node* after, size_t count,
                          cu::ConditionalNode* parameters) {
  return guarded([&] {
    require_conditionals();
    Graph& graph = *graphs[handle];
    auto& given = out(parameters);
    device_of(given.context);
    require(given.node_type == cu::kConditionalNode && given.size == 1 &&
                (given.type == cu::kIf || given.type == cu::kWhile),
            not_supported, "the stand-in adds only conditional nodes with one body");
    auto is_set = [](auto word) { return word != 0; };
    require(std::none_of(std::begin(given.reserved), std::end(given.reserved), is_set) &&
                std::none_of(std::begin(given.unused), std::end(given.unused), is_set),
            invalid_value, "reserved bytes must be zero");
    auto edges = nodes_of(graph, after, count);
    auto& unused = graph.root->unused_conditions;
    auto found = std::find(unused.begin(), unused.end(), given.condition);
    require(found != unused.end(), invalid_value, "the condition is unknown, or has a node");
    unused.erase(found);

    auto body = new_graph();
    body->root = graph.root;
    graph.bodies.push_back(body->handle);
    given.bodies = &body->handle;
    auto action = [body, condition = given.condition,
                   loops = given.type == cu::kWhile](Conditions* values) {
      for (uint64_t rounds = 0; values->at(condition) && (loops || !rounds); ++rounds) {
        require(rounds < endless, launch_timeout, "a graph's loop does not end");
        run(*body, values);
      }
    };
    out(node) = graph.add(action, edges);
  });
}

cu::Result cuGraphInstantiateWithFlags(cu::GraphExec* executable, cu::Graph handle,
                                       unsigned long long flags) {
  return guarded([&] {
    Graph& graph = *graphs[handle];
    require(flags <= 1, not_supported, "the stand-in does not know these flags");
    require(!graph.is_body(), invalid_value, "a body cannot be instantiated");
    require(graph.unused_conditions.empty(), invalid_value, "a condition has no node");
    require(driver_version() >= 12080 || !graph.has_empty_body(), invalid_value,
            "before CUDA 12.8, an empty conditional body hangs");
    auto made = std::make_shared<Executable>(Executable{graph, current_device()});
    if (flags) made->graph.allocations.clear();  // A launch frees what the last one left.
    out(executable) = executables.add(made);
  });
}

cu::Result cuGraphLaunch(cu::GraphExec handle, cu::Stream on) {
  return guarded([&] {
    auto executable = executables[handle];
    Stream& stream = stream_in_use(on);
    if (stream.capture) stream.capture->invalidate(capture_unsupported, "the stream is capturing");
    for (auto& allocation : executable->graph.allocations)
      require(!executable->last_launch || allocation->released, invalid_value,
              "the last launch's allocations have not been freed");
    auto action = [executable](Conditions*) {
      Conditions conditions = executable->graph.defaults;
      run(executable->graph, &conditions);
    };
    submit(stream, action, executable->last_launch);
    executable->last_launch = stream.last;
  });
}

cu::Result cuGraphExecDestroy(cu::GraphExec executable) {
  return guarded([&] { executables.remove(executable); });
}

cu::Result cuGraphDestroy(cu::Graph graph) {
  return guarded([&] {
    require(!graphs[graph]->is_body(), invalid_value, "a body belongs to its node");
    destroy(graph);
  });
}

}  // extern "C"
}  // namespace standin
