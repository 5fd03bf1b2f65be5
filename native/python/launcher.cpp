// The fast path of `launch`: from Python objects to a running plan, without running any Python.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory_resource>
#include <numeric>
#include <unordered_map>

#include "python/cuda.h"
#include "python/loans.h"
#include "python/parameters.h"

namespace treadle {
namespace {

constexpr int kMaxLaunchAxes = 4;
constexpr int kHost = -1;  // In place of a GPU's ordinal.

// As in treadle._pipeline.
constexpr char kStrided = 1, kConforms = 2, kSelfOverlapping = 4;

bool is_sequence(nb::handle object) {
  return PyTuple_CheckExact(object.ptr()) || PyList_CheckExact(object.ptr());
}

// Returns the rank, or 0 unless `dim` is plainly valid.
int pack_extents(nb::handle dim, uint64_t* out) {
  PyObject* single = dim.ptr();
  PyObject** items = is_sequence(dim) ? PySequence_Fast_ITEMS(single) : &single;
  const Py_ssize_t rank = is_sequence(dim) ? PySequence_Fast_GET_SIZE(single) : 1;
  if (rank > kMaxLaunchAxes) return 0;
  for (Py_ssize_t axis = 0; axis < rank; ++axis) {
    if (!PyLong_CheckExact(items[axis])) return 0;
    int overflow = 0;
    out[axis] = PyLong_AsLongLongAndOverflow(items[axis], &overflow);  // -1 on overflow.
    if (out[axis] > INT32_MAX) return 0;
  }
  return static_cast<int>(rank);
}

// Launches one program under one set of settings. For anything unusual it asks `fallback`,
// whose methods either raise or give the same thing in a form that the fast path takes.
class Launcher {
 public:
  Launcher(std::vector<Parameter> parameters, std::vector<std::pair<int, int>> watched_pairs,
           uint64_t short_row_limit, double large_launch, nb::object fallback)
      : parameters_(std::move(parameters)),
        watched_pairs_(std::move(watched_pairs)),
        short_row_limit_(short_row_limit),
        large_launch_(large_launch),
        fallback_(std::move(fallback)) {
    for (const Parameter& parameter : parameters_) {
      offsets_.push_back(word_count_);
      word_count_ += std::visit([](const auto& kind) { return kind.words(); }, parameter);
    }
    for (const auto& [first, second] : watched_pairs_) {
      if (!array_at(first) || !array_at(second)) throw nb::value_error("only arrays can overlap");
    }
  }

  void launch(nb::handle dim, nb::handle inputs, nb::handle outputs) {
    Prepared call;
    prepare(call, dim, inputs, outputs, kHost, /*skips_empty=*/true);
    if (!call.plan.is_valid()) return;
    if (has_loans()) settle_writes(call);
    run_from_python(nb::cast<const Plan&>(call.plan), call.args.data(), call.args.size());
  }

  // The plan and its words, for a graph.
  nb::tuple prepared(nb::handle dim, nb::handle arguments, int ordinal) {
    Prepared call;
    prepare(call, dim, arguments, nb::tuple(), ordinal);
    return nb::make_tuple(call.plan, nb::bytes(call.args.data(), 8 * call.args.size()));
  }

  // A kernel holds its launcher, and the fallback may lead back to the kernel.
  template <class Self>
  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<Self>(self)->fallback_.ptr());
    return 0;
  }

 protected:
  // A byte each for the rank, short rows, a lone thread, a large launch, every parameter's layout
  // and every watched pair.
  using Variant = std::string;
  static constexpr size_t kFirstLayout = 4;

  struct Prepared {
    std::byte room[1024];  // So that most launches allocate nothing.
    std::pmr::monotonic_buffer_resource memory{room, sizeof room};
    nb::handle plan;
    std::pmr::vector<uint64_t> args{&memory};
    // These references keep the arrays alive, whatever other threads do to the caller's lists.
    std::pmr::vector<nb::object> arguments{&memory};
  };

  // With `skips_empty`, a launch of no threads has its arguments checked, but gets no plan.
  void prepare(Prepared& call, nb::handle dim, nb::handle inputs, nb::handle outputs, int ordinal,
               bool skips_empty = false) {
    auto& args = call.args;
    args.resize(kMaxLaunchAxes + word_count_);
    int rank = pack_extents(dim, args.data());
    if (rank == 0) rank = pack_extents(fallback_.attr("extents")(dim), args.data());
    if (rank == 0) throw std::logic_error("the fallback gave unusable extents");

    gather(inputs, outputs, call.arguments);
    for (size_t index = 0; index < call.arguments.size(); ++index) {
      pack(index, call.arguments[index], ordinal, args.data() + rank + offsets_[index]);
    }
    args.resize(rank + word_count_);
    if (skips_empty && std::count(args.begin(), args.begin() + rank, 0) > 0) return;
    call.plan = plan_for(variant_of(rank, args.data(), ordinal != kHost));
  }

