"""LU factors with partial pivoting, in Crout's order: a column of L, and then a row of U."""

from typing import Any

from treadle._frontend import intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.tiles import Tile
from treadle._frontend.values import scalar
from treadle._ir import arithmetic as op
from treadle._ir.nodes import Const, Value
from treadle._library.tiles.columns import (
    divisor,
    largest,
    less_product,
    note_zero_pivot,
    quotient,
    reduce_column,
    swap,
    triangle,
)
from treadle._library.tiles.derivatives import with_rule
from treadle._types import int32


def _swap_rows(a: Tile, k: Value, pivots: Tile) -> None:
    other = pivots[k].value
    with a.team.each(a.shape[0]) as (j,):
        swap(a, (k, j), (other, j))


def _factor(a: Tile, pivots: Tile, info: Tile) -> None:
    builder, team, size, turned = a.builder, a.team, a.shape[0], a.transposed()
    with team.loop(size) as k:
        after = team.plus(k, 1)
        reduce_column(a, k, k, [(a, a)])
        with team.each(1):
            _, row = largest(a, k, lambda i: a[i, k].value)
            pivots[k], pivot = scalar(row), a[row, k].value
            note_zero_pivot(info, k, builder.apply(op.EQ, pivot, Const(pivot.type, 0)))
        _swap_rows(a, k, pivots)
        reduce_column(turned, k, after, [(turned, turned)])
        diagonal = divisor(team, a[k, k])
        with team.each(team.plus(size, after, -1)) as (below,):
            i = team.plus(after, below)
            a[i, k] = quotient(team, a[i, k], diagonal)


def _factor_tangent(lu: Tile, pivots: Tile, _: Tile, change: Tile, *unused: Tile) -> None:
    """Solves `P @ dA = dL @ U + L @ dU`, in the order of the factorisation."""
    team, size = lu.team, lu.shape[0]
    turned, turned_change = lu.transposed(), change.transposed()
    with team.loop(size) as k:
        _swap_rows(change, k, pivots)
    with team.loop(size) as k:
        after = team.plus(k, 1)
        reduce_column(change, k, k, [(change, lu), (lu, change)])
        reduce_column(turned_change, k, after, [(turned_change, turned), (turned, turned_change)])
        with team.each(team.plus(size, after, -1)) as (below,):
            i = team.plus(after, below)
            rest = less_product(team, change[i, k], lu[i, k], change[k, k])
            change[i, k] = quotient(team, rest, lu[k, k])


@intrinsic
def tile_lu(caller: Caller, A: Any) -> Any:
    """The tiles `(lu, pivots, info)`, for which `P @ A` is `L @ U`. `lu` holds `U`, and `L` without
    its diagonal of ones. `P` swaps row `k` with row `pivots[k]`, for each `k` in turn. `info[0]` is
    0, or else the position of the first zero on the diagonal of `U`, counted from 1."""
    made = triangle(caller, "tile_lu", A).copy()
    pivots = made.team.new(int32, made.shape[:1])
    info = Tile(caller.builder, caller.library("tile_zeros", 1, int32))
    with_rule("the LU factors", _factor, _factor_tangent, made, pivots, info)
    return made.operand, pivots.operand, info.operand
