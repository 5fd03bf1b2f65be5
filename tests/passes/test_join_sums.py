"""Adds to neighbouring elements become one, and stay right where they are not neighbours."""

import numpy as np
import pytest

from support.oracle import load, run
from treadle._ir import ops
from treadle._passes.join_sums import joined_sums
from treadle._pipeline.stages import optimised

# Each is an index of `out` for `c` from 0 to 2, with the most values that one add then has.
INDICES = {
    "plain": ("k + c", 3),
    "negative": ("k - c", 3),
    "flat": ("(k % 2) * 20 + (k // 2 + c)", 3),
    "periodic": ("(k + c - 1 + n) % n", 3),
    "masked": ("(k + c) & 31", 3),
    "clamped": ("wp.clamp(k + c - 1, 0, n - 1)", 3),
    "clamped twice": ("wp.min(wp.max(k - 3, 0) + c, out.shape[0] - 9)", 3),
    "short period": ("(k + c) % 4", 1),
    "limited by data": ("wp.min(k + c, cells[0])", 1),
    "strided": ("k // 2 + 2 * c", 1),
    "along the launch": ("(i + c) % n", 1),
}


@pytest.mark.parametrize(("index", "width"), INDICES.values(), ids=INDICES)
def test_likely_neighbours_are_joined(tmp_path, index, width):
    source = f"""
        @wp.kernel
        def kernel(cells: wp.array[int], x: wp.array[wp.vec3], n: int, out: wp.array[float]):
            i = wp.tid()
            k = cells[i]
            for c in range(3):
                wp.atomic_add(out, {index}, x[i][c])
    """
    kernel = load(tmp_path, source).kernel

    def adds(function):
        return [instr for instr in function.body.walk() if instr.op is ops.ACCUMULATE]

    before = optimised(kernel._program())
    assert max(len(ops.values_of(add)) for add in adds(joined_sums(before, adds(before)))) == width
    rng = np.random.default_rng(0)
    cells = np.sort(rng.integers(40, size=400, dtype=np.int32))
    x, out = rng.random((len(cells), 3), np.float32), np.zeros(42, np.float32)
    for n in (40, 2):
        run(kernel, len(cells), cells, x, n, out.copy(), lanes=[1, None])
