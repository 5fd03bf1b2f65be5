"""Follows flags from value to value: through branches, loops, calls and local arrays.

A set of flags is a bit mask. A subclass says what each instruction does to them, in the low bits.
For an array, the high bits say which memory it may be.
"""

from collections.abc import Hashable, Sequence

from treadle._analysis.effects import positions
from treadle._ir import ops
from treadle._ir.nodes import Buffer, Function, Instr, Region, Value

GLOBAL = 1 << 22  # Any array that is not local.
FLAGS = GLOBAL - 1

Known = dict[Value, int]


def union(masks: Sequence[int]) -> int:
    total = 0
    for mask in masks:
        total |= mask
    return total


class Taint:
    """Spreads flags to a fixed point. A subclass overrides `instruction`, and any hook after it.

    A *context* is the flags of the conditions under which an instruction runs.
    """

    def __init__(self) -> None:
        self.tiles = 0  # The local arrays that are tiles.
        self._bits: dict[Instr, int] = {}
        self._contents: dict[int, int] = {}
        self._carried: dict[tuple[Hashable, Value], int] = {}
        self._calls: dict[Hashable, list[int]] = {}
        self._frame: Hashable = None
        self._has_changed = False

    def run(self, kernel: Function) -> None:
        params = {x: GLOBAL if isinstance(x.type, Buffer) else 0 for x in kernel.body.params}
        self._has_changed = True
        while self._has_changed:
            self._has_changed = False
            self._calls.clear()
            self.begin_round()
            self.region(kernel.body, dict(params), 0)

    def begin_round(self) -> None:
        """A hook for dropping what earlier rounds concluded, from flags that were not yet final."""

    def start_again(self) -> None:
        """Forgets all flags, for a subclass that has changed its mind about how they spread."""
        self._contents.clear()
        self._carried.clear()
        self._has_changed = True

    def instruction(self, instr: Instr, args: list[int], context: int) -> int:
        """The flags of an instruction's results. It has no regions, and is not a call."""
        raise NotImplementedError

    def select(self, instr: Instr, condition: int, choices: Sequence[Value], known: Known) -> int:
        return condition | union([known.get(choice, 0) for choice in choices])

    def entering(self, context: int, condition: int, holds: bool) -> int:
        """The context inside an arm of a branch, given the flags of its condition."""
        return context | condition

    def loop(self, instr: Instr, known: Known, context: int) -> list[int]:
        (body,) = instr.regions
        control = self.control_of(instr, known)
        known[body.params[0]] = 0
        return [flags | control for flags in self.trip(instr, known, context | control)]

    def carried(self, param: Value) -> int:
        """The flags that earlier trips have passed on to a loop's parameter."""
        return self._carried.get((self._frame, param), 0)

    def control_of(self, loop: Instr, known: Known) -> int:
        """The flags of all that decides how many trips a loop makes."""
        again = self.carried(loop.regions[0].params[0])
        return again | union([known.get(arg, 0) for arg in loop.args[:2]])

    def trip(self, loop: Instr, known: Known, context: int) -> list[int]:
        """Follows a loop's body once, and gives the flags of the carried values."""
        (body,) = loop.regions
        for param, first in zip(body.params[1:], loop.args[2:], strict=True):
            flags = known.get(first, 0) | self.carried(param)
            known[param] = self.carrying(loop, param, flags)
        for param, flags in zip(body.params, self.region(body, known, context), strict=True):
            # The trip's number stands for the condition that the body yields first.
            before = self.carried(param)
            self._has_changed |= bool(flags & ~before)
            self._carried[self._frame, param] = before | flags
        return [known[param] for param in body.params[1:]]

    def carrying(self, loop: Instr, param: Value, flags: int) -> int:
        """A hook for changing the flags of a carried value as a trip begins."""
        return flags

    def contents(self, array: int) -> int:
        return union([self._contents.get(bit, 0) for bit in positions(array & ~FLAGS)])

    def write(self, array: int, flags: int) -> None:
        for bit in positions(array & ~(FLAGS | GLOBAL)):
            before = self._contents.get(bit, 0)
            self._has_changed |= bool(flags & ~before)
            self._contents[bit] = before | flags

    def region(self, region: Region, known: Known, context: int) -> list[int]:
        for instr in region.instrs:
            known.update(zip(instr.results, self._results(instr, known, context), strict=True))
        return [known.get(value, 0) for value in region.yields]

    def _results(self, instr: Instr, known: Known, context: int) -> list[int]:
        args = [known.get(arg, 0) for arg in instr.args]
        if instr.op is ops.IF:
            for arm, holds in zip(instr.regions, (True, False), strict=True):
                if arm.instrs:
                    self.region(arm, known, self.entering(context, args[0], holds))
            pairs = zip(*[arm.yields for arm in instr.regions], strict=True)
            return [self.select(instr, args[0], pair, known) for pair in pairs]
        if instr.op is ops.SELECT:
            return [self.select(instr, args[0], instr.args[1:], known)]
        if instr.op is ops.LOOP:
            return self.loop(instr, known, context)
        if instr.op is ops.CALL:
            return self._call(instr.attr, args, context)
        if instr.op is ops.ALLOCATE:
            bit = self._bits.setdefault(instr, GLOBAL << 1 + len(self._bits))
            if isinstance(instr.attr, ops.Shared):
                self.tiles |= bit
            return [bit]
        flags = self.instruction(instr, args, context)
        memory = GLOBAL if instr.op is ops.WRAP else union(args) & ~FLAGS
        return [
            flags & FLAGS | (memory if isinstance(x.type, Buffer) else 0) for x in instr.results
        ]

    def _call(self, callee: Function, args: list[int], context: int) -> list[int]:
        key = callee, context, *args
        if key not in self._calls:
            caller, self._frame = self._frame, key
            known = dict(zip(callee.body.params, args, strict=True))
            self._calls[key] = self.region(callee.body, known, context)
            self._frame = caller
        return self._calls[key]
