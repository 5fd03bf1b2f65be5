"""LDLᵀ factors of a symmetric tile, with the pivots of Bunch and Kaufman.

Every step takes one column, even within a 2×2 block, so that SIMD lanes with other pivots stay at
the same column. While it runs, the upper triangle holds the transpose of `W = L @ D`, less `D`'s
blocks.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from treadle._frontend import intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.operators import multiply_add
from treadle._frontend.tiles import Tile, as_tile, number
from treadle._frontend.values import Typed, scalar, zero
from treadle._ir import arithmetic as op
from treadle._ir.builder import ZERO, Builder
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

# The threshold that gives the least bound on the growth of elements.
_ALPHA = (1 + math.sqrt(17)) / 8

# A column's role: it is a 1×1 block, or the first or the second of a 2×2 block.
_SINGLE, _FIRST, _SECOND = range(3)


def _has_role(roles: Tile, k: Value, role: int) -> Value:
    return roles.builder.apply(op.EQ, roles[k].value, number(role))


def _in_lower(builder: Builder, i: Value, j: Value) -> tuple[Value, Value]:
    return builder.apply(op.MAX, i, j), builder.apply(op.MIN, i, j)


@contextlib.contextmanager
def _rows_after(a: Tile, k: Value) -> Iterator[Value]:
    with a.team.each(a.team.plus(a.shape[0] - 1, k, -1)) as (below,):
        yield a.team.plus(a.team.plus(k, 1), below)


def _choose_pivot(a: Tile, pivots: Tile, roles: Tile, info: Tile, k: Value) -> None:
    builder, team, apply = a.builder, a.team, a.builder.apply
    after, own = team.plus(k, 1), apply(op.ABS, a[k, k].value)
    alpha, nought = Const(own.type, _ALPHA), Const(own.type, 0)
    in_column, row = largest(a, after, lambda i: a[i, k].value)
    note_zero_pivot(info, k, apply(op.EQ, apply(op.ADD, own, in_column), nought))
    pivots[k], bound = scalar(k), apply(op.MUL, alpha, in_column)
    # This holds only if the column has an element that is not zero, so `row` is in the tile.
    with builder.only_if(apply(op.LT, own, bound)):

        def off_diagonal(j: Value) -> Value:
            return builder.select(apply(op.EQ, j, row), nought, a[_in_lower(builder, row, j)].value)

        in_row, _ = largest(a, k, off_diagonal)
        # A zero is too small even if the bound underflows.
        is_too_small = apply(op.LT, own, apply(op.MUL, bound, apply(op.DIV, in_column, in_row)))
        with builder.only_if(apply(op.OR, is_too_small, apply(op.EQ, own, nought))):
            pivots[k], other = scalar(row), apply(op.ABS, a[row, row].value)
            with builder.only_if(apply(op.LT, other, apply(op.MUL, alpha, in_row))):
                pivots[k] = pivots[after] = scalar(team.plus(-1, row, -1))
                roles[k], roles[after] = _FIRST, _SECOND


def _interchange(a: Tile, pivots: Tile, roles: Tile, k: Value) -> None:
    """Swaps the rows and the columns that the block at `k` asks for, in the lower triangle."""
    builder, team, apply, code = a.builder, a.team, a.builder.apply, pivots[k].value
    is_pair = _has_role(roles, k, _FIRST)
    own = builder.select(is_pair, team.plus(k, 1), k)
    other = builder.select(is_pair, team.plus(-1, code, -1), code)
    moves = apply(op.AND, apply(op.NE, own, other), builder.negate(_has_role(roles, k, _SECOND)))
    size = a.shape[0]
    with team.each(size) as (j,), builder.only_if(apply(op.AND, moves, apply(op.NE, j, other))):
        column = builder.select(apply(op.EQ, j, own), other, j)  # The diagonals change places.
        swap(a, _in_lower(builder, own, j), _in_lower(builder, other, column))


def _over_block(a: Tile, first: Value, x: Typed, y: Typed) -> tuple[Typed, Typed]:
    """The row `(x, y)` times the inverse of the 2×2 block at `first`, scaled against overflow."""
    team, second = a.team, a.team.plus(first, 1)
    off = a[second, first]
    p, q = (quotient(team, a[k, k], off) for k in (first, second))
    negated_determinant = less_product(team, scalar(Const(off.value.type, 1)), p, q)
    x, y = quotient(team, x, off), quotient(team, y, off)
    return (
        quotient(team, less_product(team, y, q, x), negated_determinant),
        quotient(team, less_product(team, x, p, y), negated_determinant),
    )


def _eliminate(a: Tile, roles: Tile, k: Value) -> None:
    """Turns a block's columns into those of `L`, and keeps those of `W`."""
    builder, team, after = a.builder, a.team, a.team.plus(k, 1)
    is_single, is_first = (_has_role(roles, k, role) for role in (_SINGLE, _FIRST))
    diagonal = divisor(team, a[k, k])
    with _rows_after(a, k) as i:
        with builder.only_if(is_single):
            a[k, i], a[i, k] = a[i, k], quotient(team, a[i, k], diagonal)
        with builder.only_if(builder.apply(op.AND, is_first, team.less(after, i))):
            a[k, i], a[after, i] = x, y = a[i, k], a[i, after]
            a[i, k], a[i, after] = _over_block(a, k, x, y)


