"""Copies a function through a builder. A pass overrides `instruction` for what it changes."""

from collections.abc import Iterable, Sequence

from treadle._ir import ops
from treadle._ir.arithmetic import Arithmetic
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Function, Instr, Region, Value


class Rewriter:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.copies: dict[Value, Value] = {}

    def values(self, originals: Iterable[Value]) -> list[Value]:
        copies = self.copies
        return [value if isinstance(value, Const) else copies[value] for value in originals]

    def value(self, original: Value) -> Value:
        return original if isinstance(original, Const) else self.copies[original]

    def splice(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        """Copy a region's instructions to where the builder stands, and return what it yields."""
        self.copies.update(zip(region.params, arguments, strict=True))
        enclosing = self.builder.span
        for instr in region.instrs:
            # The library has no spans of its own, so its errors point at the user's call.
            self.builder.span = instr.span or enclosing
            results = self.instruction(instr, self.values(instr.args))
            if len(results) == 1 == len(instr.results):
                self.copies[instr.results[0]] = results[0]
            else:
                self.copies.update(zip(instr.results, results, strict=True))
        self.builder.span = enclosing
        return self.values(region.yields)

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        builder = self.builder
        if isinstance(instr.op, Arithmetic):
            return [builder.apply(instr.op, *args)]
        if not instr.regions:
            return builder.emit(instr.op, args, [v.type for v in instr.results], instr.attr)
        if instr.op is ops.LOOP:
            return self.loop(instr, args, range(len(instr.results)))
        if isinstance(condition := args[0], Const):
            return self.splice(instr.regions[0 if condition.number else 1])
        return builder.branch(condition, *map(self.region, instr.regions))

    def loop(self, instr: Instr, args: list[Value], kept: Iterable[int]) -> list[Value]:
        """Copy a loop, carrying only those of the `kept` values that its body changes."""
        (body,) = instr.regions
        count, enter, *results = args
        carried = [k for k in kept if body.yields[k + 1] is not body.params[k + 1]]
        with self.builder.region(fresh([body.params[0], *[results[k] for k in carried]])) as copy:
            inside = dict(zip(carried, copy.params[1:], strict=True))
            arguments = [inside.get(k, first) for k, first in enumerate(results)]
            again, *nexts = self.splice(body, [copy.params[0], *arguments])
            copy.yields = [again, *[nexts[k] for k in carried]]
        lasts = self.builder.loop(count, enter, [results[k] for k in carried], copy)
        # Inlining may show that more never change. A loop around this one should learn that now.
        for k, last in zip(carried, lasts, strict=True):
            results[k] = results[k] if nexts[k] is inside[k] else last
        return results

    def region(self, original: Region) -> Region:
        with self.builder.region(fresh(original.params)) as copy:
            copy.yields = self.splice(original, copy.params)
        return copy

    def function(self, original: Function, arguments: Sequence[Value] | None = None) -> Function:
        """Make `original` the builder's whole function; by default on the builder's parameters."""
        if arguments is None:
            arguments = self.builder.body.params
        return original.with_body(self.builder.finish(self.splice(original.body, arguments)))


def fresh(values: Iterable[Value]) -> list[Value]:
    """New values of the same types."""
    return [Value(value.type) for value in values]


def builder_like(function: Function) -> Builder:
    return Builder(fresh(function.body.params))
