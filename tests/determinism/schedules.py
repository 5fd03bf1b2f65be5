"""Launches one kernel in many ways, all of which must give the same bits."""

import contextlib
import itertools

import numpy as np
from determinism.reference import launch_in_python

import treadle as wp
from support.oracle import assert_same_bits, copies, settings
from treadle import _settings

THREADS = (1, 2, 7)
# Pairs of a forced strategy and a lane count. Each costs a compile.
NATIVE = ((None, None),)
WIDTHS = ((None, 1), (None, 4), (None, None))
STRATEGIES = ((None, None), ("records", None), ("ordered", None))
EVERY = (*WIDTHS, ("records", 1), ("records", 4), ("records", None), ("ordered", None))


def each_schedule(ways):
    """Yields a description and a context manager for each way and thread count."""

    @contextlib.contextmanager
    def schedule(strategy, lanes, threads):
        forced = _settings.forcing(strategy) if strategy else contextlib.nullcontext()
        with forced, settings(lanes=lanes, num_threads=threads):
            yield

    for (strategy, lanes), threads in itertools.product(ways, THREADS):
        yield f"{strategy=}, {lanes=}, {threads=}", schedule(strategy, lanes, threads)


def _unchanged(*args):
    return args


def check(kernel, dim, args, *expected, ways=NATIVE, views=_unchanged):
    """The last of `args` must end as `expected`. The kernel gets `views` of copies of `args`."""
    for description, schedule in each_schedule(ways):
        actual = copies(args)
        with schedule:
            wp.launch(kernel, dim, views(*actual))
        for position, wanted in enumerate(expected, len(args) - len(expected)):
            if isinstance(wanted, np.ndarray):
                assert_same_bits(actual[position], wanted, f"argument {position}, {description}")


def in_python(kernel, dim, args, views=_unchanged):
    results = copies(args)
    launch_in_python(kernel, dim, views(*results))
    return results


def check_against_python(kernel, dim, args, ways=NATIVE, views=_unchanged):
    expected = in_python(kernel, dim, args, views)
    check(kernel, dim, args, *expected, ways=ways, views=views)
    return expected
