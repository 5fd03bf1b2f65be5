"""Reductions, scans and sorting, each in an order that is the same for any team.

A whole tile is reduced in 32 strands, of every 32nd element, which are then combined from the first
to the last. Along an axis, and in a scan, elements are combined from the first to the last.
"""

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
from treadle._library.tiles.arguments import axis_of, require_scalars, without_derivative
from treadle._types import int32

_STRANDS = 32

Combine = Callable[[Any, Any], Any]


def _in_strands(
    like: Tile, types: list[Any], item: Callable[[Value], Any], combine: Combine
) -> list[Tile]:
    """Items and results are tuples of values of `types`. Each result comes in a tile of one."""
    team, count = like.team, like.type.size
    width = min(count, _STRANDS)
    strands, results = ([team.new(type, (n,)) for type in types] for n in (width, 1))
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
    return results


def _reduced(source: Tile, combine: Combine, axis: Operand = None) -> Typed:
    def checked(a: Typed, b: Typed) -> Typed:
        return coerce(combine(a, b), source.dtype, "the result of combining two elements")

    if axis is None:
        flat = source.flat()
        results = _in_strands(
            flat, [flat.dtype], lambda k: (flat[k],), lambda a, b: (checked(*a, *b),)
        )
        return results[0].operand
    along, team = axis_of(axis, source), source.team
    shape = source.shape[:along] + source.shape[along + 1 :]
    made = team.new(source.dtype, shape or (1,))
    with team.each(*made.shape) as at:

        def item(k: Any) -> Typed:
            return source[[*at[:along], k, *at[along : len(shape)]]]

        count = source.shape[along] - 1
        found = team.fold(count, item(0), lambda k, x: checked(x, item(team.plus(k, 1))))
        made[at] = team.marked(blocks.REDUCED, found) if along == len(shape) else found
    return made.operand


def _adding(caller: Caller) -> Combine:
    return lambda a, b: caller.binary("+", a, b)


def _calling(caller: Caller, name: str) -> Combine:
    return lambda a, b: caller.library(name, a, b)


def _scalars(caller: Caller, name: str, a: Operand) -> Tile:
    source = as_tile(caller.builder, a, "`a`")
    require_scalars(name, source)
    without_derivative(name, source)
    return source


@intrinsic
def tile_sum(caller: Caller, a: Any, axis: Any = None) -> Any:
    """The sum of a tile, as a tile of one element; or its sums along an axis."""
    return _reduced(as_tile(caller.builder, a, "`a`"), _adding(caller), axis)


@intrinsic
def tile_reduce(caller: Caller, op: Any, a: Any, axis: Any = None) -> Any:
    """As `tile_sum`, with a function of two elements in place of `+`."""
    source = as_tile(caller.builder, a, "`a`")
    without_derivative("tile_reduce", source)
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

    types = [first.dtype._wp_scalar_type_]
    return _in_strands(first, types, item, lambda a, b: (caller.binary("+", *a, *b),))[0].operand


@intrinsic
def tile_min(caller: Caller, a: Any) -> Any:
    """The least element, as a tile of one. NaN is ignored."""
    return _reduced(_scalars(caller, "tile_min", a), _calling(caller, "min"))


@intrinsic
def tile_max(caller: Caller, a: Any) -> Any:
    """The greatest element, as a tile of one. NaN is ignored."""
    return _reduced(_scalars(caller, "tile_max", a), _calling(caller, "max"))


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

    return _in_strands(flat, [flat.dtype, int32], lambda k: (flat[k], scalar(k)), better)[1].operand


@intrinsic
def tile_argmin(caller: Caller, a: Any) -> Any:
    """The row-major position of the first least element, as a tile of one."""
    return _position_of_best(caller, "tile_argmin", a)


@intrinsic
def tile_argmax(caller: Caller, a: Any) -> Any:
    """The row-major position of the first greatest element, as a tile of one."""
    return _position_of_best(caller, "tile_argmax", a)


def _scanned(source: Tile, combine: Combine, is_inclusive: bool = True) -> Typed:
    team, items = source.team, source.flat()
    made = team.new(source.dtype, source.shape)
    results = made.flat()

    def step(k: Value, before: Typed) -> Typed:
        after: Typed = combine(before, items[team.plus(k, 1)])
        results[team.plus(k, 1)] = after if is_inclusive else before
        return after

    with team.each(1):
        results[0] = items[0] if is_inclusive else zero(source.dtype)
        team.fold(items.shape[0] - 1, items[0], step)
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
    return _scanned(_scalars(caller, "tile_scan_max_inclusive", a), _calling(caller, "max"))


@intrinsic
def tile_scan_min_inclusive(caller: Caller, a: Any) -> Any:
    """The least up to each element, in row-major order."""
    return _scanned(_scalars(caller, "tile_scan_min_inclusive", a), _calling(caller, "min"))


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
    first, second = (
        as_tile(caller.builder, keys, "`keys`"),
        as_tile(caller.builder, values, "`values`"),
    )
    require_scalars("tile_sort", first)
    if first.shape != second.shape:
        raise CompileError(
            f"`tile_sort` needs tiles of one shape, not {first.shape} and {second.shape}"
        )
    without_derivative("tile_sort", first, second)
    ordered, payload = first.copy(), second.copy().flat()
    order = _sorting_order(ordered.flat())
    order = order.view((), ordered.shape, ordered.strides)
    with first.team.each(*first.shape) as at:
        first[at], second[at] = ordered[at], payload[order[at].value]
