// Turning the usual kinds of argument into words. Each `pack` writes `words()` of them and returns
// true, or returns false and leaves the conversion, or the complaint, to Python.
#pragma once

#include <variant>
#include <vector>

#include "core/strided.h"
#include "python/bindings.h"

namespace treadle {

struct ArrayParameter {
  nb::object type;  // An ArrayType.
  int axes;
  bool written;
  nb::object numpy_dtype;  // Of a component.
  int component_bytes;
  std::vector<int> element_shape;
  int64_t element_bytes;

  int words() const { return 1 + 2 * axes; }
  bool pack(nb::handle argument, uint64_t* out) const;
  bool pack_on_gpu(nb::handle argument, int ordinal, uint64_t* out) const;
  StridedArray view(const uint64_t* packed) const { return {packed, axes, element_bytes}; }

 private:
  bool pack_descriptor(nb::handle array, nb::handle bytes, uint64_t* out) const;
  bool pack_numpy(nb::handle argument, uint64_t* out) const;
  bool pack_view(const Py_buffer& view, uint64_t* out) const;
};

// A scalar, vector or matrix, passed by value: a word for each component.
struct ValueParameter {
  nb::object type;
  nb::object scalar_type, numpy_type;  // Of a component.
  Scalar storage;
  bool boolean;
  int components;

  int words() const { return components; }
  bool pack(nb::handle argument, uint64_t* out) const;

 private:
  bool pack_component(nb::handle number, uint64_t* out) const;
  bool pack_number(nb::handle number, uint64_t* out) const;
  bool pack_buffer(nb::handle buffer, int count, uint64_t* out) const;
};

using Parameter = std::variant<ArrayParameter, ValueParameter>;

}  // namespace treadle
