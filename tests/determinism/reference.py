"""What a launch should give, worked out with fractions and Python loops, without the compiler."""

import types
from collections import defaultdict

import numpy as np

from support.exact import exact_sum
from treadle._frontend.function import Function


def scattered(start, cells, values):
    """`start` after `values[k]` is added to `start[cells[k]]` for every k."""
    result = start.copy()
    positions = np.arange(start.size).reshape(start.shape)[cells]
    values = np.broadcast_to(values, positions.shape)
    terms = defaultdict(list)
    for position, value in zip(positions.ravel().tolist(), values.ravel().tolist(), strict=True):
        terms[position].append(value)
    for position, each in terms.items():
        result.flat[position] = exact_sum([start.flat[position], *each], start.dtype.type)
    return result


def spread(rng, dtype, shape, octaves=None):
    """Random floats of both signs. By default they come from every exponent, subnormals too."""
    info = np.finfo(dtype)
    low, high = (-octaves, octaves) if octaves else (info.minexp - info.nmant, info.maxexp - 1)
    mantissas = rng.uniform(1, 1.99, shape) * rng.choice([-1, 1], shape)
    return np.ldexp(mantissas, rng.integers(low, high, shape)).astype(dtype)


def cancelling(rng, dtype, count, cell_count):
    """Cells and values. The large values cancel within each cell, so the smallest decide."""
    pairs = count // 3
    large, small = spread(rng, dtype, pairs), spread(rng, dtype, count - 2 * pairs, octaves=6)
    homes = rng.integers(cell_count, size=pairs)
    cells = np.concatenate([homes, homes, rng.integers(cell_count, size=len(small))])
    order = rng.permutation(count)
    return cells[order].astype(np.int32), np.concatenate([large, -large, small])[order]


def _atomic(combine, operand_count=1):
    def update(array, *args):
        index, operands = args[:-operand_count], args[-operand_count:]
        old = array[index].copy()
        array[index] = combine(old, *operands)
        return old

    return update


_PLAIN_LANGUAGE = {
    "atomic_add": _atomic(lambda old, value: old + value),
    "atomic_sub": _atomic(lambda old, value: old - value),
    "atomic_min": _atomic(np.fmin),
    "atomic_max": _atomic(np.fmax),
    "atomic_and": _atomic(lambda old, value: old & value),
    "atomic_or": _atomic(lambda old, value: old | value),
    "atomic_xor": _atomic(lambda old, value: old ^ value),
    "atomic_exch": _atomic(lambda old, value: value),
    "atomic_cas": _atomic(lambda old, compare, value: value if old == compare else old, 2),
}


def launch_in_python(kernel, dim, args):
    """Runs the kernel's own source on NumPy arrays, thread by thread. Every add is rounded."""
    language = types.SimpleNamespace(**_PLAIN_LANGUAGE)
    scope = {**kernel.func.__globals__, "wp": language}

    def rebound(function):
        return types.FunctionType(function.__code__, scope, closure=function.__closure__)

    for name, value in list(scope.items()):
        if isinstance(value, Function):
            scope[name] = rebound(value.func)
    body = rebound(kernel.func)
    language.tid = lambda: thread
    with np.errstate(all="ignore"):
        for thread in range(dim) if isinstance(dim, int) else np.ndindex(dim):  # noqa: B007
            body(*args)
