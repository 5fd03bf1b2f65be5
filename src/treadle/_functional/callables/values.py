"""What a function gets in place of a number, vector or matrix that is known only as the call runs.

Its arithmetic is launched like any other work, so it rounds as a kernel does, whatever XLA would.
"""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, index, misc"

import functools
from typing import Any, NoReturn

from treadle._arrays import array
from treadle._devices import recording
from treadle._kernel import Kernel, kernel
from treadle._launch import launch
from treadle._runtime.deferred import Deferred
from treadle._types import FLOAT_TYPES, SCALAR_TYPES, ArrayType

_NEEDING_THE_VALUE = """
    abs and bool complex divmod eq float floordiv format ge getitem gt hash index int invert iter le
    len lshift lt matmul mod ne or pos pow rand rdivmod repr rfloordiv rlshift rmatmul rmod ror
    round rpow rrshift rshift rxor str trunc xor
""".split()


@functools.cache
def _arithmetic(name: str, Float: Any) -> Kernel:
    def combine_scalars(a: Float, b: Float, out: ArrayType(Float, 1)):
        if name == "add":
            out[0] = a + b
        elif name == "sub":
            out[0] = a - b
        elif name == "mul":
            out[0] = a * b
        else:
            out[0] = a / b

    return kernel(combine_scalars, name=f"a traced scalar's `{name}`")


@functools.cache
def _conversion(Source: Any, Target: Any) -> Kernel:
    def convert_scalar(value: Source, out: ArrayType(Target, 1)):
        out[0] = Target(value)

    return kernel(convert_scalar)


class TracedValue(Deferred):
    """It can go to a launch, and a float also into `+ - * /`. Anything else needs the host."""

    def __init__(self, cell: array, name: str, tracer: Any) -> None:
        super().__init__(cell)
        self._name, self._tracer = name, tracer

    def _needs_value(self, *_: object) -> NoReturn:
        self._tracer.refuse(f"Python needs the value of the traced `{self._name}`")
        raise AssertionError

    def __getattr__(self, name: str) -> NoReturn:
        self._needs_value()

    def _computed(self, by: Kernel, type: Any, *operands: Any) -> "TracedValue":
        with recording.replaced_by(self._tracer):  # It is no part of a tape's or a graph's work.
            cell = array._allocate((1,), type, zeroed=False)
            launch(by, 1, (*operands, cell), device="cpu")
        return TracedValue(cell, self._name, self._tracer)

    def _as(self, type: Any) -> Deferred:
        if (own := self._cell.dtype) is type:
            return self
        if type in FLOAT_TYPES and own in SCALAR_TYPES:
            return self._computed(_conversion(own, type), type, self)
        self._needs_value()

    def _without_derivative_(self) -> "TracedValue":
        with recording.replaced_by(self._tracer):
            return TracedValue(self._cell._without_derivative_(), self._name, self._tracer)

    def _combined(self, name: str, is_reflected: bool, other: Any) -> Any:
        if isinstance(other, array):
            return NotImplemented
        own = self._cell.dtype
        is_alike = isinstance(other, TracedValue) and other._cell.dtype is own
        if own not in FLOAT_TYPES or not (is_alike or type(other) in (int, float, own)):
            self._needs_value()
        operands = (other, self) if is_reflected else (self, other)
        return self._computed(_arithmetic(name, own), own, *operands)

    def __neg__(self) -> Any:
        return self._combined("mul", False, -1.0)


for _name in "add", "sub", "mul", "truediv":
    setattr(
        TracedValue, f"__{_name}__", functools.partialmethod(TracedValue._combined, _name, False)
    )
    setattr(
        TracedValue, f"__r{_name}__", functools.partialmethod(TracedValue._combined, _name, True)
    )
for _name in _NEEDING_THE_VALUE:
    setattr(TracedValue, f"__{_name}__", TracedValue._needs_value)
