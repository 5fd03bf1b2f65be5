// An array among a launch's arguments: its address, its extents and its strides, a word each.
#pragma once

#include <algorithm>
#include <cstdint>

namespace treadle {

struct Addresses {
  uint64_t begin = 0, end = 0;
};

// From the array's lowest byte to its highest. Empty if it has no elements, or is absent.
inline Addresses bytes_of(const uint64_t* descriptor, int ndim, int element_size) {
  const uint64_t address = descriptor[0], *extents = descriptor + 1, *strides = extents + ndim;
  if (address == 0 || std::find(extents, strides, 0) != strides) return {};
  Addresses bytes{address, address + element_size};
  for (int axis = 0; axis < ndim; ++axis) {
    const uint64_t reach = (extents[axis] - 1) * strides[axis];
    (static_cast<int64_t>(reach) < 0 ? bytes.begin : bytes.end) += reach;
  }
  return bytes;
}

}  // namespace treadle
