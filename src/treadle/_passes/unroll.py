"""Takes four trips of a loop at once, where each thread walks along a row of its own.

    for k in range(n):                  for k in range(0, n - 3, 4):
        s += a[i, k]            ->          w, x, y, z = a[i, k : k + 4]
                                            s += w; s += x; s += y; s += z
                                        the last trips, as before

The lanes lie in different rows, so one value takes a load for each lane. Four neighbouring values
take no more, and a transposition.
"""

from collections.abc import Collection, Iterable, Sequence

from treadle._analysis.access.forms import unchecked
from treadle._analysis.access.lanes import UNIFORM, Lanes
from treadle._analysis.access.nest import Nest, is_counted
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import TRUE, ZERO
from treadle._ir.nodes import Const, Effect, Function, Instr, Value, own_effect
from treadle._ir.rewriter import Rewriter, builder_like, fresh
from treadle._ir.scalars import I32
from treadle._passes.dead_code import without_dead_code

_TRIPS = 4
_LARGEST_BODY = 64
# In a longer row, an index that has overflowed could be in range.
_LONGEST_ROW = 1 << 30


def unrolled(nest: Nest, lanes: Lanes, dense: Collection[Value]) -> Function:
    """`dense` has the parameters whose last axis is."""
    loops = [x for x in nest.around if x.op is ops.LOOP and is_counted(x) and _is_simple(x)]
    walks = {loop: found for loop in loops if (found := _walks(nest, lanes, dense, loop))}
    if not walks:
        return nest.kernel
    return without_dead_code(_Unroll(nest.kernel, walks).function(nest.kernel))


def _is_simple(loop: Instr) -> bool:
    inner = list(loop.regions[0].walk())
    only_reads = all(own_effect(x) < Effect.WRITES and x.op is not ops.LOOP for x in inner)
    # A check may be all that keeps a later trip's index in range.
    return only_reads and all(x.op is not ops.CHECK for x in inner) and len(inner) <= _LARGEST_BODY


def _walks(nest: Nest, lanes: Lanes, dense: Collection[Value], loop: Instr) -> list[Instr]:
    """The loads of whole scalars that move one element on at each trip."""
    (body,), walks = loop.regions, []
    counter = body.params[0]
    changing = set(body.params)
    for instr in body.instrs:
        if instr.regions or not changing.isdisjoint(instr.args):
            changing.update(instr.results)
    for load in body.instrs:
        if load.op is ops.LOAD and load.args[0] in dense and load.args[0].type.ndim > 1:
            array, _, (*outer, last) = ops.place_of(load)
            terms = nest.forms.of(unchecked(last)).terms
            if (
                ops.moved_type(load).size == array.type.element_size >= I32.size
                and nest.is_rising(unchecked(last))
                and terms.get(counter) == 1
                and changing.isdisjoint(outer)
                and any(lanes.of(index) != UNIFORM for index in outer)
            ):
                walks.append(load)
    return walks


class _Unroll(Rewriter):
    def __init__(self, kernel: Function, walks: dict[Instr, list[Instr]]) -> None:
        super().__init__(builder_like(kernel))
        self._walks = walks
        # In the four trips, what is left of each wide load.
        self._waiting: dict[Instr, list[Value]] = {}

    def loop(self, instr: Instr, args: list[Value], kept: Iterable[int]) -> list[Value]:
        if instr not in self._walks:
            return super().loop(instr, args, kept)
        builder, apply, (body,) = self.builder, self.builder.apply, instr.regions
        count, _, *state = args
        rounds = apply(op.DIV, apply(op.MAX, count, ZERO), Const(I32, _TRIPS))
        for array in self.values(load.args[0] for load in self._walks[instr]):
            row = builder.shape(array, array.type.ndim - 1)
            rounds = builder.select(apply(op.LT, row, Const(I32, _LONGEST_ROW)), rounds, ZERO)
        with builder.region(fresh(body.params)) as four:
            start, carried = apply(op.MUL, four.params[0], Const(I32, _TRIPS)), four.params[1:]
            self._waiting = {load: [] for load in self._walks[instr]}
            for k in range(_TRIPS):
                _, *carried = self.splice(body, [apply(op.ADD, start, Const(I32, k)), *carried])
            four.yields, self._waiting = [TRUE, *carried], {}
        state = builder.loop(rounds, TRUE, state, four)
        done = apply(op.MUL, rounds, Const(I32, _TRIPS))
        with builder.region(fresh(body.params)) as rest:
            rest.yields = self.splice(body, [apply(op.ADD, done, rest.params[0]), *rest.params[1:]])
        return builder.loop(apply(op.SUB, count, done), TRUE, state, rest)

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr not in self._waiting:
            return super().instruction(instr, args)
        if not self._waiting[instr]:
            if (check := args[-1].source) and check.op is ops.INDEX:
                for k in range(1, _TRIPS):
                    following = self.builder.apply(op.ADD, check.args[0], Const(I32, k))
                    self.builder.index(following, check.args[1:], check.attr)
            types = [instr.results[0].type] * _TRIPS
            self._waiting[instr] = list(self.builder.emit(ops.LOAD, args, types))
        return [self._waiting[instr].pop(0)]
