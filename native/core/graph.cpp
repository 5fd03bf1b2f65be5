#include "core/graph.h"

#include <algorithm>

namespace treadle {
namespace {

struct Replay {
  using Outcome = std::optional<Failure>;

  Outcome operator()(const Graph& graph) const {
    for (const auto& node : graph.nodes) {
      if (Outcome failure = std::visit(*this, node)) return failure;
    }
    return std::nullopt;
  }

  Outcome operator()(const Graph::Launch& launch) const {
    return run_plan(*launch.plan, launch.args.data(), launch.args.size());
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
      if (!goes_on()) return Failure{};
      if (Outcome failure = (*this)(*loop.body)) return failure;
    }
    return std::nullopt;
  }

  FunctionRef<bool()> goes_on;
};

}  // namespace

bool Flag::is_set() const {
  return std::any_of(address, address + bytes, [](char byte) { return byte != 0; });
}

std::optional<Failure> run_graph(const Graph& graph, FunctionRef<bool()> goes_on) {
  return Replay{goes_on}(graph);
}

}  // namespace treadle
