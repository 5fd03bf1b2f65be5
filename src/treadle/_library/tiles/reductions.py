"""Reductions, scans and sorting, each in an order that is the same for any team.

A whole tile is reduced in 32 strands, of every 32nd element, which are then combined from the first
to the last. Along an axis, and in a scan, elements are combined from the first to the last.
"""

import functools
from collections.abc import Callable
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import intrinsic, operators
from treadle._frontend.calls import Caller
from treadle._frontend.tiles import Tile, as_tile, number, require_like
from treadle._frontend.values import Operand, Typed, coerce, flatten, refill, scalar, zero
from treadle._ir import arithmetic as op
from treadle._ir import blocks
from treadle._ir.builder import Builder
from treadle._ir.nodes import Value
from treadle._library.tiles.arguments import axis_of, require_scalars
from treadle._library.tiles.derivatives import with_rule
from treadle._library.tiles.elementwise import combined
from treadle._library.tiles.ties import reduction_tangent, scan_tangent
from treadle._types import FLOAT_TYPES, Vector, int32

_STRANDS = 32
_EXTREMA = {"min": op.MIN, "max": op.MAX}

Combine = Callable[[Any, Any], Any]


def _in_strands(
    like: Tile, results: list[Tile], item: Callable[[Value], Any], combine: Combine
) -> None:
    """An item is a tuple with a value for each of `results`, which are tiles of one."""
    team, count = like.team, like.type.size
    width = min(count, _STRANDS)
    strands = [team.new(result.dtype, (width,)) for result in results]
    with team.each(width) as (first,):
        more = team.builder.apply(op.DIV, team.plus(count - 1, first, -1), number(width))
        rest = team.plus(first, width)
        found = team.fold(
            more if count > width else 0,
            item(first),
            lambda k, x: combine(x, item(team.plus(rest, k, width))),
        )
        for strand, value in zip(strands, found, strict=True):
            strand[first] = value

    def stranded(k: Any) -> Any:
        return tuple(strand[k] for strand in strands)

    with team.each(1):
        found = team.fold(
            width - 1, stranded(0), lambda k, x: combine(x, stranded(team.plus(k, 1)))
        )
        if team.is_probe:  # It must see how elements combine, though its tiles may have just one.
            found = combine(found, found)
        for result, value in zip(results, found, strict=True):
            result[0] = team.marked(blocks.REDUCED, value)


def _reduce(source: Tile, made: Tile, combine: Combine, along: int | None) -> None:
    def checked(a: Typed, b: Typed) -> Typed:
        return coerce(combine(a, b), source.dtype, "the result of combining two elements")

    if along is None:
        flat = source.flat()
        return _in_strands(flat, [made], lambda k: (flat[k],), lambda a, b: (checked(*a, *b),))
    team, last = source.team, len(source.shape) - 1
    with team.each(*made.shape) as at:

        def item(k: Any) -> Typed:
            return source[[*at[:along], k, *at[along:last]]]

        count = source.shape[along] - 1
        found = team.fold(count, item(0), lambda k, x: checked(x, item(team.plus(k, 1))))
        made[at] = team.marked(blocks.REDUCED, found) if along == last else found


def _is_float_extremum(source: Tile, combine: Combine | op.Arithmetic) -> bool:
    scalar_type = getattr(source.dtype, "_wp_scalar_type_", None)
    return isinstance(combine, op.Arithmetic) and scalar_type in FLOAT_TYPES


def _on(tile: Tile, combine: Combine | op.Arithmetic) -> Combine:
    """An arithmetic operation applies to each component."""
    if not isinstance(combine, op.Arithmetic):
        return combine
    apply = functools.partial(tile.builder.apply, combine)
    return lambda a, b: Typed(a.type, list(map(apply, a.parts, b.parts)))


def _reduced(source: Tile, combine: Combine | op.Arithmetic, axis: Operand = None) -> Typed:
    """`combine` may be `MIN` or `MAX`, whose ties share the derivative evenly."""
    along = None if axis is None else axis_of(axis, source)
    shape = () if along is None else source.shape[:along] + source.shape[along + 1 :]
    made = source.team.new(source.dtype, shape or (1,))

    def run(source: Tile, made: Tile) -> None:
        _reduce(source, made, _on(source, combine), along)

    if _is_float_extremum(source, combine):
        with_rule("an extremum", run, functools.partial(reduction_tangent, along), source, made)
    else:
        run(source, made)
    return made.operand


