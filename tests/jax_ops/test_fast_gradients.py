"""Gradients that are large enough to be gathered, and whose results nothing zeroes first."""

import numpy as np
import pytest

import treadle as wp
from support.oracle import assert_same_bits
from treadle import _settings
from treadle._ir import ops
from treadle._passes.overwrite import with_lone_sums_stored
from treadle._pipeline.stages import optimised

jax = pytest.importorskip("jax", minversion="0.8")


@wp.kernel
def conduct(u: wp.array2d[float], rate: wp.array2d[float], shift: int, out: wp.array2d[float]):
    i, j = wp.tid()
    around = u[wp.max(i - 1, 0), j] + u[i, (j + 1) % u.shape[1]] + u[i, j + shift]
    out[i, j] = rate[i, j] * around * u[i, j]


@wp.kernel
def layer(x: wp.array2d[float], w: wp.array2d[float], out: wp.array2d[float]):
    i, j = wp.tid()
    total = float(0.0)
    for k in range(x.shape[1]):
        total += x[i, k] * w[k, j]
    out[i, j] = total * total


def numbers(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def gradient_of(kernel, dim, transform=lambda f: f):
    def loss(first, second, *others):
        return (wp.jax_kernel(kernel, launch_dims=dim)(first, second, *others)[0] ** 2).sum()

    return jax.jit(transform(jax.grad(loss, (0, 1))))


def assert_as_with_records(make, *calls):
    reordered = make()
    actual = [reordered(*args) for args in calls]
    with _settings.forcing("records"):
        plain = make()
        expected = [plain(*args) for args in calls]
    jax.tree.map(assert_same_bits, actual, expected)


def test_a_stencils_gradient_fills_or_zeroes_every_cell():
    # The gather covers all of the array, a part of it, or is declined. NaNs dirty XLA's buffers.
    sizes = [(9, 0), (9, -1), (9, -90), (12, 0)]
    calls = [(numbers(n, 100) * k, numbers(n, 100), s) for n, s in sizes for k in (np.nan, 1)]
    assert_as_with_records(lambda: gradient_of(conduct, (9, 100)), *calls)


def test_a_layers_gradient_by_shared_weights():
    def batched(f):
        return jax.grad(lambda x, w: jax.vmap(f, (0, None))(x, w)[0].sum(), (0, 1))

    x, w = numbers(3, 13, 21), numbers(21, 43)
    assert_as_with_records(lambda: gradient_of(layer, (13, 43)), (x[0], w))
    assert_as_with_records(lambda: gradient_of(layer, (13, 43), batched), (x, w))


def test_a_gradient_alone_still_fails_where_the_kernel_would():
    with pytest.raises(Exception, match="index 100 is out of bounds"):
        jax.block_until_ready(gradient_of(conduct, (9, 100))(numbers(9, 100), numbers(9, 100), 1))


def test_only_a_lone_add_to_a_threads_own_zeros_becomes_a_store():
    @wp.kernel
    def adds(a: wp.array[float], b: wp.array[float], c: wp.array[float], d: wp.array[float]):
        i = wp.tid()
        a[i] += 1.0
        b[i // 2] += 1.0
        c[i] += 1.0
        c[i] += 2.0
        d[i] += 1.0

    kernel = with_lone_sums_stored(optimised(adds._program()), [0, 1, 2], 1)
    stored = [x.args[0] for x in kernel.body.walk() if x.op is ops.STORE]
    assert stored == kernel.body.params[:1]
