#include "core/graph.h"

#include <algorithm>

#include "core/call_buffers.h"
#include "core/interruption.h"
#include "core/ready_thread.h"

namespace treadle {
namespace {

using Outcome = std::optional<Failure>;

// As GraphDevice, but a tiny launch should not pay for a virtual call.
struct Host {
  Outcome launch(const Plan& plan, const uint64_t* args, size_t words) {
    return run_steps(plan, args, words);
  }
  void copy(const StridedCopy& layout, char* target, const char* source) {
    layout.run(target, source);
  }
  void clear(char* target, size_t bytes) { HostBuffers().zero(target, bytes); }
  bool is_set(const char* flag, int bytes) {
    return std::any_of(flag, flag + bytes, [](char byte) { return byte != 0; });
  }
};

template <class Device>
class Replay {
 public:
  Replay(const Graph& graph, const uint64_t* bases, Device& device)
      : bases_(bases), device_(device), args_(graph.most_relocated_words) {}

  Outcome operator()(const Graph& graph) {
    for (const auto& node : graph.nodes) {
      if (is_interrupted()) return Failure{};
      if (Outcome failure = std::visit(*this, node)) return failure;
    }
    return std::nullopt;
  }

  Outcome operator()(const Graph::Launch& launch) {
    const uint64_t* args = launch.args.data();
    if (!launch.relocations.empty()) {
      std::copy(launch.args.begin(), launch.args.end(), args_.begin());
      for (const auto& [word, base] : launch.relocations) args_[word] += bases_[base];
      args = args_.data();
    }
    return device_.launch(*launch.plan, args, launch.args.size());
  }

  Outcome operator()(const Graph::Copy& copy) {
    device_.copy(copy.layout, at(copy.target), at(copy.source));
    return std::nullopt;
  }

  Outcome operator()(const Graph::Clear& clear) {
    device_.clear(at(clear.target), clear.bytes);
    return std::nullopt;
  }

  Outcome operator()(const Graph::Branch& branch) {
    return (*this)(is_set(branch.flag) ? *branch.on_true : *branch.on_false);
  }

  Outcome operator()(const Graph::Loop& loop) {
    while (is_set(loop.flag)) {
      if (is_interrupted()) return Failure{};
      if (Outcome failure = (*this)(*loop.body)) return failure;
    }
    return std::nullopt;
  }

 private:
  char* at(Address address) const {
    const uint64_t base = address.base == Address::kAbsolute ? 0 : bases_[address.base];
    return reinterpret_cast<char*>(base + address.offset);
  }

  bool is_set(Graph::Flag flag) { return device_.is_set(at(flag.address), flag.bytes); }
  bool is_interrupted() const { return interruption_ && interruption_->poll(); }

  const uint64_t* const bases_;
  Device& device_;
  std::vector<uint64_t> args_;
  Interruption* const interruption_ = Interruption::current();
};

}  // namespace

Outcome run_graph(const Graph& graph, const uint64_t* bases) {
  Host host;
  Replay replay(graph, bases, host);
  return on_ready_thread([&]() -> Outcome {
    try {
      return replay(graph);
    } catch (const std::exception&) {
      // A large clear may start a thread.
      return Failure{"MemoryError", "out of memory"};
    }
  });
}

Outcome run_graph(const Graph& graph, const uint64_t* bases, GraphDevice& device) {
  return Replay(graph, bases, device)(graph);
}

}  // namespace treadle
