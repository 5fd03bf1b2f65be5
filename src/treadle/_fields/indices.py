"""Symbolic positions along one axis of an expression, with the range that each can take."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple


@dataclasses.dataclass(frozen=True)
class Index:
    """`base`, if there is one, plus `offset`. It is from `low` to `high`, both included."""

    base: Hashable | None
    offset: int
    low: int = dataclasses.field(compare=False)
    high: int = dataclasses.field(compare=False)

    @staticmethod
    def fixed(position: int) -> Index:
        return Index(None, position, position, position)

    def __add__(self, distance: int) -> Index:
        return Index(self.base, self.offset + distance, self.low + distance, self.high + distance)

    @property
    def count(self) -> int:
        return max(self.high - self.low + 1, 0)

    def within(self, first: int, stop: int) -> Index:
        """The same, where it is known to be in this range."""
        return Index(self.base, self.offset, max(self.low, first), min(self.high, stop - 1))


Point = tuple[Index, ...]


class Coordinate(NamedTuple):
    """A kernel's own, along the axis with this number."""

    axis: int


class Fold(NamedTuple):
    """An index that is brought back into an axis, by one of `numpy.pad`'s modes."""

    mode: str
    position: Index
    extent: int


class Entry(NamedTuple):
    """An element of an integer expression, which must be a position along an axis."""

    table: Any
    point: Point
    extent: int


def folded(mode: str, index: Index, extent: int) -> Index:
    if 0 <= index.low and index.high < extent:
        return index
    if index.base is None:
        return Index.fixed(_fold(mode, index.offset, extent))
    if mode == "wrap" and isinstance(index.base, Fold) and index.base[::2] == (mode, extent):
        # So that a chain of periodic stencils shares what it reads twice.
        return folded(mode, index.base.position + index.offset, extent)
    return Index(Fold(mode, index, extent), 0, 0, extent - 1)


def _fold(mode: str, position: int, extent: int) -> int:
    if mode == "wrap":
        return position % extent
    if mode == "edge":
        return min(max(position, 0), extent - 1)
    span = mirror_span(mode, extent)
    period = span + 1 if mode == "symmetric" else span
    position %= period or 1
    return min(position, span - position)


def mirror_span(mode: str, extent: int) -> int:
    """The sum of a position and its image beyond the axis's end."""
    return 2 * extent - (1 if mode == "symmetric" else 2)
