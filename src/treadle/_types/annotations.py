"""Array types, and the way from annotations and values to types."""

from typing import Any, ClassVar, TypeVar, Union

import numpy as np

from treadle._types.composites import Composite, spell
from treadle._types.indexed import IndexedPattern, IndexedValue
from treadle._types.patterns import CompositePattern, StructBase, is_wildcard
from treadle._types.scalars import ScalarValue, bool_, canonical_scalar, float32, int32
from treadle._types.tiles import TileType


class ArrayType:
    """Arrays of `dtype` with `ndim` axes, or any number if None. Interned: compare with `is`."""

    __slots__ = ("dtype", "ndim")

    _interned: ClassVar[dict[tuple[Any, int | None], "ArrayType"]] = {}

    dtype: Any
    ndim: int | None

    def __new__(cls, dtype: Any, ndim: int | None) -> "ArrayType":
        if isinstance(dtype, type) and (known := cls._interned.get((dtype, ndim))):
            return known
        key = element_type(dtype), ndim
        if key not in cls._interned:
            fresh = super().__new__(cls)
            fresh.dtype, fresh.ndim = key
            cls._interned.setdefault(key, fresh)
        return cls._interned[key]

    def __or__(self, other: Any) -> Any:
        """Lets ordinary Python functions be annotated with `array[float] | None`."""
        return Union[self, other]  # noqa: UP007

    __ror__ = __or__

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayType, (self.dtype, self.ndim)

    def __repr__(self) -> str:
        dtype = type_name(self.dtype)
        if self.ndim in (1, None):
            return f"array(dtype={dtype}{'' if self.ndim else ', ndim=Any'})"
        if self.ndim in (2, 3, 4):
            return f"array{self.ndim}d(dtype={dtype})"
        return f"array(dtype={dtype}, ndim={self.ndim})"


def fixedarray(dtype: Any = Any, shape: Any = None) -> ArrayType:
    """Annotates an array that `zeros` or `empty` made in a kernel. It takes any other array too."""
    return ArrayType(dtype, None if shape is None else np.size(shape))


def canonical_type(annotation: object) -> Any:
    """The one type or pattern behind any spelling of it, or None if `annotation` is no type."""
    if isinstance(annotation, type) and issubclass(annotation, Composite):
        return getattr(annotation, "_canonical_", annotation)
    if isinstance(annotation, type) and issubclass(annotation, StructBase):
        return annotation
    if isinstance(annotation, ArrayType | CompositePattern | TileType) or is_wildcard(annotation):
        return annotation
    if isinstance(annotation, IndexedPattern | IndexedValue):
        return getattr(annotation, "_type_", annotation)
    if isinstance(annotation, type) and "_as_annotation_" in vars(annotation):
        return vars(annotation)["_as_annotation_"]
    array_type = getattr(annotation, "_array_type_", None)
    return array_type if isinstance(array_type, ArrayType) else canonical_scalar(annotation)


def element_type(dtype: object) -> Any:
    """The canonical form of an array's `dtype`. Raises TypeError if arrays cannot hold it."""
    element = canonical_type(dtype)
    if element is None or isinstance(element, ArrayType | TileType):
        raise TypeError(
            f"`dtype` must be a scalar, vector, matrix or struct type such as float32 or vec3, "
            f"not {element or dtype!r}"
        )
    return element


def is_generic(annotation: Any) -> bool:
    """Whether a canonical type stands for more than one type."""
    if isinstance(annotation, ArrayType):
        return annotation.ndim is None or is_generic(annotation.dtype)
    return not hasattr(annotation, "_size_")


def concrete_type(dtype: object) -> Any:
    """Like `element_type`, but refuses patterns, which have no layout."""
    element = element_type(dtype)
    if is_generic(element):
        raise TypeError(
            f"`dtype` must be a concrete type such as float32, not {type_name(element)}"
        )
    return element


def type_of(value: object) -> Any:
    """The type that a Python value has in a kernel, or None if it has none."""
    if isinstance(value, ScalarValue | Composite | StructBase | np.generic):
        return canonical_type(type(value))
    if isinstance(value, bool):
        return bool_
    if isinstance(value, int):
        return int32
    if isinstance(value, float):
        return float32
    if isinstance(value, IndexedValue):
        return value._type_
    array_type = None if isinstance(value, type) else getattr(value, "_array_type_", None)
    return array_type if isinstance(array_type, ArrayType) else None


def type_name(annotation: object) -> str:
    """How messages spell a type or pattern."""
    named = canonical_type(annotation) or annotation
    if isinstance(named, CompositePattern):
        return spell(named.family, named.shape, type_name(named.dtype))
    if isinstance(named, type) and vars(named).get("_is_replaced_"):
        return f"{named.__name__} (as it was before it was defined again with other fields)"
    return named.__name__ if isinstance(named, type | TypeVar) else repr(named)
