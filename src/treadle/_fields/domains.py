"""Named dimensions, and boxes of absolute coordinates over them."""

from __future__ import annotations

import dataclasses
import enum
import functools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

# The ends of an unbounded range, such as that of `I < 3`.
_BELOW: Any = -math.inf
_ABOVE: Any = math.inf


class DimensionKind(enum.StrEnum):
    HORIZONTAL = "horizontal"
    VERTICAL = "vertical"
    LOCAL = "local"  # Counts the neighbours of an element of a mesh.


class Ticks(tuple[Any, ...]):
    """It remembers its hash, which `jit` asks for at every call."""

    @functools.cached_property
    def _hash(self) -> int:
        return hash(tuple(self))

    def __hash__(self) -> int:
        return self._hash


@dataclasses.dataclass(frozen=True, eq=False)
class Dimension:
    """A named axis. `I(3)` is a coordinate on it, `I + 1` a shift, and `I < 3` a domain."""

    value: str
    kind: DimensionKind = DimensionKind.HORIZONTAL
    # What coordinates 0, 1, … stood for in xarray. Dimensions are equal whatever these are.
    _ticks: Ticks | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.value, str):
            raise TypeError(f"A dimension's name is a string, not {self.value!r}.")
        object.__setattr__(self, "kind", DimensionKind(self.kind))

    def __call__(self, coordinate: int) -> NamedIndex:
        return NamedIndex(self, integer(coordinate))

    def __add__(self, offset: int) -> Shift:
        return Shift(self, integer(offset))

    def __sub__(self, offset: int) -> Shift:
        return Shift(self, -integer(offset))

    def __lt__(self, bound: int) -> Domain:
        return self._between(_BELOW, integer(bound))

    def __le__(self, bound: int) -> Domain:
        return self._between(_BELOW, integer(bound) + 1)

    def __gt__(self, bound: int) -> Domain:
        return self._between(integer(bound) + 1, _ABOVE)

    def __ge__(self, bound: int) -> Domain:
        return self._between(integer(bound), _ABOVE)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, Dimension):
            return (self.value, self.kind) == (other.value, other.kind)
        if hasattr(other, "__index__"):
            return self._between(integer(other), integer(other) + 1)
        return NotImplemented

    def __ne__(self, other: Any) -> Any:
        if hasattr(other, "__index__"):
            raise TypeError(
                f"`{self} != {other}` is not a domain, which has no holes. Use `{self} == {other}` "
                "and swap the branches."
            )
        return not (isinstance(other, Dimension) and self == other)

    def __hash__(self) -> int:
        return hash(self.value)

    def __str__(self) -> str:
        return self.value

    def __repr__(self) -> str:
        if self.kind is DimensionKind.HORIZONTAL:
            return f"Dimension({self.value!r})"
        return f"Dimension({self.value!r}, DimensionKind.{self.kind.name})"

    def _between(self, start: int, stop: int) -> Domain:
        return Domain(dims=(self,), ranges=(UnitRange(start, stop),))


@dataclasses.dataclass(frozen=True)
class UnitRange:
    """The coordinates from `start` up to, but without, `stop`. They may be negative."""

    start: int
    stop: int

    def __post_init__(self) -> None:
        start, stop = (
            end if isinstance(end, float) and math.isinf(end) else integer(end)
            for end in (self.start, self.stop)
        )
        if stop <= start:  # All empty ranges are equal.
            start = stop = 0
        object.__setattr__(self, "start", start)
        object.__setattr__(self, "stop", stop)

    @classmethod
    def infinite(cls) -> UnitRange:
        return cls(_BELOW, _ABOVE)

    def is_finite(self) -> bool:
        return bool(self.start != _BELOW and self.stop != _ABOVE)

    def is_empty(self) -> bool:
        return self.start == self.stop

    def __bool__(self) -> bool:
        return not self.is_empty()

    def __len__(self) -> int:
        return len(self._coordinates())

    def __iter__(self) -> Iterator[int]:
        return iter(self._coordinates())

    def __contains__(self, coordinate: int) -> bool:
        return self.start <= coordinate < self.stop

    def __and__(self, other: UnitRange) -> UnitRange:
        return UnitRange(max(self.start, other.start), min(self.stop, other.stop))

    def __le__(self, other: UnitRange) -> bool:
        return self & other == self

    def __add__(self, offset: int) -> UnitRange:
        return UnitRange(self.start + offset, self.stop + offset)

    def __sub__(self, offset: int) -> UnitRange:
        return self + -offset

    def __str__(self) -> str:
        return f"[{self.start}, {self.stop})"

    def __repr__(self) -> str:
        return f"UnitRange({self.start}, {self.stop})"

    def _coordinates(self) -> range:
        if not self.is_finite():
            raise ValueError(f"The range {self} is unbounded. Intersect it with a finite one: `&`.")
        return range(self.start, self.stop)


