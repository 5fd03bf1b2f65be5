#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "core/cores.h"
#include "core/pool.h"
#include "core/profile.h"
#include "core/stack.h"
#include "core/sums.h"
#include "python/bindings.h"
#include "python/shutdown.h"

namespace treadle {
namespace {

nb::object call_on_large_stack(nb::handle function) {
  PyObject* result = nullptr;
  const auto call = [&] {
    result = unless_shut_down([&] { return PyObject_CallNoArgs(function.ptr()); });
  };
  if (!run_on_large_stack(call)) throw std::bad_alloc();
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

// The address of an array's first element, its lowest byte, and one past its highest.
std::tuple<uintptr_t, uintptr_t, uintptr_t> addresses_of(nb::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES) != 0) throw nb::python_error();
  const auto first = reinterpret_cast<uintptr_t>(view.buf);
  uintptr_t low = first, high = first + (view.len ? view.itemsize : 0);
  for (int axis = 0; view.len && axis < view.ndim; ++axis) {
    const Py_ssize_t reach = (view.shape[axis] - 1) * view.strides[axis];
    (reach < 0 ? low : high) += reach;
  }
  PyBuffer_Release(&view);
  return {first, low, high};
}

}  // namespace
}  // namespace treadle

NB_MODULE(_native, m) {
  using namespace treadle;
  using namespace nb::literals;

  // Registered plans, and whatever a daemon thread holds, outlive the interpreter by design.
  nb::set_leak_warnings(false);

  m.attr("MAX_THREADS") = kMaxThreads;
  m.def("available_cores", available_cores, "root"_a = "");
  m.def("set_num_threads", set_num_threads, "count"_a);

  m.def("scratch_bytes", [] {
    const ScratchBytes bytes = scratch_bytes();
    return std::pair(bytes.held, bytes.peak);
  });
  m.def("release_scratch", release_scratch);
  m.def("set_scratch_limit", set_scratch_limit, "bytes"_a);

  // Python's own table is the one record of the open profiles, so an interrupt cannot skew a count.
  m.def("count_profiles", [](nb::dict open) { open_profiles = static_cast<int>(open.size()); });
  m.def("launch_totals", launch_totals);

  m.def("addresses_of", addresses_of, "array"_a);
  m.def("is_stack_short", is_stack_short);
  m.def("call_on_large_stack", call_on_large_stack, "function"_a);

  bind_plans(m);
  bind_races(m);
  bind_graphs(m);
  bind_cuda(m);
  bind_cuda_plans(m);
  bind_bytes(m);
  bind_untyped_buffer(m);
  bind_loans(m);
  bind_launcher(m);
  bind_xla(m);
  bind_legacy(m);
  catch_remaining_shutdowns();
}