  void settle_writes(const Prepared& call) const {
    const uint64_t* words = call.args.data() + call.args.size() - word_count_;
    std::vector<AddressRange> written;
    for (size_t index = 0; index < parameters_.size(); ++index) {
      const ArrayParameter* parameter = array_at(index);
      if (!parameter || !parameter->written) continue;
      const auto [first, last, empty] = parameter->view(words + offsets_[index]).bounds();
      if (!empty) written.emplace_back(first, last + 1);
    }
    settle_loans(written);
  }

 private:
  const ArrayParameter* array_at(size_t index) const {
    return std::get_if<ArrayParameter>(&parameters_.at(index));
  }

  void gather(nb::handle inputs, nb::handle outputs,
              std::pmr::vector<nb::object>& arguments) const {
    arguments.reserve(parameters_.size());
    const auto append = [&](nb::handle list) {
      if (!is_sequence(list)) return false;
      for (Py_ssize_t index = 0; index < PySequence_Fast_GET_SIZE(list.ptr()); ++index) {
        arguments.push_back(nb::borrow(PySequence_Fast_GET_ITEM(list.ptr(), index)));
      }
      return true;
    };
    if (append(inputs) && append(outputs) && arguments.size() == parameters_.size()) return;
    arguments.clear();
    append(call_python(fallback_.attr("arguments"), inputs, outputs));
    if (arguments.size() != parameters_.size()) throw std::logic_error("the fallback miscounted");
  }

  void pack(size_t index, nb::object& argument, int ordinal, uint64_t* out) const {
    const auto try_to_pack = [&](const auto& kind) {
      if constexpr (std::is_same_v<decltype(kind), const ArrayParameter&>) {
        if (ordinal != kHost) return kind.pack_on_gpu(argument, ordinal, out);
      }
      return kind.pack(argument, out);
    };
    if (std::visit(try_to_pack, parameters_[index])) return;
    const nb::object convert = fallback_.attr("convert");
    argument = ordinal == kHost ? call_python(convert, index, argument)
                                : call_python(convert, index, argument, ordinal);
    if (!std::visit(try_to_pack, parameters_[index])) {
      throw std::logic_error("the fallback gave an unusable argument");
    }
  }

  Variant variant_of(int rank, const uint64_t* args, bool on_gpu) const {
    const auto view = [&](size_t index) {
      return array_at(index)->view(args + rank + offsets_[index]);
    };
    const bool short_rows = rank > 1 && args[rank - 1] < short_row_limit_;
    const double threads = std::accumulate(args, args + rank, 1.0, std::multiplies<double>());
    Variant variant{static_cast<char>(rank), short_rows && !on_gpu, threads == 1,
                    threads >= large_launch_};
    for (size_t index = 0; index < parameters_.size(); ++index) {
      char layout = 0;
      if (const ArrayParameter* parameter = array_at(index)) {
        const StridedArray array = view(index);
        if (array.has_strided_rows()) layout |= kStrided;
        if (short_rows && array.conforms_to(args, rank)) layout |= kConforms;
        if (parameter->written && array.may_overlap_itself()) layout |= kSelfOverlapping;
      }
      variant += layout;
    }
    for (const auto& [first, second] : watched_pairs_) {
      variant += view(first).may_overlap(view(second));
    }
    return variant;
  }

  nb::handle plan_for(const Variant& variant) {
    auto found = plans_.find(variant);
    if (found == plans_.end()) found = plans_.emplace(variant, compile(variant)).first;
    return found->second;
  }

  nb::object compile(const Variant& variant) const {
    nb::list layouts, overlaps;
    size_t at = kFirstLayout;
    while (at < kFirstLayout + parameters_.size()) layouts.append(int{variant[at++]});
    for (const auto& pair : watched_pairs_) {
      if (variant[at++]) overlaps.append(pair);
    }
    return call_python(fallback_.attr("plan"), int{variant[0]}, variant[1] != 0, variant[2] != 0,
                       variant[3] != 0, nb::tuple(layouts), nb::tuple(overlaps));
  }

