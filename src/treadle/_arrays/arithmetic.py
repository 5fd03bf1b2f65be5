"""Operators on whole arrays. Each is `map` of the same operator in the kernel language."""

from collections.abc import Callable
from typing import Any

from treadle._types import type_of
from treadle._types.jax_values import StandIn


def mapped(function: Callable[..., Any], *operands: object, out: Any = None) -> Any:
    if not all(isinstance(each, StandIn) or type_of(each) for each in operands):
        return NotImplemented
    # An operator can be handed nothing, and `map` launches kernels on arrays.
    from treadle._algorithms.mapping import map

    return map(function, *operands, out=out)


def _operators(function: Callable[[Any, Any], Any]) -> tuple[Callable[[Any, Any], Any], ...]:
    """The forward, reflected and in-place forms."""
    return (
        lambda self, other: mapped(function, self, other),
        lambda self, other: mapped(function, other, self),
        lambda self, other: mapped(function, self, other, out=self),
    )


class Operators:
    __add__, __radd__, __iadd__ = _operators(lambda a, b: a + b)
    __sub__, __rsub__, __isub__ = _operators(lambda a, b: a - b)
    __mul__, __rmul__, __imul__ = _operators(lambda a, b: a * b)
    __truediv__, __rtruediv__, __itruediv__ = _operators(lambda a, b: a / b)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(lambda a, b: a // b)
    __mod__, __rmod__, __imod__ = _operators(lambda a, b: a % b)
    __pow__, __rpow__, __ipow__ = _operators(lambda a, b: a**b)
    __matmul__, __rmatmul__ = _operators(lambda a, b: a @ b)[:2]

    def __neg__(self) -> Any:
        return mapped(lambda a: -a, self)

    def __pos__(self) -> Any:
        return mapped(lambda a: +a, self)
