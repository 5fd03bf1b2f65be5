"""The tangent of a tile's least or greatest element: the mean of those of the elements that tie.

A chain of comparisons would halve the share at each tie instead.
"""

from typing import Any

from treadle._frontend.tiles import Tile
from treadle._frontend.values import Typed, machine_type, scalar
from treadle._ir import arithmetic as op
from treadle._ir.builder import TRUE, ZERO, Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.scalars import F32, I32

# For each component, the sum of the tied elements' tangents, and their number.
_Ties = tuple[tuple[Typed, Typed], ...]


def _none(like: Typed) -> _Ties:
    type = machine_type(like.type)
    # A sum of float16 could overflow where the mean does not.
    return ((scalar(Const(F32 if type.is_half else type, 0)), scalar(ZERO)),) * len(like.parts)


def _counted(
    builder: Builder, ties: _Ties, best: Typed, item: Typed, change: Typed, stay: Value = TRUE
) -> _Ties:
    """Updates the sum of the tied elements' tangents, and their count, with one more element.

    `stay` is false if the best value has just changed, so that the earlier ties no longer count.
    """
    found = []
    for (total, count), y, x, dx in zip(ties, best.parts, item.parts, change.parts, strict=True):
        is_tied, nought = builder.apply(op.EQ, x, y), Const(total.value.type, 0)
        term = builder.select(is_tied, builder.convert(dx, nought.type), nought)
        more = builder.apply(op.ADD, builder.select(stay, total.value, nought), term)
        before = builder.select(stay, count.value, ZERO)
        after = builder.apply(op.ADD, before, builder.convert(is_tied, I32))
        found.append((scalar(more), scalar(after)))
    return tuple(found)


def _mean(builder: Builder, ties: _Ties, dtype: Any) -> Typed:
    parts = []
    for total, count in ties:
        # Nothing ties with NaN.
        divisor = builder.convert(
            builder.apply(op.MAX, count.value, Const(I32, 1)), total.value.type
        )
        mean = builder.apply(op.DIV, total.value, divisor)
        parts.append(builder.convert(mean, machine_type(dtype)))
    return Typed(dtype, parts)


def reduction_tangent(
    along: int | None, source: Tile, made: Tile, d_source: Tile, d_made: Tile
) -> None:
    builder, team = source.builder, source.team
    if along is None:
        along, source, d_source = 0, source.flat(), d_source.flat()
    with team.each(*made.shape) as at:
        best = made[at]

        def step(k: Value, ties: _Ties) -> _Ties:
            index = [*at[:along], k, *at[along : len(source.shape) - 1]]
            return _counted(builder, ties, best, source[index], d_source[index])

        d_made[at] = _mean(builder, team.fold(source.shape[along], _none(best), step), made.dtype)


def scan_tangent(items: Tile, results: Tile, d_items: Tile, d_results: Tile) -> None:
    builder, team = items.builder, items.team

    def step(k: Value, ties: _Ties) -> _Ties:
        previous = results[builder.apply(op.MAX, team.plus(k, -1), ZERO)]
        is_unbeaten = builder.apply(op.EQ, previous.value, results[k].value)
        ties = _counted(builder, ties, results[k], items[k], d_items[k], is_unbeaten)
        d_results[k] = _mean(builder, ties, results.dtype)
        return ties

    team.fold(items.shape[0], _none(items[0]), step)
