"""New tiles, and the ways between a tile and each thread's own values."""

import math
from collections.abc import Sequence
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import intrinsic, references
from treadle._frontend.calls import Caller
from treadle._frontend.tiles import Tile, as_tile, checked_index
from treadle._frontend.values import (
    Operand,
    Quotient,
    Typed,
    coerce,
    fits,
    is_scalar,
    machine_type,
    scalar,
    typed,
    zero,
)
from treadle._ir import arithmetic as op
from treadle._ir import blocks, ops
from treadle._ir.nodes import Const
from treadle._ir.scalars import I32, Scalar
from treadle._library.tiles.arguments import check_storage, constant, element_type, shape_of
from treadle._types import (
    SCALAR_TYPES,
    canonical_type,
    float32,
    is_struct_type,
    matrix,
    uint32,
    vector,
)
from treadle._types.tiles import TileType


def _filled(caller: Caller, shape: Operand, value: Typed, storage: Operand) -> Typed:
    check_storage(storage)
    made = caller.team().new(value.type, shape_of(shape))
    if made.team.size > 1 or value.parts != zero(value.type).parts:
        with made.team.each(*made.shape) as at:
            made[at] = value
    return made.operand


@intrinsic
def block_dim(caller: Caller) -> int:
    """The number of threads in this block."""
    if caller.team().is_probe:
        return scalar(caller.builder.emit(ops.DEVICE, (), (I32,), blocks.SIZE)[0])
    return scalar(Const(I32, caller.block_of_threads.size))


@intrinsic
def tile_zeros(caller: Caller, shape: Any, dtype: Any = float32, storage: str = "register") -> Any:
    """A tile of zeros. Here and elsewhere, `shape` is constant and `storage` has no effect."""
    return _filled(caller, shape, zero(element_type(dtype)), storage)


@intrinsic
def tile_empty(caller: Caller, shape: Any, dtype: Any = float32, storage: str = "register") -> Any:
    """As `tile_zeros`, so that reading it gives the same bits on every run."""
    return _filled(caller, shape, zero(element_type(dtype)), storage)


@intrinsic
def tile_ones(caller: Caller, shape: Any, dtype: Any = float32, storage: str = "register") -> Any:
    """A tile in which each element is `dtype(1)`."""
    if is_struct_type(type := element_type(dtype)):
        raise CompileError("a struct has no one", hint="use `wp.tile_full`")
    return _filled(caller, shape, caller.call(type, [1]), storage)


@intrinsic
def tile_full(
    caller: Caller, shape: Any, value: Any, dtype: Any = None, storage: str = "register"
) -> Any:
    """A tile in which each element is `value`. A scalar is converted to `dtype`."""
    type = typed(value).type if dtype is None else element_type(dtype)
    value = caller.call(type, [value]) if is_scalar(value) else coerce(value, type, "`value`")
    return _filled(caller, shape, value, storage)


@intrinsic
def tile_from_thread(
    caller: Caller, shape: Any, value: Any, thread_idx: Any, storage: str = "register"
) -> Any:
    """A tile in which each element is the `value` of one of the block's threads."""
    values = Tile(caller.builder, tile_of_threads._emit(caller, value, True))
    chosen = checked_index(caller.builder, thread_idx, values.shape, 0, "the block's threads")
    return _filled(caller, shape, values[chosen], storage)


