// A base for ctypes arrays of 16-bit floats. ctypes calls those integers, so NumPy would read their
// bits as numbers. This gives the bytes and refuses to name a type, and NumPy asks `__array__`.

#include "python/bindings.h"

namespace treadle {
namespace {

getbufferproc buffer_of_ctypes;

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  if (flags & PyBUF_FORMAT) {
    view->obj = nullptr;
    PyErr_SetString(PyExc_BufferError, "use `numpy.asarray` or `bytes` to read 16-bit floats");
    return -1;
  }
  return buffer_of_ctypes(self, view, flags);
}

}  // namespace

void bind_untyped_buffer(nb::module_& m) {
  const nb::object array = nb::module_::import_("ctypes").attr("Array");
  buffer_of_ctypes = reinterpret_cast<PyTypeObject*>(array.ptr())->tp_as_buffer->bf_getbuffer;
  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {}};
  static PyType_Spec spec = {"treadle._native.UntypedBuffer", 0, 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE |
                                 Py_TPFLAGS_DISALLOW_INSTANTIATION,
                             slots};
  PyObject* type = PyType_FromSpec(&spec);
  if (!type) throw nb::python_error();
  m.attr("UntypedBuffer") = nb::steal(type);
}

}  // namespace treadle
