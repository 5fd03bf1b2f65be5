"""The ctypes types that have the layout of ours."""

import ctypes
import functools
from typing import Any

import numpy as np

from treadle._types.annotations import ArrayType
from treadle._types.structs import is_struct_type


def _structure(name: str, fields: list[tuple[str, Any]]) -> type:
    return type(name, (ctypes.Structure,), {"_fields_": fields})


@functools.cache
def ctype_of(declared: Any) -> Any:
    """float16 is its bits, and a vector or matrix is a flat array of components."""
    if isinstance(declared, ArrayType):
        axes = ctypes.c_int64 * (declared.ndim or 0)
        return _structure("array", [("data", ctypes.c_uint64), ("shape", axes), ("strides", axes)])
    if is_struct_type(declared):
        fields = [(name, ctype_of(field.type)) for name, field in declared._fields_.items()]
        return _structure(declared.__name__, fields or [("_padding", ctypes.c_byte)])
    scalar = declared._wp_scalar_type_._type_
    if not declared._shape_:
        return scalar

    class Components(scalar * declared._length_):  # type: ignore[misc]
        def __eq__(self, other: object) -> bool:
            """It compares as the value that it stores."""
            numbers = np.frombuffer(self, declared._numpy_)
            return bool(declared._from_components_(numbers) == other)

    return Components
