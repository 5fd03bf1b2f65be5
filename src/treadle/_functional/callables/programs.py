"""Changes a kernel's parameters, so that no two of its operands need to share memory."""

from typing import NamedTuple

from treadle._frontend.lowering import room_to_recurse
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Buffer, Const, Value
from treadle._ir.rewriter import Rewriter, builder_like, fresh
from treadle._ir.scalars import I32
from treadle._pipeline import Parameter, Program
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import owners
from treadle._types import ArrayType


class Window(NamedTuple):
    """Where a parameter lies in a larger array. Distances count that array's elements."""

    position: int
    start: int
    shape: tuple[int, ...]
    steps: tuple[int, ...]


@memoised
def merged(program: Program, pairs: tuple[tuple[int, int], ...]) -> Program:
    """In each pair of array parameters, the first becomes unused and the second takes its place."""
    position = owners(program.parameters).index
    builder = builder_like(program.function)
    arguments = list(builder.body.params)
    for dropped, kept in pairs:
        arguments[position(dropped)] = arguments[position(kept)]
    with room_to_recurse():
        function = Rewriter(builder).function(program.function, arguments)
        return program.remade(program.parameters, function)


@memoised
def windowed(program: Program, type: ArrayType, windows: tuple[Window, ...]) -> Program:
    """It takes one more array, and the parameters that are windows on it become unused."""
    position = owners(program.parameters).index
    arguments, whole = fresh(program.function.body.params), Value(Buffer(type.dtype._size_, 1))
    builder = Builder([*arguments, whole])
    for parameter, start, shape, steps in windows:
        layout = [Const(I32, number) for number in (start, *shape, *steps)]
        own = arguments[position(parameter)].type
        (arguments[position(parameter)],) = builder.emit(ops.WINDOW, [whole, *layout], [own])
    name = " and ".join(program.parameters[window.position].name for window in windows)
    with room_to_recurse():
        function = Rewriter(builder).function(program.function, arguments)
        return program.remade([*program.parameters, Parameter(name, type)], function)
