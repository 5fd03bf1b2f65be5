#include "cuda/run.h"

#include <algorithm>

#include "cuda/mailbox.h"
#include "cuda/status.h"

namespace treadle::cuda {
namespace {

const Plan& on_gpu(const treadle::Plan& plan) { return static_cast<const Plan&>(plan); }

// Those in branches and loops too.
template <class Visit>
void for_each_launch(const treadle::Graph& graph, Visit visit) {
  for (const auto& node : graph.nodes) {
    if (const auto* launch = std::get_if<treadle::Graph::Launch>(&node)) {
      visit(*launch);
    } else if (const auto* branch = std::get_if<treadle::Graph::Branch>(&node)) {
      for_each_launch(*branch->on_true, visit);
      for_each_launch(*branch->on_false, visit);
    } else if (const auto* loop = std::get_if<treadle::Graph::Loop>(&node)) {
      for_each_launch(*loop->body, visit);
    }
  }
}

template <class Visit>
void for_each_plan(const treadle::Plan& plan, Visit visit) {
  if (!plan.graph) return visit(on_gpu(plan));
  for_each_launch(*plan.graph, [&](const auto& launch) { visit(on_gpu(*launch.plan)); });
}

bool moves_bytes(const treadle::Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const auto& node) {
    const auto* clear = std::get_if<treadle::Graph::Clear>(&node);
    return std::holds_alternative<treadle::Graph::Copy>(node) || (clear && clear->bytes > 0);
  });
}

class Enqueuer final : public GraphDevice {
 public:
  Enqueuer(const Run& run, cu::Address status) : run_(run), status_(status) {}

  std::optional<Failure> launch(const treadle::Plan& plan, const uint64_t* args,
                                size_t words) override {
    launch_apart(on_gpu(plan), args, words, run_.device, run_.stream, status_, run_.workspace);
    return std::nullopt;
  }
  // The lowering has made kernels of all other copies.
  void copy(const StridedCopy& layout, char* target, const char* source) override {
    cuda::copy(address_of(target), address_of(source), layout.dense_bytes(), run_.stream);
  }
  void clear(char* target, size_t bytes) override {
    fill(address_of(target), 0, bytes, run_.stream);
  }
  // After a failure the flag may be anything, and a loop might never end.
  bool is_set(const char* flag, int bytes) override {
    Outcome outcome = await_outcome(run_.device, run_.stream, status_, {address_of(flag), bytes});
    if (outcome.failure) throw std::move(*outcome.failure);
    return outcome.is_set;
  }

 private:
  const Run& run_;
  const cu::Address status_;
};

}  // namespace

Needs needs_of(const Plan& plan, const uint64_t* args, size_t count) {
  const std::optional<size_t> workspace = workspace_bytes(plan, args, count);
  return {plan.status_bytes, workspace.value_or(0), plan.blueprint.handles, workspace.has_value()};
}

Needs needs_of(const treadle::Graph& graph) {
  Needs all;
  all.enqueues = moves_bytes(graph);
  for_each_launch(graph, [&](const treadle::Graph::Launch& launch) {
    const Needs own = needs_of(on_gpu(*launch.plan), launch.args.data(), launch.args.size());
    all = {std::max(all.status, own.status), std::max(all.workspace, own.workspace),
           all.handles || own.handles, all.enqueues || own.enqueues};
  });
  return all;
}

void prepare_run(const treadle::Plan& plan, Device& device) {
  const Mailbox at_least_one(device);
  for_each_plan(plan, [&](const Plan& each) {
    each.functions(device);
    if (each.blueprint.handles) device.handle_table();
  });
}

std::optional<Failure> enqueue(const Run& run, cu::Address status) try {
  bool uses_handles = false;
  for_each_plan(run.plan, [&](const Plan& each) { uses_handles |= each.blueprint.handles; });
  // What an id names may still be waiting for its build.
  if (uses_handles) follow_all_streams(run.device, run.stream);
  Enqueuer enqueuer(run, status);
  if (run.plan.graph) return run_graph(*run.plan.graph, run.words, enqueuer);
  return enqueuer.launch(run.plan, run.words, run.count);
} catch (const Failure& failure) {
  return failure;
}

std::optional<Failure> complete(const Run& run) {
  size_t bytes = 0;
  for_each_plan(run.plan, [&](const Plan& each) { bytes = std::max(bytes, each.status_bytes); });
  if (bytes == 0) return enqueue(run, 0);
  const Temporary status(run.device, bytes, run.stream);
  fill(status.address, 0, sizeof(Status), run.stream);
  if (std::optional<Failure> failure = enqueue(run, status.address)) return failure;
  return await_outcome(run.device, run.stream, status.address).failure;
}

}  // namespace treadle::cuda
