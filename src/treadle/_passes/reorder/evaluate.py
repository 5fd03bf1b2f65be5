"""Evaluates a kernel's index arithmetic in another function, at any point of the nest."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from treadle._analysis.access.nest import Nest, Variable, sources_of
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.scalars import I32


class Arguments(NamedTuple):
    """What stands for a kernel's parameters and its launch's extents.

    `scalars` has the results of `Nest.argument_loads`, if those are at hand.
    """

    params: Sequence[Value]
    extents: Sequence[Value]
    scalars: Mapping[Value, Value] = {}


class Evaluator:
    """Emits the values that depend only on the nest's variables: see `Nest.variables`.

    Nothing that it emits can raise: an index wraps, and is not checked. Variables that are not
    given are zero. It reuses what it has emitted, so one evaluator must not serve two regions.
    """

    def __init__(
        self,
        builder: Builder,
        nest: Nest,
        arguments: Arguments,
        variables: Mapping[Variable, Value] = {},
    ) -> None:
        self.builder, self._nest, self._variables = builder, nest, variables
        self._extents = arguments.extents
        self._known = dict(zip(nest.kernel.body.params, arguments.params, strict=True))
        self._known.update(arguments.scalars)

    def count(self, variable: Variable) -> Value:
        """How many values it takes."""
        if isinstance(variable, int):
            return self._extents[variable]
        return self.of(self._nest.counts[variable])

    def of(self, value: Value) -> Value:
        if isinstance(value, Const):
            return value
        if value not in self._known:
            self._known[value] = self._emit(value)
        return self._known[value]

    def index(self, position: Value, extent: Value, subscript: ops.Subscript) -> Value:
        if subscript.along:
            return position
        apply = self.builder.apply
        wrapped = apply(op.ADD, position, extent)
        return self.builder.select(apply(op.LT, position, ZERO), wrapped, position)

    def _emit(self, value: Value) -> Value:
        instr = value.source
        if instr is None or instr.op is ops.TID:
            return self._variables.get(instr.attr if instr else value, ZERO)
        if instr.op is ops.EXTENT:
            axis: int = instr.attr
            return self._extents[axis]
        args = list(map(self.of, sources_of(value)))
        if instr.op is ops.IF:
            return self.builder.select(*args)
        if instr.op is ops.INDEX:
            return self.index(args[0], args[1], instr.attr)
        results = self.builder.emit(instr.op, args, [x.type for x in instr.results], instr.attr)
        return results[instr.results.index(value)]


def times(builder: Builder, value: Value, factor: int) -> Value:
    return builder.apply(op.MUL, value, Const(I32, factor))
