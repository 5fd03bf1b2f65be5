"""Structs: named fields of any of the language's types, laid out in memory as C would."""

import inspect
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

from treadle._types.annotations import ArrayType, canonical_type, is_generic
from treadle._types.composites import Composite
from treadle._types.patterns import StructBase

T = TypeVar("T")

WORD = 8


class Field(NamedTuple):
    type: Any
    offset: int


def size_of(type: Any) -> int:
    """In memory an array is its descriptor: a word for its address, each extent and each stride."""
    return WORD * (1 + 2 * (type.ndim or 0)) if isinstance(type, ArrayType) else int(type._size_)


def _alignment_of(type: Any) -> int:
    if isinstance(type, ArrayType):
        return WORD
    return type._alignment_ if issubclass(type, Struct) else int(type._wp_scalar_type_._size_)


class Struct(StructBase):
    _fields_: ClassVar[Mapping[str, Field]]
    _size_: ClassVar[int]
    _alignment_: ClassVar[int]
    _shape_: ClassVar[tuple[int, ...]] = ()

    def __init__(self) -> None:
        for name, field in self._fields_.items():
            setattr(self, name, None if isinstance(field.type, ArrayType) else field.type())


def is_struct_type(candidate: object) -> bool:
    return isinstance(candidate, type) and issubclass(candidate, Struct)


def leaves(type: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The dotted name and type of each scalar, composite and array in a value of any type."""
    if isinstance(type, ArrayType) or issubclass(type, Composite) or not issubclass(type, Struct):
        yield name, type
    else:
        for member, field in type._fields_.items():
            yield from leaves(field.type, f"{name}.{member}")


def struct(c: type[T]) -> type[T]:
    """Make a class with annotated fields into a type for kernels."""
    caller = sys._getframe(1)
    annotations = inspect.get_annotations(
        c, globals=caller.f_globals, locals=ChainMap(caller.f_locals), eval_str=True
    )
    fields, size, alignment = {}, 0, 1
    for name, annotation in annotations.items():
        member = canonical_type(annotation)
        if isinstance(member, ArrayType) and member.ndim is None:
            member = ArrayType(member.dtype, 1)
        if member is None or is_generic(member):
            raise TypeError(f"the field `{c.__name__}.{name}` cannot have the type {annotation!r}")
        size += -size % _alignment_of(member)
        fields[name] = Field(member, size)
        size, alignment = size + size_of(member), max(alignment, _alignment_of(member))
    namespace = {
        "_fields_": fields,
        "_size_": max(size + -size % alignment, 1),
        "_alignment_": alignment,
        "__module__": c.__module__,
        "__qualname__": c.__qualname__,
        "__doc__": c.__doc__,
    }
    return type(c.__name__, (Struct, c), namespace)