class NamedIndex(NamedTuple):
    dim: Dimension
    value: int


class NamedRange(NamedTuple):
    dim: Dimension
    unit_range: UnitRange


@dataclasses.dataclass(frozen=True)
class Shift:
    dim: Dimension
    offset: int


@dataclasses.dataclass(frozen=True, init=False)
class Domain:
    """A range for each of some dimensions, in the order of an array's axes."""

    dims: tuple[Dimension, ...]
    ranges: tuple[UnitRange, ...]

    def __init__(
        self,
        *named_ranges: tuple[Dimension, RangeLike],
        dims: Iterable[Dimension] = (),
        ranges: Iterable[RangeLike] = (),
    ) -> None:
        dims = (*(dim for dim, _ in named_ranges), *dims)
        ranges = (*(extent for _, extent in named_ranges), *ranges)
        check_dimensions(dims)
        if len(dims) != len(ranges):
            raise ValueError(f"A domain got {len(dims)} dimensions but {len(ranges)} ranges.")
        object.__setattr__(self, "dims", dims)
        object.__setattr__(self, "ranges", tuple(map(unit_range, ranges)))

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.ranges))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_empty(self) -> bool:
        return not all(self.ranges)

    def is_finite(self) -> bool:
        return all(extent.is_finite() for extent in self.ranges)

    def dim_index(self, dim: Dimension) -> int:
        check_dimensions([dim])
        if dim not in self.dims:
            raise ValueError(f"{self} has no {dim!r}.")
        return self.dims.index(dim)

    def __len__(self) -> int:
        return self.ndim

    def __bool__(self) -> bool:
        raise TypeError(
            "A domain has no truth value. Write `(0 <= I) & (I < 3)` for `0 <= I < 3`, `&` for "
            "`and`, or ask `is_empty()`."
        )

    def __iter__(self) -> Iterator[NamedRange]:
        return map(NamedRange, self.dims, self.ranges)

    def __getitem__(self, key: Dimension | int) -> NamedRange:
        axis = self.dim_index(key) if isinstance(key, Dimension) else integer(key)
        return NamedRange(self.dims[axis], self.ranges[axis])

    def __and__(self, other: Domain) -> Domain:
        """The intersection. A dimension that only one side has keeps its range."""
        if not isinstance(other, Domain):
            return NotImplemented
        ranges = dict(self)
        for dim, extent in other:
            ranges[dim] = ranges.get(dim, extent) & extent
        dims = with_ticks(merged_order(self.dims, other.dims), self.dims, other.dims)
        return Domain(*((dim, ranges[dim]) for dim in dims))

    def __repr__(self) -> str:
        return f"Domain({', '.join(f'{dim}={extent}' for dim, extent in self)})"

    @property
    def _ticks(self) -> tuple[Ticks | None, ...]:
        """Equal domains may differ in these, so a cache's key needs both."""
        return tuple([dim._ticks for dim in self.dims])

    def _replacing(self, dim: Dimension, *named_ranges: tuple[Dimension, UnitRange]) -> Domain:
        axis, own = self.dim_index(dim), list(self)
        return Domain(*own[:axis], *named_ranges, *own[axis + 1 :])


