#include "core/graph.h"

#include <algorithm>

#include "core/interruption.h"
#include "core/ready_thread.h"

namespace treadle {
namespace {

struct Replay {
  using Outcome = std::optional<Failure>;

  Outcome operator()(const Graph& graph) const {
    for (const auto& node : graph.nodes) {
      if (is_interrupted()) return Failure{};
      if (Outcome failure = std::visit(*this, node)) return failure;
    }
    return std::nullopt;
  }

  Outcome operator()(const Graph::Launch& launch) const {
    return run_steps(*launch.plan, launch.args.data(), launch.args.size());
  }

  Outcome operator()(const StridedCopy& copy) const {
    copy.run();
    return std::nullopt;
  }

  Outcome operator()(const Graph::Branch& branch) const {
    return (*this)(branch.flag.is_set() ? *branch.on_true : *branch.on_false);
  }

  Outcome operator()(const Graph::Loop& loop) const {
    while (loop.flag.is_set()) {
      if (is_interrupted()) return Failure{};
      if (Outcome failure = (*this)(*loop.body)) return failure;
    }
    return std::nullopt;
  }

  bool is_interrupted() const { return interruption && interruption->poll(); }

  Interruption* interruption;
};

}  // namespace

bool Flag::is_set() const {
  return std::any_of(address, address + bytes, [](char byte) { return byte != 0; });
}

std::optional<Failure> run_graph(const Graph& graph) {
  return on_ready_thread([&] { return Replay{Interruption::current()}(graph); });
}

}  // namespace treadle
