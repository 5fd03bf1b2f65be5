"""Sums and inner products. Atomic adds are exact, so each result is rounded only once.

Any reduction is one over the middle of three axes. Where the last has one element, threads lie
along the rows that are summed. Otherwise they lie across columns, and each sums a piece of one.
"""

# Kernel bodies follow the kernel language's type rules.
# mypy: disable-error-code="operator, valid-type"

import functools
import math
from typing import Any

from treadle import _library as wp
from treadle._algorithms import operands, pullbacks
from treadle._arrays import array, array2d, array3d, array4d, moves, runs
from treadle._arrays.memory import Memory, device_of
from treadle._devices import recording
from treadle._devices.devices import Device
from treadle._frontend import func
from treadle._kernel import Kernel, kernel
from treadle._launch import launch_beside
from treadle._library.primitives import fma
from treadle._types import float32, float64, type_name, vector

PIECE = 256


@functools.cache
def _sum_kernels(scalar: Any, length: int) -> tuple[Kernel, Kernel]:
    Element = vector(length, scalar)

    @kernel(deterministic=True)
    def sum_rows(values: array2d[Element], out: array[Element]) -> None:
        row, k = wp.tid()
        out[row] += values[row, k]

    @kernel(deterministic=True)
    def sum_columns(values: array3d[scalar], out: array2d[scalar]) -> None:
        layer, piece, column = wp.tid()
        for k in range(min(PIECE, values.shape[1] - piece * PIECE)):
            out[layer, column] += values[layer, piece * PIECE + k, column]

    return sum_rows, sum_columns


@functools.cache
def _inner_kernels(scalar: Any) -> tuple[Kernel, Kernel]:
    @func
    def exact_product(a: scalar, b: scalar) -> Any:
        product = a * b
        return product, wp.where(wp.isfinite(product), fma(a, b, -product), 0.0)

    @kernel(deterministic=True)
    def inner_rows(a: array2d[scalar], b: array2d[scalar], out: array[scalar]) -> None:
        row, k = wp.tid()
        for part in exact_product(a[row, k], b[row, k]):
            out[row] += part

    @kernel(deterministic=True)
    def inner_columns(a: array4d[scalar], b: array4d[scalar], out: array2d[scalar]) -> None:
        layer, piece, column = wp.tid()
        first = piece * PIECE
        for k in range(first, first + min(PIECE, a.shape[1] - first)):
            for c in range(a.shape[3]):
                for part in exact_product(a[layer, k, column, c], b[layer, k, column, c]):
                    out[layer, column] += part

    return inner_rows, inner_columns


class _Reduction:
    """Which elements go into which result."""

    def __init__(self, shape: tuple[int, ...], axis: int | None, name: str, count: int | None):
        self.is_whole = axis is None
        if axis is None:
            shape, axis = (math.prod(shape),), 0
        elif not -len(shape) <= (axis := operands.integer("axis", axis)) < len(shape):
            raise IndexError(f"`axis` is {axis}, which is out of range for the shape {shape}")
        axis %= len(shape)
        self.layers, self.columns = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        self.axis, self.extent = axis, shape[axis]
        self.count = operands.checked_count(name, count, self.extent)
        self.pieces = operands.block_count(self.count, PIECE)
        self.out_shape = (*shape[:axis], 1, *shape[axis + 1 :])

    def terms(self, values: array) -> Memory:
        """With the axes (layer, term, column, component)."""
        if self.is_whole:
            counted = runs.read(values._memory, values.ndim, 0, self.count)
        else:
            counted = values._memory[(*[slice(None)] * self.axis, slice(self.count))]
        shape = (self.layers, self.count, self.columns, values.dtype._length_)
        return moves.reshaped(counted, shape)

    def zeros(self, dtype: Any, out: array | None, device: Device) -> Memory:
        if out is not None:
            operands.require_writable(out=out)
            if out.device is not device:
                raise RuntimeError(f"`out` must be on {device} too, but is on {out.device}")
            if out.dtype is not dtype or out.shape != self.out_shape:
                raise RuntimeError(
                    f"`out` must have the shape {self.out_shape} and the dtype "
                    f"{type_name(dtype)}, but it is {out!r}"
                )
        return moves.scratch(self.out_shape + dtype._shape_, dtype._numpy_, True, device)

    def result(self, totals: Memory, dtype: Any, out: array | None, *sources: array) -> Any:
        """There is one source for a sum, and two for an inner product."""
        if out is None and self.is_whole:
            return moves.on_host(totals, "a sum or an inner product without `out`")[0]
        if out is None:
            wants_grad = any(source.requires_grad for source in sources)
            out = array(
                None, dtype, self.out_shape, device=device_of(totals), requires_grad=wants_grad
            )
        is_sum = len(sources) == 1
        of_sum = functools.partial(pullbacks.of_sum, self)
        pullback = of_sum if is_sum else functools.partial(pullbacks.of_inner, self, *sources)
        with recording.operation("a reduction", sources, (out,), pullback, is_linear=is_sum):
            moves.copy(out._memory, totals)
        return out


