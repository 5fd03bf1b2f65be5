"""Converts the elements of one array to the type of another."""

import functools
from typing import Any

from treadle import _library as wp
from treadle._algorithms import operands, pullbacks
from treadle._arrays import array, clone, copy, indexedarray, runs
from treadle._arrays.memory import Memory
from treadle._devices import recording
from treadle._kernel import Kernel, kernel
from treadle._launch import launch_beside
from treadle._types import SCALAR_TYPES, scalar_from_numpy


@functools.cache
def _kernel(Source: Any, Target: Any) -> Kernel:
    @kernel
    def convert(values: array[Source], out: array[Target]) -> None:
        out[wp.tid()] = Target(values[wp.tid()])

    return convert


def _convert(values: Memory, out: Memory) -> None:
    scalars: Any = scalar_from_numpy(values.dtype), scalar_from_numpy(out.dtype)
    launch_beside(_kernel(*scalars), len(values), (values, out))


def array_cast(
    in_array: array | indexedarray, out_array: array | indexedarray, count: int | None = None
) -> None:
    """Convert each component as a kernel would, and store it in `out_array`.

    Arrays that differ in their number of axes or in the shape of an element are matched scalar by
    scalar, in row-major order. `count` is the number of elements of `in_array` to convert, by
    default all; between matching arrays of several axes it cannot be fewer.
    """
    if isinstance(in_array, indexedarray):
        return array_cast(clone(in_array), out_array, count)
    if isinstance(out_array, indexedarray):
        array_cast(in_array, staged := clone(out_array), count)
        return copy(out_array, staged)
    operands.require_arrays(in_array=in_array)
    operands.require_writable(out_array=out_array)
    operands.require_one_device(in_array=in_array, out_array=out_array)
    source, target = in_array.dtype, out_array.dtype
    scalars = operands.scalar_of(source), operands.scalar_of(target)
    operands.require_type("in_array", scalars[0], SCALAR_TYPES)
    operands.require_type("out_array", scalars[1], SCALAR_TYPES)
    count = operands.checked_count("count", count, in_array.size)
    is_alike = in_array.ndim == out_array.ndim > 1 and source._shape_ == target._shape_
    if is_alike and source is not target:
        if in_array.shape != out_array.shape:
            raise RuntimeError(
                f"`in_array` and `out_array` must have one shape, not {in_array.shape} and "
                f"{out_array.shape}"
            )
        if count < in_array.size:
            raise RuntimeError("`count` cannot select part of several axes; pass slices instead")
    wanted, room = count * source._length_, out_array._memory.size
    if wanted > room:
        raise RuntimeError(f"`out_array` has room for {room} scalars, but there are {wanted}")
    if wanted:
        pullback = functools.partial(pullbacks.of_cast, _convert, wanted)
        changes = list(runs.boxes(out_array._memory, out_array._memory.ndim, 0, wanted))
        with (
            recording.operation("`array_cast`", (in_array,), (out_array,), pullback, True, changes),
            operands.writing_leading(out_array._memory, wanted) as out,
        ):
            values = operands.safe_from(operands.leading(in_array._memory, wanted), out)
            _convert(values, out)
