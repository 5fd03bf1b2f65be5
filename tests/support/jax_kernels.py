"""Kernels and helpers that several of the JAX tests use."""

import collections

import jax
import numpy as np
import pytest

import treadle as wp

Floats = wp.array(dtype=float)
Floats2d = wp.array2d(dtype=float)
Ints = wp.array(dtype=int)

eagerly_and_jitted = pytest.mark.parametrize(
    "run", [lambda function: function, jax.jit], ids=["eager", "jit"]
)


def numbers(*shape, seed=0):
    """Small whole float32 values, so that sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(np.float32)


def assert_same(actual, expected):
    """Equal in shape, dtype and every value."""
    np.testing.assert_array_equal(np.asarray(actual), np.asarray(expected), strict=True)


def fails_while_running(pattern):
    """JAX picks the exception's class, and which one depends on the path that the call took."""
    return pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=pattern)


_events = collections.Counter()
jax.monitoring.register_event_duration_secs_listener(
    lambda event, duration, **_: _events.update([event])
)


def count_compilations():
    """A function that says how many programs JAX has lowered since this call."""
    event = "/jax/core/compile/jaxpr_to_mlir_module_duration"
    before = _events[event]
    return lambda: _events[event] - before


@wp.kernel
def add(a: Floats, b: Floats, out: Floats):
    i = wp.tid()
    out[i] = a[i] + b[i]


@wp.kernel
def scale(x: Floats, factor: float, out: Floats):
    i = wp.tid()
    out[i] = x[i] * factor


@wp.kernel
def total(x: Floats, out: Floats):
    i = wp.tid()
    out[0] += x[i]


@wp.kernel
def row_sum(matrix: Floats2d, sums: Floats):
    i, j = wp.tid()
    wp.atomic_add(sums, i, matrix[i, j])


@wp.kernel
def lookup(table: Floats, indices: Ints, out: Floats):
    i = wp.tid()
    out[i] = table[indices[i]]


@wp.kernel
def reverse(x: Floats, y: Floats):
    i = wp.tid()
    y[i] = x[x.shape[0] - 1 - i]


@wp.kernel
def step(state: Floats, rate: float, before: Floats):
    i = wp.tid()
    before[i] = state[i]
    state[i] = state[i] + rate
