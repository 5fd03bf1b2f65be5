"""`kernel.explain()` says how each line runs, and the quick strategies are chosen when they can."""

import inspect
import re

import numpy as np

import treadle as wp
from support.oracle import settings


def remarks(kernel, code):
    """What is said below the source line that holds `code`."""
    lines, first = inspect.getsourcelines(kernel.func)
    number = first + next(k for k, line in enumerate(lines) if code in line)
    return re.search(rf"test_explain.py:{number}: .*((\n    .*)+)", kernel.explain())[1]


def test_each_atomic_gets_its_own_strategy():
    @wp.kernel
    def sums(x: wp.array[float], own: wp.array[float], one: wp.array[float], h: wp.array[float]):
        i = wp.tid()
        own[i] += x[i]
        one[0] += x[i]
        h[int(x[i])] += 1.0

    assert "plain update" in remarks(sums, "own[i]")
    assert "registers" in remarks(sums, "one[0]")
    assert "each worker" in remarks(sums, "h[int")
    assert "runs in parallel" in sums.explain()
    with settings(lanes=4):
        assert "vectorised, 4 lanes" in sums.explain()
    with settings(deterministic=False):
        assert "exact" not in sums.explain()


def test_compaction_is_vectorised_and_parallel():
    @wp.kernel
    def compact(x: wp.array[float], count: wp.array[int], out: wp.array[float]):
        i = wp.tid()
        if x[i] > 0.0:
            out[wp.atomic_add(count, 0, 1)] = x[i]

    assert "thread order" in remarks(compact, "atomic_add")
    assert re.search(r"vectorised, \d+ lanes.*\n.*runs in parallel", compact.explain())


def test_it_says_why_a_launch_runs_in_order():
    @wp.kernel
    def peek(x: wp.array[float], total: wp.array[float]):
        i = wp.tid()
        total[0] += x[i]
        x[i] = total[0]

    line = inspect.getsourcelines(peek.func)[1] + 3
    assert re.search(rf"runs in order.*line {line}\b", peek.explain())
    assert "read or stored to after" in remarks(peek, "+=")
    assert "exact" not in remarks(peek, "+=")


def test_it_describes_the_arguments_of_the_last_compiled_launch():
    @wp.kernel
    def add_then_read(a: wp.array[float], b: wp.array[float], seen: wp.array[float]):
        i = wp.tid()
        a[i] += 1.0
        seen[i] = b[i]

    a, seen = np.zeros((2, 9), np.float32)
    assert "runs in parallel" in add_then_read.explain()
    wp.launch(add_then_read, 9, [a, a, seen])
    assert re.search(r"(?s)`a` overlapping `b`.*runs in order", add_then_read.explain())


def test_a_loop_of_gathers_is_vectorised_only_if_it_scatters_sums():
    @wp.kernel
    def product(at: wp.array2d[int], x: wp.array[float], out: wp.array[float]):
        total = float(0.0)
        for k in range(at[wp.tid(), 0]):
            total += x[at[wp.tid(), 1] + k] * x[at[wp.tid(), 2] + k]
        out[wp.tid()] = total

    @wp.kernel
    def transpose(at: wp.array2d[int], x: wp.array[float], out: wp.array[float]):
        first, second = at[wp.tid(), 1], at[wp.tid(), 2]
        for k in range(at[wp.tid(), 0]):
            out[first + k] += x[wp.tid()] * x[second + k]

    assert "not vectorised" in product.explain()
    assert re.search(r"vectorised, \d+ lanes", transpose.explain())
