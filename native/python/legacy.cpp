#include <nanobind/nanobind.h>

#include "core/legacy_call.h"
#include "cuda/xla.h"
#include "python/bindings.h"

namespace treadle {

void bind_legacy(nb::module_& m) {
  m.attr("LEGACY_REPORT_BYTES") = kLegacyReportBytes;
  // jaxlib 0.4.25 crashes on a capsule of any other name.
  m.def(
      "legacy_call",
      [] { return nb::capsule(reinterpret_cast<void*>(&legacy_call), "xla._CUSTOM_CALL_TARGET"); },
      "The target that runs plans from XLA's original custom call.");
  m.def("cuda_legacy_call", [] {
    return nb::capsule(reinterpret_cast<void*>(&cuda::legacy_call), "xla._CUSTOM_CALL_TARGET");
  });
}

}  // namespace treadle
