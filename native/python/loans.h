// Memory that another library's programs may be about to read, as treadle._devices.loans has it.
// All of this needs the GIL.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace treadle {

using AddressRange = std::pair<uint64_t, uint64_t>;  // A start, and one past the end.

bool has_loans();

// Waits for the borrowers if any of `written` is on loan.
void settle_loans(const std::vector<AddressRange>& written);

}  // namespace treadle