def _adding(caller: Caller) -> Combine:
    return functools.partial(combined, caller, "+")


def _scalars(caller: Caller, name: str, a: Operand) -> Tile:
    source = as_tile(caller.builder, a, "`a`")
    require_scalars(name, source)
    return source


@intrinsic
def tile_sum(caller: Caller, a: Any, axis: Any = None) -> Any:
    """The sum of a tile, as a tile of one element; or its sums along an axis."""
    return _reduced(as_tile(caller.builder, a, "`a`"), _adding(caller), axis)


@intrinsic
def tile_reduce(caller: Caller, op: Any, a: Any, axis: Any = None) -> Any:
    """As `tile_sum`, with a function of two elements in place of `+`."""
    source = as_tile(caller.builder, a, "`a`")
    has_extrema = source.dtype in FLOAT_TYPES or getattr(source.dtype, "_family_", None) is Vector
    for name, extremum in _EXTREMA.items():
        is_it = caller.prelude.meaning(op) is caller.prelude.names[name]
        if is_it and has_extrema and _is_float_extremum(source, extremum):
            return _reduced(source, extremum, axis)
    return _reduced(source, lambda a, b: caller.call(op, (a, b)), axis)


@intrinsic
def tile_dot(caller: Caller, a: Any, b: Any) -> Any:
    """The sum of the products of two tiles' numbers, as a tile of one element."""
    builder = caller.builder
    first, second = as_tile(builder, a, "`a`"), as_tile(builder, b, "`b`")
    require_like("`tile_dot`", first, second)
    if not hasattr(first.dtype, "_wp_scalar_type_"):
        raise CompileError(f"`tile_dot` needs tiles of numbers, not {first.type}")
    first, second = first.flat(), second.flat()

    def item(k: Value) -> tuple[Typed]:
        (x, *xs), (y, *ys) = first[k].parts, second[k].parts
        total = caller.binary("*", scalar(x), scalar(y)).value
        for pair in zip(xs, ys, strict=True):
            total = operators.multiply_add(builder, *pair, total)
        return (scalar(total),)

    made = first.team.new(first.dtype._wp_scalar_type_, (1,))
    _in_strands(first, [made], item, lambda a, b: (caller.binary("+", *a, *b),))
    return made.operand


@intrinsic
def tile_min(caller: Caller, a: Any) -> Any:
    """The least element, as a tile of one. NaN is ignored."""
    return _reduced(_scalars(caller, "tile_min", a), op.MIN)


@intrinsic
def tile_max(caller: Caller, a: Any) -> Any:
    """The greatest element, as a tile of one. NaN is ignored."""
    return _reduced(_scalars(caller, "tile_max", a), op.MAX)


def _comes_first(builder: Builder, a: Any, b: Any, descending: bool = False) -> Value:
    """For pairs of a key and a position. NaN comes last, and equal keys go by position."""
    (x, i), (y, j), apply = flatten(a), flatten(b), builder.apply

    def beats(x: Value, y: Value) -> Value:
        outlasts_nan = apply(op.AND, apply(op.EQ, x, x), apply(op.NE, y, y))
        return apply(op.OR, apply(op.LT, *((y, x) if descending else (x, y))), outlasts_nan)

    return apply(op.OR, beats(x, y), apply(op.AND, builder.negate(beats(y, x)), apply(op.LT, i, j)))


def _chosen(builder: Builder, condition: Value, a: Any, b: Any) -> Any:
    pairs = zip(flatten(a), flatten(b), strict=True)
    return refill(a, (builder.select(condition, *pair) for pair in pairs))


def _position_of_best(caller: Caller, name: str, a: Operand) -> Typed:
    builder, source = caller.builder, as_tile(caller.builder, a, "`a`")
    require_scalars(name, source)
    flat = source.flat()

    def better(a: Any, b: Any) -> Any:
        return _chosen(builder, _comes_first(builder, a, b, name == "tile_argmax"), a, b)

    best, position = (flat.team.new(dtype, (1,)) for dtype in (flat.dtype, int32))
    _in_strands(flat, [best, position], lambda k: (flat[k], scalar(k)), better)
    return position.operand


