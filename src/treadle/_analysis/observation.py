"""Whether a thread can load or store an array after accumulating into it.

Such a thread would notice that its contribution was put off, so there a sum is not exact but a
series of ordinary adds. This changes results, so it is asked only of IR that no pass has touched.

Early exits are flags in the IR. To follow only the paths that the source has, the walk keeps
the conditions that are known to hold *given that an accumulate has happened*.
"""

from treadle._analysis.effects import OUTSIDE, effects_of
from treadle._ir import arithmetic, blocks, ops
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._ir.scalars import BOOL

# None: no accumulate has happened on any path to here.
_Facts = dict[Value, bool] | None


class _Observed(Exception):
    pass


def observes(kernel: Function, arrays: int) -> bool:
    """`arrays` is a set of parameters that share memory."""
    effects = effects_of(kernel)
    if not (effects.by(ops.ACCUMULATE) & arrays and effects.by(ops.LOAD, ops.STORE) & arrays):
        return False
    try:
        _AccumulateTracker(kernel, arrays).region(kernel.body, None, {})
    except _Observed:
        return True
    return False


def _truth(value: Value, facts: dict[Value, bool]) -> bool | None:
    if isinstance(value, Const):
        return bool(value.number)
    if value in facts or value.source is None or value.type is not BOOL:
        return facts.get(value)
    op, args = value.source.op, value.source.args
    if op is ops.SELECT and (chosen := _truth(args[0], facts)) is not None:
        return _truth(args[1 if chosen else 2], facts)
    if op not in (arithmetic.AND, arithmetic.OR, arithmetic.XOR):
        return None
    a, b = (_truth(arg, facts) for arg in args)
    decisive = op is arithmetic.OR
    if op is not arithmetic.XOR and decisive in (a, b):
        return decisive
    if a is None or b is None:
        return None
    return a != b if op is arithmetic.XOR else a


def _assuming(facts: dict[Value, bool], condition: Value, holds: bool) -> dict[Value, bool]:
    facts = {**facts, condition: holds}
    if (source := condition.source) and source.op is arithmetic.XOR:
        if isinstance(source.args[1], Const):
            facts[source.args[0]] = holds != source.args[1].number
    return facts


def _either(a: _Facts, b: _Facts) -> _Facts:
    """What is known where two paths meet."""
    if a is None or b is None:
        return b if a is None else a
    return {value: holds for value, holds in a.items() if b.get(value) == holds}


def _passed(facts: _Facts, sources: list[Value], targets: list[Value]) -> _Facts:
    """Adds what is known of the conditions that a region yields to the values that receive them."""
    if facts is None:
        return None
    pairs = [(t, _truth(s, facts)) for s, t in zip(sources, targets, strict=True) if t.type is BOOL]
    return {**facts, **{target: holds for target, holds in pairs if holds is not None}}


class _AccumulateTracker:
    def __init__(self, function: Function, arrays: int) -> None:
        self.effects, self.arrays = effects_of(function), arrays

    def region(self, region: Region, facts: _Facts, path: dict[Value, bool]) -> _Facts:
        """`path` holds the conditions of the enclosing branches."""
        for instr in region.instrs:
            if instr.op in ops.ACCESSES and self.effects.roots_of(instr.args[0]) & self.arrays:
                if instr.op is ops.ACCUMULATE:
                    facts = _either(facts, path)
                elif facts is not None and instr.op is not ops.FETCH:
                    raise _Observed
            elif instr.op is ops.IF:
                facts = _either(*(self.arm(instr, holds, facts, path) for holds in (True, False)))
            elif instr.op is ops.LOOP:
                facts = self.loop(instr, facts, path)
            elif instr.op is ops.CALL and self.call(instr, facts is not None):
                facts = _either(facts, path)
        return facts

    def arm(self, instr: Instr, holds: bool, facts: _Facts, path: dict[Value, bool]) -> _Facts:
        condition, arm = instr.args[0], instr.regions[0 if holds else 1]
        reachable = facts is not None and _truth(condition, facts) in (holds, None)
        inside = _assuming(facts or {}, condition, holds) if reachable else None
        after = self.region(arm, inside, _assuming(path, condition, holds))
        return _passed(after, arm.yields, instr.results)

    def loop(self, instr: Instr, facts: _Facts, path: dict[Value, bool]) -> _Facts:
        (body,) = instr.regions
        after = self.region(body, facts, path)
        # A later trip of a loop over threads is another thread, which could look only by a race.
        repeats = after is not None and not blocks.is_over_threads(instr)
        if repeats and _truth(body.yields[0], after or {}) is not False:
            if facts is None or _either(facts, path) != facts:
                after = self.region(body, _either(facts, path), path)
        return _either(facts, _passed(after, body.yields[1:], instr.results))

    def call(self, instr: Instr, pending: bool) -> bool:
        """Says whether the callee accumulates."""
        shared = enumerate(self.effects.roots_of(arg) & self.arrays for arg in instr.args)
        arrays = sum(1 << position for position, roots in shared if roots)
        arrays |= self.arrays & OUTSIDE
        callee = effects_of(instr.attr)
        if pending and callee.by(ops.LOAD, ops.STORE) & arrays or observes(instr.attr, arrays):
            raise _Observed
        return bool(callee.by(ops.ACCUMULATE) & arrays)
