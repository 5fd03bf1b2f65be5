"""Runs one launch on the CPU and on a GPU."""

import collections
import contextlib

import numpy as np

import treadle as wp
from support.oracle import assert_same_bits

# How many comparisons of a GPU's bits with the CPU's this process has made, by their outcome.
tally = collections.Counter()


@contextlib.contextmanager
def comparison():
    try:
        yield
    except AssertionError:
        tally["different"] += 1
        raise
    tally["equal"] += 1


def on_both(kernel, dim, *arguments, **options):
    """The arrays afterwards, on which the two devices agree."""
    results = []
    for device in "cpu", "cuda":
        given = [
            wp.array(x, _element_of(kernel, k), device=device) if isinstance(x, np.ndarray) else x
            for k, x in enumerate(arguments)
        ]
        wp.launch(kernel, dim, given, device=device, **options)
        results.append([x.numpy() for x in given if isinstance(x, wp.array)])
    with comparison():
        for cpu, gpu in zip(*results, strict=True):
            assert_same_bits(gpu, cpu)
    return results[1]


def _element_of(kernel, position):
    return None if kernel.is_generic else kernel._parameters[position].type.dtype
