// Building and running graphs from Python, which vouches for the addresses.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "core/graph.h"
#include "python/cuda.h"
#include "python/loans.h"

namespace treadle {
namespace {

using GivenAddress = std::pair<int32_t, uint64_t>;

Address address(GivenAddress given) { return {given.first, given.second}; }

void add_launch(Graph& graph, nb::handle given, nb::bytes words,
                std::vector<std::pair<uint32_t, int32_t>> relocations) {
  Graph::Launch launch{shared_plan(given), std::vector<uint64_t>(words.size() / 8),
                       std::move(relocations)};
  std::memcpy(launch.args.data(), words.data(), 8 * launch.args.size());
  for (const auto& [word, base] : launch.relocations) {
    if (word >= launch.args.size() || base < 0) throw nb::value_error("a relocation is misplaced");
    graph.most_relocated_words = std::max(graph.most_relocated_words, launch.args.size());
  }
  graph.prints |= prints(*launch.plan);
  graph.nodes.emplace_back(std::move(launch));
}

void add_copy(Graph& graph, GivenAddress target, GivenAddress source, int64_t item_bytes,
              const std::vector<std::tuple<int64_t, int64_t, int64_t>>& given) {
  if (item_bytes < 0) throw nb::value_error("`item_bytes` must not be negative");
  std::vector<StridedCopy::Axis> axes;
  for (const auto& [extent, target_stride, source_stride] : given) {
    if (extent < 1) throw nb::value_error("an extent must be positive");
    axes.push_back({extent, target_stride, source_stride});
  }
  if (item_bytes == 0) return;
  graph.nodes.emplace_back(Graph::Copy{address(target), address(source), {item_bytes, axes}});
}

void add_clear(Graph& graph, GivenAddress target, size_t bytes) {
  graph.nodes.emplace_back(Graph::Clear{address(target), bytes});
}

std::shared_ptr<const Graph> part_of(Graph& graph, const Graph& part) {
  graph.prints |= part.prints;
  graph.most_relocated_words = std::max(graph.most_relocated_words, part.most_relocated_words);
  return std::make_shared<const Graph>(part);
}

Graph::Flag flag_at(GivenAddress given, int bytes) {
  if (bytes < 1 || bytes > 8) throw nb::value_error("a flag has 1 to 8 bytes");
  return {address(given), bytes};
}

void add_branch(Graph& graph, GivenAddress flag, int bytes, const Graph& on_true,
                const Graph& on_false) {
  graph.nodes.emplace_back(
      Graph::Branch{flag_at(flag, bytes), part_of(graph, on_true), part_of(graph, on_false)});
}

void add_loop(Graph& graph, GivenAddress flag, int bytes, const Graph& body) {
  graph.nodes.emplace_back(Graph::Loop{flag_at(flag, bytes), part_of(graph, body)});
}

void run_at(const Graph& graph, const std::vector<uint64_t>& bases) {
  settle_loans(graph.written);
  if (graph.prints) flush_python_stdout();
  run_without_gil([&] { return run_graph(graph, bases.data()); });
}

std::shared_ptr<Plan> as_plan(const Graph& graph, std::string name, bool for_gpu) {
  auto plan = std::make_shared<Plan>();
  plan->name = std::move(name);
  plan->for_gpu = for_gpu;
  plan->graph = std::make_shared<const Graph>(graph);
  return plan;
}

}  // namespace

std::shared_ptr<const Plan> shared_plan(nb::handle plan) {
  if (nb::isinstance<CudaPlan>(plan)) return nb::cast<const CudaPlan&>(plan).plan;
  return nb::cast<std::shared_ptr<const Plan>>(plan);
}

void bind_graphs(nb::module_& m) {
  using namespace nb::literals;
  nb::class_<Graph>(m, "Graph")
      .def(nb::init<>())
      .def("add_launch", add_launch, "plan"_a, "words"_a, "relocations"_a)
      .def("add_copy", add_copy, "target"_a, "source"_a, "item_bytes"_a, "axes"_a)
      .def("add_clear", add_clear, "target"_a, "bytes"_a)
      .def("add_branch", add_branch, "flag"_a, "flag_bytes"_a, "on_true"_a, "on_false"_a)
      .def("add_loop", add_loop, "flag"_a, "flag_bytes"_a, "body"_a)
      .def_rw("written", &Graph::written)
      .def("as_plan", as_plan, "name"_a, "for_gpu"_a)
      .def("run", [](const Graph& graph) { run_at(graph, {}); })
      .def("run_at", run_at, "bases"_a);
}

}  // namespace treadle