def _count_of_range(type: Scalar, start: Any, stop: Any, step: Any) -> int:
    """Floats are divided in their own type, so that float32 has three steps of 0.1 below 0.3."""
    if not step or (type.is_float and not all(map(math.isfinite, (start, stop, step)))):
        raise CompileError("`tile_arange` needs finite bounds, and a step that is not 0")
    if start == stop or (start < stop) != (step > 0):
        raise CompileError(f"steps of {step} from {start} to {stop} make an empty tile")
    if not type.is_float:
        return int(-((start - stop) // step))
    if not math.isfinite(steps := type.cast(type.cast(stop - start) / step)):
        raise CompileError(f"steps of {step} from {start} to {stop} overflow their type")
    return max(math.ceil(steps), 1)


@intrinsic
def tile_arange(caller: Caller, *args: Any, dtype: Any = float32, storage: str = "register") -> Any:
    """Evenly spaced numbers, from constants as for `range`."""
    check_storage(storage)
    if not 1 <= len(args) <= 3 or (type := element_type(dtype)) not in SCALAR_TYPES:
        raise CompileError("`tile_arange` takes 1 to 3 numbers, and a scalar `dtype`")
    numbers = [constant(each, "a bound of `tile_arange`", int | float) for each in args]
    if any(isinstance(number, float) for number in numbers):
        numbers = [
            float(x) if isinstance(x, Quotient) else y for x, y in zip(args, numbers, strict=True)
        ]
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    machine = machine_type(type)
    if not machine.is_float and any(number % 1 for number in numbers):
        raise CompileError(f"`tile_arange` cannot count in {type.__name__} by fractions")
    start, stop, step = (
        machine.cast(x) if machine.is_float else int(x) for x in (start, stop, step)
    )
    count = _count_of_range(machine, start, stop, step)
    if not machine.is_float and not all(fits(x, type) for x in (start, start + (count - 1) * step)):
        raise CompileError(f"`range({start}, {stop}, {step})` does not fit in {type.__name__}")
    made, builder = caller.team().new(type, (count,)), caller.builder
    with made.team.each(*made.shape) as at:
        distance = builder.apply(op.MUL, builder.convert(at[0], machine), Const(machine, step))
        made[at] = scalar(builder.apply(op.ADD, Const(machine, start), distance))
    return made.operand


def _random(caller: Caller, draw: str, shape: Any, rng: Any, rest: Sequence[Any]) -> Typed:
    """Each element has a stream of its own, so the numbers are the same for any block."""
    low, high, storage = rest
    if isinstance(low, str):
        low, storage = None, low
    check_storage(storage)
    bounds, seed = [x for x in (low, high) if x is not None], coerce(rng, uint32, "`rng`")
    made = caller.team().new(canonical_type(float if draw == "randf" else int), shape_of(shape))
    flat, builder = made.flat(), caller.builder
    with made.team.each(*flat.shape) as at:
        state = caller.library("rand_init", scalar(builder.convert(seed.value, I32)), scalar(at[0]))
        flat[at] = caller.library(draw, state, *bounds)
    return made.operand


@intrinsic
def tile_randi(
    caller: Caller,
    shape: Any,
    rng: Any,
    min: Any = None,
    max: Any = None,
    storage: str = "register",
) -> Any:
    """A tile of `randi` draws. It leaves `rng` as it was."""
    return _random(caller, "randi", shape, rng, (min, max, storage))


@intrinsic
def tile_randf(
    caller: Caller,
    shape: Any,
    rng: Any,
    min: Any = None,
    max: Any = None,
    storage: str = "register",
) -> Any:
    """A tile of `randf` draws. It leaves `rng` as it was."""
    return _random(caller, "randf", shape, rng, (min, max, storage))


@intrinsic
def tile_of_threads(caller: Caller, x: Any, preserve_type: Any = False) -> Any:
    team = caller.team()
    value = team.marked(blocks.GATHERED, typed(x))
    is_whole = constant(preserve_type, "`preserve_type`") or is_struct_type(value.type)
    type, shape = value.type, () if is_whole else value.type._shape_
    made = team.new(type._wp_scalar_type_ if shape else type, (*shape, team.size))
    rows = made.view((), (made.type.size // team.size, team.size), (team.size, 1))
    with team.each_thread() as thread:
        for k, part in enumerate(map(scalar, value.parts) if shape else [value]):
            rows[k, thread] = part
    return made.operand


class tile:
    """In a kernel, `tile(x, preserve_type=False)` is a tile of each thread's `x`, on its last axis.

    As an annotation it is `tile[dtype, *shape]` or `tile(dtype=…, shape=…)`, whose other
    arguments have no effect.
    """

    def __new__(
        cls,
        dtype: Any = Any,
        shape: Any = Any,
        storage: str = "register",
        layout: str = "rowmajor",
        strides: Any = None,
        owner: bool = True,
    ) -> Any:
        if (element := canonical_type(dtype)) is None:
            raise TypeError(f"outside a kernel, `tile` takes the type of an element, not {dtype!r}")
        shape = getattr(shape, "__args__", shape)
        extents = shape if isinstance(shape, tuple | list) else () if shape is Any else (shape,)
        extents = [getattr(extent, "__args__", [extent])[0] for extent in extents]
        known = tuple(int(x) if hasattr(type(x), "__index__") else None for x in extents)
        return TileType(element, None if ... in extents else known or None)

    def __class_getitem__(cls, parameters: Any) -> Any:
        dtype, *shape = parameters if isinstance(parameters, tuple) else (parameters,)
        return cls(dtype, shape[0] if len(shape) == 1 else shape)


@intrinsic
def untile(caller: Caller, a: Any) -> Any:
    """This thread's part of a tile whose last axis has an element for each thread of the block."""
    source, team = as_tile(caller.builder, a, "`a`"), caller.team()
    *shape, threads = source.shape
    if threads != team.size or len(shape) > 2 or (shape and source.dtype not in SCALAR_TYPES):
        raise CompileError(
            f"`untile` needs a last axis of {team.size}, the block's, not {source.type}"
        )
    rank = team.rank()
    if not shape:
        return team.marked(blocks.OWN, source[rank])
    parts = [
        source[(*divmod(k, shape[-1])[2 - len(shape) :], rank)].value
        for k in range(math.prod(shape))
    ]
    type = vector(*shape, source.dtype) if len(shape) == 1 else matrix(tuple(shape), source.dtype)
    return team.marked(blocks.OWN, Typed(type, parts))


@intrinsic
def tile_extract(
    caller: Caller,
    a: Any,
    i: Any,
    j: Any = None,
    k: Any = None,
    l: Any = None,  # noqa: E741
    m: Any = None,
    n: Any = None,
) -> Any:
    """`a[i, …]`, with an index for each axis, and then for the components if wanted."""
    source = as_tile(caller.builder, a, "`a`")
    more = [j, k, l, m, n]
    while more and more[-1] is None:
        more.pop()
    if 1 + len(more) < len(source.shape):
        raise CompileError(f"`tile_extract` needs an index for each axis of {source.type}")
    return references.read(references.subscript(caller.builder, a, (i, *more), caller.subject))
