"""bfloat16, the upper half of a float32, which neither NumPy nor `struct` has."""

import functools
import math
import struct
from typing import Any

import numpy as np

_PRECISION, _LEAST_EXPONENT = 8, -133
_SINGLE = struct.Struct("<f")


@functools.cache
def numpy_dtype() -> np.dtype[Any]:
    # Importing this takes longer than all the rest of Treadle, so only its users wait for it.
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ == "bfloat16"


def kind_of(dtype: np.dtype[Any]) -> str:
    """As `dtype.kind`, which would put bfloat16 with records."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def rounded(numbers: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """`astype` would stop at float32 on the way, and round twice."""
    with np.errstate(all="ignore"):
        wide = numbers.astype(np.float64)
        step = np.maximum(np.frexp(wide)[1] - _PRECISION, _LEAST_EXPONENT)
        return np.asarray(np.ldexp(np.rint(np.ldexp(wide, -step)), step)).astype(numpy_dtype())


class Format:
    """As a `struct.Struct` for one number."""

    def pack(self, number: float) -> bytes:
        if math.isfinite(number):
            step = max(math.frexp(number)[1] - _PRECISION, _LEAST_EXPONENT)
            number = math.copysign(math.ldexp(round(math.ldexp(number, -step)), step), number)
        return _SINGLE.pack(number)[2:]

    def unpack(self, data: bytes) -> tuple[Any, ...]:
        return _SINGLE.unpack(b"\0\0" + data)
