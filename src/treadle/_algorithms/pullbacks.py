"""The transposes of the whole-array algorithms, for a tape.

A parameter called `of_x` is the cotangent of `x`. Each transpose leaves its result's cotangent as
zeros, since the algorithm overwrote that result.
"""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, index, misc"

from collections.abc import Callable
from typing import Any

import numpy as np

from treadle import _settings
from treadle._arrays import array, elementwise, moves, runs
from treadle._arrays.memory import Memory, device_of
from treadle._kernel import Kernel, kernel
from treadle._library.primitives import tid
from treadle._trace.addresses import view_of
from treadle._trace.building import for_each_number
from treadle._trace.interpreter import interpret


@kernel
def _multiply(target: elementwise.Numbers, factors: elementwise.Numbers):
    i, j, k, m = tid()
    target[i, j, k, m] = target[i, j, k, m] * factors[i, j, k, m]


def _apply(update: Kernel, target: Memory, other: Memory) -> None:
    if target.size:
        interpret(
            list(for_each_number(update, _settings.in_force, view_of(target), view_of(other)))
        )


def _take_leading(cotangent: array, count: int) -> Memory:
    """Its first numbers in row-major order, which are left as zeros."""
    memory = cotangent._memory
    taken = moves.copied(runs.read(memory, memory.ndim, 0, count))
    for box in runs.boxes(memory, memory.ndim, 0, count):
        moves.fill(box, 0)
    return taken


def _add_leading(cotangent: array, terms: Memory) -> None:
    """Adds dense `terms` to its first numbers, of which several may be in one place."""
    memory = cotangent._memory
    for box, part in runs.pieces(terms.reshape(-1), memory, memory.ndim, 0):
        _apply(elementwise.add_terms, box, part)


def _spread(reduction: Any, totals: Memory, factors: Memory | None, of_terms: array) -> None:
    extent = reduction.count if reduction.layers == 1 else reduction.extent
    shape = (reduction.layers, extent, reduction.columns, of_terms.dtype._length_)
    terms = moves.scratch(shape, of_terms._memory.dtype, True, of_terms.device)
    counted = terms[:, : reduction.count]
    totals = totals.reshape(reduction.layers, 1, reduction.columns, -1)
    moves.copy(counted, np.broadcast_to(totals, counted.shape))
    if factors is not None:
        _apply(_multiply, counted, factors)
    _add_leading(of_terms, terms)


def of_sum(reduction: Any, of_values: array | None, of_out: array) -> None:
    totals = _take_leading(of_out, of_out._memory.size)
    if of_values is not None:
        _spread(reduction, totals, None, of_values)


def of_inner(
    reduction: Any, a: array, b: array, of_a: array | None, of_b: array | None, of_out: array
) -> None:
    totals = _take_leading(of_out, of_out._memory.size)
    for cotangent, other in (of_a, b), (of_b, a):
        if cotangent is not None:
            _spread(reduction, totals, reduction.terms(other), cotangent)


def of_scan(scan: Callable[[Memory, Memory], None], of_values: array | None, of_out: array) -> None:
    """It is the same scan, from the other end."""
    sums = _take_leading(of_out, of_out._memory.size).reshape(of_out.size, -1)
    if of_values is not None:
        scan(sums[::-1], sums[::-1])
        _add_leading(of_values, sums)


def of_cast(
    convert: Callable[[Memory, Memory], None], count: int, of_values: array | None, of_out: array
) -> None:
    taken = _take_leading(of_out, count)
    if of_values is not None:
        terms = moves.scratch((count,), of_values._memory.dtype, device=device_of(taken))
        convert(taken, terms)
        _add_leading(of_values, terms)
