"""Makes the class of a vector or matrix a ctypes array, as Warp programs expect.

So a value is a buffer and has an address, and its class has `from_buffer` and `* count`.
"""

import ctypes
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from treadle import _native
from treadle._types.scalars import ScalarType

if TYPE_CHECKING:  # The stubs of ctypes would give each value their own idea of its items.

    class _CArray:
        def __buffer__(self, flags: int) -> memoryview: ...

    _CArrayType = type
else:
    _CArray, _CArrayType = ctypes.Array, type(ctypes.Array)


class ShapedArrayType(_CArrayType):
    """ctypes takes the layout from `_type_` and `_length_`, and wants a matrix as rows. Afterwards
    those names mean what they do in Warp: the components' type, and their number."""

    def __new__(
        cls,
        name: str,
        bases: tuple[type, ...],
        namespace: dict[str, Any],
        shape: tuple[int, ...] = (),
        dtype: ScalarType | None = None,
    ) -> Any:
        parent: Any = next((base for base in bases if hasattr(base, "_shape_")), None)
        extents, scalar = (parent._shape_, parent.dtype) if parent and not dtype else (shape, dtype)
        item = scalar._type_ if scalar else ctypes.c_byte
        layout = {
            "_type_": item * extents[1] if len(extents) == 2 else item,
            "_length_": extents[0] if extents else 0,
        }
        if dtype is None:
            return super().__new__(cls, name, bases, namespace | layout)
        if dtype._is_half_:
            bases = (_native.UntypedBuffer, *bases)
        return super().__new__(cls, name, bases, namespace | layout, shape=shape, dtype=dtype)

    def __init__(cls: Any, *args: Any, **keywords: Any) -> None:
        _CArrayType.__init__(cls, *args)
        if hasattr(cls, "_shape_"):
            cls._type_, cls._length_ = cls.dtype._type_, math.prod(cls._shape_)
        else:
            del cls._type_, cls._length_


class _View:
    """A value's memory as a NumPy array. The value cannot keep it: the collector does not look into
    NumPy's arrays, so it would never free the two."""

    def __get__(self, value: Any, owner: type) -> Any:
        return self if value is None else np.ndarray(value._shape_, value._numpy_, value)


class ShapedArray(_CArray, metaclass=ShapedArrayType):
    _data: np.ndarray[Any, Any] = _View()  # type: ignore[assignment]
