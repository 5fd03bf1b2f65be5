#include <nanobind/nanobind.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include "core/float_mode.h"
#include "core/xla_call.h"
#include "cuda/xla.h"
#include "python/cuda.h"

namespace treadle {
namespace {

nb::handle python_loader;  // Never released: XLA's threads can outlive the interpreter.

std::string load_in_python(std::string_view package, std::string_view call) {
  if (!nb::is_alive()) return "an exported kernel cannot be loaded while Python exits";
  const nb::gil_scoped_acquire gil;
  const DefaultFloatMode mode;  // Or the compiler would fold subnormal constants to zero.
  try {
    const nb::object outcome =
        call_python(nb::borrow(python_loader), nb::bytes(package.data(), package.size()),
                    nb::bytes(call.data(), call.size()));
    if (nb::isinstance<nb::str>(outcome)) return nb::cast<std::string>(outcome);
    register_plan(call, shared_plan(outcome));
    return {};
  } catch (const nb::python_error& error) {
    return std::string("an exported kernel could not be loaded: ") + error.what();
  }
}

}  // namespace

void bind_xla(nb::module_& m) {
  m.def(
      "xla_handler", [] { return nb::capsule(reinterpret_cast<void*>(&xla_handler)); },
      "The handler that runs plans inside XLA, for `jax.ffi.register_ffi_target`.");
  m.def("cuda_xla_handler", [](bool traceable) {
    const auto handler = traceable ? cuda::traceable_xla_handler : cuda::xla_handler;
    return nb::capsule(reinterpret_cast<void*>(handler));
  });
  m.def("cuda_xla_initializer",
        [] { return nb::capsule(reinterpret_cast<void*>(&cuda::xla_initializer)); });
  m.def("register_call", [](const nb::bytes& call, nb::object plan) {
    register_plan({call.c_str(), call.size()}, shared_plan(plan));
  });
  m.def("set_package_loader", [](nb::callable loader) {
    python_loader = loader.release();
    set_package_loader(load_in_python);
  });
}

}  // namespace treadle