def array_sum(
    values: array, out: array | None = None, value_count: int | None = None, axis: int | None = None
) -> Any:
    """The sum of the elements, computed exactly and rounded once.

    Args:
        values: Scalars, vectors or matrices of float32 or float64.
        out: Where to put the result. Its shape is (1,), or that of `values` with 1 at `axis`.
        value_count: Sum only this many leading elements, in row-major order or along `axis`.
        axis: Sum along this axis only.

    Returns:
        An array if there is an `out` or an `axis`, and otherwise a NumPy value.
    """
    operands.require_arrays(values=values)
    dtype, scalar = values.dtype, operands.scalar_of(values.dtype)
    operands.require_type("values", scalar, (float32, float64))
    reduction = _Reduction(values.shape, axis, "value_count", value_count)
    terms, totals = reduction.terms(values), reduction.zeros(dtype, out, values.device)
    layers, count, columns, length = terms.shape
    with recording.paused():
        if terms.size and columns == 1:
            sum_rows, _ = _sum_kernels(scalar, length)
            launch_beside(
                sum_rows, (layers, count), (terms[:, :, 0], totals.reshape(layers, length))
            )
        elif terms.size:
            _, sum_columns = _sum_kernels(scalar, 1)
            arguments = (moves.reshaped(terms, (layers, count, -1)), totals.reshape(layers, -1))
            launch_beside(sum_columns, (layers, reduction.pieces, columns * length), arguments)
    return reduction.result(totals, dtype, out, values)


def array_inner(
    a: array, b: array, out: array | None = None, count: int | None = None, axis: int | None = None
) -> Any:
    """The sum of the products of matching components, computed exactly and rounded once.

    `a` and `b` have one shape and dtype, and the result has its scalar type. The other arguments
    and the result are as in `array_sum`.
    """
    operands.require_arrays(a=a, b=b)
    operands.require_one_device(a=a, b=b)
    if a.shape != b.shape:
        raise ValueError(f"`a` and `b` must have one shape, not {a.shape} and {b.shape}")
    if a.dtype is not b.dtype:
        raise RuntimeError(
            f"`a` and `b` must have one dtype, not {type_name(a.dtype)} and {type_name(b.dtype)}"
        )
    scalar = operands.scalar_of(a.dtype)
    operands.require_type("a", scalar, (float32, float64))
    reduction = _Reduction(a.shape, axis, "count", count)
    left, right = reduction.terms(a), reduction.terms(b)
    totals = reduction.zeros(scalar, out, a.device)
    layers, columns = reduction.layers, reduction.columns
    inner_rows, inner_columns = _inner_kernels(scalar)
    with recording.paused():
        if left.size and columns == 1:
            left, right = moves.reshaped(left, (layers, -1)), moves.reshaped(right, (layers, -1))
            launch_beside(inner_rows, left.shape, (left, right, totals.reshape(layers)))
        elif left.size:
            arguments = (left, right, totals.reshape(layers, columns))
            launch_beside(inner_columns, (layers, reduction.pieces, columns), arguments)
    return reduction.result(totals, scalar, out, a, b)