@intrinsic
def tile_argmin(caller: Caller, a: Any) -> Any:
    """The row-major position of the first least element, as a tile of one."""
    return _position_of_best(caller, "tile_argmin", a)


@intrinsic
def tile_argmax(caller: Caller, a: Any) -> Any:
    """The row-major position of the first greatest element, as a tile of one."""
    return _position_of_best(caller, "tile_argmax", a)


def _scan(items: Tile, results: Tile, combine: Combine, is_inclusive: bool) -> None:
    team = items.team

    def step(k: Value, before: Typed) -> Typed:
        after: Typed = combine(before, items[team.plus(k, 1)])
        results[team.plus(k, 1)] = after if is_inclusive else before
        return after

    with team.each(1):
        results[0] = items[0] if is_inclusive else zero(items.dtype)
        team.fold(items.shape[0] - 1, items[0], step)


def _scanned(source: Tile, combine: Combine | op.Arithmetic, is_inclusive: bool = True) -> Typed:
    items, made = source.flat(), source.team.new(source.dtype, source.shape)

    def run(items: Tile, results: Tile) -> None:
        _scan(items, results, _on(items, combine), is_inclusive)

    if _is_float_extremum(source, combine):
        with_rule("a running extremum", run, scan_tangent, items, made.flat())
    else:
        run(items, made.flat())
    return made.operand


@intrinsic
def tile_scan_inclusive(caller: Caller, a: Any) -> Any:
    """The sum up to each element, in row-major order."""
    return _scanned(_scalars(caller, "tile_scan_inclusive", a), _adding(caller))


@intrinsic
def tile_scan_exclusive(caller: Caller, a: Any) -> Any:
    """The sum before each element, in row-major order."""
    return _scanned(_scalars(caller, "tile_scan_exclusive", a), _adding(caller), False)


@intrinsic
def tile_scan_max_inclusive(caller: Caller, a: Any) -> Any:
    """The greatest up to each element, in row-major order."""
    return _scanned(_scalars(caller, "tile_scan_max_inclusive", a), op.MAX)


@intrinsic
def tile_scan_min_inclusive(caller: Caller, a: Any) -> Any:
    """The least up to each element, in row-major order."""
    return _scanned(_scalars(caller, "tile_scan_min_inclusive", a), op.MIN)


def _sorting_order(keys: Tile) -> Tile:
    """Sorts the keys by a bitonic network, and says where each came from.

    Every comparison puts the lesser first, so those that reach past the end can be left out.
    """
    builder, team, (count,) = keys.builder, keys.team, keys.shape
    apply, levels, order = builder.apply, (count - 1).bit_length(), team.new(int32, keys.shape)
    with team.each(count) as (k,):
        order[k] = scalar(k)
    with team.loop(levels) as level, team.loop(team.plus(level, 1)) as stage:
        distance = apply(op.SHL, number(1), team.plus(level, stage, -1))
        below = team.plus(distance, -1)
        flip = builder.select(
            apply(op.EQ, stage, number(0)), apply(op.OR, distance, below), distance
        )
        with team.each(1 << max(levels - 1, 0)) as (pair,):
            low = team.plus(team.plus(pair, pair), apply(op.AND, pair, below), -1)
            high = apply(op.XOR, low, flip)
            with builder.only_if(team.less(high, count)):
                a, b = ((keys[k], order[k]) for k in (low, high))
                is_sorted = _comes_first(builder, a, b)
                keys[low], order[low] = _chosen(builder, is_sorted, a, b)
                keys[high], order[high] = _chosen(builder, is_sorted, b, a)
    return order


@intrinsic
def tile_sort(caller: Caller, keys: Any, values: Any) -> None:
    """Sort two tiles in place by the first, in row-major order. It is stable, with NaN last."""
    first = as_tile(caller.builder, keys, "`keys`")
    second = as_tile(caller.builder, values, "`values`")
    require_scalars("tile_sort", first)
    if first.shape != second.shape:
        raise CompileError(
            f"`tile_sort` needs tiles of one shape, not {first.shape} and {second.shape}"
        )
    ordered, payload = first.copy(), second.copy().flat()
    order = _sorting_order(ordered.flat())
    order = order.view((), ordered.shape, ordered.strides)
    with first.team.each(*first.shape) as at:
        first[at], second[at] = ordered[at], payload[order[at].value]
