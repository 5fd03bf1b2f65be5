"""What a function gets in place of a number, vector or matrix that JAX is tracing."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from treadle._devices.capturing import Deferred
from treadle._jax.callables.steps import Formula
from treadle._types import FLOAT_TYPES

_ARITHMETIC = ("add", "sub", "mul", "truediv")
_NEEDING_THE_VALUE = """
    abs and bool complex divmod eq float floordiv format ge getitem gt hash index int invert iter le
    len lshift lt matmul mod ne or pos pow rand rdivmod repr rfloordiv rlshift rmatmul rmod ror
    round rpow rrshift rshift rxor str trunc xor
""".split()


class TracedValue(Deferred):
    """It can go to a launch, and a float also into `+ - * /`. Anything else needs the host."""

    def __init__(
        self, name: str, type: Any, formula: Formula, refuse: Callable[[str], NoReturn]
    ) -> None:
        self._name, self._type, self._formula, self._refuse = name, type, formula, refuse

    def _needs_value(self, *_: object) -> NoReturn:
        self._refuse(f"Python needs the value of the traced `{self._name}`")

    def __getattr__(self, name: str) -> NoReturn:
        self._needs_value()

    def _combined(self, operation: Callable[[Any, Any], Any], other: object) -> Any:
        first = self._formula
        if self._type in FLOAT_TYPES and isinstance(other, TracedValue):
            if other._type is self._type:
                second = other._formula
                return self._with(lambda operands: operation(first(operands), second(operands)))
        elif self._type in FLOAT_TYPES and type(other) in (int, float):
            number = float(other)  # type: ignore[arg-type]
            return self._with(lambda operands: operation(first(operands), number))
        self._needs_value()

    def _with(self, formula: Formula) -> "TracedValue":
        return TracedValue(self._name, self._type, formula, self._refuse)

    def __neg__(self) -> Any:
        return self._combined(operator.mul, -1.0)


def _define(name: str, operation: Callable[[Any, Any], Any]) -> None:
    setattr(TracedValue, f"__{name}__", lambda self, other: self._combined(operation, other))
    setattr(
        TracedValue,
        f"__r{name}__",
        lambda self, other: self._combined(lambda a, b: operation(b, a), other),
    )


for _name in _ARITHMETIC:
    _define(_name, getattr(operator, _name))
for _name in _NEEDING_THE_VALUE:
    setattr(TracedValue, f"__{_name}__", TracedValue._needs_value)
