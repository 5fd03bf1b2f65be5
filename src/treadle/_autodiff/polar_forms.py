"""Finds where a function of a vector's length is multiplied by a function of its direction.

Each vector of which the function takes both is a *site*. Sets of sites are bit masks, so that the
cost stays in proportion to the code. `poles` uses the result.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from treadle._analysis.aliases import flows, is_float
from treadle._autodiff.rules import differentiable_operands
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Value

# The library's functions.
_LENGTH, _AXIS = "polar_length", "polar_axis"
_DIRECTIONS = ("polar_direction", "polar_gradient", _AXIS)
PRODUCTS = (op.MUL, op.FMA, op.DIV)
NONLINEAR = (op.SQRT, ops.CALL)


class PolarCall(NamedTuple):
    """A call that gives a length or a direction. Its `vector` is the site's, times `factors`."""

    site: int
    is_length: bool
    vector: Sequence[Value]
    factors: Sequence[Value]


def _builtin_name(instr: Instr) -> str | None:
    if not (instr.op is ops.CALL and instr.attr.rule and instr.attr.rule.tangents):
        return None
    return "a user's function" if instr.attr.rule.written_at else str(instr.attr.name)


def is_direction(instr: Instr) -> bool:
    """Whether it gives that of a vector, and has not been mended."""
    return _builtin_name(instr) in _DIRECTIONS


def _unwidened(value: Value) -> Value:
    source = value.source
    return (
        source.args[0]
        if source and source.op is op.CONVERT and source.args[0].type.is_half
        else value
    )


def _magnitudes(vector: Sequence[Value]) -> Hashable:
    """Equal for vectors whose components differ only in sign, as `a - b` and `b - a` do."""

    def magnitude(value: Value) -> Hashable:
        if value.source and value.source.op is op.NEG:
            return magnitude(value.source.args[0])
        return frozenset(value.source.args) if value.source and value.source.op is op.SUB else value

    return tuple(map(magnitude, vector))


def _factored(vector: Sequence[Value]) -> tuple[Sequence[Value], list[Value]]:
    """The vector without the factors that all its components have, and those."""
    products = [list(x.source.args) for x in vector if x.source and x.source.op is op.MUL]
    if len(products) == len(vector) > 1:
        for factor in products[0]:
            if all(factor in each for each in products):
                rest, factors = _factored([each[1 - each.index(factor)] for each in products])
                return rest, [*factors, factor]
    return vector, []


def _sources(calls: Sequence[Instr]) -> dict[Instr, PolarCall]:
    found: dict[Instr, PolarCall] = {}
    count = 0
    # Only a call with no partner on its own vector looks for one on a multiple of it.
    for may_factor in (False, True):
        groups: dict[Hashable, dict[Instr, PolarCall]] = defaultdict(dict)
        for call in calls:
            if call not in found:
                is_length = call.attr.name == _LENGTH
                vector = call.args if is_length else call.args[: len(call.results)]
                narrow = list(map(_unwidened, vector))
                base, factors = _factored(narrow) if may_factor else (narrow, [])
                groups[_magnitudes(base)][call] = PolarCall(0, is_length, vector, factors)
        for group in groups.values():
            if len({source.is_length for source in group.values()}) == 2:
                found.update({call: x._replace(site=1 << count) for call, x in group.items()})
                count += 1
    return found


def each_site(sites: int) -> Iterator[int]:
    while sites:
        yield sites & -sites
        sites &= sites - 1


