"""Arrays that are not computed yet, which a field operator's fields hold in place of NumPy's.

An expression has a shape and a type, and says what one of its elements reads. `lazy` builds them
with NumPy's functions, so every operation on fields means the same inside an operator as outside.
"""

from __future__ import annotations

import contextvars
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from treadle._fields.indices import Entry, Index, Point, folded

Shape = tuple[int, ...]

_serial_numbers = itertools.count()

# Within a scan's body, it says which way an `if` goes this time.
deciding: contextvars.ContextVar[Callable[[Expression], bool] | None] = contextvars.ContextVar(
    "deciding", default=None
)


class Read(NamedTuple):
    """`arm` tells apart the reads that are made only if some condition holds."""

    source: Expression
    point: Point
    arm: bool | None = None
    share: float = 1  # Of the reader's elements.


class Expression:
    """`library` is `numpy` or `jax.numpy`, whose rules give its type."""

    # The same as JAX's: whether it takes the type of what it meets.
    weak_type = False
    __array_ufunc__ = None

    def __init__(self, library: Any, shape: Shape, dtype: Any, parts: Sequence[Expression]) -> None:
        self.library, self.shape, self.dtype = library, tuple(shape), dtype
        self.serial_number = next(_serial_numbers)  # An expression comes after its parts.
        self.scans: frozenset[object] = frozenset().union(*[part.scans for part in parts])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reads(self, point: Point) -> Iterator[Read]:
        return iter(())

    def test(self, point: Point) -> Hashable:
        """What chooses between the arms of its reads."""
        return self, point

    def __getitem__(self, key: Any) -> Expression:
        """Takes integers, slices of step 1 and an ellipsis."""
        cuts = list(key) if isinstance(key, tuple) else [key]
        gap = next((k for k, cut in enumerate(cuts) if cut is ...), len(cuts))
        cuts = [cut for cut in cuts if cut is not ...]
        cuts[gap:gap] = [slice(None)] * (self.ndim - len(cuts))
        shape, axes = list[int](), list[tuple[int | None, int]]()
        for cut, extent in zip(cuts, self.shape, strict=True):
            if not isinstance(kept := range(extent)[cut], range):
                axes.append((None, kept))
            elif kept.step == 1:
                axes.append((len(shape), kept.start))
                shape.append(len(kept))
            else:
                self.__array__()
        return Moved(self, tuple(shape), axes)

    def __bool__(self) -> bool:
        if (decide := deciding.get()) is None:
            raise TypeError(
                "A field has no values yet within a field operator, so `if` cannot test it. Choose "
                "with `where`."
            )
        return decide(self)

    def __array__(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TypeError(
            "A field has no values yet within a field operator. Use the functions of "
            "`treadle.fields`, or do this outside the operator."
        )

    __float__ = __int__ = __iter__ = __array__


class Given(Expression):
    """An array that exists. Its last axes, as many as `components`, are best loaded together."""

    def __init__(self, library: Any, array: Any, shape: Shape, dtype: Any, components: int | None):
        super().__init__(library, shape, dtype, ())
        self.array, self.components = array, components
        self.weak_type = getattr(array, "weak_type", False)


class Constant(Expression):
    def __init__(self, library: Any, value: Any) -> None:
        super().__init__(library, (), value.dtype, ())
        self.value = value


class Counting(Expression):
    """Each element is its own position."""


class Moved(Expression):
    """A slice, a transposition or a broadcast.

    For each axis of the source, `axes` has ours or None, and the position of our first element.
    """

    def __init__(self, source: Expression, shape: Shape, axes: Sequence[tuple[int | None, int]]):
        super().__init__(source.library, shape, source.dtype, [source])
        self.source, self.axes, self.weak_type = source, axes, source.weak_type

    def reads(self, point: Point) -> Iterator[Read]:
        moved = [Index.fixed(start) if k is None else point[k] + start for k, start in self.axes]
        yield Read(self.source, tuple(moved))


class Padded(Expression):
    """As `numpy.pad` along one axis, in a mode that repeats elements."""

    def __init__(self, source: Expression, axis: int, before: int, after: int, mode: str) -> None:
        shape = [n + before + after if k == axis else n for k, n in enumerate(source.shape)]
        super().__init__(source.library, tuple(shape), source.dtype, [source])
        self.source, self.axis, self.before, self.mode = source, axis, before, mode

    def reads(self, point: Point) -> Iterator[Read]:
        k = self.axis
        index = folded(self.mode, point[k] + -self.before, self.source.shape[k])
        yield Read(self.source, (*point[:k], index, *point[k + 1 :]))


class Mapped(Expression):
    """NumPy's element-wise function of this name. The operands have our shape."""

    def __init__(self, name: str, operands: Sequence[Expression], dtype: Any) -> None:
        super().__init__(operands[0].library, operands[0].shape, dtype, operands)
        self.name, self.operands = name, operands

    def reads(self, point: Point) -> Iterator[Read]:
        return (Read(operand, point) for operand in self.operands)


class Foreign(Expression):
    """An element-wise function that kernels lack. It runs between them, on real arrays."""

    def __init__(self, function: Callable[..., Any], operands: Sequence[Expression], dtype: Any):
        super().__init__(operands[0].library, operands[0].shape, dtype, operands)
        self.function, self.operands = function, operands


class Patched(Expression):
    """`outside`, with `inside` laid over it from `starts`. Neither is read on the other's side."""

    def __init__(self, outside: Expression, inside: Expression, starts: Sequence[int]) -> None:
        super().__init__(outside.library, outside.shape, outside.dtype, [outside, inside])
        self.outside, self.inside = outside, inside
        self.box = [(start, start + n) for start, n in zip(starts, inside.shape, strict=True)]

    def reads(self, point: Point) -> Iterator[Read]:
        inner = [index.within(*span) for index, span in zip(point, self.box, strict=True)]
        share = math.prod(a.count / (b.count or 1) for a, b in zip(inner, point, strict=True))
        cut = [k for k, index in enumerate(point) if inner[k].count < index.count]
        if not all(index.count for index in inner):
            yield Read(self.outside, point)
            return
        at = tuple(index + -start for index, (start, _) in zip(inner, self.box, strict=True))
        yield Read(self.inside, at, True if cut else None, share)
        outer = list(point)
        if len(cut) == 1:
            index, (start, stop) = point[k := cut[0]], self.box[k]
            first = stop if index.low >= start else index.low
            outer[k] = index.within(first, start if index.high < stop else index.high + 1)
        if cut:
            yield Read(self.outside, tuple(outer), False, 1 - share)

    def test(self, point: Point) -> Hashable:
        """Equal for patches that divide the same threads in the same way."""
        pairs = zip(point, self.box, strict=True)
        return tuple(
            (x.base, a - x.offset, b - x.offset) for x, (a, b) in pairs if x.low < a or b <= x.high
        )


class Branched(Expression):
    """As `where`, but only the side that is chosen is read."""

    def __init__(self, condition: Expression, if_true: Expression, if_false: Expression) -> None:
        self.operands = condition, if_true, if_false
        super().__init__(condition.library, condition.shape, if_true.dtype, self.operands)

    def reads(self, point: Point) -> Iterator[Read]:
        for operand, arm in zip(self.operands, (None, True, False), strict=True):
            yield Read(operand, point, arm, 1 if arm is None else 0.5)


class Gathered(Expression):
    """For each axis of the source, `axes` has one of ours, or positions that have our shape."""

    def __init__(self, source: Expression, shape: Shape, axes: Sequence[int | Expression]) -> None:
        tables = [each for each in axes if isinstance(each, Expression)]
        super().__init__(source.library, shape, source.dtype, [source, *tables])
        self.source, self.axes = source, axes

    def reads(self, point: Point) -> Iterator[Read]:
        indices = []
        for each, extent in zip(self.axes, self.source.shape, strict=True):
            if isinstance(each, int):
                indices.append(point[each])
                continue
            table, at = unmoved(each, point)
            if isinstance(table, Counting):
                indices.append(at[0])
            else:
                yield Read(table, at)
                indices.append(Index(Entry(table, at, extent), 0, 0, extent - 1))
        yield Read(self.source, tuple(indices))


class Reduced(Expression):
    """The "sum", "max" or "min" over long axes, which takes a launch of its own. NaN is ignored
    by the last two."""

    def __init__(self, name: str, source: Expression, axes: Sequence[int], start: Any) -> None:
        self.name, self.source, self.start = name, source, start
        self.kept = [k for k in range(source.ndim) if k not in axes]
        shape = tuple(source.shape[k] for k in self.kept)
        super().__init__(source.library, shape, source.dtype, [source])


class State(Expression):
    """A member of a scan's state, as each step finds it."""

    def __init__(self, scan: object, first: Expression) -> None:
        super().__init__(first.library, first.shape, first.dtype, ())
        self.first, self.scans = first, frozenset([scan])


class Scan(Expression):
    """Goes along `axis` of `shape`. Each state's own shape may have components after that."""

    def __init__(self, shape: Shape, axis: int, forward: bool, steps: dict[State, Expression]):
        super().__init__(next(iter(steps)).library, shape, None, ())
        self.axis, self.forward, self.steps = axis, forward, steps


class Scanned(Expression):
    """A member of a scan's state after each step."""

    def __init__(self, scan: Scan, state: State) -> None:
        super().__init__(scan.library, state.shape, state.dtype, ())
        self.scan, self.state = scan, state


def unmoved(expression: Expression, point: Point) -> tuple[Expression, Point]:
    """The same element, of the expression that computes or holds it."""
    while isinstance(expression, Moved | Padded):
        ((expression, point, *_),) = expression.reads(point)
    return expression, point
