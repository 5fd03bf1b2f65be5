"""The annotation of a parameter that is passed by reference."""

import dataclasses
from typing import Any

from treadle._types.annotations import canonical_type, type_name


@dataclasses.dataclass(frozen=True, repr=False)
class ref:
    """`x: ref[float]` lets a function assign to its caller's variable, element, field or component.

    A kernel's own parameters cannot be references.
    """

    dtype: Any

    def __class_getitem__(cls, dtype: Any) -> "ref":
        if (type := canonical_type(dtype)) is None:
            raise TypeError(f"`ref` takes a type of the kernel language, not {dtype!r}")
        return cls(type)

    def __repr__(self) -> str:
        return f"ref[{type_name(self.dtype)}]"
