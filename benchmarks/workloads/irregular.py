"""Kernels whose neighbouring threads do not read neighbouring cells."""

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import prange, twin, wp
from benchmarks.workload import Launch, Problem, uniform, zeros


@wp.kernel
def multiply(
    starts: wp.array(dtype=int),
    columns: wp.array(dtype=int),
    values: wp.array(dtype=float),
    x: wp.array(dtype=float),
    y: wp.array(dtype=float),
):
    row = wp.tid()
    total = float(0.0)
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    y[row] = total


@twin
def multiply_twin(starts, columns, values, x, y):
    for row in prange(len(y)):
        total = np.float32(0)
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


def multiply_reference(starts, columns, values, x, y):
    rows = np.repeat(np.arange(len(y)), np.diff(starts))
    y[:] = np.bincount(rows, values * x[columns], len(y))


def sparse_problem(rng: np.random.Generator, n: int) -> Problem:
    """Rows have 8 to 24 entries, within 2,000 columns of the diagonal."""
    lengths = rng.integers(8, 25, n)
    rows = np.repeat(np.arange(n), lengths)
    columns = (rows + rng.integers(-2000, 2000, len(rows))) % n
    columns = columns[np.lexsort((columns, rows))].astype(np.int32)
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    inputs = [starts, columns, uniform(rng, -1, 1, len(rows)), uniform(rng, -1, 1, n)]
    return Problem(n, inputs, [zeros(n)])


@wp.kernel
def blend(x: wp.array2d(dtype=float), y: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
    j, i = wp.tid()
    out[i, j] = 2.0 * x[i, j] + y[i, j]


@twin
def blend_twin(x, y, out):
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = np.float32(2) * x[i, j] + y[i, j]


def blend_reference(x, y, out):
    out[:] = 2 * x + y


def blend_problem(rng: np.random.Generator, n: int) -> Problem:
    return Problem((n, n), [uniform(rng, -1, 1, n, n), uniform(rng, -1, 1, n, n)], [zeros(n, n)])


@wp.kernel
def smooth_down(x: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
    j = wp.tid()
    level = float(0.0)
    for i in range(x.shape[0]):
        level = 0.9 * level + x[i, j]
        out[i, j] = level


@twin
def smooth_down_twin(x, out):
    for j in prange(x.shape[1]):
        level = np.float32(0)
        for i in range(x.shape[0]):
            level = np.float32(0.9) * level + x[i, j]
            out[i, j] = level


def smooth_down_reference(x, out):
    level = 0
    for i, row in enumerate(x):
        out[i] = level = 0.9 * level + row


@wp.kernel
def row_norms(x: wp.array2d(dtype=float), norms: wp.array(dtype=float)):
    i = wp.tid()
    total = float(0.0)
    for j in range(x.shape[1]):
        total += x[i, j] * x[i, j]
    norms[i] = wp.sqrt(total)


@twin
def row_norms_twin(x, norms):
    for i in prange(x.shape[0]):
        total = np.float32(0)
        for j in range(x.shape[1]):
            total += x[i, j] * x[i, j]
        norms[i] = np.sqrt(total)


def row_norms_reference(x, norms):
    norms[:] = np.linalg.norm(x, axis=1)


_COMMON = {"packages": ("treadle", "warp", "numba"), "tolerance": Tolerance(error=3e-6)}

WORKLOADS = [
    Launch(
        name="sparse-product",
        description="a CSR matrix of 200k rows and 3.2M entries, times a vector",
        size=200_000,
        small_size=37,
        kernel=multiply,
        twin=multiply_twin,
        reference=multiply_reference,
        problem=sparse_problem,
        **_COMMON,
    ),
    Launch(
        name="columns-launch",
        description="1,500² cells, where the launch's last axis is the arrays' first",
        size=1500,
        small_size=19,
        kernel=blend,
        twin=blend_twin,
        reference=blend_reference,
        problem=blend_problem,
        **_COMMON,
    ),
    Launch(
        name="columns-loop",
        description="a recurrence down each column of 1,500² cells",
        size=1500,
        small_size=19,
        kernel=smooth_down,
        twin=smooth_down_twin,
        reference=smooth_down_reference,
        problem=lambda rng, n: Problem(n, [uniform(rng, -1, 1, n, n)], [zeros(n, n)]),
        **_COMMON,
    ),
    Launch(
        name="row-norms",
        description="the norms of 16k rows of 256 values",
        size=16384,
        small_size=19,
        kernel=row_norms,
        twin=row_norms_twin,
        reference=row_norms_reference,
        problem=lambda rng, n: Problem(n, [uniform(rng, -1, 1, n, 256)], [zeros(n)]),
        **_COMMON,
    ),
]
