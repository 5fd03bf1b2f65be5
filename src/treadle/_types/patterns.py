"""Stand-ins for whole sets of types, which generic signatures use."""

from dataclasses import dataclass
from typing import Any, TypeVar

Scalar = TypeVar("Scalar")
"""Any scalar type."""

Float = TypeVar("Float")
"""float16, bfloat16, float32 or float64."""

Int = TypeVar("Int")
"""Any integer type."""


def is_wildcard(annotation: object) -> bool:
    return annotation is Any or isinstance(annotation, TypeVar)


@dataclass(frozen=True)
class CompositePattern:
    """The composites of one family. `dtype` may be a wildcard, and an extent of None is any."""

    family: type
    dtype: Any
    shape: tuple[int | None, ...]


class StructBase:
    """The base of all structs. It stands here so that annotations can know them."""
