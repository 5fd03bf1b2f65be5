"""Views of tiles, and copies between them."""

import math
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import intrinsic, tiles
from treadle._frontend.calls import Caller
from treadle._frontend.tiles import Tile, as_tile, checked_index
from treadle._frontend.values import Operand, is_tile
from treadle._ir import arithmetic as op
from treadle._ir.nodes import Const
from treadle._ir.ops import Failure
from treadle._ir.scalars import U32
from treadle._library.tiles.arguments import axis_of, listed, offsets_of, shape_of
from treadle._types import SCALAR_TYPES
from treadle._types.tiles import packed_strides


def _window(caller: Caller, whole: Tile, offset: Operand, shape: tuple[int, ...]) -> Tile:
    builder, given = caller.builder, () if offset is None else tuple(listed(offset))
    origin = offsets_of(caller, given + (0,) * (len(whole.shape) - len(given)), len(whole.shape))
    problem = f"a part of shape {shape} does not fit in a tile of shape {whole.shape}"
    if len(shape) != len(whole.shape) or not all(
        0 < a <= b for a, b in zip(shape, whole.shape, strict=True)
    ):
        raise CompileError(problem)
    where = f" at the offset ({', '.join(f'{{{k}}}' for k in range(len(origin)))})"
    for start, extent, room in zip(origin, shape, whole.shape, strict=True):
        fits = builder.apply(op.LE, builder.convert(start, U32), Const(U32, room - extent))
        if isinstance(fits, Const) and not fits.number and all(isinstance(x, int) for x in given):
            raise CompileError(problem + where.format(*given, *[0] * len(origin)))
        builder.check(fits, Failure("IndexError", problem + where), *origin)
    return whole.view(origin, shape, whole.strides)


@intrinsic
def tile_view(caller: Caller, t: Any, offset: Any, shape: Any = None) -> Any:
    """`t[offset]`; or with a `shape`, the part of that shape which starts at `offset`."""
    whole = as_tile(caller.builder, t, "`t`")
    if shape is not None:
        return _window(caller, whole, offset, shape_of(shape)).operand
    found = tiles.subscript(whole, listed(offset), caller.subject)
    if not isinstance(found, Tile) or len(listed(offset)) > len(whole.shape):
        raise CompileError(f"a view of {whole.type} must keep an axis", hint="give it a `shape`")
    return found.operand


@intrinsic
def tile_slice_indexed(caller: Caller, t: Any, indices: Any) -> Any:
    """`t[indices]`, where one index is a tile of integers and the others are `:`. It is a copy."""
    source, builder = as_tile(caller.builder, t, "what a tile indexes"), caller.builder
    chosen = [(k, x) for k, x in enumerate(listed(indices)) if x != slice(None)]
    if len(chosen) != 1 or not is_tile(chosen[0][1]) or len(listed(indices)) > len(source.shape):
        raise CompileError("one index must be a tile, and any others `:`")
    axis, picks = chosen[0][0], Tile(builder, chosen[0][1])
    if len(picks.shape) != 1:
        raise CompileError(f"a tile of indices has one axis, not the shape {picks.shape}")
    shape = (*source.shape[:axis], *picks.shape, *source.shape[axis + 1 :])
    made = source.team.new(source.dtype, shape)
    with made.team.each(*shape) as at:
        pick = checked_index(builder, picks[at[axis]], source.shape, axis, "the tile")
        made[at] = source[[*at[:axis], pick, *at[axis + 1 :]]]
    return made.operand


@intrinsic
def tile_squeeze(caller: Caller, t: Any, axis: Any = None) -> Any:
    """A view without the axes of extent 1, or without those in `axis`."""
    whole = as_tile(caller.builder, t, "`t`")
    thin = {k for k, extent in enumerate(whole.shape) if extent == 1}
    dropped = thin if axis is None else {axis_of(each, whole) for each in listed(axis)}
    if dropped - thin:
        raise CompileError(
            f"axis {min(dropped - thin)} of a tile of shape {whole.shape} is not 1 long"
        )
    kept = [k for k in range(len(whole.shape)) if k not in dropped] or [0]
    return whole.view((), [whole.shape[k] for k in kept], [whole.strides[k] for k in kept]).operand


@intrinsic
def tile_reshape(caller: Caller, t: Any, shape: Any) -> Any:
    """A view of a contiguous tile with another shape, in which one extent may be -1."""
    whole, wanted = as_tile(caller.builder, t, "`t`"), shape_of(shape)
    rest = whole.type.size // max(-math.prod(wanted), 1)
    extents = tuple(rest if extent == -1 else extent for extent in wanted)
    if wanted.count(-1) > 1 or math.prod(extents) != whole.type.size or min(extents, default=0) < 1:
        raise CompileError(f"a tile of shape {whole.shape} cannot take the shape {wanted}")
    if not whole.type.is_packed:
        raise CompileError(f"{whole.type} cannot be reshaped", hint="copy it with `wp.tile_assign`")
    return whole.view((), extents, packed_strides(extents)).operand


@intrinsic
def tile_transpose(caller: Caller, a: Any) -> Any:
    """A view of a tile with its two axes swapped."""
    whole = as_tile(caller.builder, a, "`a`")
    if len(whole.shape) != 2:
        raise CompileError(f"`tile_transpose` needs two axes, not the shape {whole.shape}")
    return whole.transposed().operand


@intrinsic
def tile_broadcast(caller: Caller, a: Any, shape: Any) -> Any:
    """A view of a tile that repeats it to fill `shape`, by NumPy's rules."""
    whole, wanted = as_tile(caller.builder, a, "`a`"), shape_of(shape)
    added = len(wanted) - len(whole.shape)
    pairs = zip(whole.shape, wanted[max(added, 0) :], strict=False)
    if added < 0 or min(wanted) < 1 or any(own not in (1, other) for own, other in pairs):
        raise CompileError(f"a tile of shape {whole.shape} does not broadcast to {wanted}")
    strides = [
        stride if extent > 1 else 0
        for extent, stride in zip(whole.shape, whole.strides, strict=True)
    ]
    return whole.view((), wanted, [*[0] * added, *strides]).operand


@intrinsic
def tile_assign(caller: Caller, dst: Any, src: Any, offset: Any = None) -> None:
    """Copy a tile into another, from `offset` on, converting scalars. They may overlap."""
    whole, source = as_tile(caller.builder, dst, "`dst`"), as_tile(caller.builder, src, "`src`")
    if source.dtype is not whole.dtype and {source.dtype, whole.dtype} <= set(SCALAR_TYPES):
        source = Tile(caller.builder, caller.library("tile_astype", src, whole.dtype))
    _window(caller, whole, offset, source.shape).assign(source)
