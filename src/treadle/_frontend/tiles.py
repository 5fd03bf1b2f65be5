"""Tiles: local arrays of a fixed shape, on which the threads of a block work together.

A tile is a flat buffer and a start, with its strides in its type, so every view is free. Its *team*
is the block's threads, which share the buffer and divide each operation between barriers. For a
team of one, operations are plain loops, which the back end vectorises across blocks.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import arrays, storage
from treadle._frontend.values import (
    Operand,
    Typed,
    coerce,
    constant_slice,
    describe,
    flatten,
    is_tile,
    part_types,
    refill,
)
from treadle._ir import arithmetic as op
from treadle._ir import blocks, ops
from treadle._ir.builder import TRUE, ZERO, Builder
from treadle._ir.nodes import Buffer, Const, Value
from treadle._ir.ops import Place, Subscript
from treadle._ir.rewriter import fresh
from treadle._ir.scalars import BOOL, I32
from treadle._types import type_name
from treadle._types.tiles import Shape, TileType, packed_strides

LARGEST_TILE = 256 * 1024
MOST_AXES = 4

# In place of a number of threads, this asks for a probe, which `_ir/blocks.py` describes.
PROBE = 0

Index = Value | int


@dataclass
class ThreadBlock:
    """The threads of a block, for one compilation, and whether the kernel has any use for them.

    `size` is what `block_dim()` gives. A launch's last block may have fewer `threads` than that.
    It `has_warps` if it runs on a GPU's own threads, in whole warps.
    """

    size: int = 1
    threads: int = 1
    has_warps: bool = False
    matters: bool = False


def number(index: Index) -> Value:
    return Const(I32, index) if isinstance(index, int) else index


def is_allocation(buffer: Value) -> bool:
    return buffer.source is not None and buffer.source.op is ops.ALLOCATE


class Team:
    """Writes the loops of one tile operation."""

    def __init__(self, builder: Builder, threads: int) -> None:
        self.builder, self._threads = builder, threads
        self.size, self.is_probe = max(threads, 1), threads == PROBE

    def plus(self, a: Index, b: Index, times: int = 1) -> Value:
        scaled = self.builder.apply(op.MUL, number(b), number(times))
        return self.builder.apply(op.ADD, number(a), scaled)

    def less(self, a: Index, b: Index) -> Value:
        return self.builder.apply(op.LT, number(a), number(b))

    def rank(self) -> Value:
        if self.size == 1:
            return ZERO
        return self.builder.emit(ops.DEVICE, (), (I32,), blocks.RANK)[0]

    def wait(self) -> None:
        if self.size > 1:
            self.builder.emit(ops.DEVICE, (), (), blocks.BARRIER)

    def marked(self, name: str, value: Typed) -> Typed:
        """The same value. A probe notes what it is, by one of the names in `_ir/blocks.py`."""
        if not self.is_probe:
            return value
        parts = [
            x
            if isinstance(x.type, Buffer)
            else self.builder.emit(ops.DEVICE, [x], [x.type], name)[0]
            for x in value.parts
        ]
        return Typed(value.type, parts)

    def new(self, dtype: Any, shape: Shape) -> "Tile":
        """It holds zeros only for a team of one."""
        if not 1 <= len(shape) <= MOST_AXES or min(shape) < 1:
            raise CompileError(
                f"a tile has 1 to {MOST_AXES} axes, none empty, not the shape {shape}"
            )
        type = TileType(dtype, shape, packed_strides(shape), self._threads)
        if (size := type.size * dtype._size_) > LARGEST_TILE:
            problem = f"a tile may take {LARGEST_TILE} bytes, and {type} takes {size}"
            raise CompileError(problem, hint="use smaller tiles, and more of them")
        length = (type.size,) if self._threads == 1 else ops.Shared([type.size])
        (buffer,) = self.builder.emit(ops.ALLOCATE, (), part_types(type)[:1], length)
        return Tile(self.builder, Typed(type, (buffer, ZERO)))

    def fold(self, count: Index, first: Operand, step: Callable[[Value, Any], Operand]) -> Any:
        """A loop that one thread runs alone, and its last state."""
        builder, count = self.builder, number(count)
        if isinstance(count, Const) and count.number <= 1:
            return step(ZERO, first) if count.number == 1 else first
        with builder.region(fresh([count, *flatten(first)])) as body:
            trip, *carried = body.params
            body.yields = [TRUE, *flatten(step(trip, refill(first, iter(carried))))]
        return refill(first, iter(builder.loop(count, TRUE, flatten(first), body)))

    @contextlib.contextmanager
    def loop(self, count: Index) -> Iterator[Value]:
        if number(count) == number(1):
            yield ZERO
            return
        with self.builder.region([Value(I32)]) as body:
            yield body.params[0]
            body.yields = [TRUE]
        self.builder.loop(number(count), TRUE, (), body)

    @contextlib.contextmanager
    def each(self, *shape: Index) -> Iterator[list[Value]]:
        """Divides every index of a shape among the team, which waits before and after."""
        builder = self.builder
        if self.size == 1:
            with contextlib.ExitStack() as regions:
                if self.is_probe:
                    (together,) = builder.emit(ops.DEVICE, (), (BOOL,), blocks.TOGETHER)
                    regions.enter_context(builder.only_if(together))
                yield [regions.enter_context(self.loop(extent)) for extent in shape]
            return
        total = number(1)
        for extent in shape:
            total = builder.apply(op.MUL, total, number(extent))
        with self.each_thread() as rank:
            if isinstance(total, Const) and total.number % self.size == 0:
                turns = number(total.number // self.size)
            elif isinstance(total, Const) and total.number < self.size:
                with builder.only_if(self.less(rank, total)):
                    yield self.unravel(rank, shape)
                return
            else:
                left = self.plus(self.plus(total, self.size - 1), rank, -1)
                turns = builder.apply(op.DIV, left, number(self.size))
            with self.loop(turns) as turn:
                yield self.unravel(self.plus(rank, turn, self.size), shape)

    @contextlib.contextmanager
    def each_moved(self, *shape: int) -> Iterator[list[Value]]:
        """As `each`, for a move between a tile and an array."""
        if self.size == 1 or math.prod(shape) > 1:
            with self.each(*shape) as at:
                yield at
            return
        self.builder.emit(ops.DEVICE, (), (), blocks.HANDOVER)
        with self.builder.only_if(self.less(self.rank(), 1)):
            yield [ZERO] * len(shape)
        self.builder.emit(ops.DEVICE, (), (), blocks.HANDOVER)

    @contextlib.contextmanager
    def each_thread(self) -> Iterator[Value]:
        """Gives each thread its rank, and has the team wait before and after."""
        if self.size > 1:
            self.builder.emit(ops.DEVICE, (), (), blocks.MEETING)
        yield self.rank()
        self.wait()

    def unravel(self, position: Value, shape: Sequence[Index]) -> list[Value]:
        indices = []
        for extent in map(number, shape[:0:-1]):
            indices.append(self.builder.apply(op.REM, position, extent))
            position = self.builder.apply(op.DIV, position, extent)
        return [position, *indices[::-1]]


class Tile:
    """Its indices are trusted. Those that users give go through `subscript`."""

    def __init__(self, builder: Builder, operand: Typed) -> None:
        self.operand, self.type = operand, operand.type
        self.dtype, self.shape, self.strides = self.type.dtype, self.type.shape, self.type.strides
        self.builder, self.team = builder, Team(builder, self.type.team)
        self.buffer, self._start = operand.parts

    @property
    def is_view(self) -> bool:
        """Whether it is known to be a part of another tile."""
        source = self.buffer.source
        is_shorter = source and source.op is ops.ALLOCATE and source.attr[0] != self.type.size
        is_shifted = self._start.source and self._start.source.op is op.ADD
        is_shifted = is_shifted or (isinstance(self._start, Const) and self._start != ZERO)
        return bool(is_shorter or is_shifted or not self.type.is_packed)

    def _position(self, indices: Sequence[Index]) -> Value:
        position = self._start
        for index, stride in zip(indices, self.strides, strict=False):
            position = self.team.plus(position, index, stride)
        return position

    def place(self, indices: Sequence[Index]) -> Place:
        return Place(self.buffer, ZERO, [self._position(indices)])

    def __getitem__(self, indices: Any) -> Typed:
        return storage.load(self.builder, self.dtype, self.place(_listed(indices)))

    def __setitem__(self, indices: Any, value: Operand) -> None:
        element = coerce(value, self.dtype, "an element of the tile")
        storage.store(self.builder, element, self.place(_listed(indices)))

    def view(self, origin: Sequence[Index], shape: Sequence[int], strides: Sequence[int]) -> "Tile":
        if len(shape) > MOST_AXES or math.prod(shape) > I32.highest:
            raise CompileError(
                f"a view of a tile has at most {MOST_AXES} axes and {I32.highest:,} elements, "
                f"not the shape {tuple(shape)}"
            )
        type = TileType(self.dtype, tuple(shape), tuple(strides), self.type.team)
        if type.is_packed:
            type = TileType(self.dtype, type.shape, packed_strides(type.shape), type.team)
        return Tile(self.builder, Typed(type, (self.buffer, self._position(origin))))

    def transposed(self) -> "Tile":
        return self.view((), self.shape[::-1], self.strides[::-1])

    def flat(self) -> "Tile":
        """The elements in row-major order: a view if there is one, and otherwise a copy."""
        if len(self.shape) == 1:
            return self
        return (self if self.type.is_packed else self.copy()).view((), [math.prod(self.shape)], [1])

    def copy(self) -> "Tile":
        made = self.team.new(self.dtype, self.shape)
        made._take(self)
        return made

    def apart_from(self, target: "Tile") -> "Tile":
        """These elements, where writing to `target` cannot change them."""
        buffers, parameters = (self.buffer, target.buffer), self.builder.body.params
        # A function's parameter is older than any tile that the function makes.
        are_known = all(is_allocation(x) or x in parameters for x in buffers)
        is_apart = are_known and any(map(is_allocation, buffers))
        return self if is_apart and self.buffer is not target.buffer else self.copy()

    def assign(self, source: "Tile") -> None:
        self._take(source.apart_from(self))

    def _take(self, source: "Tile") -> None:
        with self.team.each(*self.shape) as at:
            self[at] = source[at]


def _listed(indices: Any) -> Sequence[Index]:
    return indices if isinstance(indices, tuple | list) else (indices,)


def as_tile(builder: Builder, operand: Operand, what: str) -> Tile:
    if not is_tile(operand):
        raise CompileError(f"{what} must be a tile, not {describe(operand)}")
    return Tile(builder, operand)


def checked_index(builder: Builder, index: Operand, shape: Shape, axis: int, name: str) -> Value:
    if isinstance(index, int) and not -shape[axis] <= index < shape[axis]:
        raise CompileError(f"index {index} is out of range for `{name}`, a tile of shape {shape}")
    extents = [number(extent) for extent in shape]
    return builder.index(arrays.integer_index(builder, index), extents, Subscript(axis, name))


def subscript(tile: Tile, indices: Sequence[Operand], name: str) -> Tile | Place:
    """An element's place, or a view. There is at most one index for each axis."""
    origin: list[Index] = []
    shape, strides = [], []
    for axis, (extent, stride) in enumerate(zip(tile.shape, tile.strides, strict=True)):
        index = indices[axis] if axis < len(indices) else slice(None)
        if not isinstance(index, slice):
            origin.append(checked_index(tile.builder, index, tile.shape, axis, name))
            continue
        if (constant := constant_slice(index)) is None:
            problem = (
                f"a slice of the tile `{name}` needs constant integer bounds, and a step not 0"
            )
            raise CompileError(problem, hint="`wp.tile_view` takes a run-time offset and a shape")
        if not (kept := range(extent)[constant]):
            raise CompileError(f"this slice of `{name}` is empty, which a tile cannot be")
        origin.append(kept.start)
        shape.append(len(kept))
        strides.append(stride * kept.step)
    return tile.view(origin, shape, strides) if shape else tile.place(origin)


def require_like(name: str, first: Tile, second: Tile) -> None:
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        both = " and ".join(type_name(TileType(x.dtype, x.shape)) for x in (first, second))
        raise CompileError(f"{name} needs tiles of one shape and dtype, not {both}")
