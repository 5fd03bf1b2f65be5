"""Builds IR, simplifying as it goes.

Constants fold, exact identities apply, and an instruction that repeats an earlier one gives
that one's results. Nothing here changes a rounding.
"""

import contextlib
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from treadle._diagnostics import Span
from treadle._ir import arithmetic as math_ops
from treadle._ir import limits, ops
from treadle._ir.arithmetic import Arithmetic, Conversion
from treadle._ir.identities import simplified
from treadle._ir.nodes import (
    Buffer,
    Const,
    Effect,
    Function,
    Instr,
    Op,
    Region,
    Type,
    Value,
    own_effect,
)
from treadle._ir.ops import Place
from treadle._ir.scalars import BOOL, I32, Scalar

TRUE, FALSE = Const(BOOL, True), Const(BOOL, False)
ZERO = Const(I32, 0)
# Equal branches are merged if their arms are pure, and have at most this many instructions.
_LONGEST_SHARED = 2


class Builder:
    def __init__(
        self,
        params: Sequence[Value] = (),
        largest: int = limits.INLINED_INSTRUCTIONS,
        caller: "Builder | None" = None,
    ) -> None:
        self._largest, self._size = largest, 0
        self._depth: int = caller._depth + 1 if caller else 0
        self.span: Span | None = None
        self.latest: Instr | None = None
        self.body = self._region = Region(params)
        self._known: dict[Hashable, list[Value]] = {}
        # Counts possible writes: two loads are the same only with none in between.
        self._memory_version = 0

    @contextlib.contextmanager
    def region(self, params: Sequence[Value] = ()) -> Iterator[Region]:
        """Build into a new region. One with parameters is the body of a loop."""
        if self._depth >= limits.NESTING:
            raise limits.too_deep(self.span)
        self._depth += 1
        outer, self._region = self._region, Region(params)
        known_outside, span = len(self._known), self.span
        if params:  # An earlier trip of the loop may have written.
            self._memory_version += 1
        try:
            yield self._region
        finally:
            self._depth -= 1
            self._region, self.span = outer, span
            while len(self._known) > known_outside:
                self._known.popitem()

    @contextlib.contextmanager
    def outermost(self) -> Iterator[None]:
        """Build into the function's own body, ahead of any open region."""
        state = self._region, self._known
        self._region, self._known = self.body, {}
        try:
            yield
        finally:
            self._region, self._known = state

    def emit(
        self, op: Op, args: Sequence[Value], types: Sequence[Type] = (), attr: Any = None
    ) -> list[Value]:
        """Add any instruction that has no regions."""
        if isinstance(op, Arithmetic):
            return [self.apply(op, *args)]
        if isinstance(op, Conversion):
            return [self.convert(args[0], types[0], op)]
        if op is ops.SELECT:
            return [self.select(*args)]
        if op is ops.SHAPE:
            return [self.shape(args[0], attr)]
        if op is ops.VIEW:
            return [self.view(args[0], args[1:])]
        if op is ops.INDEX:
            return [self.index(args[0], args[1:], attr)]
        if op is ops.USUALLY and isinstance(args[0], Const):
            return [args[0]]
        if op is ops.CHECK and args[0] == TRUE:
            return []
        if op in ops.ACCESSES and (view := args[0].source) and view.op is ops.VIEW:
            args = (view.args[0], args[1], *view.args[1:], *args[2:])
        effect = attr.effect if op is ops.CALL else op.effect
        if effect is Effect.WRITES:
            self._memory_version += 1
            return self._append(op, args, types, attr)
        reads = effect is not Effect.PURE and op is not ops.CHECK
        key = (op, attr, *args, *types, self._memory_version if reads else None)
        return self._once(key, op, args, types, attr)

    def _append(
        self,
        op: Op,
        args: Sequence[Value],
        types: Sequence[Type],
        attr: Any = None,
        regions: Sequence[Region] = (),
    ) -> list[Value]:
        self._size += 1
        if self._size > self._largest:
            raise limits.too_many_instructions(self._largest, self.span)
        self.latest = instr = Instr(op, args, types, attr, regions, self.span)
        self._region.instrs.append(instr)
        return instr.results

    def _once(
        self, key: Hashable, op: Op, args: Sequence[Value], types: Sequence[Type], attr: Any = None
    ) -> list[Value]:
        results = self._known.get(key)
        if results is None:
            results = self._known[key] = self._append(op, args, types, attr)
        return results

    def apply(self, op: Arithmetic, *args: Value) -> Value:
        type = args[0].type
        result_type = BOOL if op.compares else type
        numbers = []
        for arg in args:
            if isinstance(arg, Const):
                numbers.append(arg.number)
        if numbers:
            if len(numbers) == len(args):
                return Const(result_type, op.meaning(type, *numbers))
            if simpler := simplified(op, args):
                return simpler
        return self._once((op, *args), op, args, (result_type,))[0]

    def convert(self, value: Value, target: Any, op: Conversion = math_ops.CONVERT) -> Value:
        if value.type is target:
            return value
        if isinstance(value, Const):
            number = op.meaning(value.type, value.number, target)
            # A Python float would not keep the bits of a NaN.
            if op is math_ops.CONVERT or not math.isnan(number):
                return Const(target, number)
        return self._once((op, value, target), op, (value,), (target,))[0]

    def negate(self, condition: Value) -> Value:
        source = condition.source
        if source and source.op is math_ops.XOR and source.args[1] == TRUE:
            return source.args[0]
        return self.apply(math_ops.XOR, condition, TRUE)

    def all_of(self, conditions: Iterable[Value]) -> Value:
        total: Value = TRUE
        for condition in conditions:
            total = self.apply(math_ops.AND, total, condition)
        return total

    def is_within(self, first: Value, value: Value, stop: Value) -> Value:
        """`first <= value < stop`."""
        tests = self.apply(math_ops.LE, first, value), self.apply(math_ops.LT, value, stop)
        return self.apply(math_ops.AND, *tests)

    def usually(self, condition: Value) -> Value:
        """The same condition, with a bet that it holds away from a launch's edges."""
        return self.emit(ops.USUALLY, [condition], [BOOL])[0]

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        if isinstance(condition, Const):
            return a if condition.number else b
        if a == b:
            return a
        if a.type is BOOL:
            if b == FALSE:
                return self.apply(math_ops.AND, condition, a)
            if a == TRUE:
                return self.apply(math_ops.OR, condition, b)
            if a == FALSE:
                return self.apply(math_ops.AND, self.negate(condition), b)
        return self._once((condition, a, b), ops.SELECT, (condition, a, b), (a.type,))[0]

    def tid(self, axis: int) -> Value:
        return self.emit(ops.TID, (), (I32,), axis)[0]

    def extent(self, axis: int) -> Value:
        """The launch's."""
        return self.emit(ops.EXTENT, (), (I32,), axis)[0]

    def shape(self, array: Value, axis: int) -> Value:
        if isinstance(array, Const):
            return ZERO
        if source := array.source:
            if source.op is ops.VIEW:
                return self.shape(source.args[0], axis + len(source.args) - 1)
            if source.op is ops.SLICE:
                return source.args[3 + 3 * int(source.attr[axis])]
            if source.op is ops.WINDOW:
                return source.args[2 + axis]
            if source.op is ops.WRAP:
                return source.args[1 + axis]
            if source.op is ops.ALLOCATE and not isinstance(source.attr, ops.Elastic):
                return Const(I32, source.attr[axis])
        return self._once((ops.SHAPE, array, axis), ops.SHAPE, (array,), (I32,), axis)[0]

    def view(self, array: Value, indices: Sequence[Value]) -> Value:
        if not indices:
            return array
        type = Buffer(array.type.element_size, array.type.ndim - len(indices))
        args = (array, *indices)
        if (outer := array.source) and outer.op is ops.VIEW:
            args = (*outer.args, *indices)
        return self._once((ops.VIEW, *args), ops.VIEW, args, (type,))[0]

    def index(self, i: Value, shape: Sequence[Value], subscript: ops.Subscript) -> Value:
        extent = shape[subscript.axis]
        if isinstance(i, Const) and isinstance(extent, Const):
            wraps = i.number < 0 and not subscript.along
            position = i.number + extent.number if wraps else i.number
            if 0 <= position < extent.number:
                return Const(I32, position)
        key = ops.INDEX, i, extent, subscript.counts, subscript.along, subscript.from_zero
        return self._once(key, ops.INDEX, (i, *shape), (I32,), subscript)[0]

    def check(self, condition: Value, failure: ops.Failure, *values: Value) -> None:
        self.emit(ops.CHECK, (condition, *values), (), failure)

    def in_all_lanes(self, condition: Value) -> Value:
        """Whether it holds for all the threads that happen to run together: see `LANE_MIN`."""
        (least,) = self.emit(ops.LANE_MIN, [self.convert(condition, I32)], [I32])
        return self.apply(math_ops.NE, least, ZERO)

    def load(self, place: Place, type: Scalar, count: int = 1) -> list[Value]:
        return self.emit(ops.LOAD, place.operands, (type,) * count)

    def store(self, place: Place, values: Sequence[Value]) -> None:
        self.emit(ops.STORE, (*place.operands, *values))

    def call(self, function: Function, args: Sequence[Value]) -> list[Value]:
        if self._depth + function.depth >= limits.NESTING:
            raise limits.too_deep(self.span)
        return self.emit(ops.CALL, args, [value.type for value in function.body.yields], function)

    def branch(self, condition: Value, then: Region, otherwise: Region) -> list[Value]:
        """An `if`. Results that need no region, such as one that both arms yield, stay outside."""
        pairs = list(zip(then.yields, otherwise.yields, strict=True))
        inner = [
            (a, b)
            for a, b in dict.fromkeys(pairs)
            if a != b and not (isinstance(a, Const) and isinstance(b, Const))
        ]
        merged: dict[tuple[Value, Value], Value] = {}
        if then.instrs or otherwise.instrs:
            then.yields, otherwise.yields = [a for a, _ in inner], [b for _, b in inner]
            types = [a.type for a, _ in inner]
            # `sin` and `cos` of one angle take the same detour, and share all that follows it.
            key = (ops.IF, condition, _content(then), _content(otherwise))
            results = self._known.get(key) or self._append(
                ops.IF, (condition,), types, None, (then, otherwise)
            )
            if None not in key[2:]:
                self._known[key] = results
            merged = dict(zip(inner, results, strict=True))
        return [merged.get(pair) or self.select(condition, *pair) for pair in pairs]

    @contextlib.contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        """Build an `if` that has one arm and no results."""
        with self.region() as then:
            yield
        self.branch(condition, then, Region())

    def loop(self, count: Value, enter: Value, first: Sequence[Value], body: Region) -> list[Value]:
        if enter == FALSE or count == Const(count.type, 0):
            return list(first)
        types = [value.type for value in first]
        return self._append(ops.LOOP, (count, enter, *first), types, None, (body,))

    def repeat(
        self,
        count: Value,
        first: Sequence[Value],
        step: Callable[[Value, list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """A loop of `count` trips. `step` takes a trip and its values, and gives the next
        trip's."""
        with self.region([Value(value.type) for value in (count, *first)]) as body:
            body.yields = [TRUE, *step(body.params[0], body.params[1:])]
        return self.loop(count, TRUE, first, body)

    def finish(self, yields: Sequence[Value] = ()) -> Region:
        self.body.yields = list(yields)
        return self.body


def _content(arm: Region) -> Hashable:
    """Equal for short, pure arms that compute the same. None for any other arm."""
    if len(arm.instrs) > _LONGEST_SHARED:
        return None
    if any(instr.regions or own_effect(instr) is not Effect.PURE for instr in arm.instrs):
        return None
    own = [result for instr in arm.instrs for result in instr.results]

    def named(values: Sequence[Value]) -> Hashable:
        return tuple(own.index(value) if value in own else value for value in values)

    steps = [(x.op, x.attr, named(x.args), *[r.type for r in x.results]) for x in arm.instrs]
    return *steps, named(arm.yields)
