"""Follows a thread in the middle of a large launch, to see which cells it touches.

For such a thread, tests for the edges of the launch have known outcomes, and clamping or wrapping
an index changes nothing. That is a guess, so it serves warnings and never the generated code.
Loops, and branches whose outcome is unknown, are not entered.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from treadle._analysis.effects import effects_of
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Buffer, Const, Effect, Function, Instr, Region, Value
from treadle._ir.scalars import BOOL

# The thread's coordinates are above a constant up to this, and below any other bound.
_NEAR_THE_START = 8
_MOST_STEPS = 20_000


class Linear(NamedTuple):
    """A coordinate of the thread, plus a value that all threads share, plus a constant."""

    axis: int | None = None
    shared: object = None
    constant: int = 0


class Vague(enum.Enum):
    OWN = "computed from the thread's coordinates"
    UNKNOWN = "perhaps the same in all threads, and perhaps not"


class _ArrayParameter(NamedTuple):
    position: int


_Guess = Linear | Vague | _ArrayParameter | bool


class Access(NamedTuple):
    instr: Instr
    parameter: int
    place: tuple[_Guess, ...]  # The offset, then the indices.
    is_in_every_thread: bool
    stores_own_value: bool


def accesses_of_typical_thread(kernel: Function) -> list[Access]:
    """Its accesses to the kernel's array parameters, including those in helpers."""
    walk = _TypicalThread(effects_of(kernel).by(ops.STORE, *ops.ATOMICS))
    arguments: list[_Guess] = [
        _ArrayParameter(position) if isinstance(param.type, Buffer) else Linear(shared=param)
        for position, param in enumerate(kernel.body.params)
    ]
    walk.region(kernel.body, arguments, {}, is_in_every_thread=True)
    return walk.accesses


class _TypicalThread:
    def __init__(self, written: int) -> None:
        self.accesses: list[Access] = []
        self._written, self._steps = written, 0

    def region(
        self,
        region: Region,
        arguments: Sequence[_Guess],
        guesses: dict[Value, _Guess],
        is_in_every_thread: bool,
    ) -> list[_Guess]:
        def guess_at(value: Value) -> _Guess:
            return _of_constant(value) if isinstance(value, Const) else guesses[value]

        guesses.update(zip(region.params, arguments, strict=True))
        for instr in region.instrs:
            self._steps += 1
            args, results = list(map(guess_at, instr.args)), None
            if instr.op is ops.IF and isinstance(args[0], bool):
                results = self.region(instr.regions[0 if args[0] else 1], (), guesses, False)
            elif instr.op is ops.CALL and self._steps + instr.attr.size < _MOST_STEPS:
                results = self.region(instr.attr.body, args, {}, is_in_every_thread)
            elif instr.op in ops.ACCESSES and isinstance(array := args[0], _ArrayParameter):
                end = ops.place_length(instr)
                place, is_own = tuple(args[1:end]), any(map(_is_own, args[end:]))
                self.accesses.append(
                    Access(instr, array.position, place, is_in_every_thread, is_own)
                )
            if results is None:
                results = [self._result(instr, args, k) for k in range(len(instr.results))]
            guesses.update(zip(instr.results, results, strict=True))
        return list(map(guess_at, region.yields))

    def _result(self, instr: Instr, args: list[_Guess], position: int) -> _Guess:
        kind, first = instr.op, args[0] if args else None
        if kind is ops.TID:
            return Linear(axis=instr.attr)
        if kind is ops.INDEX:
            return args[0]
        if kind is ops.SELECT and isinstance(first, bool):
            return args[1 if first else 2]
        if len(args) == 2 and (guess := _of_pair(instr, *args)) is not None:
            return guess
        is_steady = kind.effect is Effect.PURE and kind is not ops.CALL
        if kind is ops.LOAD and isinstance(first, _ArrayParameter):
            is_steady = not self._written >> first.position & 1
        if instr.regions or not is_steady or Vague.UNKNOWN in args:
            return Vague.OWN if any(map(_is_own, args)) else Vague.UNKNOWN
        if any(map(_is_own, args)):
            return Vague.OWN
        # By what it is made of, so that `len(a)` in a helper is the kernel's `len(a)`.
        is_shape = kind is ops.SHAPE and isinstance(first, _ArrayParameter)
        return Linear(shared=(first, instr.attr) if is_shape else object())


def _of_constant(constant: Const) -> _Guess:
    if constant.type is BOOL:
        return bool(constant.number)
    is_integer = not isinstance(constant.type, Buffer) and constant.type.is_integer
    return Linear(constant=constant.number) if is_integer else Linear(shared=constant)


def _is_own(guess: _Guess) -> bool:
    return guess is Vague.OWN or (isinstance(guess, Linear) and guess.axis is not None)


def _of_pair(instr: Instr, a: _Guess, b: _Guess) -> _Guess | None:
    kind = instr.op
    if kind in (op.AND, op.OR, op.XOR) and instr.results[0].type is BOOL:
        if isinstance(a, bool) and isinstance(b, bool):
            return bool(kind.meaning(BOOL, a, b))
        decisive = kind is op.OR
        return decisive if kind is not op.XOR and (a is decisive or b is decisive) else None
    if not (isinstance(kind, op.Arithmetic) and isinstance(a, Linear) and isinstance(b, Linear)):
        return None
    if not instr.args[0].type.is_integer:
        return None
    if kind is op.SUB and b.axis is None and b.shared is None:
        return a._replace(constant=a.constant - b.constant)
    if kind is op.ADD and None in (a.axis, b.axis) and None in (a.shared, b.shared):
        axis = b.axis if a.axis is None else a.axis
        return Linear(axis, a.shared or b.shared, a.constant + b.constant)
    if (a.axis is None) == (b.axis is None):
        return None
    moving, bound = (a, b) if b.axis is None else (b, a)
    is_far = bound.shared is not None or bound.constant - moving.constant > _NEAR_THE_START
    if kind is op.REM and moving is a and moving.shared in (None, bound.shared) and is_far:
        return moving._replace(shared=None) if not moving.shared or not bound.constant else None
    if moving.shared is not None:
        return None
    if kind is op.AND and is_far:
        is_mask = bound.constant == -1 if bound.shared else not bound.constant + 1 & bound.constant
        return moving if is_mask else None
    if kind in (op.MIN, op.MAX):
        return moving if is_far == (kind is op.MIN) else None
    if kind in (op.LT, op.LE):
        return is_far == (moving is a)
    return kind is op.NE if kind in (op.EQ, op.NE) else None
