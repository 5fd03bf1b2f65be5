"""The transposes of the whole-array algorithms, for a tape. Each uses up its result's cotangent."""

from typing import Any

import numpy as np

from treadle._arrays import array, moves
from treadle._arrays.memory import Memory
from treadle._arrays.transfers import add_run, take_run

_INNER = "the backward pass of `array_inner`"
_SCAN = "the backward pass of `array_scan`"


def _spread(reduction: Any, of_out: array, factors: Memory | None, of_terms: array) -> None:
    extent = reduction.count if reduction.layers == 1 else reduction.extent
    shape = (reduction.layers, extent, reduction.columns, of_terms.dtype._length_)
    terms = moves.scratch(shape, of_terms._memory.dtype, True, of_terms.device)
    totals = of_out._memory.reshape(reduction.layers, 1, reduction.columns, of_out.dtype._length_)
    if factors is not None:
        with np.errstate(all="ignore"):
            totals = moves.on_host(totals, _INNER) * moves.on_host(factors, _INNER)
    counted = terms[:, : reduction.count]
    moves.copy(counted, np.broadcast_to(totals, counted.shape))
    add_run(of_terms._memory, 0, terms)


def of_sum(reduction: Any, of_values: array | None, of_out: array) -> None:
    taken = of_out._clone(False)
    of_out.zero_()
    if of_values is not None:
        _spread(reduction, taken, None, of_values)


def of_inner(
    reduction: Any, a: array, b: array, of_a: array | None, of_b: array | None, of_out: array
) -> None:
    moves.needs_host(of_out._memory, _INNER)
    taken = of_out._clone(False)
    of_out.zero_()
    for cotangent, other in (of_a, b), (of_b, a):
        if cotangent is not None:
            _spread(reduction, taken, reduction.terms(other), cotangent)


def of_scan(inclusive: bool, of_values: array | None, of_out: array) -> None:
    moves.needs_host(of_out._memory, _SCAN)
    run = take_run(of_out._memory, 0, of_out._memory.size)
    taken = moves.on_host(run, _SCAN).reshape(of_out.size, -1)
    if of_values is not None:
        with np.errstate(all="ignore"):
            sums = np.cumsum(taken[::-1], axis=0, dtype=np.float64)[::-1].astype(taken.dtype)
        add_run(of_values._memory, 0, sums if inclusive else sums[1:])


def of_cast(count: int, of_values: array | None, of_out: array) -> None:
    moves.needs_host(of_out._memory, "the backward pass of `array_cast`")
    taken = take_run(of_out._memory, 0, count)
    if of_values is not None:
        add_run(of_values._memory, 0, taken)
