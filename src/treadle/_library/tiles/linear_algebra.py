"""Products, Cholesky factors and triangular solves.

Each result adds its terms in the order of their index, so neither the team nor the blocking of a
loop changes a bit.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.operators import multiply_add
from treadle._frontend.tiles import LARGEST_TILE, Index, Tile, as_tile, number
from treadle._frontend.values import Operand, Typed, is_tile, machine_type, scalar, zero
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Value
from treadle._library.tiles.arguments import choice, constant
from treadle._library.tiles.columns import floats, less_product, reduce_column, triangle
from treadle._library.tiles.derivatives import with_rule

# A lone thread keeps this many sums in registers, so that each load serves several.
_ROWS, _COLUMNS = 3, 4


def _runs(extent: int, width: int) -> Iterator[tuple[int, int, int]]:
    """The start, the number and the width of runs that cover an axis."""
    if extent >= width:
        yield 0, extent // width, width
    if extent % width:
        yield extent - extent % width, 1, extent % width


def _products(a: Tile, b: Tile, rows: list[Value], columns: list[Value], dtype: Any) -> Any:
    builder, type = a.builder, machine_type(dtype)

    def step(k: Value, sums: Any) -> Any:
        left = [builder.convert(a[i, k].value, type) for i in rows]
        right = [builder.convert(b[k, j].value, type) for j in columns]
        terms = zip(itertools.product(left, right), sums, strict=True)
        return tuple(scalar(multiply_add(builder, *pair, total.value)) for pair, total in terms)

    return a.team.fold(a.shape[1], (zero(dtype),) * (len(rows) * len(columns)), step)


@intrinsic
def tile_matmul(caller: Caller, a: Any, b: Any, *args: Any, **named: Any) -> Any:
    """`tile_matmul(a, b, alpha=1)` is `alpha * a @ b`. `tile_matmul(a, b, out, alpha=1, beta=1)`
    sets `out` to that plus `beta * out`, summing in the type of `out`."""
    is_in_place = "out" in named or any(map(is_tile, args[:1]))
    names = ("out", "alpha", "beta", "precision") if is_in_place else ("alpha", "precision")
    given = {**dict(zip(names, args, strict=False)), **named}
    if len(given) < len(args) + len(named) or set(given) - set(names):
        raise CompileError(f"`tile_matmul` takes (a, b, {', '.join(names)})")
    choice(given.get("precision", "default"), "precision", "default", "tf32")
    left, right = (floats(caller, "tile_matmul", *each) for each in ((a, "`a`"), (b, "`b`")))
    if len(left.shape) != 2 or len(right.shape) != 2 or left.shape[1] != right.shape[0]:
        raise CompileError(
            f"tiles of the shapes {left.shape} and {right.shape} cannot be multiplied"
        )
    shape, team = (left.shape[0], right.shape[1]), left.team
    if is_in_place:
        out = floats(caller, "tile_matmul", given["out"], "`out`")
        if out.shape != shape:
            raise CompileError(f"the product has the shape {shape}, and `out` {out.shape}")
        left, right = left.apart_from(out), right.apart_from(out)
    else:
        out = team.new(left.dtype, shape)
    alpha, beta = (caller.call(out.dtype, [given.get(x, 1)]) for x in ("alpha", "beta"))
    _multiply(left, right, out, alpha.value, beta.value if is_in_place else None)
    return None if is_in_place else out.operand


def _multiply(a: Tile, b: Tile, out: Tile, alpha: Value, beta: Value | None) -> None:
    builder, team = a.builder, a.team
    widths = (_ROWS, _COLUMNS) if team.size == 1 else (1, 1)
    for runs in itertools.product(*map(_runs, out.shape, widths)):
        with team.each(*[count for _, count, _ in runs]) as at:
            rows, columns = (
                [team.plus(start + k, index, width) for k in range(width)]
                for index, (start, _, width) in zip(at, runs, strict=True)
            )
            sums = _products(a, b, rows, columns, out.dtype)
            for cell, total in zip(itertools.product(rows, columns), sums, strict=True):
                value = builder.apply(op.MUL, total.value, alpha)
                if beta is not None:
                    value = _plus_scaled(builder, value, beta, out[cell].value)
                out[cell] = scalar(value)


def _plus_scaled(builder: Builder, value: Value, beta: Value, old: Value) -> Value:
    """Whatever `old` is, a `beta` of zero leaves it out."""
    is_unread = builder.apply(op.EQ, beta, Const(beta.type, 0))
    if not isinstance(beta, Const):
        # A finite one stays in the sum, because it is the derivative by `beta`.
        is_finite = builder.apply(op.LT, builder.apply(op.ABS, old), Const(old.type, math.inf))
        is_unread = builder.apply(op.AND, is_unread, builder.negate(is_finite))
    return builder.select(is_unread, value, multiply_add(builder, beta, old, value))


def _factor(a: Tile, clears: bool) -> None:
    builder, team, size = a.builder, a.team, a.shape[0]
    with team.loop(size) as j:
        reduce_column(a, j, j, [(a, a.transposed())])
        root = builder.apply(op.SQRT, a[j, j].value)
        with team.each(team.plus(size - 1, j, -1)) as (below,):
            i = team.plus(team.plus(j, 1), below)
            a[i, j] = scalar(builder.apply(op.DIV, a[i, j].value, root))
            if clears:
                a[j, i] = zero(a.dtype)
        with team.each(1):
            a[j, j] = scalar(root)


def _factor_tangent(factor: Tile, change: Tile, clears: bool) -> None:
    """Solves `dA = dL @ transpose(L) + L @ transpose(dL)` for `dL`, a column at a time."""
    apply, team, size = factor.builder.apply, factor.team, factor.shape[0]
    # With rows of an odd length, a column does not fall into a few sets of the cache.
    fits = size * (size | 1) * factor.dtype._size_ <= LARGEST_TILE
    products = team.new(factor.dtype, (size, size | 1 if fits else size))

    def remaining(i: Value, j: Value) -> Typed:
        known = apply(op.ADD, products[i, j].value, products[j, i].value)
        return scalar(apply(op.SUB, change[i, j].value, known))

    with team.loop(size) as j:
        root = factor[j, j].value
        diagonal = scalar(apply(op.DIV, remaining(j, j).value, apply(op.ADD, root, root)))
        change[j, j] = diagonal
        with team.each(team.plus(size - 1, j, -1)) as (below,):
            i = team.plus(team.plus(j, 1), below)
            rest = less_product(team, remaining(i, j), factor[i, j], diagonal)
            change[i, j] = scalar(apply(op.DIV, rest.value, root))
            if clears:
                change[j, i] = zero(change.dtype)
        _add_outer_product(products, change, factor, j)


def _add_outer_product(total: Tile, left: Tile, right: Tile, k: Value) -> None:
    """Of two tiles' columns `k`, below the diagonal.

    It is written for its transpose, which only loads from `total` and sums in registers.
    """
    builder, team, last = total.builder, total.team, left.shape[0] - 1
    start, count = team.plus(k, 1), team.plus(last, k, -1)
    runs = builder.apply(op.DIV, team.plus(count, _COLUMNS - 1), number(_COLUMNS))
    with team.loop(runs) as run:
        scales = []
        for step in range(_COLUMNS):
            i = team.plus(team.plus(start, run, _COLUMNS), step)
            row = builder.apply(op.MIN, i, number(last))
            nought = zero(left.dtype).value
            scales.append((row, builder.select(team.less(last, i), nought, left[row, k].value)))
        with team.loop(count) as below:
            j = team.plus(start, below)
            for row, scale in scales:
                term = builder.apply(op.MUL, scale, right[j, k].value)
                place = total.place([row, j]).operands
                builder.emit(ops.ACCUMULATE, [*place, term], (), ops.Update.ADD)


def _cholesky(a: Tile, clears: bool) -> None:
    run, tangent = (functools.partial(f, clears=clears) for f in (_factor, _factor_tangent))
    with_rule("the Cholesky factor", run, tangent, a)


@intrinsic
def tile_cholesky(caller: Caller, A: Any, fill_mode: str = "lower") -> Any:
    """The triangular factor of a positive definite tile, of which only that triangle is read."""
    made = as_tile(caller.builder, A, "`A`").copy().operand
    _cholesky(triangle(caller, "tile_cholesky", made, fill_mode), clears=True)
    return made


@intrinsic
def tile_cholesky_inplace(
    caller: Caller, A: Any, fill_mode: str = "lower", zero_opposite: Any = True
) -> None:
    """As `tile_cholesky`, in place. With `zero_opposite` it clears the other triangle."""
    clears = constant(zero_opposite, "`zero_opposite`")
    _cholesky(triangle(caller, "tile_cholesky_inplace", A, fill_mode), clears)


def _reversed(tile: Tile, axes: int) -> Tile:
    strides = [-stride for stride in tile.strides[:axes]]
    last: list[Index] = [extent - 1 for extent in tile.shape[:axes]]
    return tile.view(last, tile.shape, [*strides, *tile.strides[axes:]])


def _substitute(lower: Tile, x: Tile) -> None:
    team, (size, width) = x.team, x.shape
    with team.loop(size) as k:
        with team.each(width) as (c,):
            x[k, c] = scalar(team.builder.apply(op.DIV, x[k, c].value, lower[k, k].value))
        with team.each(team.plus(size - 1, k, -1), width) as (below, c):
            i = team.plus(team.plus(k, 1), below)
            x[i, c] = less_product(team, x[i, c], lower[i, k], x[k, c])


def _substitute_tangent(lower: Tile, x: Tile, d_lower: Tile, dx: Tile) -> None:
    """Solves `L @ dx = dy - dL @ x`, a row at a time."""
    # A second substitution overwrites `x`, and reverse mode would log each load of it.
    team, (size, width), x = x.team, x.shape, x.copy()
    with team.loop(size) as i, team.each(width) as (c,):

        def step(k: Value, total: Typed) -> Typed:
            total = less_product(team, total, lower[i, k], dx[k, c])
            return less_product(team, total, x[k, c], d_lower[i, k])

        rest = less_product(team, team.fold(i, dx[i, c], step), x[i, c], d_lower[i, i])
        dx[i, c] = scalar(team.builder.apply(op.DIV, rest.value, lower[i, i].value))


def _solve(
    caller: Caller, name: str, matrix: Operand, y: Operand, steps: str, mode: Operand
) -> Any:
    """`steps` has "f" to go forwards with the lower triangle, and "b" back with its transpose."""
    lower = triangle(caller, name, matrix, mode)
    given = as_tile(caller.builder, y, "the right side")
    if given.dtype is not lower.dtype or len(given.shape) > 2 or given.shape[0] != lower.shape[0]:
        raise CompileError(f"`{name}` cannot take {matrix.type} and {given.type}")
    result = given if name.endswith("inplace") else given.copy()
    lower = lower.apart_from(result)
    x = result.view((), (*result.shape, 1)[:2], (*result.strides, 1)[:2])
    substitute = functools.partial(with_rule, "a substitution", _substitute, _substitute_tangent)
    if "f" in steps:
        substitute(lower, x)
    if "b" in steps:
        substitute(_reversed(lower.transposed(), 2), _reversed(x, 1))
    return result.operand


@intrinsic
def tile_lower_solve(caller: Caller, L: Any, y: Any) -> Any:
    """The `z` for which `L @ z` is `y`, a tile of one or two axes. It reads the lower triangle."""
    return _solve(caller, "tile_lower_solve", L, y, "f", "lower")


@intrinsic
def tile_lower_solve_inplace(caller: Caller, L: Any, y: Any) -> None:
    """As `tile_lower_solve`, into `y`."""
    _solve(caller, "tile_lower_solve_inplace", L, y, "f", "lower")


@intrinsic
def tile_upper_solve(caller: Caller, U: Any, z: Any) -> Any:
    """The `x` for which `U @ x` is `z`, a tile of one or two axes. It reads the upper triangle."""
    return _solve(caller, "tile_upper_solve", U, z, "b", "upper")


@intrinsic
def tile_upper_solve_inplace(caller: Caller, U: Any, z: Any) -> None:
    """As `tile_upper_solve`, into `z`."""
    _solve(caller, "tile_upper_solve_inplace", U, z, "b", "upper")


@intrinsic
def tile_cholesky_solve(caller: Caller, L: Any, y: Any, fill_mode: str = "lower") -> Any:
    """The `x` for which `A @ x` is `y`, given the Cholesky factor of `A`."""
    return _solve(caller, "tile_cholesky_solve", L, y, "fb", fill_mode)


@intrinsic
def tile_cholesky_solve_inplace(caller: Caller, L: Any, y: Any, fill_mode: str = "lower") -> None:
    """As `tile_cholesky_solve`, into `y`."""
    _solve(caller, "tile_cholesky_solve_inplace", L, y, "fb", fill_mode)
