"""What the conversions for both libraries check."""

import sys
from typing import Any

from treadle._types import SCALAR_TYPES, canonical_type, type_name


def numpy_name(warp_dtype: Any) -> str:
    scalar = canonical_type(warp_dtype)
    if scalar not in SCALAR_TYPES:
        raise TypeError(
            f"`warp_dtype` must be a scalar type such as float32, not {type_name(warp_dtype)}"
        )
    return str(scalar._numpy_.name)


def check_class(parameter: str, value: object, library: str, name: str) -> None:
    """If the library is not loaded, nothing is an instance of its class."""
    if not isinstance(value, getattr(sys.modules.get(library), name, ())):
        raise TypeError(f"`{parameter}` must be a {library}.{name}, not {type(value).__name__}")
