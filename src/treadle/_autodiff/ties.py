"""Turns `atomic_min` and `atomic_max` into sums over the values that tie for the result.

    accumulate(%best, %i, %x) max   ->   if %x == load(%final, %i): accumulate(%best, %i, %x) add

Divided by the number of ties, that has the derivative of the extremum, split evenly, and needs no
order among threads. `%final` is the array as the launch leaves it.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

from treadle._analysis.access.forms import unchecked
from treadle._analysis.aliases import is_array
from treadle._autodiff.activity import Activity
from treadle._autodiff.shadowing import Shadowing
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Function, Instr, Value
from treadle._ir.ops import Update
from treadle._ir.rewriter import fresh
from treadle._ir.scalars import I32


def reduced_arrays(function: Function, activity: Activity) -> list[int]:
    """The active parameters whose cells only get one kind of extremum, and overlap no other's."""
    of = activity.aliases.of
    uses: dict[Hashable, list[Instr]] = {}
    for instr in function.body.walk():
        if instr.op in (*ops.ACCESSES, ops.CALL, ops.UNWRAP, ops.ALLOCATE):
            for array in filter(is_array, [*instr.args, *instr.results]):
                uses.setdefault(of(array), []).append(instr)
    sets = Counter(map(of, function.body.params))
    return [
        position
        for position, param in enumerate(function.body.params)
        if param in activity and sets[of(param)] == 1 and _only_reduce(uses.get(of(param), []))
    ]


def _only_reduce(uses: Sequence[Instr]) -> bool:
    least, greatest = (
        [x for x in uses if x.op is ops.ACCUMULATE and x.attr is kind]
        for kind in (Update.MIN, Update.MAX)
    )
    if not uses or len(least) + len(greatest) < len(uses):
        return False
    return not least or not greatest or _are_apart(least, greatest)


def _are_apart(least: Sequence[Instr], greatest: Sequence[Instr]) -> bool:
    """Whether constants along some axis tell their cells apart, as in `box[0]` and `box[1]`."""
    if len({x.args[0] for x in (*least, *greatest)}) > 1:
        return False
    for axis in range(2, ops.place_length(least[0])):
        low, high = ({_constant(x.args[axis]) for x in each} for each in (least, greatest))
        if None not in low | high and not low & high:
            return True
    return False


def _constant(position: Value) -> int | None:
    position = unchecked(position)
    return position.number if isinstance(position, Const) and position.number >= 0 else None


def summing_ties(
    function: Function, activity: Activity, arrays: Sequence[int], counts: bool
) -> Function:
    """It takes the final arrays last. With `counts`, each tie adds 1 and not its value."""
    reduced = [function.body.params[position] for position in arrays]
    own, finals = fresh(function.body.params), fresh(reduced)
    summing = _Summing(Builder([*own, *finals]), activity, reduced, counts)
    summing.shadows.update(zip(reduced, finals, strict=True))
    return summing.function(function, own)


class _Summing(Shadowing):
    def __init__(
        self, builder: Builder, activity: Activity, reduced: Sequence[Value], counts: bool
    ) -> None:
        super().__init__(builder)
        self._set_of, self._counts = activity.aliases.of, counts
        self._reduced = set(map(self._set_of, reduced))

    def has_shadow(self, value: Value) -> bool:
        return is_array(value) and self._set_of(value) in self._reduced

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is not ops.ACCUMULATE or not self.has_shadow(instr.args[0]):
            return super().instruction(instr, args)
        builder, type = self.builder, ops.moved_type(instr)
        start = ops.place_length(instr)
        for k, value in enumerate(args[start:]):
            within = [builder.apply(op.ADD, args[1], Const(I32, k * type.size)), *args[2:start]]
            (final,) = builder.emit(ops.LOAD, [self.shadow(instr.args[0]), *within], [type])
            with builder.only_if(builder.apply(op.EQ, value, final)):
                term = Const(type, 1) if self._counts else value
                builder.emit(ops.ACCUMULATE, [args[0], *within, term], (), Update.ADD)
        return []
