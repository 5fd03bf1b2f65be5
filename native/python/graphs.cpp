// Building and running graphs from Python, which vouches for the addresses.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "core/graph.h"
#include "python/bindings.h"

namespace treadle {
namespace {

void add_copy(Graph& graph, uintptr_t target, uintptr_t source, int64_t item_bytes,
              const std::vector<std::tuple<int64_t, int64_t, int64_t>>& given) {
  if (item_bytes < 0) throw nb::value_error("`item_bytes` must not be negative");
  std::vector<StridedCopy::Axis> axes;
  for (const auto& [extent, target_stride, source_stride] : given) {
    if (extent < 1) throw nb::value_error("an extent must be positive");
    axes.push_back({extent, target_stride, source_stride});
  }
  if (item_bytes == 0) return;
  graph.nodes.emplace_back(StridedCopy(reinterpret_cast<char*>(target),
                                       reinterpret_cast<const char*>(source), item_bytes, axes));
}

Flag flag_at(uintptr_t address, int bytes) {
  return {reinterpret_cast<const char*>(address), bytes};
}

std::shared_ptr<const Graph> part_of(Graph& graph, const Graph& part) {
  graph.prints |= part.prints;
  return std::make_shared<const Graph>(part);
}

void add_branch(Graph& graph, uintptr_t flag, int bytes, const Graph& on_true,
                const Graph& on_false) {
  graph.nodes.emplace_back(
      Graph::Branch{flag_at(flag, bytes), part_of(graph, on_true), part_of(graph, on_false)});
}

void add_loop(Graph& graph, uintptr_t flag, int bytes, const Graph& body) {
  graph.nodes.emplace_back(Graph::Loop{flag_at(flag, bytes), part_of(graph, body)});
}

void extend(Graph& graph, Graph other) {
  graph.prints |= other.prints;
  for (auto& node : other.nodes) graph.nodes.push_back(std::move(node));
}

void run(const Graph& graph) {
  if (graph.prints) flush_python_stdout();
  run_without_gil([&] { return run_graph(graph); });
}

}  // namespace

void bind_graphs(nb::module_& m) {
  using namespace nb::literals;
  nb::class_<Graph>(m, "Graph")
      .def(nb::init<>())
      .def("__len__", [](const Graph& graph) { return graph.nodes.size(); })
      .def("add_copy", add_copy, "target"_a, "source"_a, "item_bytes"_a, "axes"_a)
      .def("add_branch", add_branch, "flag"_a, "flag_bytes"_a, "on_true"_a, "on_false"_a)
      .def("add_loop", add_loop, "flag"_a, "flag_bytes"_a, "body"_a)
      .def("extend", extend, "other"_a)
      .def("run", run);
}

}  // namespace treadle