  const std::vector<Parameter> parameters_;
  const std::vector<std::pair<int, int>> watched_pairs_;
  const uint64_t short_row_limit_;
  const double large_launch_;
  const nb::object fallback_;
  std::vector<int> offsets_;  // Of each parameter's words, from the end of the extents.
  int word_count_ = 0;
  // Never shrinks, so a plan outlives any launch that is running without the GIL.
  std::unordered_map<Variant, nb::object> plans_;
};

class CudaLauncher : public Launcher {
 public:
  CudaLauncher(std::vector<Parameter> parameters, std::vector<std::pair<int, int>> watched_pairs,
               nb::object fallback)
      : Launcher(std::move(parameters), std::move(watched_pairs), 0, 0, std::move(fallback)) {}

  void launch(nb::handle dim, nb::handle inputs, nb::handle outputs, cuda::Stream& stream) {
    Prepared call;
    prepare(call, dim, inputs, outputs, stream.device.ordinal);
    if (has_loans()) settle_writes(call);
    const cuda::Plan& plan = *nb::cast<const CudaPlan&>(call.plan).plan;
    const WithoutGil released;
    cuda::launch(plan, call.args.data(), call.args.size(), stream);
  }
};

void init_array(ArrayParameter* self, nb::object type, int axes, bool written,
                nb::object numpy_dtype, std::vector<int> element_shape) {
  if (axes < 0 || axes > StridedArray::kMaxAxes) throw nb::value_error("`axes` is out of range");
  const int component_bytes = nb::cast<int>(numpy_dtype.attr("itemsize"));
  int64_t element_bytes = component_bytes;
  for (int extent : element_shape) element_bytes *= extent;
  new (self) ArrayParameter{std::move(type), axes, written, std::move(numpy_dtype),
                            component_bytes, std::move(element_shape), element_bytes};
}

void init_value(ValueParameter* self, nb::object type, nb::object scalar_type,
                nb::object numpy_type, std::string_view storage, int components) {
  if (components < 1) throw nb::value_error("`components` must be positive");
  const bool boolean = storage == "bool";
  new (self) ValueParameter{std::move(type), std::move(scalar_type), std::move(numpy_type),
                            boolean ? Scalar::u8 : scalar_named(storage), boolean, components};
}

}  // namespace

void bind_launcher(nb::module_& m) {
  using namespace nb::literals;
  nb::class_<ArrayParameter>(m, "ArrayParameter")
      .def("__init__", init_array, "type"_a, "axes"_a, "written"_a, "numpy_dtype"_a,
           "element_shape"_a);
  nb::class_<ValueParameter>(m, "ValueParameter")
      .def("__init__", init_value, "type"_a, "scalar_type"_a, "numpy_type"_a, "storage"_a,
           "components"_a);

  static const PyType_Slot slots[] = {
      {Py_tp_traverse, reinterpret_cast<void*>(Launcher::traverse<Launcher>)}, {0, nullptr}};
  nb::class_<Launcher>(m, "Launcher", nb::type_slots(slots))
      .def(nb::init<std::vector<Parameter>, std::vector<std::pair<int, int>>, uint64_t, double,
                    nb::object>(),
           "parameters"_a, "watched_pairs"_a, "short_row_limit"_a, "large_launch"_a, "fallback"_a)
      .def("launch", &Launcher::launch, "dim"_a.none(), "inputs"_a.none(), "outputs"_a.none())
      .def("prepare", [](Launcher& self, nb::handle dim, nb::handle arguments) {
        return self.prepared(dim, arguments, kHost);
      });

  static const PyType_Slot cuda_slots[] = {
      {Py_tp_traverse, reinterpret_cast<void*>(Launcher::traverse<CudaLauncher>)}, {0, nullptr}};
  nb::class_<CudaLauncher>(m, "CudaLauncher", nb::type_slots(cuda_slots))
      .def(nb::init<std::vector<Parameter>, std::vector<std::pair<int, int>>, nb::object>(),
           "parameters"_a, "watched_pairs"_a, "fallback"_a)
      .def("launch", &CudaLauncher::launch, "dim"_a.none(), "inputs"_a.none(), "outputs"_a.none(),
           "stream"_a)
      .def("prepare", [](CudaLauncher& self, nb::handle dim, nb::handle arguments) {
        return self.prepared(dim, arguments, 0);
      });
}

}  // namespace treadle
