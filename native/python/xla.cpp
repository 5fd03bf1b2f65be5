#include <nanobind/nanobind.h>

#include "core/xla_handler.h"
#include "python/bindings.h"

namespace treadle {

void bind_xla(nb::module_& m) {
  m.def(
      "xla_handler", [] { return nb::capsule(reinterpret_cast<void*>(&xla_handler)); },
      "The handler that runs plans inside XLA, for `jax.ffi.register_ffi_target`.");
}

}  // namespace treadle