RangeLike: TypeAlias = UnitRange | range | int | tuple[int | None, int | None]
DomainLike: TypeAlias = (
    Domain | Mapping[Dimension, RangeLike] | Sequence[tuple[Dimension, RangeLike]]
)


def integer(value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(
            f"Coordinates and shifts are integers known before tracing, not {value!r}."
        ) from None


def unit_range(extent: RangeLike) -> UnitRange:
    """A range from a size, a `(start, stop)` pair or a `range`."""
    if isinstance(extent, UnitRange):
        return extent
    start: Any
    stop: Any
    if isinstance(extent, range) and extent.step == 1:
        start, stop = extent.start, extent.stop
    elif isinstance(extent, tuple | list) and len(extent) == 2:
        start = _BELOW if extent[0] is None else integer(extent[0])
        stop = _ABOVE if extent[1] is None else integer(extent[1])
    elif hasattr(extent, "__index__"):
        start, stop = 0, integer(extent)
    else:
        raise TypeError(f"A range is a size, (start, stop) or a range of step 1, not {extent!r}.")
    if stop < start:
        raise ValueError(f"The range from {start} to {stop} ends before it starts.")
    return UnitRange(start, stop)


def domain(domain_like: DomainLike) -> Domain:
    """A domain from sizes or `(start, stop)` pairs: `domain({I: 3, J: (-1, 4)})`."""
    if isinstance(domain_like, Domain):
        return domain_like
    if isinstance(domain_like, Mapping):
        return Domain(*domain_like.items())
    if isinstance(domain_like, tuple | list) and all(
        isinstance(pair, tuple) and len(pair) == 2 for pair in domain_like
    ):
        return Domain(*domain_like)
    raise TypeError(f"Expected a domain, such as {{I: 3, J: (-1, 4)}}, not {domain_like!r}.")


def check_dimensions(dims: Sequence[Dimension]) -> None:
    names = set()
    for dim in dims:
        if not isinstance(dim, Dimension):
            raise TypeError(f"Expected a Dimension, such as Dimension('I'), not {dim!r}.")
        if dim.value in names:
            namesakes = " and ".join(repr(other) for other in dims if str(other) == dim.value)
            raise ValueError(f"Two axes are named {dim}: {namesakes}. Give each a name of its own.")
        names.add(dim.value)


def with_ticks(dims: Sequence[Dimension], *others: Sequence[Dimension]) -> list[Dimension]:
    """`dims`, each with the ticks that it has anywhere. Those must agree."""
    known: dict[Dimension, Dimension] = {}
    for dim in (dim for each in (dims, *others) for dim in each if dim._ticks):
        first, second = known.setdefault(dim, dim)._ticks or (), dim._ticks or ()
        for at, (a, b) in enumerate(() if first is second else zip(first, second, strict=False)):
            if a != b:
                raise ValueError(
                    f"These fields came from xarray with different coordinates: {dim}({at}) is {a} "
                    f"in one and {b} in another. Call `xarray.align` first, or to count from 0 in "
                    f"both, `drop_vars({dim.value!r})`."
                )
        if len(second) > len(first):
            known[dim] = dim
    return [known.get(dim, dim) for dim in dims]


def merged_order(first: Sequence[Dimension], second: Sequence[Dimension]) -> list[Dimension]:
    """The dimensions of both, in the order of `first` and, where that leaves a choice, `second`.

    Where neither decides, kinds go horizontal, local, vertical, and then names by the alphabet, so
    that `a * b` and `b * a` have one domain.
    """
    left, right, merged = list(first), list(second), []
    while left and right:
        if left[0] in right:
            side = left if right[0] in left else right
        else:
            side = left if right[0] in left or _rank(left[0]) <= _rank(right[0]) else right
        merged.append(dim := side[0])
        left, right = ([other for other in dims if other != dim] for dims in (left, right))
    return merged + left + right


def _rank(dim: Dimension) -> tuple[bool, bool, str]:
    return dim.kind is DimensionKind.VERTICAL, dim.kind is DimensionKind.LOCAL, dim.value
