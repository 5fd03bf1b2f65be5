"""Empty inputs for results that a flag switches off, and reading a kernel's parameters."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp


@wp.kernel
def squares(x: wp.array[float], extra: wp.array2d[Any], has_extra: bool, out: wp.array[float]):
    i = wp.tid()
    out[i] = x[i] * x[i] + float(extra.shape[1])
    if has_extra:
        extra[i, 0] = x[i]


X, NOTHING = np.arange(6, dtype=np.float32).reshape(2, 3), np.zeros((0, 5), np.float32)


def without_extra(x):
    (out,) = wp.jax_kernel(squares)(x, NOTHING, False)
    return out


def test_an_empty_input_may_be_one_that_the_kernel_could_write():
    np.testing.assert_array_equal(without_extra(X[0]), X[0] ** 2 + 5)
    np.testing.assert_array_equal(jax.jit(jax.vmap(without_extra))(X), X**2 + 5)
    np.testing.assert_array_equal(jax.grad(lambda x: without_extra(x).sum())(X[1]), 2 * X[1])


def test_a_write_to_it_is_out_of_bounds():
    with pytest.raises(Exception, match="out of bounds for axis 0 of `extra`"):
        jax.block_until_ready(wp.jax_kernel(squares)(X[0], NOTHING, True))


def test_an_input_with_elements_is_still_refused():
    with pytest.raises(TypeError, match="writes to this input"):
        wp.jax_kernel(squares)(X[0], jnp.zeros((3, 1)), False)


@pytest.mark.parametrize("kernel", [squares, wp.overload(squares, {"extra": wp.array2d[float]})])
def test_a_wrapper_tells_which_parameters_are_arrays(kernel):
    args = wp.jax_kernel(kernel).kernel.adj.args
    assert [each.label for each in args] == ["x", "extra", "has_extra", "out"]
    assert [isinstance(each.type, wp.array) for each in args] == [True, True, False, True]
    assert (args[0].type.dtype, args[1].type.ndim, args[2].type) == (wp.float32, 2, wp.bool)
