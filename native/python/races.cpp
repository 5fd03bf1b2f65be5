#include "core/interruption.h"

#include "python/bindings.h"

namespace treadle {

void bind_races(nb::module_& m) {
  m.attr("NOTE_ACCESS") = reinterpret_cast<uintptr_t>(&guarded::note_access);
  m.attr("FORGET_ACCESSES") = reinterpret_cast<uintptr_t>(&guarded::forget_accesses);
}

}  // namespace treadle
