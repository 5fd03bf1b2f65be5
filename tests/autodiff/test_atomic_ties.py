"""`atomic_min` and `atomic_max` split a tie evenly, as JAX's scatters do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.graphs import run_or_replay

Vecs = wp.array[wp.vec2]
X = np.float32([[3, 1], [3, 0], [3, 1], [2, 2], [2, -1], [0, 0]])
CELLS, START = np.int32([0, 0, 0, 1, 1, 2]), np.float32([[0, 1], [2, 0], [5, 0], [7, 7]])
WEIGHTS = np.arange(1, 9, dtype="f4").reshape(4, 2)


@wp.kernel
def greatest(x: Vecs, cells: wp.array[int], best: Vecs):
    wp.atomic_max(best, cells[wp.tid()], wp.cw_mul(x[wp.tid()], x[wp.tid()]))


def ours(x, start):
    return (
        wp.jax_kernel(greatest, in_out_argnames=["best"])(x, CELLS, start**2)[0] * WEIGHTS
    ).sum()


def theirs(x, start):
    return (jnp.asarray(start**2).at[CELLS].max(x * x) * WEIGHTS).sum()


TRANSFORMS = {
    "grad": lambda f: jax.grad(f, (0, 1))(X, START),
    "jvp": lambda f: jax.jvp(f, [X, START], [X + CELLS[:, None], WEIGHTS]),
    "by the start alone": lambda f: jax.grad(f, 1)(X, START),
    "hessian": lambda f: jax.hessian(f)(X, START),
    "grad of vmap": lambda f: jax.grad(
        lambda x: jax.vmap(f, (None, 0))(x, np.stack([START, 0 * START])).sum()
    )(X),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_it_matches_jax(name):
    found, expected = (jax.tree.leaves(TRANSFORMS[name](each)) for each in (ours, theirs))
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-6)


@pytest.mark.parametrize("is_captured", [False, True])
def test_a_tape_matches_jax(is_captured):
    x, best = (wp.array(each, dtype=wp.vec2, requires_grad=True) for each in (X, START**2))
    cells, seed = wp.array(CELLS), wp.array(WEIGHTS, dtype=wp.vec2)

    def differentiate():
        with wp.Tape() as tape:
            wp.launch(greatest, 6, [x, cells, best])
        tape.backward(grads={best: seed})

    run_or_replay(differentiate, is_captured)
    by_x, by_start = jax.grad(theirs, (0, 1))(X, START)
    np.testing.assert_allclose(x.grad.numpy(), by_x, rtol=1e-6)
    np.testing.assert_allclose(best.grad.numpy() * 2 * START, by_start, rtol=1e-6)


@wp.kernel
def both_sides(x: wp.array[float], high: wp.array[float], low: wp.array[float]):
    wp.atomic_max(high, 0, x[wp.tid()])
    wp.atomic_min(low, 0, x[wp.tid()])


@wp.kernel
def own_cells(x: wp.array[float], high: wp.array[float], low: wp.array[float]):
    i = wp.tid()
    high[i], low[i] = 0.0, 0.0
    wp.atomic_max(high, i, x[i])
    wp.atomic_min(low, i, x[i])


@pytest.mark.parametrize("kernel", [both_sides, own_cells], ids=lambda kernel: kernel.key)
def test_the_two_sides_of_zero_add_up_to_the_slope_1(kernel):
    slope = jax.grad(lambda x: sum(wp.jax_kernel(kernel, num_outputs=2)(x)).sum())(jnp.zeros(1))
    assert slope.tolist() == [1]


def test_a_bounding_box_in_one_array_splits_its_ties():
    @wp.kernel
    def bound(x: wp.array[float], box: wp.array[float]):
        wp.atomic_min(box, 0, x[wp.tid()])
        wp.atomic_max(box, 1, x[wp.tid()])

    slopes = jax.jacrev(lambda x: wp.jax_kernel(bound, output_dims=2)(x)[0])
    assert slopes(jnp.array([0.0, 2.0, 2.0])).tolist() == [[0.5, 0, 0], [0, 0.5, 0.5]]


def test_an_adjoint_launch_gives_the_result_s_own_cell_no_share():
    x = wp.array([4.0, 1.0, 4.0], dtype=float, requires_grad=True)
    high, low = wp.zeros(1, requires_grad=True), wp.zeros(1)
    wp.launch(both_sides, 3, [x, high, low])
    high.grad.fill_(1.0)
    wp.launch(both_sides, 3, [x, high, low], adjoint=True)
    assert x.grad.list() == [0.5, 0, 0.5]
