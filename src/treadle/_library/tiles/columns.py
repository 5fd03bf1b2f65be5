"""What the factorisations of square tiles have in common."""

from collections.abc import Callable, Sequence
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller
from treadle._frontend.operators import multiply_add
from treadle._frontend.tiles import Index, Team, Tile, as_tile, number
from treadle._frontend.values import Operand, Typed, scalar
from treadle._ir import arithmetic as op
from treadle._ir.builder import ZERO
from treadle._ir.nodes import Const, Value
from treadle._library.tiles.arguments import choice, require_scalars
from treadle._types import FLOAT_TYPES

# A lone thread takes several rows at once, so that no sum waits for its own last term.
_ROWS = 4


def floats(caller: Caller, name: str, operand: Operand, what: str) -> Tile:
    tile = as_tile(caller.builder, operand, what)
    require_scalars(name, tile, FLOAT_TYPES)
    return tile


def triangle(caller: Caller, name: str, operand: Operand, fill_mode: Operand = "lower") -> Tile:
    """A square tile, turned so that the triangle which matters is the lower."""
    square = floats(caller, name, operand, "the matrix")
    if len(square.shape) != 2 or square.shape[0] != square.shape[1]:
        raise CompileError(f"`{name}` needs a square tile, not the shape {square.shape}")
    is_lower = choice(fill_mode, "fill_mode", "lower", "upper") == "lower"
    return square if is_lower else square.transposed()


def less_product(team: Team, total: Typed, a: Typed, b: Typed) -> Typed:
    negated = team.builder.apply(op.NEG, a.value)
    return scalar(multiply_add(team.builder, negated, b.value, total.value))


def quotient(team: Team, a: Typed, b: Typed) -> Typed:
    return scalar(team.builder.apply(op.DIV, a.value, b.value))


def reduce_column(a: Tile, j: Value, top: Value, products: Sequence[tuple[Tile, Tile]]) -> None:
    """From column `j`, at row `top` and below, takes the first `j` terms of each matrix product."""
    team, apply, last = a.team, a.builder.apply, a.shape[0] - 1
    width = min(_ROWS, a.shape[0]) if team.size == 1 else 1
    with team.each(apply(op.DIV, team.plus(last + width, top, -1), number(width))) as (run,):
        first = team.plus(top, run, width)
        rows = [apply(op.MIN, team.plus(first, k), number(last)) for k in range(width)]

        def step(k: Value, totals: Any) -> Any:
            for left, right in products:
                pairs = zip(rows, totals, strict=True)
                totals = tuple(less_product(team, x, left[i, k], right[k, j]) for i, x in pairs)
            return totals

        for i, total in zip(rows, team.fold(j, tuple(a[i, j] for i in rows), step), strict=True):
            a[i, j] = total


def largest(a: Tile, start: Value, item: Callable[[Value], Value]) -> tuple[Value, Value]:
    """The greatest magnitude of the items from `start` to the tile's size, and its first index."""
    team, builder = a.team, a.builder

    def step(trip: Value, best: Any) -> Any:
        i = team.plus(start, trip)
        found = builder.apply(op.ABS, item(i)), i
        wins = builder.apply(op.LT, best[0].value, found[0])
        return tuple(
            scalar(builder.select(wins, x, y.value)) for x, y in zip(found, best, strict=True)
        )

    nothing = scalar(Const(a[0, 0].value.type, 0)), scalar(start)
    magnitude, index = team.fold(team.plus(a.shape[0], start, -1), nothing, step)
    return magnitude.value, index.value


def swap(a: Tile, first: Sequence[Index], second: Sequence[Index]) -> None:
    a[first], a[second] = a[second], a[first]


def note_zero_pivot(info: Tile, k: Value, is_zero: Value) -> None:
    """`info` keeps the first, counted from 1."""
    builder, known = info.builder, info[0].value
    is_first = builder.apply(op.AND, is_zero, builder.apply(op.EQ, known, ZERO))
    info[0] = scalar(builder.select(is_first, info.team.plus(k, 1), known))


def divisor(team: Team, pivot: Typed) -> Typed:
    """A pivot is zero only above zeros, which must stay so."""
    type = pivot.value.type
    is_zero = team.builder.apply(op.EQ, pivot.value, Const(type, 0))
    return scalar(team.builder.select(is_zero, Const(type, 1), pivot.value))
