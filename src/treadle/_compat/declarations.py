"""A kernel's parameters, as Warp programs read them from `kernel.adj.args`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from treadle._arrays import array
from treadle._pipeline import Parameter
from treadle._types import ArrayType


class Argument(NamedTuple):
    label: str
    type: Any


class Declaration(NamedTuple):
    args: list[Argument]


def declaration_of(parameters: Iterable[Parameter]) -> Declaration:
    return Declaration([Argument(name, _spelled(type)) for name, type in parameters])


def _spelled(type: Any) -> Any:
    """Programs pick out the array parameters with `isinstance(argument.type, array)`."""
    if isinstance(type, ArrayType):
        return array(dtype=type.dtype, ndim=type.ndim or Any)
    return type
