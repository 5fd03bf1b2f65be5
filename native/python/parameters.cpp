#include "python/parameters.h"

#include <cstring>

#include "core/sums/floats.h"

namespace treadle {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values go in the low end of a word");

// An attribute's name, interned once.
class Attribute {
 public:
  explicit Attribute(const char* name) : name_(PyUnicode_InternFromString(name)) {}
  // Null if the object has no such attribute.
  nb::object of(nb::handle object) const {
    // nanobind's own look-up is noexcept, which would turn a shutdown into an abort.
#if PY_VERSION_HEX >= 0x030D0000
    const auto look_up = PyObject_GetOptionalAttr;
#else
    const auto look_up = _PyObject_LookupAttr;
#endif
    PyObject* found = nullptr;
    if (unless_shut_down([&] { return look_up(object.ptr(), name_.ptr(), &found); }) < 0) {
      PyErr_Clear();
    }
    return nb::steal(found);
  }

 private:
  nb::handle name_;
};

int bytes_of(Scalar scalar) {
  constexpr int kBytes[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  return kBytes[static_cast<int>(scalar)];
}

bool is_float(Scalar scalar) {
  return scalar >= Scalar::f16;
}

bool is_signed(Scalar scalar) {
  return scalar == Scalar::i8 || scalar == Scalar::i16 || scalar == Scalar::i32 ||
         scalar == Scalar::i64;
}

bool pack_float(double value, Scalar storage, uint64_t* out) {
  *out = 0;
  if (storage == Scalar::f64) {
    std::memcpy(out, &value, sizeof value);
  } else if (storage == Scalar::f32) {
    const auto narrow = static_cast<float>(value);
    std::memcpy(out, &narrow, sizeof narrow);
  } else if (storage == Scalar::bf16) {
    *out = sums::bit_cast<uint16_t>(sums::BrainFloat(value));
  } else if (PyFloat_Pack2(value, reinterpret_cast<char*>(out), /*le=*/1) != 0) {
    PyErr_Clear();
    return false;
  }
  return true;
}

bool pack_integer(int64_t value, Scalar storage, uint64_t* out) {
  const int spare_bits = 64 - 8 * bytes_of(storage);
  const uint64_t raised = static_cast<uint64_t>(value) << spare_bits;
  *out = raised >> spare_bits;
  if (is_signed(storage)) return static_cast<int64_t>(raised) >> spare_bits == value;
  return value >= 0 && *out == static_cast<uint64_t>(value);
}

}  // namespace

bool ArrayParameter::pack(nb::handle argument, uint64_t* out) const {
  static const Attribute array_type("_array_type_"), descriptor("_descriptor");
  if (argument.is_none()) {
    std::memset(out, 0, words() * sizeof(uint64_t));
    return true;
  }
  if (!array_type.of(argument).is(type)) return pack_numpy(argument, out);
  return pack_descriptor(argument, descriptor.of(argument), out);
}

bool ArrayParameter::pack_on_gpu(nb::handle argument, int ordinal, uint64_t* out) const {
  static const Attribute array_type("_array_type_"), descriptor("_cuda_descriptor"),
      device("_cuda_ordinal");
  if (argument.is_none()) return pack(argument, out);
  if (!array_type.of(argument).is(type)) return false;
  const nb::object found = device.of(argument);
  int its_ordinal;
  return found.is_valid() && nb::try_cast(found, its_ordinal, false) && its_ordinal == ordinal &&
         pack_descriptor(argument, descriptor.of(argument), out);
}

bool ArrayParameter::pack_descriptor(nb::handle array, nb::handle bytes, uint64_t* out) const {
  static const Attribute writable("_writable");
  const size_t size = words() * sizeof(uint64_t);
  if (written && writable.of(array).ptr() != Py_True) return false;
  if (!bytes.is_valid() || !PyBytes_CheckExact(bytes.ptr()) ||
      static_cast<size_t>(PyBytes_GET_SIZE(bytes.ptr())) != size) {
    return false;
  }
  std::memcpy(out, PyBytes_AS_STRING(bytes.ptr()), size);
  return true;
}

// A NumPy array's memory stays put while a reference to it is held, with or without the buffer.
bool ArrayParameter::pack_numpy(nb::handle argument, uint64_t* out) const {
  static const Attribute dtype("dtype");
  if (std::strcmp(Py_TYPE(argument.ptr())->tp_name, "numpy.ndarray") != 0) return false;
  if (!dtype.of(argument).is(numpy_dtype)) return false;
  Py_buffer view;
  if (PyObject_GetBuffer(argument.ptr(), &view, PyBUF_STRIDES) != 0) {
    PyErr_Clear();
    return false;
  }
  const bool packed = pack_view(view, out);
  PyBuffer_Release(&view);
  return packed;
}

bool ArrayParameter::pack_view(const Py_buffer& view, uint64_t* out) const {
  if (written && view.readonly) return false;
  if (view.ndim != axes + static_cast<int>(element_shape.size())) return false;
  Py_ssize_t dense = component_bytes;
  for (int axis = view.ndim - 1; axis >= axes; --axis) {
    if (view.shape[axis] != element_shape[axis - axes] || view.strides[axis] != dense) return false;
    dense *= view.shape[axis];
  }
  uint64_t offsets = out[0] = reinterpret_cast<uintptr_t>(view.buf);
  for (int axis = 0; axis < axes; ++axis) {
    if (view.shape[axis] > INT32_MAX) return false;
    out[1 + axis] = view.shape[axis];
    offsets |= out[1 + axes + axis] = view.strides[axis];
  }
  return offsets % component_bytes == 0;
}

bool ValueParameter::pack(nb::handle argument, uint64_t* out) const {
  if (type.is(scalar_type)) return pack_component(argument, out);
  if (argument.type().is(type)) return pack_buffer(argument, components, out);

  PyObject* list = argument.ptr();
  if (!PyTuple_CheckExact(list) && !PyList_CheckExact(list)) return false;
  if (PySequence_Fast_GET_SIZE(list) != components) return false;
  for (int index = 0; index < components; ++index) {
    if (!pack_component(PySequence_Fast_GET_ITEM(list, index), out + index)) return false;
  }
  return true;
}

bool ValueParameter::pack_component(nb::handle number, uint64_t* out) const {
  static const Attribute value("value");
  if (number.type().is(numpy_type)) return pack_buffer(number, 1, out);
  if (!number.type().is(scalar_type)) return pack_number(number, out);
  const nb::object plain = value.of(number);
  return plain.is_valid() && pack_number(plain, out);
}

bool ValueParameter::pack_number(nb::handle number, uint64_t* out) const {
  if (PyFloat_Check(number.ptr())) {
    return is_float(storage) && pack_float(PyFloat_AS_DOUBLE(number.ptr()), storage, out);
  }
  if (!PyLong_Check(number.ptr())) return false;
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow) {
    if (storage != Scalar::u64) return false;
    *out = PyLong_AsUnsignedLongLong(number.ptr());
    const bool fits = !PyErr_Occurred();
    PyErr_Clear();
    return fits;
  }
  if (!is_float(storage)) return pack_integer(boolean ? value != 0 : value, storage, out);
  constexpr int64_t kExactInDouble = int64_t{1} << 53;  // Beyond it, rounding would happen twice.
  return -kExactInDouble <= value && value <= kExactInDouble &&
         pack_float(static_cast<double>(value), storage, out);
}

bool ValueParameter::pack_buffer(nb::handle buffer, int count, uint64_t* out) const {
  Py_buffer view;
  if (!buffer.is_valid() || PyObject_GetBuffer(buffer.ptr(), &view, PyBUF_SIMPLE) != 0) {
    PyErr_Clear();
    return false;
  }
  const int size = bytes_of(storage);
  const bool fits = view.len == Py_ssize_t{count} * size;
  for (int index = 0; fits && index < count; ++index) {
    out[index] = 0;
    std::memcpy(out + index, static_cast<const char*>(view.buf) + index * size, size);
  }
  PyBuffer_Release(&view);
  return fits;
}

}  // namespace treadle
