"""The arithmetic that the runtime does before a launch, on 64-bit words.

A `Word` is a number that will be known only at the launch, such as an array's length. Operators on
words record a small program, which the runtime runs to size each step.

The first words come from the runtime and the next from the arguments. Each further one is an
operation on two earlier ones. Sums and products saturate, so a size never wraps round. There are no
branches: a condition is a word of 0 or 1, which multiplies a size to switch its step off.
"""

import operator
from collections.abc import Callable
from typing import Any

from treadle._ir.scalars import I32, I64

RUNTIME_WORDS = 4

_MEANINGS: dict[str, Callable[[int, int], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: a // max(b, 1),
    "min": min,
    "max": max,
    "less": operator.lt,
    "int32": lambda a, _: I32.cast(a),
}


def _apply(op: str, a: int, b: int) -> int:
    return int(min(max(_MEANINGS[op](a, b), I64.lowest), I64.highest))


class Words:
    def __init__(self, arguments: int) -> None:
        self.arguments = arguments
        self._positions: dict[tuple[str, int, int], int] = {}
        self.scratch, self.status, self.handles, self.token = (
            Word(self, position) for position in range(RUNTIME_WORDS)
        )

    @property
    def operations(self) -> list[tuple[str, int, int]]:
        return list(self._positions)

    def argument(self, index: int) -> "Word":
        return Word(self, RUNTIME_WORDS + index)

    def _position(self, *operation: Any) -> int:
        end = RUNTIME_WORDS + self.arguments + len(self._positions)
        return self._positions.setdefault(operation, end)

    def of(self, value: "Word | int") -> "Word":
        if isinstance(value, Word):
            return value
        return Word(self, self._position("const", value, 0), value)

    def apply(self, op: str, first: "Word | int", second: "Word | int") -> "Word":
        a, b = self.of(first), self.of(second)
        if a.constant is not None and b.constant is not None:
            return self.of(_apply(op, a.constant, b.constant))
        if (op, b.constant) in (("add", 0), ("sub", 0), ("mul", 1), ("div", 1)):
            return a
        if (op, a.constant) in (("add", 0), ("mul", 1)):
            return b
        return Word(self, self._position(op, a.position, b.position))


class Word:
    def __init__(self, words: Words, position: int, constant: int | None = None) -> None:
        self._words, self.position, self.constant = words, position, constant

    def __add__(self, other: "Word | int") -> "Word":
        return self._words.apply("add", self, other)

    def __sub__(self, other: "Word | int") -> "Word":
        return self._words.apply("sub", self, other)

    def __mul__(self, other: "Word | int") -> "Word":
        return self._words.apply("mul", self, other)

    def __floordiv__(self, other: "Word | int") -> "Word":
        """For a word that is not negative. A divisor of zero counts as one."""
        return self._words.apply("div", self, other)

    def divided_up(self, other: "Word | int") -> "Word":
        return (self + (self._words.of(other) - 1)).max(0) // other

    def min(self, other: "Word | int") -> "Word":
        return self._words.apply("min", self, other)

    def max(self, other: "Word | int") -> "Word":
        return self._words.apply("max", self, other)

    def is_below(self, other: "Word | int") -> "Word":
        return self._words.apply("less", self, other)

    def as_int32(self) -> "Word":
        return self._words.apply("int32", self, self)

    def choose(self, if_one: "Word | int", if_zero: "Word | int") -> "Word":
        """For a word that is 0 or 1."""
        return self * if_one + (self._words.of(1) - self) * if_zero
