"""The variables of the function being compiled, and how branches and loops merge them.

Early exits become flags, held in variables that no Python name can clash with. Code runs only
while all flags are false, so a region has one exit and later stages know no `break`.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from treadle._diagnostics import CompileError
from treadle._frontend import hints
from treadle._frontend.values import (
    Defaulted,
    Operand,
    Transient,
    Typed,
    default_type,
    describe,
    fits,
    flatten,
    is_literal,
    is_tile,
    materialised,
    refill,
    scalar,
    tiles_in,
    unify,
    with_tiles,
)
from treadle._ir.builder import FALSE, TRUE, Builder
from treadle._ir.nodes import Const, Region, Value

LEFT = "<left>"  # The rest of this iteration, or of the function, is skipped.
STOPPED = "<stopped>"  # The innermost loop ends.
RETURNED = "<returned>"
RESULT = "<result>"
_FLAGS = (LEFT, STOPPED, RETURNED)
_UNSET = object()


class Unusable(NamedTuple):
    """What a variable holds when its values cannot be merged. Only reading it is an error."""

    reason: str


class _Arm(NamedTuple):
    region: Region
    result: Operand
    changes: dict[str, Operand]
    made: set[Value]

    @property
    def has_returned(self) -> bool:
        return RETURNED in self.changes and self.changes[RETURNED].value == TRUE


class _Carried:
    """A variable from one iteration to the next. Its tiles stay at their homes, so need no
    carrying, unless it is the function's result."""

    def __init__(self, name: str, first: Operand) -> None:
        self.first = first
        self._fixed = [] if name == RESULT else tiles_in(first)
        self.current = self.refilled(Value(part.type) for part in self.parts(first))

    def _without_fixed(self, operand: Operand) -> Operand:
        return with_tiles(operand, itertools.repeat(None)) if self._fixed else operand

    def parts(self, operand: Operand) -> list[Value]:
        return flatten(self._without_fixed(operand))

    def refilled(self, parts: Iterator[Value]) -> Operand:
        def refill_item(item: Operand) -> Operand:
            if isinstance(item, tuple):
                return tuple.__new__(type(item), list(map(refill_item, item)))
            return item if self._fixed and is_tile(item) else refill(item, parts)

        return refill_item(self.first)


