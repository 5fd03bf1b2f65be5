#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "cuda/run.h"
#include "python/cuda.h"

namespace treadle {
namespace {

// In the order of cuda::Op.
constexpr std::string_view kOps[] = {"const", "add", "sub",  "mul",  "div",
                                     "min",   "max", "less", "int32"};

using GivenWord = std::tuple<std::string, int64_t, int64_t>;
using GivenStep = std::tuple<std::string, int64_t, int, std::vector<int64_t>>;

void init_plan(CudaPlan* self, std::string name, int rank, int batch_axes,
               std::vector<int> first_thread, std::vector<Site> sites, nb::bytes ptx,
               int64_t arguments, const std::vector<GivenWord>& words, int64_t scratch,
               const std::vector<GivenStep>& steps, bool handles) {
  cuda::Blueprint blueprint{{ptx.c_str(), ptx.size()}, arguments, {}, scratch, {}, handles};
  for (const auto& [op, a, b] : words) {
    const auto found = std::find(std::begin(kOps), std::end(kOps), op);
    if (found == std::end(kOps)) throw std::invalid_argument("'" + op + "' is no operation");
    blueprint.words.push_back({static_cast<cuda::Op>(found - kOps), a, b});
  }
  for (const auto& [entry, size, threads, parameters] : steps) {
    blueprint.steps.push_back({entry, size, threads, parameters});
  }
  Plan names{std::move(name), rank, batch_axes, {}, std::move(sites), {}, std::move(first_thread)};
  new (self) CudaPlan{std::make_shared<cuda::Plan>(std::move(names), std::move(blueprint))};
}

std::vector<uint64_t> arguments_in(const CudaPlan& self, const nb::bytes& words) {
  if (words.size() % 8 != 0 || words.size() / 8 < static_cast<size_t>(self.plan->rank)) {
    throw nb::value_error("`words` must be whole 64-bit words that start with the extents");
  }
  std::vector<uint64_t> args(words.size() / 8);
  std::memcpy(args.data(), words.data(), words.size());
  return args;
}

void run_words(const CudaPlan& self, nb::bytes words, cuda::Stream& stream) {
  const std::vector<uint64_t> args = arguments_in(self, words);
  for (int axis = 0; axis < self.plan->rank; ++axis) {
    if (args[axis] > INT32_MAX) throw nb::value_error("an extent must be from 0 to 2**31 - 1");
  }
  const WithoutGil released;
  cuda::launch(*self.plan, args.data(), args.size(), stream);
}

cuda::Needs needs(const CudaPlan& self, nb::bytes words) {
  const std::vector<uint64_t> args = arguments_in(self, words);
  return cuda::needs_of(*self.plan, args.data(), args.size());
}

void load(const CudaPlan& self, cuda::Device& device) {
  const cuda::Scope scope(device);
  self.plan->functions(device);
}

}  // namespace

void bind_cuda_plans(nb::module_& m) {
  using namespace nb::literals;
  nb::class_<CudaPlan>(m, "CudaPlan")
      .def("__init__", init_plan, "name"_a, "rank"_a, "batch_axes"_a, "first_thread"_a, "sites"_a,
           "ptx"_a, "arguments"_a, "words"_a, "scratch"_a, "steps"_a, "handles"_a)
      .def("run", run_words, "words"_a, "stream"_a)
      .def("load", load, "device"_a, nb::call_guard<WithoutGil>())
      .def("needs", needs, "words"_a);
  nb::class_<cuda::Needs>(m, "CudaNeeds")
      .def_ro("status", &cuda::Needs::status)
      .def_ro("workspace", &cuda::Needs::workspace)
      .def_ro("handles", &cuda::Needs::handles)
      .def_ro("enqueues", &cuda::Needs::enqueues);
  m.def("cuda_needs", nb::overload_cast<const Graph&>(cuda::needs_of), "graph"_a);
  m.def(
      "register_plan",
      [](const std::string& key, const CudaPlan& plan) { register_plan(key, plan.plan); }, "key"_a,
      "plan"_a);
}

}  // namespace treadle
