"""Runs the threads of several rows as one, so that their loops share what they load.

    for k: s += x[i, k] * w[k, j]      ->      for k: v = w[k, j]
                                                      s0 += x[i, k] * v; s1 += x[i + 1, k] * v

This is unroll-and-jam, the register blocking of a matrix product. Threads take turns instruction by
instruction, as SIMD lanes do, and the builder finds what they have in common.
"""

from collections.abc import Iterator, Sequence

from treadle._analysis.access.nest import is_counted
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import TRUE, Builder
from treadle._ir.nodes import Buffer, Const, Function, Instr, Region, Value
from treadle._ir.rewriter import Rewriter, builder_like, fresh
from treadle._ir.scalars import I32
from treadle._passes.interior import Interior
from treadle._passes.outline import with_loops_apart

_MOST_ROWS = 4
_LARGEST = 400
_SHORTEST_LOOP = 8


def rows_worth_jamming(kernel: Function, rank: int, room: int) -> int:
    """How many rows to run as one. Registers have `room` for that many bytes of each thread."""
    if rank < 2 or kernel.size > _LARGEST or ops.ALLOCATE in kernel.ops:
        return 1
    by_row, by_lane = (_following(kernel, axis) for axis in (rank - 2, rank - 1))
    sharing = []
    for loop in _common_loops(kernel.body, by_row | by_lane):
        (body,), count = loop.regions, loop.args[0]
        loads = [x.results[0] for x in body.instrs if x.op is ops.LOAD]
        is_long = not isinstance(count, Const) or count.number >= _SHORTEST_LOOP
        if is_long and any(x in by_lane and x not in by_row for x in loads):
            sharing.append(sum(x.type.size for x in loop.results if not isinstance(x.type, Buffer)))
    return max(min(room // max(*sharing, 1), _MOST_ROWS), 1) if sharing else 1


def _following(kernel: Function, axis: int) -> set[Value]:
    """Roughly, the values that change along a launch axis."""
    found: set[Value] = set()
    for instr in kernel.body.walk():
        is_coordinate = instr.op is ops.TID and instr.attr == axis
        if is_coordinate or instr.regions or not found.isdisjoint(instr.args):
            found.update(instr.results)
    return found


def _common_loops(region: Region, changing: set[Value]) -> Iterator[Instr]:
    for instr in region.instrs:
        if instr.op is ops.LOOP and is_counted(instr) and instr.args[0] not in changing:
            yield instr
            yield from _common_loops(instr.regions[0], changing)


def jammed(inner: Interior, rank: int, count: int) -> Interior:
    """A copy in which each thread also does the work of those in the next `count - 1` rows.

    Those rows must exist, and the threads must be in their interiors.
    """
    builder, originals = builder_like(inner.kernel), dict[Instr, Instr]()
    rows = [_Row(builder, rank - 2, k, inner, originals) for k in range(count)]
    _together(rows, inner.kernel.body, [builder.body.params] * count)
    kernel, moved = with_loops_apart(inner.kernel.with_body(builder.finish()))
    kept = {copy: originals[instr] for copy, instr in moved.items() if instr in originals}
    return Interior(kernel, inner.limits, kept, set())


class _Row(Rewriter):
    def __init__(
        self,
        builder: Builder,
        axis: int,
        distance: int,
        inner: Interior,
        originals: dict[Instr, Instr],
    ) -> None:
        super().__init__(builder)
        self._axis, self._distance, self._inner = axis, Const(I32, distance), inner
        self._originals = originals

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        results = super().instruction(instr, args)
        if instr.op is ops.TID and instr.attr == self._axis:
            return [self.builder.apply(op.ADD, results[0], self._distance)]
        if instr.op in ops.ATOMICS and self.builder.latest:
            self._originals[self.builder.latest] = self._inner.originals[instr]
        return results


def _together(
    rows: Sequence[_Row], region: Region, arguments: Sequence[Sequence[Value]]
) -> list[list[Value]]:
    """Gives what the region yields in each row."""
    for row, own in zip(rows, arguments, strict=True):
        row.copies.update(zip(region.params, own, strict=True))
    for instr in region.instrs:
        if instr.op is ops.LOOP and is_counted(instr):
            if len({row.value(instr.args[0]) for row in rows}) == 1:
                _loop_together(rows, instr)
                continue
        alone = Region.of([instr])
        for row in rows:
            row.splice(alone)
    return [row.values(region.yields) for row in rows]


def _loop_together(rows: Sequence[_Row], loop: Instr) -> None:
    builder, count, width = rows[0].builder, rows[0].value(loop.args[0]), len(loop.results)

    def split(values: Sequence[Value]) -> list[Sequence[Value]]:
        return [values[k * width :][:width] for k in range(len(rows))]

    first = [value for row in rows for value in row.values(loop.args[2:])]
    with builder.region(fresh([count, *first])) as body:
        arguments = [[body.params[0], *own] for own in split(body.params[1:])]
        yields = _together(rows, loop.regions[0], arguments)
        body.yields = [TRUE, *[value for own in yields for value in own[1:]]]
    for row, own in zip(rows, split(builder.loop(count, TRUE, first, body)), strict=True):
        row.copies.update(zip(loop.results, own, strict=True))
