"""The fields of a DLPack capsule. NumPy makes and takes capsules, but knows no GPU and no bfloat16,
so those fields are rewritten around it."""

import ctypes
from typing import Any

import numpy as np

from treadle._types import brain_float

DLPACK_CPU = 1
_UNSIGNED, _BFLOAT = 1, 4

# Where the `DLTensor` lies in what each kind of capsule points to, and its fields in that.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_DEVICE, _TYPE_CODE = 8, 20

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor_in(capsule: object) -> int:
    if (name := _name_of(capsule)) not in _TENSOR_OFFSETS:
        raise ValueError("a DLPack capsule can be used only once")
    return int(_pointer_in(capsule, name)) + _TENSOR_OFFSETS[name]


def says_if_writable(capsule: object) -> bool:
    return bool(_name_of(capsule) == b"dltensor_versioned")


def device_in(capsule: object) -> Any:
    """The capsule's own kind of device and its number, which can be assigned to."""
    return (ctypes.c_int32 * 2).from_address(_tensor_in(capsule) + _DEVICE)


def _type_code_in(capsule: object) -> ctypes.c_uint8:
    return ctypes.c_uint8.from_address(_tensor_in(capsule) + _TYPE_CODE)


def exported(cells: np.ndarray[Any, Any], **options: Any) -> Any:
    if not brain_float.is_bfloat16(cells.dtype):
        return cells.__dlpack__(**options)
    capsule = cells.view(np.uint16).__dlpack__(**options)
    _type_code_in(capsule).value = _BFLOAT
    return capsule


class Importer:
    """Takes a producer's array through NumPy. `make` gives the capsule, for NumPy's options."""

    def __init__(self, make: Any) -> None:
        self._make = make
        self._is_bfloat = self.says_if_writable = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._make(**options)
        self.says_if_writable, code = says_if_writable(capsule), _type_code_in(capsule)
        if code.value == _BFLOAT:
            self._is_bfloat, code.value = True, _UNSIGNED
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU, 0

    def take(self) -> np.ndarray[Any, Any]:
        cells = np.from_dlpack(self)
        return cells.view(brain_float.numpy_dtype()) if self._is_bfloat else cells
