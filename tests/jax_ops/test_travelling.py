"""Wrappers can be copied and pickled, and follow a notebook's new definitions."""

import copy
import pickle
from typing import Any

import cloudpickle
import jax
import jax.numpy as jnp
import pytest

import treadle as wp
from support.cells import Cells


@wp.kernel
def square(x: wp.array[float], out: wp.array[float]):
    out[wp.tid()] = x[wp.tid()] * x[wp.tid()]


@wp.kernel
def square_any(x: wp.array[Any], out: wp.array[Any]):
    out[wp.tid()] = x[wp.tid()] * x[wp.tid()]


def launch_square(x: wp.array[float], out: wp.array[float]):
    wp.launch(square, len(x), [x, out])


WRAPPERS = [
    lambda: wp.jax_kernel(square, output_dims=3),
    lambda: wp.jax_kernel(square_any, output_dims={"out": 3}),
    lambda: wp.jax_callable(launch_square, output_dims=3),
]
COPIES = [copy.deepcopy, *[lambda x, m=m: m.loads(m.dumps(x)) for m in (pickle, cloudpickle)]]


@pytest.mark.parametrize("make", WRAPPERS)
# Plain `pickle` takes no jitted function, whatever it wraps.
@pytest.mark.parametrize(
    ("transform", "copied"),
    [*[(lambda f: f, x) for x in COPIES], *[(jax.jit, x) for x in COPIES[::2]]],
)
def test_a_copy_keeps_its_options_and_derivatives(make, copied, transform):
    original, x = transform(make()), jnp.array([2.0, 3.0])
    for _ in "before a call", "after one":
        f = copied(original)
        assert f(x)[0].tolist() == original(x)[0].tolist() == [4, 9, 0]
        assert jax.grad(lambda x, f=f: f(x)[0].sum())(x).tolist() == [4, 6]


KERNEL = """
@wp.kernel
def scale(x: wp.array[float], out: wp.array[float]):
    out[wp.tid()] = {} * x[wp.tid()]
"""
CALLABLE = """
def run(x: wp.array[float], out: wp.array[float]):
    wp.launch(scale, len(x), [x, out])

f = wp.jax_callable(run)
"""


def test_a_callable_follows_a_kernel_whose_cell_is_run_again():
    cells = Cells()
    cells.run(CALLABLE)
    for factor in 2.0, 20.0, 2.0:
        cells.run(KERNEL.format(factor))
        assert cells.f(jnp.ones(1))[0] == factor


def test_a_callable_follows_its_function_when_autoreload_gives_that_new_code():
    def run(x: wp.array[float], out: wp.array[float]):
        wp.copy(out, x)

    f, x = wp.jax_callable(run), jnp.full(1, 3.0)
    assert f(x)[0] == 3
    run.__code__ = launch_square.__code__
    assert f(x)[0] == 9
