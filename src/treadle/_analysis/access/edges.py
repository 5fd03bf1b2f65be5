"""Which comparisons test for the edge of a launch, and how they come out away from it.

In `if i > 0 and i < n - 1: ...`, both tests hold for every thread but those at the ends of a row.
`_passes/interior.py` *bets* on such outcomes: it makes a copy of the kernel that assumes them.

The bets are guesses, which affect only speed: that copy runs just where they hold.
"""

import enum
from collections import Counter
from collections.abc import Iterable

from treadle._analysis.access.forms import Form, Forms
from treadle._analysis.access.nest import argument_loads, is_counted
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import TRUE
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._ir.scalars import I32

# A constant up to this is taken for the width of a border, and a larger one for a size.
_WIDEST_BORDER = 16
_LARGEST_FACTOR = 1 << 16
_HOISTED = (ops.SHAPE, ops.EXTENT, ops.SELECT)

Slope = tuple[int, ...]
Outcome = tuple[Instr, bool]


class Odds(enum.IntEnum):
    """How likely it is that most threads see a given outcome of a comparison."""

    HOPELESS = 0
    UNLIKELY = 1
    LIKELY = 2
    SURE = 3


class Slopes:
    """How integers grow along each launch axis, if they can be worked out before a row starts.

    Along the last axis the slope is exact, unless the integer overflows. Along the other axes it is
    zero for a value that is not linear in that coordinate. A value may also have *loop terms*:
    multiples of the counter of a loop that makes the same number of trips all along the row.
    """

    def __init__(self, rank: int, params: list[Value], forms: Forms | None = None) -> None:
        self.forms, self._rank = forms or Forms(), rank
        self._is_fixed = dict.fromkeys(params, True)
        self.counts: dict[Value, Value] = {}

    def fix(self, values: Iterable[Value]) -> None:
        """Declares that these values are the same all along a row."""
        self._is_fixed.update(dict.fromkeys(values, True))

    def enter(self, counter: Value, count: Value) -> None:
        """Notes a loop that makes `count` trips, so that its counter can appear in loop terms."""
        if self.is_fixed(count):
            self.counts[counter] = count

    def of(self, value: Value) -> Slope | None:
        """Its growth along each launch axis, or None if it cannot be worked out before the row."""
        if value.type is not I32:
            return (0,) * self._rank if self._is_fixed_atom(value) else None
        terms = self.forms.of(value).terms
        for atom, factor in terms.items():
            if isinstance(atom, int) or atom in self.counts:
                if abs(factor) > _LARGEST_FACTOR:
                    return None
            elif not self._is_fixed_atom(atom):
                return None
        return tuple(terms.get(axis, 0) for axis in range(self._rank))

    def loop_terms(self, value: Value) -> list[tuple[Value, int]]:
        """For each loop whose counter is in the value: its count, and the growth per trip."""
        terms = self.forms.of(value).terms.items()
        return [(self.counts[x], k) for x, k in terms if isinstance(x, Value) and x in self.counts]

    def is_fixed(self, value: Value) -> bool:
        """Whether it is the same all along a row, and throughout any loop."""
        return self.of(value) is not None and not (self.step(value) or self.loop_terms(value))

    def step(self, value: Value) -> int:
        """Its growth from one thread of a row to the next, or zero if that is not known."""
        return (self.of(value) or (0,))[-1]

    def _is_fixed_atom(self, value: Value) -> bool:
        if isinstance(value, Const):
            return True
        if value not in self._is_fixed:
            instr = value.source
            self._is_fixed[value] = (
                instr is not None
                and (isinstance(instr.op, op.Arithmetic | op.Conversion) or instr.op in _HOISTED)
                and all(map(self.is_fixed, instr.args))
            )
        return self._is_fixed[value]


class _UsualForms(Forms):
    """Forms in which `select(usually(c), a, b)` is taken to be `a`."""

    def _infer(self, value: Value) -> Form:
        if (choice := value.source) and choice.op is ops.SELECT:
            if (bet := choice.args[0].source) and bet.op is ops.USUALLY:
                return self.of(choice.args[1])
        return super()._infer(value)