class PolarForms:
    """How each value depends on the length `r` and the direction of each site's vector.

    Attributes:
        rising: For each value, the sites at which it has positive powers of `r`.
        poles: Those at which it has negative powers, as a direction `v / r` does.
        vanishing: Those at which it is plainly zero when `r` is.
        meetings: The products in which a pole may cancel a positive power.
        parted: The axes of rotations that are stored, where their angles are stored too.
        needed: For each value, the sites at which a meeting or a parted axis depends on it.
    """

    def __init__(self, function: Function) -> None:
        instrs = list(function.body.walk())
        calls = [x for x in instrs if _builtin_name(x) in (_LENGTH, *_DIRECTIONS)]
        self.sources = _sources(calls)
        self.rising: dict[Value, int] = defaultdict(int)
        self.poles: dict[Value, int] = defaultdict(int)
        self.needed: dict[Value, int] = defaultdict(int)
        self.meetings: dict[Instr, int] = {}
        self._calls = set(calls)
        self._double_poles: dict[Value, int] = defaultdict(int)
        self.vanishing: dict[Value, int] = defaultdict(int)
        self._flows = {x: self._flows_of(x) for x in instrs if x.regions and self.sources}
        # Until nothing changes, because values go round loops and out of branches.
        while self.sources and sum(map(self._spread, instrs)):
            pass
        self.parted = self._parted_axes(instrs)
        self.needed.update(self.parted)
        while (self.meetings or self.parted) and sum(map(self._gather, reversed(instrs))):
            pass

    def _parted_axes(self, instrs: Sequence[Instr]) -> dict[Value, int]:
        axes = angles = 0
        for call, source in self.sources.items():
            if call.attr.name == _AXIS:
                axes |= source.site
        stored = [x for instr in instrs if instr.op in ops.ACCESSES for x in ops.values_of(instr)]
        for value in stored:
            angles |= self.rising[value] & ~self.poles[value]
        found = {x: self.poles[x] & ~self.rising[x] & axes & angles for x in stored}
        return {value: sites for value, sites in found.items() if sites}

    def _flows_of(self, instr: Instr) -> list[tuple[Value, Value, int]]:
        """The floats that a branch or loop passes on, each with the sites that pass with it.

        A site inside a loop does not pass, since it has a new vector on each trip.
        """
        passing = -1
        if instr.op is ops.LOOP:
            inside, passing = set(instr.regions[0].walk()), 0
            for call, source in self.sources.items():
                if call not in inside:
                    passing |= source.site
        return [(a, b, passing) for a, b in flows(instr) if is_float(b)]

    def _operands(self, instr: Instr) -> Sequence[Value]:
        if not any(map(is_float, instr.results)) or instr in self._calls:
            return ()
        return instr.args if _builtin_name(instr) else differentiable_operands(instr)

    def _spread(self, instr: Instr) -> bool:
        """Passes sites forwards, from operands to results. Says whether anything changed."""
        rising, poles, doubles = self.rising, self.poles, self._double_poles
        changes: list[tuple[dict[Value, int], Value, int]] = []
        if source := self.sources.get(instr):
            tables = (rising, self.vanishing) if source.is_length else (poles,)
            changes = [(table, y, source.site) for table in tables for y in instr.results]
        for a, b, passing in self._flows.get(instr, ()):
            changes += [(table, b, table[a] & passing) for table in (rising, poles, doubles)]
        if operands := self._operands(instr):
            y, passed = instr.results[0], operands
            changes += [(rising, each, rising[x]) for x in operands for each in instr.results]
            changes.append((self.vanishing, y, self._vanishes(instr)))
            if instr.op in PRODUCTS:
                changes += self._of_product(instr)
                passed = operands[2:]
            if instr.op not in NONLINEAR:
                changes += [(table, y, table[x]) for x in passed for table in (poles, doubles)]
        return _joined(changes)

    def _of_product(self, instr: Instr) -> Iterator[tuple[dict[Value, int], Value, int]]:
        (a, b, *_), (y,), is_quotient = instr.args, instr.results, instr.op is op.DIV
        for first, second in ((a, b),) if is_quotient else ((a, b), (b, a)):
            poles, doubles = self.poles[first], self._double_poles[first]
            if meeting := poles & self.rising[second]:
                self.meetings[instr] = self.meetings.get(instr, 0) | meeting
            # A simple pole ends at a zero, so what follows a rotation vector needs no mending.
            cancelled = 0 if is_quotient else self.vanishing[second] & ~doubles
            yield self.poles, y, poles & ~cancelled
            yield self._double_poles, y, doubles | (poles & self.poles[second])

    def _vanishes(self, instr: Instr) -> int:
        """The sites at which the result is plainly zero."""
        name, (first, *others) = _builtin_name(instr), instr.args
        if instr.op is op.MUL:
            sites = self.vanishing[first] | self.vanishing[others[0]]
            return sites & ~self.poles[first] & ~self.poles[others[0]]
        is_acute = name == "atan2" and others[0].source and others[0].source.op is op.ABS
        keeps_zero = instr.op in (op.NEG, op.CONVERT) or name == "sin" or is_acute
        return self.vanishing[first] if keeps_zero else 0

    def _gather(self, instr: Instr) -> bool:
        """Passes `needed` backwards, from results to operands. Says whether anything changed."""
        wanted = [(x, self.meetings.get(instr, 0)) for x in instr.args[:2]]
        wanted += [(x, self.needed[y]) for x in self._operands(instr) for y in instr.results]
        wanted += [(a, self.needed[b] & passing) for a, b, passing in self._flows.get(instr, ())]
        return _joined(
            [(self.needed, x, sites & (self.rising[x] | self.poles[x])) for x, sites in wanted]
        )


def _joined(changes: Sequence[tuple[dict[Value, int], Value, int]]) -> bool:
    """Adds sites to tables, and says whether any was new."""
    is_new = False
    for table, value, sites in changes:
        if sites & ~table[value]:
            table[value] |= sites
            is_new = True
    return is_new
