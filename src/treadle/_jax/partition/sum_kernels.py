"""The kernels with which devices add their partial sums exactly. `exact_sums` gives the method."""

# Kernels are checked by Treadle's own compiler.
# mypy: ignore-errors

import functools
from typing import Any, NamedTuple

from treadle._arrays import array
from treadle._frontend import builtin
from treadle._gpu import calling
from treadle._gpu.routines import limbs
from treadle._gpu.routines.machine import reinterpret
from treadle._ir.builder import Builder
from treadle._ir.nodes import Value
from treadle._ir.scalars import Scalar
from treadle._kernel import kernel
from treadle._library import tid
from treadle._types import ArrayType, float64, int32, int64, vector

vec3d = vector(3, float64)

# A cell's *key* is the exponent field of its largest part as a float64, or one of these.
_NO_TERMS, _ZERO, _NOT_FINITE = -2, -1, 2047
# Outside these keys, the grids would overflow, or be so fine that XLA flushed their sums to zero.
_LOWEST_KEY, _HIGHEST_KEY = 200, 2000
_SIGN = -(2**63)
_INFINITY = float("inf")


class SumKernels(NamedTuple):
    survey: Any
    split: Any
    join: Any
    settle: Any


@builtin
def _magnitude(value: float64) -> int64:
    return reinterpret(value, int64) & ~int64(_SIGN)


@builtin
def _on_grid(value: float64, scale: float64) -> float64:
    """Rounded to a multiple of 2**-53 times `scale`, a power of two that is larger."""
    return (scale + value) - scale


@builtin
def _rounded(coarse: float64, fine: float64, cell: Any) -> Any:
    """Their sum, rounded once."""
    total = coarse + fine
    if cell.size < 8:
        part = total - coarse
        lost = (coarse - (total - part)) + (fine - part)
        bits = reinterpret(total, int64)
        # Rounding to odd makes the second rounding harmless.
        if lost != 0.0 and bits & 1 == 0:
            total = reinterpret(bits + int64(1 if (lost > 0.0) == (total > 0.0) else -1), float64)
    return cell.dtype(total)


@builtin
def _digits(term: Any, cell: Any) -> Any:
    """Its first word, and digits of 16 bits from there on, so that a word holds 2**47 of them.

    Then a word and a digit twice more, which count the infinities of each sign. A NaN is both.
    """
    plane, low, high = limbs.pieces_of(term, cell, cell)
    rising = falling = int64(0)
    if not limbs.is_finite(term, cell):
        plane, low, high = 0, int64(0), int64(0)
        rising, falling = int64(not term < cell.dtype(0)), int64(not term > cell.dtype(0))
    first, second = low & 0xFFFF, low >> 16 & 0xFFFF
    high += low >> 32
    top = 2 * cell.planes
    return (
        *(2 * plane, first, 2 * plane + 1, second),
        *(2 * plane + 2, high & 0xFFFF, 2 * plane + 3, high >> 16),
        *(int32(top), rising, int32(top + 1), falling),
    )


def words_for(type: Scalar) -> int:
    return 2 * limbs.FORMATS[type.name].planes + 2


def digits(builder: Builder, term: Value) -> list[tuple[Value, Value]]:
    arguments = term, limbs.FORMATS[term.type.name]
    found = builder.call(calling.compiled(_digits, arguments, Value, lambda x: x.type), [term])
    return list(zip(found[::2], found[1::2], strict=True))


@functools.cache
def kernels_for(type: Scalar) -> SumKernels:
    cell = limbs.FORMATS[type.name]
    Cells = ArrayType(cell.dtype, 1)

    def survey_partial_sums(partial: array[float64], start: Cells, keys: array[int32]):
        i = tid()
        size = max(_magnitude(partial[i]), _magnitude(float64(start[i])))
        key = int32(size >> 52) if size != 0 else _ZERO
        keys[i] = _NO_TERMS if reinterpret(partial[i], int64) == _SIGN else key

    def split_partial_sums(
        partial: array[float64],
        residual: array[float64],
        start: Cells,
        keys: array[int32],
        adds_start: int32,
        headroom: int32,
        parts: array[vec3d],
    ):
        i = tid()
        own, first = partial[i], float64(start[i]) if adds_start != 0 else float64(0)
        rest, last = float64(0), own
        if len(residual) > 0:
            rest, last = residual[i], residual[i]
        exponent = int64(min(max(keys[i], _LOWEST_KEY), _HIGHEST_KEY) + 1 + headroom)
        coarse = reinterpret(exponent << 52, float64)
        fine = reinterpret(exponent + int64(headroom) - 52 << 52, float64)
        a, b = _on_grid(own, coarse), _on_grid(first, coarse)
        c, d, e = _on_grid(own - a, fine), _on_grid(first - b, fine), _on_grid(rest, fine)
        error = abs(own - a - c) + abs(first - b - d) + abs(rest - e) + abs(last) * 2.0**-52
        split = vec3d(a + b, c + d + e, max(error, float64(2.0**-1000)) if error != 0.0 else error)
        parts[i] = vec3d(own + first, 0.0, 0.0) if keys[i] == _NOT_FINITE else split

    def join_partial_sums(
        parts: array[vec3d], start: Cells, keys: array[int32], out: Cells, doubts: array[int32]
    ):
        i = tid()
        key, coarse, fine, error = keys[i], parts[i][0], parts[i][1], parts[i][2]
        margin = 2.0 * error + abs(fine) * 2.0**-51 if error != 0.0 else error
        low, high = _rounded(coarse, fine - margin, cell), _rounded(coarse, fine + margin, cell)
        is_sure = reinterpret(low, cell.bits) == reinterpret(high, cell.bits)
        if key == _NOT_FINITE:
            # Only float64 terms can overflow a partial sum that the other devices would cancel.
            high, is_sure = cell.dtype(coarse), cell.size < 8
        elif key >= 0 and (key < _LOWEST_KEY or key > _HIGHEST_KEY):
            is_sure = False
        out[i] = start[i] if key == _NO_TERMS else high
        doubts[i] = int32(not is_sure and key != _NO_TERMS)

    def settle_limbs(rows: ArrayType(int64, 2), slots: array[int32], start: Cells, out: Cells):
        i = tid()
        if slots[i] >= 0:
            row, total = rows[slots[i]], start[i] + cell.dtype(0)
            if row[cell.planes] != 0:
                total += cell.dtype(_INFINITY)
            if row[cell.planes + 1] != 0:
                total -= cell.dtype(_INFINITY)
            out[i] = limbs.total_of(total, int64(row.ptr), int64(8), int64(-1), cell)

    functions = survey_partial_sums, split_partial_sums, join_partial_sums, settle_limbs
    return SumKernels(*[kernel(each, module_options={"fuse_fp": False}) for each in functions])
