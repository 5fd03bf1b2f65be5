"""Between tiles and arrays, and from each thread into a tile."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import arrays, intrinsic, operators
from treadle._frontend.atomics import update
from treadle._frontend.calls import Caller
from treadle._frontend.references import Cell, Reference
from treadle._frontend.tile_structs import sum_of_fields, update_fields
from treadle._frontend.tiles import Tile, as_tile, checked_index
from treadle._frontend.values import (
    Operand,
    Typed,
    coerce,
    describe,
    is_array,
    machine_type,
    scalar,
)
from treadle._ir import arithmetic as op
from treadle._ir import blocks
from treadle._ir.builder import TRUE, ZERO
from treadle._ir.nodes import Const, Value
from treadle._ir.ops import Place, Subscript, Update
from treadle._ir.scalars import U32
from treadle._library.tiles.arguments import axis_of, check_storage, constant, offsets_of, shape_of
from treadle._types import SCALAR_TYPES, bool_, int32, is_struct_type, type_name

# `_passes/unroll.py` moves this many scalars of a row at once, if they have 32 bits or more.
_RUN = 4


def _array(a: Operand, tile: Tile | None = None) -> Typed:
    if not is_array(a):
        raise CompileError(f"`a` must be an array, not {describe(a)}")
    if tile and (a.type.dtype, a.type.ndim) != (tile.dtype, len(tile.shape)):
        raise CompileError(
            f"{tile.type} does not fit {type_name(a.type)}: axes and dtype must agree"
        )
    return a


@contextlib.contextmanager
def _cells(
    caller: Caller, a: Typed, tile: Tile, offset: Operand, skips: Any, through: Any = None
) -> Iterator[tuple[list[Value], Cell]]:
    """Each element of a tile, with its cell. `through` is a tile of indices, and their axis."""
    builder, name = caller.builder, caller.subject
    shape = arrays.extents(builder, _array(a, tile))
    offsets = offsets_of(caller, offset, len(tile.shape))
    if through:
        indices, axis = as_tile(builder, through[0], "`indices`"), axis_of(through[1], tile)
        if (indices.dtype, indices.shape) != (int32, (tile.shape[axis],)):
            raise CompileError(
                f"`indices` must hold {tile.shape[axis]} int32, not be {indices.type}"
            )
    with tile.team.each_moved(*tile.shape) as at:
        steps = [indices[x].value if through and k == axis else x for k, x in enumerate(at)]
        positions = list(map(tile.team.plus, offsets, steps))
        unsigned = [
            [builder.convert(x, U32) for x in pair] for pair in zip(positions, shape, strict=True)
        ]
        tests = [
            builder.apply(op.LT, *pair) for pair in unsigned if constant(skips, "`bounds_check`")
        ]
        with builder.only_if(
            functools.reduce(functools.partial(builder.apply, op.AND), tests, TRUE)
        ):
            checked = [
                builder.index(x, shape, Subscript(k, name, from_zero=True))
                for k, x in enumerate(positions)
            ]
            yield at, Cell(builder, tile.dtype, Place(a.value, ZERO, checked))


def _fits(tile: Tile, offsets: Sequence[Value], shape: Sequence[Value]) -> Value:
    """Whether a tile lies wholly inside its array."""
    builder, fits = tile.builder, TRUE
    for start, extent, length in zip(offsets, shape, tile.shape, strict=True):
        for low, high in ((ZERO, start), (start, tile.team.plus(extent, -length))):
            fits = builder.apply(op.AND, fits, builder.apply(op.LE, low, high))
    return fits


def _visit(
    caller: Caller,
    action: Callable[[list[Value], Cell], None],
    a: Operand,
    tile: Tile,
    offset: Operand,
    skips: Any,
    through: Any = None,
) -> None:
    """Acts on each of `_cells`. Tiles that are clear of every edge get loops with no tests."""
    builder, team, array = caller.builder, tile.team, _array(a, tile)
    offsets = offsets_of(caller, offset, len(tile.shape))

    def with_tests() -> None:
        with _cells(caller, array, tile, offset, skips, through) as (at, cell):
            action(at, cell)

    # At a fixed offset all lanes make the same tests, so only moving runs at once repays a copy.
    moves = not all(isinstance(x, Const) for x in offsets)
    has_runs = tile.shape[-1] >= _RUN and tile.dtype in SCALAR_TYPES and tile.dtype._size_ >= 4
    if not (moves or has_runs) or team.size > 1 or team.is_probe or through:
        return with_tests()
    fits = _fits(tile, offsets, arrays.extents(builder, array))
    condition = builder.in_all_lanes(fits) if moves else fits
    with builder.region() as inside, team.each(*tile.shape) as at:
        place = Place(array.value, ZERO, list(map(team.plus, offsets, at)))
        action(at, Cell(builder, tile.dtype, place))
    with builder.region() as at_an_edge:
        with_tests()
    builder.branch(condition, inside, at_an_edge)


def _zeros(caller: Caller, dtype: Any, shape: Operand) -> Tile:
    return Tile(caller.builder, caller.library("tile_zeros", shape, dtype))


def _load(caller: Caller, a: Operand, shape: Operand, *where: Any) -> Typed:
    made = _zeros(caller, _array(a).type.dtype, shape_of(shape))

    def read(at: list[Value], cell: Cell) -> None:
        made[at] = cell.read()

    _visit(caller, read, a, made, *where)
    return made.operand


@intrinsic
def tile_load(
    caller: Caller,
    a: Any,
    shape: Any,
    offset: Any = None,
    storage: str = "register",
    bounds_check: Any = True,
    aligned: Any = False,
) -> Any:
    """The part of an array that starts at `offset`. What lies outside the array reads as zero,
    or with `bounds_check=False` is an error like any bad index."""
    check_storage(storage)
    return _load(caller, a, shape, offset, bounds_check)


@intrinsic
def tile_load_indexed(
    caller: Caller,
    a: Any,
    indices: Any,
    shape: Any,
    offset: Any = None,
    axis: Any = 0,
    storage: str = "register",
) -> Any:
    """As `tile_load`, but along `axis` it takes the positions in the tile `indices`."""
    check_storage(storage)
    return _load(caller, a, shape, offset, scalar(TRUE), (indices, axis))


def _store(caller: Caller, a: Operand, t: Operand, *where: Any) -> None:
    source = as_tile(caller.builder, t, "`t`")
    _visit(caller, lambda at, cell: cell.write(source[at]), a, source, *where)


@intrinsic
def tile_store(
    caller: Caller,
    a: Any,
    t: Any,
    offset: Any = None,
    bounds_check: Any = True,
    aligned: Any = False,
) -> None:
    """Store a tile in an array, from `offset` on. What lies outside the array is skipped."""
    _store(caller, a, t, offset, bounds_check)


@intrinsic
def tile_store_indexed(
    caller: Caller, a: Any, indices: Any, t: Any, offset: Any = None, axis: Any = 0
) -> None:
    """As `tile_store`, but along `axis` it takes the positions in the tile `indices`."""
    _store(caller, a, t, offset, scalar(TRUE), (indices, axis))


def _add_to(caller: Caller, target: Reference, value: Typed, is_atomic: bool) -> Typed:
    """Gives the old value."""
    builder, is_struct = caller.builder, is_struct_type(value.type)
    if not is_struct and machine_type(value.type).kind == "b":
        return target.read()
    if is_atomic and is_struct:
        return update_fields(builder, "+", target, value)
    if is_atomic:
        return update(builder, target, Update.ADD, value)
    old = target.read()
    target.write(
        sum_of_fields(builder, "+", old, value) if is_struct else caller.binary("+", old, value)
    )
    return old


def _accumulate(caller: Caller, a: Operand, t: Operand, *where: Any) -> Typed | None:
    source = as_tile(caller.builder, t, "`t`")
    # With the old values left unused, the sums are exact and need no order.
    olds = None if caller.is_discarded else _zeros(caller, source.dtype, source.shape)
    with _cells(caller, a, source, *where) as (at, cell):
        old = _add_to(caller, cell, source[at], is_atomic=True)
        if olds:
            olds[at] = old
    return olds and olds.operand


@intrinsic
def tile_atomic_add(
    caller: Caller, a: Any, t: Any, offset: Any = None, bounds_check: Any = True
) -> Any:
    """`atomic_add` for each element of a tile. It gives a tile of the old values."""
    return _accumulate(caller, a, t, offset, bounds_check)


@intrinsic
def tile_atomic_add_indexed(
    caller: Caller, a: Any, indices: Any, t: Any, offset: Any = None, axis: Any = 0
) -> Any:
    """As `tile_atomic_add`, but along `axis` it takes the positions in the tile `indices`."""
    return _accumulate(caller, a, t, offset, scalar(TRUE), (indices, axis))


def _scattered(
    caller: Caller, a: Operand, args: Sequence[Operand], named: dict[str, Operand], name: str
) -> tuple[Tile, list[Operand], Typed, Value]:
    target = as_tile(caller.builder, a, "`a`")
    names = [*"ijkl"[: len(target.shape)], "value", "has_value", "atomic"]
    given = {**dict(zip(names, args, strict=False)), **named}
    if len(given) < len(args) + len(named) or set(given) | {"atomic"} != set(names):
        raise CompileError(f"for {target.type}, `{name}` takes (a, {', '.join(names[:-1])})")
    value = coerce(given["value"], target.dtype, "`value`")
    indices = [given[each] for each in names[:-3]]
    return target, indices, value, operators.truth(caller.builder, given["has_value"])


def _checked(caller: Caller, target: Tile, indices: Sequence[Operand]) -> list[Value]:
    builder, name = caller.builder, caller.subject
    return [checked_index(builder, x, target.shape, k, name) for k, x in enumerate(indices)]


@intrinsic
def tile_scatter_masked(caller: Caller, a: Any, *args: Any, **named: Any) -> None:
    """`tile_scatter_masked(a, i, …, value, has_value)`: each thread may store one element."""
    target, indices, value, has_value = _scattered(caller, a, args, named, "tile_scatter_masked")
    with target.team.each_thread(), caller.builder.only_if(has_value):
        target[_checked(caller, target, indices)] = target.team.marked(blocks.SCATTERED, value)


@intrinsic
def tile_scatter_add(caller: Caller, a: Any, *args: Any, **named: Any) -> None:
    """`tile_scatter_add(a, i, …, value, has_value)`: each thread may add to one element, and they
    do so in thread order."""
    target, indices, value, has_value = _scattered(caller, a, args, named, "tile_scatter_add")
    builder, team = caller.builder, target.team
    if team.is_probe:
        with builder.only_if(has_value):
            cell = Cell(builder, target.dtype, target.place(_checked(caller, target, indices)))
            _add_to(caller, cell, team.marked(blocks.SCATTERED, value), is_atomic=True)
        return
    wanted, values = team.new(bool_, (team.size,)), team.new(target.dtype, (team.size,))
    places = team.new(int32, (team.size, len(indices)))
    with team.each_thread() as thread:
        wanted[thread], values[thread] = scalar(has_value), value
        with builder.only_if(has_value):
            for k, index in enumerate(_checked(caller, target, indices)):
                places[thread, k] = scalar(index)
    with team.each(1), team.loop(team.size) as thread, builder.only_if(wanted[thread].value):
        place = target.place([places[thread, k].value for k in range(len(indices))])
        _add_to(caller, Cell(builder, target.dtype, place), values[thread], is_atomic=False)
