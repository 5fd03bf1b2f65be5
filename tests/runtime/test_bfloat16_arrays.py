"""NumPy has no bfloat16 of its own, so each way in and out of an array needs care."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.threads import run_script

NUMBERS = [1.5, -(2.0**100), 3.0]


def test_numbers_and_bits_go_in_and_numbers_come_out():
    a = wp.array(NUMBERS, wp.bfloat16)
    bits = a.numpy().view(np.uint16)
    for same in (
        a,
        wp.array([*map(wp.bfloat16, NUMBERS)]),
        wp.array(a.numpy()),
        wp.array(bits, wp.bfloat16),
        wp.clone(a[:]),
    ):
        assert same.dtype is wp.bfloat16
        assert np.asarray(same).tolist() == same.list() == NUMBERS
    assert wp.array(a, float).list() == NUMBERS
    assert wp.array([1 + 2.0**-8 + 2.0**-40], wp.bfloat16).list() == [1 + 2.0**-7]
    with pytest.raises(OverflowError, match="does not fit in bfloat16"):
        wp.array([3.4e38], wp.bfloat16)


def test_vectors_and_structs_hold_it():
    vec = wp.types.vector(3, wp.bfloat16)

    @wp.struct
    class Pair:
        size: wp.bfloat16
        direction: vec

    @wp.kernel
    def scaled(pair: Pair, pairs: wp.array[Pair], out: wp.array[vec]):
        out[0] = pair.size * pairs[0].direction

    pair, out = Pair(2.0, vec(*NUMBERS)), wp.zeros(1, vec)
    wp.launch(scaled, 1, [pair, wp.array([pair], Pair), out])
    assert np.array(out.list()[0]).tolist() == [2 * each for each in NUMBERS]


def test_dlpack_and_jax_know_it():
    a = wp.array(NUMBERS, wp.bfloat16)
    assert wp.from_dlpack(wp.to_dlpack(a)).ptr == a.ptr
    there = wp.to_jax(a)
    assert there.dtype == wp.dtype_to_jax(wp.bfloat16) == jnp.bfloat16
    assert wp.from_jax(there).list() == jnp.from_dlpack(a).tolist() == NUMBERS


@wp.kernel
def square(x: wp.array[wp.bfloat16], scale: wp.bfloat16, y: wp.array[wp.bfloat16]):
    y[wp.tid()] = scale * x[wp.tid()] * x[wp.tid()]


def twice(x: wp.array[wp.bfloat16], scale: wp.bfloat16, y: wp.array[wp.bfloat16]):
    between = wp.empty_like(x)
    wp.launch(square, len(x), [x, scale, between])
    wp.copy(y, between)


@pytest.mark.parametrize("operation", [wp.jax_kernel(square), wp.jax_callable(twice)])
def test_jax_differentiates_and_batches_it(operation):
    x = jnp.array([[1.5, 3.0], [0.5, -2.0]], jnp.bfloat16)
    gradient = jax.jit(jax.vmap(jax.grad(lambda x: operation(x, 2.0)[0].sum())))(x)
    assert gradient.dtype == jnp.bfloat16
    assert gradient.tolist() == (4 * x).tolist()


def test_a_program_without_it_does_not_wait_for_ml_dtypes(tmp_path):
    script = """
        import sys
        import treadle as wp

        wp.as_warp()
        assert wp.map(wp.sin, wp.array([0.0], float)).list() == [0.0]
        assert "ml_dtypes" not in sys.modules
    """
    run_script(tmp_path, script)
