"""A variable keeps its tile through run-time loops, as it would in Python."""

import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

import treadle as wp
from support.oracle import load, run

SOURCE = """
@wp.func
def body(a, b, n: int):
{}

@wp.kernel
def kernel(out: wp.array2d[float]):
    i = wp.tid()
    wp.tile_store(out[i], body(wp.tile_full(2, 1.0), wp.tile_full(2, 10.0), i % 4 + 1))
"""

BODIES = {
    "a branch in a loop": """
        for j in range(n):
            if j > 0:
                a = a + a
        return a""",
    "branches in nested loops": """
        for j in range(n):
            k = 0
            while k < j:
                k += 1
                if k == 2:
                    continue
                elif k == 1:
                    a = a + b
                else:
                    b = a * b
        return a - b""",
    "a tuple from before the loop": """
        kept = a, b
        for j in range(n):
            a = a + a
        return a + kept[0]""",
    "a tuple beside a loop that makes no tile": """
        kept = a, 1.0
        for j in range(n):
            kept = a, 2.0
            a = b
        return a + kept[0]""",
    "a tuple within an iteration": """
        for j in range(n):
            kept = a, j
            a = a + a
            b = b + kept[0]
        return b""",
    "a tuple from the last iteration": """
        kept = a, 0.0
        for j in range(n):
            b = b + kept[0] * kept[1]
            kept = a, float(j + 1)
            a = a + a
        return b + kept[0]""",
    "a tuple that only the loop assigns": """
        for j in range(n):
            kept = (a, float(j)), a * b
            a = a + a
        return kept[0][0] * kept[0][1] + kept[1]""",
    "a tuple that is set in some iterations": """
        kept = a, b
        for j in range(n):
            if j == 1:
                kept = a, kept[0]
            a = a + a
        return kept[0] * 3.0 + kept[1]""",
    "a loop over a tuple": """
        for j in range(n):
            for t in (a, a):
                a = a + t
        return a""",
    "a return of a tile that has been replaced": """
        for j in range(9):
            old = a
            a = a + a
            if j == n:
                return old
        return b""",
    "an assignment after two returns": """
        for j in range(n):
            if n == 2:
                return a * 5.0
            if n == 3:
                return a * 7.0
            b = a
        return b""",
    "a return of a new tile": """
        for j in range(n):
            new = a * float(j)
            if j == 2:
                return new
        return b""",
}


@pytest.mark.parametrize("name", BODIES)
def test_it_gives_what_python_does(tmp_path, name):
    body = textwrap.indent(textwrap.dedent(BODIES[name]), "    ")
    module = load(tmp_path, SOURCE.format(body))
    in_python = {"wp": SimpleNamespace(func=lambda f: f)}
    exec(SOURCE.format(body).partition("@wp.kernel")[0], in_python)
    expected = [in_python["body"](np.ones(2), np.full(2, 10.0), i % 4 + 1) for i in range(19)]
    np.testing.assert_array_equal(run(module.kernel, 19, np.zeros((19, 2), "f4")), expected)


def test_local_arrays_may_swap_in_a_loop_that_makes_others():
    @wp.kernel
    def kernel(n: int, out: wp.array[float]):
        old, new = wp.zeros(1, float), wp.zeros(1, float)
        for _ in range(n):
            step = wp.tile_ones(1)
            new[0] = old[0] + step[0]
            old, new = new, old
        out[0] = old[0]

    assert run(kernel, 1, 3, np.zeros(1, "f4")) == 3


@pytest.mark.parametrize("shape", [(2**32 + 3,), (2**16, 2**16 + 1), (1, 1, 1, 1, 1)])
def test_a_view_has_a_size_that_fits(shape):
    @wp.kernel
    def kernel(out: wp.array[float]):
        out[0] = wp.tile_sum(wp.tile_broadcast(wp.tile_ones(1), shape))[0]

    with pytest.raises(wp.CompileError, match=r"test_variables.py:\d+.*a view of a tile has at"):
        wp.launch(kernel, 1, [wp.zeros(1)])