class Frame:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.variables: dict[str, Operand] = dict.fromkeys(_FLAGS, scalar(FALSE))
        # For each open region, what the variables that it has assigned held before it.
        self._journals: list[dict[str, Operand]] = [{}]
        self._loops: list[dict[str, _Carried]] = []

    def bind(self, name: str, operand: Operand) -> None:
        self._journals[-1].setdefault(name, self.variables.get(name, _UNSET))
        self.variables[name] = operand

    def flag(self, name: str) -> Value:
        flag: Typed = self.variables[name]
        return flag.value

    def set_flags(self, value: Value, *names: str) -> None:
        for name in names:
            self.bind(name, scalar(value))

    @contextlib.contextmanager
    def _trial(self) -> Iterator[dict[str, Operand]]:
        """Undo the assignments made inside, and report them in the dict that this gives."""
        changes: dict[str, Operand] = {}
        self._journals.append({})
        yield changes
        for name, before in self._journals.pop().items():
            changes[name] = self.variables.pop(name)
            if before is not _UNSET:
                self.variables[name] = before

    def unless(self, flag: str, body: Callable[[], object]) -> None:
        """Compile `body` for the threads in which `flag` is false."""
        raised = self.flag(flag)
        equal_flags = [name for name in _FLAGS if self.flag(name) == raised]

        def proceed() -> None:
            self.set_flags(FALSE, *_FLAGS)
            body()

        self.branch(
            self.builder.negate(raised), proceed, lambda: self.set_flags(TRUE, *equal_flags)
        )

    def branch(
        self, condition: Value, then: Callable[[], Operand], otherwise: Callable[[], Operand]
    ) -> Operand:
        """Compile both arms, merge the variables, and give the result of the arm that runs."""
        if isinstance(condition, Const):
            return then() if condition.number else otherwise()
        arms = self._arm(then), self._arm(otherwise)
        result = unify(arms[0].result, arms[1].result)
        if result is None:
            sides = " and ".join(describe(arm.result) for arm in arms)
            raise CompileError(f"the two sides have different types: {sides}")
        pairs = {}
        for name in {**arms[0].changes, **arms[1].changes}:
            if pair := self._merge(name, arms):
                pairs[name] = pair
        for side, arm in enumerate(arms):
            arm.region.yields = flatten((result[side], *[pair[side] for pair in pairs.values()]))
        merged = iter(self.builder.branch(condition, arms[0].region, arms[1].region))
        chosen = refill(result[0], merged)
        for name, pair in pairs.items():
            self.bind(name, refill(pair[0], merged))
        return chosen

    def _arm(self, body: Callable[[], Operand]) -> _Arm:
        with self.builder.region() as region, self._trial() as changes:
            result = body()
        return _Arm(region, result, changes, {x for instr in region.instrs for x in instr.results})

    def _merge(self, name: str, arms: tuple[_Arm, _Arm]) -> tuple[Operand, Operand] | None:
        """What each arm yields for a variable; None if it is settled without them."""
        before = self.variables.get(name, _UNSET)
        a: Operand = arms[0].changes.get(name, before)
        b: Operand = arms[1].changes.get(name, before)
        if name == RESULT:
            live = [arm for arm in arms if arm.changes.get(name, before) is not _UNSET]
        else:
            live = [arm for arm in arms if name in _FLAGS or not arm.has_returned]
        if not any(name in arm.changes for arm in live):
            return None
        if len(live) == 1:
            only = live[0].changes[name]
            if not live[0].region.instrs or not (flatten(only) or isinstance(only, Transient)):
                self.bind(name, only)
                return None
            # The other arm's is never read. Parts from outside stay as they are, so that a loop
            # around the branch can still see that they never change.
            made = live[0].made
            unread = refill(only, (Const(x.type, 0) if x in made else x for x in flatten(only)))
            a, b = (only, unread) if live[0] is arms[0] else (unread, only)
        for side in (a, b):
            if isinstance(side, Unusable):
                self.bind(name, side)
                return None
        a = self._unassigned(name, b) if a is _UNSET else a
        b = self._unassigned(name, a) if b is _UNSET else b
        if pair := unify(a, b):
            return pair
        if name == RESULT:
            first, second = describe(a[0]), describe(b[0])
            raise CompileError(f"the function returns {first} on one path and {second} on another")
        self.bind(name, Unusable(f"it is {describe(a)} on one path and {describe(b)} on another"))
        return None

    def _unassigned(self, name: str, like: Operand, depth: int | None = None) -> Operand:
        """What a variable holds before its first assignment: zero, or last iteration's value."""
        depth = len(self._loops) if depth is None else depth
        if is_literal(like) and not fits(like, default_type(like)):
            return like
        if depth == 0:
            return _zero_like(materialised(like))
        carried = self._loops[depth - 1]
        if name not in carried:
            carried[name] = _Carried(name, self._unassigned(name, like, depth - 1))
        return carried[name].current

    def loop(
        self, count: Value, enter: Value, assigned: Iterable[str], body: Callable[[Value], Value]
    ) -> None:
        """Compile a run-time loop. `body` takes the trip's number, and says whether to go on."""
        carried: dict[str, _Carried] = {}
        trip = Value(count.type)
        with self.builder.region([trip]) as region, self._trial() as changes:
            self._loops.append(carried)
            for name in dict.fromkeys((*assigned, RESULT)):
                if name in self.variables and not isinstance(self.variables[name], Unusable):
                    carried[name] = _Carried(name, materialised(self.variables[name]))
                    self.bind(name, carried[name].current)
            again = body(trip)
        last = {name: self._carry(name, value, carried) for name, value in changes.items()}
        self._loops.pop()
        if self.flag(LEFT) != FALSE:
            raise AssertionError("a loop starts only while no flag is raised")
        for name, each in carried.items():
            region.params += each.parts(each.current)
            dropped = name not in last or isinstance(last[name], Unusable)
            region.yields += each.parts(each.current if dropped else last[name])
        region.yields.insert(0, again)
        starts = [part for each in carried.values() for part in each.parts(each.first)]
        results = iter(self.builder.loop(count, enter, starts, region))
        finals = {name: each.refilled(results) for name, each in carried.items()}
        for name, value in last.items():
            self.bind(name, value if isinstance(value, Unusable) else finals.get(name, value))

    def _carry(self, name: str, last: Operand, carried: dict[str, _Carried]) -> Operand:
        """The value that a variable takes into the next iteration."""
        if name in _FLAGS:
            if name != LEFT and last.value != FALSE:
                carried[name] = _Carried(name, scalar(FALSE))
                return last
            return scalar(FALSE)
        was_set = name in self.variables and not isinstance(self.variables[name], Unusable)
        if was_set and name not in carried:
            if last is self.variables[name]:
                return last
            raise CompileError(f"`{name}` cannot be changed this way inside a run-time loop")
        if not was_set and isinstance(last, Unusable | Transient):
            return last if isinstance(last, Unusable) else Unusable("it was made inside a loop")
        current = carried[name].current if was_set else self._unassigned(name, last)
        if pair := unify(current, last):
            return pair[1]
        if not was_set:
            return Unusable("its type differs from one iteration to another")
        if isinstance(last, Unusable):
            raise CompileError(f"`{name}` has no one type after this loop's body: {last.reason}")
        hint = None
        if isinstance(start := self.variables[name], Defaulted) and isinstance(last, Typed):
            hint = hints.for_start(name, start.literal, last.type)
        raise CompileError(
            f"`{name}` is {describe(current)} before this loop and {describe(last)} inside it",
            hint=hint,
        )


def _zero_like(operand: Operand) -> Operand:
    return refill(operand, (Const(value.type, 0) for value in flatten(operand)))
