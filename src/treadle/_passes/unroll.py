"""Takes four trips of a loop at once, where each thread walks along a row of its own.

    for k in range(n):                  for k in range(0, n - 3, 4):
        s += a[i, k]            ->          w, x, y, z = a[i, k : k + 4]
                                            s += w; s += x; s += y; s += z
                                        the last trips, as before

The lanes lie in different rows, so one value takes a load for each lane. Four neighbouring values
take no more, and a transposition. The same goes for a copy between a row and a local array, such as
a tile, in either direction.
"""

from collections.abc import Collection, Iterable, Sequence

from treadle._analysis.access.forms import unchecked
from treadle._analysis.access.lanes import UNIFORM, Lanes
from treadle._analysis.access.nest import Nest, is_counted
from treadle._analysis.effects import LOCAL, Effects, effects_of
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import TRUE, ZERO
from treadle._ir.nodes import Const, Effect, Function, Instr, Region, Value, own_effect
from treadle._ir.rewriter import Rewriter, builder_like, fresh
from treadle._ir.scalars import I32
from treadle._passes.dead_code import without_dead_code

_TRIPS = 4
_LARGEST_BODY = 64
# In a longer row, an index that has overflowed could be in range.
_LONGEST_ROW = 1 << 30


def unrolled(nest: Nest, lanes: Lanes, dense: Collection[Value]) -> Function:
    """`dense` has the parameters whose last axis is dense."""
    accesses = {}
    for loop in (x for x in nest.around if x.op is ops.LOOP and is_counted(x)):
        find = _row_loads if _is_simple(loop) else _copied_access
        if found := find(nest, lanes, dense, loop):
            accesses[loop] = found
    if not accesses:
        return nest.kernel
    return without_dead_code(_Unroll(nest.kernel, accesses).function(nest.kernel))


def _is_simple(loop: Instr) -> bool:
    inner = list(loop.regions[0].walk())
    only_reads = all(own_effect(x) < Effect.WRITES and x.op is not ops.LOOP for x in inner)
    # A check may be all that keeps a later trip's index in range.
    return only_reads and all(x.op is not ops.CHECK for x in inner) and len(inner) <= _LARGEST_BODY


def _row_loads(nest: Nest, lanes: Lanes, dense: Collection[Value], loop: Instr) -> list[Instr]:
    """The loads of whole scalars that move one element on at each trip."""
    (body,), accesses = loop.regions, []
    counter, changing = body.params[0], _changing(body)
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
                accesses.append(load)
    return accesses


def _copied_access(nest: Nest, lanes: Lanes, dense: Collection[Value], loop: Instr) -> list[Instr]:
    """A loop's one access to shared memory, if that moves one element on at each trip.

    Nothing else in the loop can see the array or fail, so the access may come early or late.
    """
    (body,), effects = loop.regions, effects_of(nest.kernel)
    shared = [x for x in body.instrs if not _is_private(x, effects)]
    if len(shared) != 1 or len(body.instrs) > _LARGEST_BODY:
        return []
    (access,) = shared
    if access.op not in (ops.LOAD, ops.STORE) or access.args[0] not in dense:
        return []
    array, offset, indices = ops.place_of(access)
    # The strategies of atomics take each store to be of one cell.
    if not indices or offset != ZERO or effects.roots_of(array) & effects.by(*ops.ATOMICS):
        return []
    *outer, last = indices
    changing, terms = _changing(body), dict(nest.forms.of(last).terms)
    is_walk = (
        ops.moved_type(access).size == array.type.element_size >= I32.size
        and last.type is I32
        and terms.pop(body.params[0], 0) == 1
        and changing.isdisjoint([*outer, *terms])
    )
    step = lanes.of(last).step
    are_apart = step is None or abs(step) >= _TRIPS or any(lanes.of(x) != UNIFORM for x in outer)
    return shared if is_walk and are_apart else []


def _is_private(instr: Instr, effects: Effects) -> bool:
    if instr.op in (ops.LOAD, ops.STORE):
        return effects.roots_of(instr.args[0]) == LOCAL
    return not instr.regions and own_effect(instr) is Effect.PURE


def _changing(body: Region) -> set[Value]:
    """The values that may differ from trip to trip."""
    changing, stores = set(body.params), any(x.op is ops.STORE for x in body.instrs)
    for instr in body.instrs:
        may_see_a_store = stores and instr.op is ops.LOAD
        if instr.regions or may_see_a_store or not changing.isdisjoint(instr.args):
            changing.update(instr.results)
    return changing


class _Unroll(Rewriter):
    def __init__(self, kernel: Function, accesses: dict[Instr, list[Instr]]) -> None:
        super().__init__(builder_like(kernel))
        self._wide_accesses = accesses
        # In the four trips, what is left of each wide load, or the operands so far of a store.
        self._waiting: dict[Instr, list[Value]] = {}

    def loop(self, instr: Instr, args: list[Value], kept: Iterable[int]) -> list[Value]:
        if instr not in self._wide_accesses:
            return super().loop(instr, args, kept)
        builder, apply, (body,) = self.builder, self.builder.apply, instr.regions
        count, _, *state = args
        rounds = apply(op.DIV, apply(op.MAX, count, ZERO), Const(I32, _TRIPS))
        accesses = self._wide_accesses[instr]
        checked = [
            x for x in accesses if unchecked(last := ops.place_of(x).indices[-1]) is not last
        ]
        for array in self.values(load.args[0] for load in checked):
            row = builder.shape(array, array.type.ndim - 1)
            rounds = builder.select(apply(op.LT, row, Const(I32, _LONGEST_ROW)), rounds, ZERO)
        with builder.region(fresh(body.params)) as four:
            start, carried = apply(op.MUL, four.params[0], Const(I32, _TRIPS)), four.params[1:]
            self._waiting = {access: [] for access in accesses}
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
        if instr.op is ops.STORE:
            operands = self._waiting[instr]
            operands += args[-1:] if operands else args
            if len(operands) == len(args) + _TRIPS - 1:
                self.builder.emit(ops.STORE, operands)
            return []
        if not self._waiting[instr]:
            if (check := args[-1].source) and check.op is ops.INDEX:
                for k in range(1, _TRIPS):
                    following = self.builder.apply(op.ADD, check.args[0], Const(I32, k))
                    self.builder.index(following, check.args[1:], check.attr)
            types = [instr.results[0].type] * _TRIPS
            self._waiting[instr] = list(self.builder.emit(ops.LOAD, args, types))
        return [self._waiting[instr].pop(0)]