def _update_rest(a: Tile, roles: Tile, k: Value) -> None:
    """Takes column `k` of `L`, times that of `W`, from what lies beyond the block."""
    builder, team = a.builder, a.team
    after, is_pair = team.plus(k, 1), _has_role(roles, k, _FIRST)
    with _rows_after(a, k) as i:
        scale = a[i, k]
        with builder.only_if(builder.negate(is_pair)):
            a[i, after] = less_product(team, a[i, after], scale, a[k, after])
        with team.loop(team.plus(i, after, -1)) as trip:
            j = team.plus(team.plus(after, 1), trip)
            a[i, j] = less_product(team, a[i, j], scale, a[k, j])


def _clear_upper(a: Tile) -> None:
    with a.team.each(a.shape[0]) as (i,), a.team.loop(i) as j:
        a[j, i] = zero(a.dtype)


def _factor(a: Tile, pivots: Tile, roles: Tile, info: Tile) -> None:
    builder, team = a.builder, a.team
    with team.loop(a.shape[0]) as k:
        with team.each(1), builder.only_if(builder.negate(_has_role(roles, k, _SECOND))):
            _choose_pivot(a, pivots, roles, info, k)
        _interchange(a, pivots, roles, k)
        _eliminate(a, roles, k)
        _update_rest(a, roles, k)
    _clear_upper(a)


def _scaled_columns(ld: Tile, roles: Tile) -> Tile:
    """What the upper triangle held before it was cleared."""
    builder, team, apply = ld.builder, ld.team, ld.builder.apply
    made, nought = team.new(ld.dtype, ld.shape), zero(ld.dtype).value
    with team.loop(ld.shape[0]) as k:
        is_first, is_second = (_has_role(roles, k, role) for role in (_FIRST, _SECOND))
        partner = builder.select(is_second, team.plus(k, -1), k)
        partner = builder.select(is_first, team.plus(k, 1), partner)
        off = ld[_in_lower(builder, k, partner)].value
        off = builder.select(apply(op.EQ, partner, k), nought, off)
        with _rows_after(ld, k) as i:
            crossed = apply(op.MUL, ld[i, partner].value, off)
            total = multiply_add(builder, ld[i, k].value, ld[k, k].value, crossed)
            made[k, i] = scalar(builder.select(apply(op.EQ, i, partner), nought, total))
    return made


def _factor_tangent(
    ld: Tile, pivots: Tile, roles: Tile, _: Tile, change: Tile, *unused: Tile
) -> None:
    """Solves `P @ dA @ transpose(P) = dL @ transpose(W) + L @ transpose(dW)`, column by column,
    where `dW` is `dL @ D + L @ dD`."""
    builder, team, size = ld.builder, ld.team, ld.shape[0]
    scaled = _scaled_columns(ld, roles)
    with team.loop(size) as k:
        _interchange(change, pivots, roles, k)
    with team.loop(size) as k:
        reduce_column(change, k, k, [(change, scaled), (ld, change)])
        is_single, is_first, is_second = (
            _has_role(roles, k, x) for x in (_SINGLE, _FIRST, _SECOND)
        )
        after, before = team.plus(k, 1), builder.apply(op.MAX, team.plus(k, -1), ZERO)
        with _rows_after(ld, k) as i:
            is_in_block = builder.apply(op.AND, is_first, builder.apply(op.EQ, i, after))
            own, nought = change[i, k], zero(ld.dtype).value
            change[k, i] = scalar(builder.select(is_in_block, nought, own.value))
            rest = less_product(team, own, ld[i, k], change[k, k])
            with builder.only_if(is_single):
                change[i, k] = quotient(team, rest, ld[k, k])
            with builder.only_if(is_second):
                off = change[k, before]
                x = less_product(team, change[i, before], ld[i, before], change[before, before])
                x = less_product(team, x, ld[i, k], off)
                y = less_product(team, rest, ld[i, before], off)
                change[i, before], change[i, k] = _over_block(ld, before, x, y)
    _clear_upper(change)


@intrinsic
def tile_ldlt(caller: Caller, A: Any, fill_mode: str = "lower") -> Any:
    """The tiles `(ld, pivots, info)`, for which `P @ A @ transpose(P)` is `L @ D @ transpose(L)`.
    It reads one triangle of the symmetric `A`. `D` has blocks of 1×1 and 2×2, and `ld` holds them
    with the rest of `L`. `info[0]` is 0, or else the first zero pivot, counted from 1."""
    made = as_tile(caller.builder, A, "`A`").copy()
    lower = triangle(caller, "tile_ldlt", made.operand, fill_mode)
    pivots, roles, info = (
        Tile(caller.builder, caller.library("tile_zeros", size, int32))
        for size in (lower.shape[0], lower.shape[0], 1)
    )
    with_rule("the LDLᵀ factors", _factor, _factor_tangent, lower, pivots, roles, info)
    return made.operand, pivots.operand, info.operand