def odds_of_less(slopes: Slopes, a: Value, b: Value) -> Odds:
    """The odds that `a < b` in most threads. At most one of the two may change along a row."""
    left, right = slopes.of(a), slopes.of(b)
    if left is None or right is None or a.type is not I32 or (left[-1] and right[-1]):
        return Odds.HOPELESS
    # A loop may be as long as the row, unless it only moves a window about the thread.
    if any(slopes.loop_terms(x) and not any(slope) for x, slope in ((a, left), (b, right))):
        return Odds.HOPELESS
    gaps = [y - x for x, y in zip(left, right, strict=True) if x != y]
    if not gaps:
        return Odds.HOPELESS
    is_border = any(isinstance(x, Const) and x.number <= _WIDEST_BORDER for x in (a, b))
    if gaps[-1] > 0:
        return Odds.SURE if is_border else Odds.UNLIKELY
    return Odds.HOPELESS if is_border else Odds.LIKELY


def _odds(slopes: Slopes, comparison: Instr, holds: bool) -> Odds:
    a, b = comparison.args
    if comparison.op in (op.LT, op.LE):
        return odds_of_less(slopes, a, b) if holds else odds_of_less(slopes, b, a)
    if slopes.loop_terms(a) or slopes.loop_terms(b):
        return Odds.HOPELESS
    is_comparable = max(odds_of_less(slopes, a, b), odds_of_less(slopes, b, a))
    return Odds.SURE if is_comparable and holds == (comparison.op is op.NE) else Odds.HOPELESS


def _unnegated(condition: Value, holds: bool) -> tuple[Value, bool]:
    while (source := condition.source) and source.op is op.XOR and source.args[1] == TRUE:
        condition, holds = source.args[0], not holds
    return condition, holds


def deciding_comparisons(condition: Value, holds: bool) -> list[Outcome] | None:
    """The outcomes of comparisons that together make a condition come out as `holds`.

    `a < b and c < d` is true only if both hold. It can be false in several ways, so that gives
    None.
    """
    demands, pending, seen = [], [(condition, holds)], set()
    while pending:
        condition, holds = goal = _unnegated(*pending.pop())
        source = condition.source
        if goal in seen or (isinstance(condition, Const) and condition.number == holds):
            continue
        seen.add(goal)
        if source is None:
            return None
        if source.op in (op.LT, op.LE, op.EQ, op.NE):
            demands.append((source, holds))
        elif source.op is (op.AND if holds else op.OR):
            pending += [(arg, holds) for arg in source.args]
        elif source.op is ops.IF:
            then, otherwise = (
                arm.yields[source.results.index(condition)] for arm in source.regions
            )
            if Const(condition.type, not holds) not in (then, otherwise):
                return None
            is_taken = otherwise == Const(condition.type, not holds)
            pending += [(source.args[0], is_taken), (then if is_taken else otherwise, holds)]
        else:
            return None
    return demands


def usual_outcomes(kernel: Function, rank: int) -> dict[Instr, bool]:
    """The comparisons to bet on, each with its expected outcome.

    The worse the odds of a bet, the more of the kernel's work must lie in the arm that it picks.
    """
    slopes, outcomes = Slopes(rank, kernel.body.params, _UsualForms()), dict[Instr, bool]()
    slopes.fix(value for load in argument_loads(kernel, [rank - 1]) for value in load.results)
    for instr in kernel.body.walk():
        if instr.op is ops.LOOP and is_counted(instr):
            slopes.enter(instr.regions[0].params[0], instr.args[0])
        elif instr.op is ops.USUALLY:
            outcomes.update(deciding_comparisons(instr.args[0], True) or ())
    choices = [instr for instr in kernel.body.walk() if instr.op in (ops.IF, ops.SELECT)]
    work = Counter[tuple[Value, bool]]()
    for instr in choices:
        for arm, holds in zip(instr.regions, (True, False), strict=False):
            work[_unnegated(instr.args[0], holds)] += _size(arm)
    for instr in choices:
        for taken in (True, False):
            condition, holds = _unnegated(instr.args[0], taken)
            demands = deciding_comparisons(condition, holds) or ()
            odds = min((_odds(slopes, *each) for each in demands), default=Odds.HOPELESS)
            least = {
                Odds.SURE: 0,
                Odds.LIKELY: work[condition, not holds],
                Odds.UNLIKELY: kernel.size / 2,
            }
            agrees = all(outcomes.get(comparison, wish) == wish for comparison, wish in demands)
            if odds and agrees and work[condition, holds] >= least[odds]:
                outcomes.update(demands)
    return outcomes


def _size(region: Region) -> int:
    return sum(1 for _ in region.walk())
