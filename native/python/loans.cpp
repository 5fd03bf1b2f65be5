#include "python/loans.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "python/bindings.h"

namespace treadle {
namespace {

std::vector<AddressRange> lent;
nb::handle wait_for_borrowers;  // Never released.

}  // namespace

bool has_loans() { return !lent.empty(); }

void settle_loans(const std::vector<AddressRange>& written) {
  for (const auto& [low, high] : lent) {
    for (const auto& [start, end] : written) {
      if (start >= high || low >= end) continue;
      call_python(nb::borrow(wait_for_borrowers), written);
      return;
    }
  }
}

void bind_loans(nb::module_& m) {
  m.def("set_loans", [](std::vector<AddressRange> ranges, nb::callable wait) {
    lent = std::move(ranges);
    if (!wait_for_borrowers.is_valid()) wait_for_borrowers = wait.release();
  });
  m.def("settle_loans", settle_loans);
}

}  // namespace treadle
