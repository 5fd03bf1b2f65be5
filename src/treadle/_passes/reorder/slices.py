"""What a later step computes again, and what the first step *stages* for it in scratch memory.

Only a value that a thread has once, outside any loop, can be staged. One that comes from a loop or
from memory that the launch writes must be. For the rest it is a matter of cost.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from treadle._analysis.access.nest import Nest, sources_of
from treadle._analysis.aliases import is_float
from treadle._analysis.effects import LOCAL, effects_of
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Buffer, Const, Effect, Instr, Value, own_effect
from treadle._passes.dead_code import needed_by
from treadle._passes.reorder.jobs import TermSource

# Rough costs, in SIMD instructions.
_LOAD, _DIVISION, _STAGING, _REGISTER_SUM = 2, 6, 6, 12
# For one term as a record, and if all the lanes add to one cell.
_RECORD, _SHARED_RECORD = 40, 22
# What one level of loops is taken to multiply the work by.
_TRIPS = 32
# For each thread.
_MOST_STAGED_BYTES = 64

Slice = set[Value | Instr]


class Staging(NamedTuple):
    staged: list[Value]
    slices: list[Slice]  # For each source.


class Slicer:
    def __init__(self, nest: Nest, written: int) -> None:
        """`written` has the parameters that may share memory with one that gets atomics, too."""
        self._nest, self._effects, self._written = nest, effects_of(nest.kernel), written | LOCAL

    def slice_of(self, source: TermSource, chosen: Collection[Value] = ()) -> Slice | None:
        """The values and instructions that a source's sites need. None if some cannot be had again.

        It stops at staged values, which are in it without their instructions.
        """
        found: Slice = set()
        pending: list[Value | Instr] = list(source.sites)
        while pending:
            item = pending.pop()
            if item in found or isinstance(item, Const):
                continue
            found.add(item)
            if isinstance(item, Instr):
                pending += self._nest.around[item][-1:]
                if item in source.sites:
                    pending += ops.values_of(item) if source.maps else item.args
                elif item.op is not ops.LOOP:
                    pending += item.args
            elif item.source is None:
                if not (item in self._nest.counts or item in self._nest.kernel.body.params):
                    return None
            elif item not in chosen and self._can_repeat(item.source):
                pending += [item.source, *sources_of(item)]
            elif not self._can_stage(item):
                return None
        return found

    def best_staging(self, sources: Sequence[TermSource], is_forced: bool) -> Staging | None:
        """The cheapest of a few choices of what to stage. None if reordering costs more."""
        least = [self.slice_of(source) or set() for source in sources]
        terms = [x for each in sources for site in each.sites for x in ops.values_of(site)]
        choices = set[Value](), self._shared(sources, least, terms), self._worth_staging(terms)
        costs = []
        for chosen in choices:
            slices = [self.slice_of(source, chosen) or set() for source in sources]
            results = [x for instr in self._nest.around for x in instr.results]
            staged = [x for x in results if any(self.is_staged(x, s, chosen) for s in slices)]
            if sum(value.type.size for value in staged) <= _MOST_STAGED_BYTES:
                staging = Staging(staged, slices)
                costs.append((self._cost_of(sources, staging), staging))
        if not costs:
            return None
        cost, best = min(costs, key=lambda pair: pair[0])
        records = sum(self._cost_of_records(site) for source in sources for site in source.sites)
        return (
            best if is_forced or cost < self._cost_in_place(self._nest.around) + records else None
        )

    def is_staged(self, value: Value, slice: Slice, chosen: Collection[Value]) -> bool:
        assert value.source is not None
        return value in slice and (value in chosen or not self._can_repeat(value.source))

    def arrays_read(self, slices: Iterable[Slice]) -> int:
        """The parameters that later steps load from."""
        read = 0
        for instr in {item for each in slices for item in each if isinstance(item, Instr)}:
            read |= self._effects.reached_by(instr, ops.LOAD)
        return read

    def _can_repeat(self, instr: Instr) -> bool:
        kinds = ops.own_ops(instr)
        if instr.op is ops.LOOP or ops.LANE_MIN in kinds or own_effect(instr) is Effect.WRITES:
            return False
        return not self._effects.reached_by(instr, ops.LOAD) & self._written

    def _can_stage(self, value: Value) -> bool:
        is_scalar = not isinstance(value.type, Buffer)
        return is_scalar and value.source is not None and not self._nest.loops_around(value.source)

    def _worth_staging(self, values: Iterable[Value]) -> set[Value]:
        """Those that take more than a load or two to compute."""
        return {
            value
            for value in set(values)
            if not isinstance(value, Const) and self._can_stage(value) and self._is_costly(value)
        }

    def _is_costly(self, value: Value) -> bool:
        cost, seen, pending = 0, set(), [value]
        while pending and cost <= _STAGING:
            if (value := pending.pop()).source and value not in seen:
                seen.add(value)
                cost += _cost(value.source)
                if value.source.op is ops.LOOP:
                    cost += _STAGING
                pending += sources_of(value)
        return cost > _STAGING

    def _shared(
        self, sources: Sequence[TermSource], slices: Sequence[Slice], terms: Sequence[Value]
    ) -> set[Value]:
        """The values worth staging because a thread's sites would each compute them again."""
        uses = Counter[Value | Instr]()
        for source, slice in zip(sources, slices, strict=True):
            uses.update(dict.fromkeys(slice, 2 if source.loops else 1))
        shared = {
            x for x, n in uses.items() if n > 1 and isinstance(x, Value) and self._can_stage(x)
        }
        others = [x for x in uses if isinstance(x, Value) and x.source and x not in shared]
        return self._worth_staging(shared & {*terms, *[y for x in others for y in sources_of(x)]})

    def _cost_of_records(self, site: Instr) -> int:
        nest = self._nest
        is_shared = nest.rank - 1 not in (nest.variables(*ops.place_of(site).operands) or ())
        shared = _SHARED_RECORD if nest.loops_around(site) else _REGISTER_SUM
        each = shared if is_shared else _RECORD
        return int(_TRIPS ** len(nest.loops_around(site)) * each * len(ops.values_of(site)))

    def _cost_in_place(self, items: Iterable[Value | Instr]) -> int:
        instrs = [item for item in items if isinstance(item, Instr)]
        return sum(_cost(x) * _TRIPS ** len(self._nest.loops_around(x)) for x in instrs)

    def _cost_of(self, sources: Sequence[TermSource], staging: Staging) -> int:
        sites = {site for source in sources for site in source.sites}
        effects = [
            x for x in self._nest.around if own_effect(x) >= Effect.RAISES and x not in sites
        ]
        first = needed_by(self._nest.kernel.body, [*effects, *staging.staged])
        cost = self._cost_in_place(first) + _STAGING * len(staging.staged)
        for source, slice in zip(sources, staging.slices, strict=True):
            own = sum(_cost(item) for item in slice if isinstance(item, Instr))
            own += _LOAD * len(slice.intersection(staging.staged))
            # The sums of a vector leave too few registers for a loop.
            is_crowded = (
                source.free_variables(self._nest) and max(map(len, source.sites.values())) > 2
            )
            own += _REGISTER_SUM * _terms_in(source) * (2 if is_crowded else 1)
            cost += _TRIPS ** len(source.loops) * own
        return cost


def _terms_in(source: TermSource) -> int:
    return sum(len(ops.values_of(site)) for site in source.sites)


def _cost(instr: Instr) -> int:
    if instr.op is ops.CALL:
        return int(instr.attr.size)
    if instr.op is ops.LOAD:
        return _LOAD * len(instr.results)
    if not (instr.results and is_float(instr.results[0])):
        return 0
    return _DIVISION if instr.op in (op.DIV, op.SQRT) else 1
