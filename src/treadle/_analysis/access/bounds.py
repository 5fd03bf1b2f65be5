"""Works out a kernel's integers along one launch axis, for a launch whose sizes are known.

A branch narrows both the threads that can take it and the integers that it compares. So in
`if j >= 0: u[j]` the index does not wrap, whatever `j` is.
"""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from treadle._analysis.access import pieces
from treadle._analysis.access.edges import deciding_comparisons
from treadle._analysis.access.pieces import Pieces, clipped, extremes, negated, united
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Buffer, Const, Function, Instr, Region, Value
from treadle._ir.scalars import BOOL


class Sizes(NamedTuple):
    """What is known of a launch whose parameters are all arrays."""

    extents: tuple[int, ...]
    shapes: tuple[tuple[int, ...], ...]  # All zeros for an absent array.
    integers: tuple[tuple[int, int], ...] = ()  # The position and value of some that have no axes.


def subscripts_of(instr: Instr) -> Sequence[Value]:
    """The indices of an access or a view."""
    return instr.args[1:] if instr.op is ops.VIEW else ops.place_of(instr).indices


class Bounds:
    """Bounds each integer of a kernel as a function of one launch axis (`pieces.py`).

    Constructing it does the work. The answers are in `indices` and `safe`.
    """

    def __init__(self, kernel: Function, sizes: Sizes, axis: int) -> None:
        self._sizes, self._axis, self._count = sizes, axis, sizes.extents[axis]
        params = kernel.body.params
        self._shapes = dict(zip(params, sizes.shapes, strict=True))
        self._integers = {params[position]: value for position, value in sizes.integers}
        self._known: dict[Value, Pieces] = {}
        self._narrowed: ChainMap[Value, Pieces] = ChainMap()
        self._threads = [(0, self._count - 1)]
        # For each access or view of a parameter, in the threads that may reach it.
        self.indices: dict[Instr, list[Pieces]] = {}
        # The `index` and `check` instructions that cannot fail.
        self.safe: set[Instr] = set()
        self._survey(kernel.body)

    def _of(self, value: Value) -> Pieces:
        if isinstance(value, Const):
            return self._number(int(value.number))
        if value in self._narrowed:
            return self._narrowed[value]
        if value in self._known:
            return self._known[value]
        return pieces.between(value.type.lowest, value.type.highest, self._count)

    def _here(self, value: Value) -> Pieces:
        """The value's bounds in just those threads that can reach the current branch."""
        return pieces.restricted(self._of(value), self._threads)

    def _number(self, number: int) -> Pieces:
        return pieces.between(number, number, self._count)

    @contextmanager
    def _assuming(self, condition: Value, holds: bool) -> Iterator[None]:
        before = self._threads, self._narrowed
        self._threads = pieces.threads_of(clipped(self._here(condition), holds, holds))
        self._narrowed = self._narrowed.new_child()
        for comparison, outcome in deciding_comparisons(condition, holds) or ():
            if comparison.op in (op.LT, op.LE) and _is_integer_or_bool(comparison.args[0]):
                a, b = comparison.args if outcome else comparison.args[::-1]
                gap = int(outcome == (comparison.op is op.LT))
                self._narrowed[a] = clipped(self._of(a), most=extremes(self._of(b))[1] - gap)
                self._narrowed[b] = clipped(self._of(b), extremes(self._of(a))[0] + gap)
        yield
        self._threads, self._narrowed = before

    def _survey(self, region: Region) -> None:
        for instr in region.instrs:
            if instr.op is ops.IF:
                self._choose(instr, instr.regions)
            elif instr.op is ops.SELECT:
                self._choose(instr, [Region.yielding([value]) for value in instr.args[1:]])
            elif instr.op is ops.LOOP:
                self._loop(instr)
            elif instr.op is ops.CHECK:
                if not clipped(self._here(instr.args[0]), 0, 0):
                    self.safe.add(instr)
            elif instr.op is ops.VIEW or instr.op in ops.ACCESSES:
                self._access(instr)
            elif len(instr.results) == 1 and _is_integer_or_bool(result := instr.results[0]):
                if (found := self._infer(instr)) is not None:
                    type = result.type
                    self._known[result] = pieces.wrapped(found, type.lowest, type.highest)

    def _choose(self, instr: Instr, arms: Sequence[Region]) -> None:
        """For an `if` or a `select`. Each arm is surveyed on the assumption that it is taken."""
        found: dict[Value, Pieces] = {x: () for x in instr.results if _is_integer_or_bool(x)}
        for arm, holds in zip(arms, (True, False), strict=True):
            if found or arm.instrs:
                with self._assuming(instr.args[0], holds):
                    self._survey(arm)
                    for result, value in zip(instr.results, arm.yields, strict=True):
                        if result in found:
                            found[result] = united(found[result] + self._here(value))
        self._known.update(found)

    def _loop(self, loop: Instr) -> None:
        (body,), count = loop.regions, self._of(loop.args[0])
        if extremes(count)[0] >= 0:
            self._known[body.params[0]] = pieces.counting_to(count)
        self._survey(body)

    def _access(self, instr: Instr) -> None:
        array = instr.args[0]
        if array in self._shapes:
            pairs = zip(subscripts_of(instr), self._shapes[array], strict=False)
            self.indices[instr] = [clipped(self._here(x), 0, extent - 1) for x, extent in pairs]
        if instr.op is ops.LOAD and array in self._integers:
            self._known[instr.results[0]] = self._number(self._integers[array])

    def _infer(self, instr: Instr) -> Pieces | None:
        kind, args = instr.op, instr.args
        if kind is ops.TID:
            if instr.attr == self._axis:
                return pieces.coordinate(self._count)
            extent = (*self._sizes.extents[instr.attr :], 1)[0]
            return pieces.between(0, extent - 1, self._count)
        if kind is ops.EXTENT:
            return self._number(self._sizes.extents[instr.attr])
        if kind is ops.SHAPE:
            return (
                self._number(self._shapes[args[0]][instr.attr]) if args[0] in self._shapes else None
            )
        if kind is ops.INDEX:
            return self._index(instr)
        if isinstance(kind, op.Arithmetic) and _is_integer_or_bool(args[0]):
            return self._arithmetic(instr, *map(self._of, args))
        if (
            kind is op.CONVERT
            and _is_integer_or_bool(args[0])
            and instr.results[0].type is not BOOL
        ):
            return self._of(args[0])
        return None

    def _index(self, instr: Instr) -> Pieces:
        index, extent = self._here(instr.args[0]), self._of(instr.args[1 + instr.attr.axis])
        found = clipped(index, 0)
        if not instr.attr.along:
            found += pieces.added(clipped(index, most=-1), extent)
        is_low = extremes(found if not instr.attr.along else index)[0] < 0
        if not is_low and extremes(pieces.added(found, negated(extent)))[1] < 0:
            self.safe.add(instr)
        return clipped(found, 0, extremes(extent)[1] - 1)

    def _arithmetic(self, instr: Instr, a: Pieces, b: Pieces = ()) -> Pieces | None:
        kind, type = instr.op, instr.args[0].type
        if type is BOOL:
            kind = {op.AND: op.MIN, op.OR: op.MAX, op.XOR: op.NE}.get(kind, kind)  # type: ignore[call-overload]
        if kind in (op.ADD, op.SUB):
            return pieces.added(a, b if kind is op.ADD else negated(b))
        if kind in (op.LT, op.LE, op.EQ, op.NE):
            return _compared(kind, pieces.added(a, negated(b)))
        if kind in (op.MIN, op.MAX):
            return pieces.smaller(a, b) if kind is op.MIN else pieces.larger(a, b)
        if kind is op.MUL:
            return pieces.multiplied(a, b)
        if kind is op.NEG:
            return negated(a)
        if kind is op.ABS:
            return united(clipped(a, 0) + negated(clipped(a, most=-1)))
        least, most = extremes(b)
        if least == most >= 0:
            return self._with_constant(instr, a, most)
        return None

    def _with_constant(self, instr: Instr, a: Pieces, number: int) -> Pieces | None:
        kind, type = instr.op, instr.args[0].type
        if kind in (op.DIV, op.REM) and number:
            # Both round towards zero.
            apply = pieces.floor_divided if kind is op.DIV else pieces.modulo
            below = negated(apply(negated(clipped(a, most=-1)), number))
            return united(apply(clipped(a, 0), number) + below)
        if kind is op.SHL:
            return pieces.multiplied(a, self._number(1 << number % type.bits))
        if kind is op.SHR:
            return pieces.floor_divided(a, 1 << number % type.bits)
        if kind is op.AND:
            is_mask = not number & number + 1
            return (
                pieces.modulo(a, number + 1) if is_mask else pieces.between(0, number, self._count)
            )
        if kind is op.XOR:
            # It keeps the sign, which is all that `//` asks of it.
            found: Pieces = ()
            for least, most in (type.lowest, -1), (0, type.highest):
                threads = pieces.threads_of(clipped(a, least, most))
                found += pieces.restricted(pieces.between(least, most, self._count), threads)
            return found
        return None


def _is_integer_or_bool(value: Value) -> bool:
    """Whether it is an integer or a truth value."""
    return not isinstance(value.type, Buffer) and not value.type.is_float


def _compared(kind: object, difference: Pieces) -> Pieces:
    """The outcome of comparing `a` with `b`, given `a - b`."""
    below, equal = clipped(difference, most=-1), clipped(difference, 0, 0)
    above = clipped(difference, 1)
    if kind is op.LT:
        return pieces.truth(equal + above, below)
    if kind is op.LE:
        return pieces.truth(above, below + equal)
    return (
        pieces.truth(below + above, equal) if kind is op.EQ else pieces.truth(equal, below + above)
    )
