"""Sums over a block that its first thread writes alone."""

import jax
import numpy as np
import pytest

import treadle as wp
from treadle import _settings

ROWS = np.random.default_rng(0).integers(-9, 10, (3, 20)).astype(np.float32)
SIZE = 8


@wp.func
def with_square(total: float, count: int, x: float):
    return total + x * x, count + 1


@wp.func
def with_half_forgotten(total: float, count: int, x: float):
    return 0.5 * total + x, count + 1


def summing(step, writer=0):
    @wp.kernel
    def kernel(x: wp.array2d[float], out: wp.array[float]):
        row, lane = wp.tid()
        total, count = 0.0, 0
        for k in range(lane, x.shape[1], wp.block_dim()):
            total, count = step(total, count, x[row, k])
        whole = wp.tile_sum(wp.tile(total))
        if lane == writer:
            wp.tile_atomic_add(out, whole, offset=row)

    return kernel


def in_blocks(kernel, device="cpu"):
    x, out = wp.array(ROWS, device=device), wp.zeros(len(ROWS), device=device)
    wp.launch(kernel, (len(ROWS), SIZE), [x], [out], block_dim=SIZE, device=device)
    return out.numpy()


def test_the_first_thread_may_write_one_element_alone():
    kernel = summing(with_square)
    np.testing.assert_array_equal(in_blocks(kernel), (ROWS**2).sum(axis=1))
    call = wp.jax_kernel(kernel, launch_dims=(3, SIZE), output_dims=3, block_dim=SIZE)
    np.testing.assert_array_equal(jax.grad(lambda x: call(x)[0].sum())(ROWS), 2 * ROWS)


def test_another_thread_may_not():
    with pytest.raises(RuntimeError, match="only 1 of the block's 8"):
        in_blocks(summing(with_square, writer=3))


@wp.kernel
def sums_again(x: wp.array2d[float], out: wp.array[float]):
    row, lane = wp.tid()
    whole = wp.tile_sum(wp.tile(x[row, lane]))
    if lane == 0:
        wp.tile_atomic_add(out, whole, offset=row)
    wp.tile_atomic_add(out, wp.tile_max(wp.tile(x[row, lane])), offset=row)


@wp.kernel
def sums_in_a_loop(x: wp.array2d[float], out: wp.array[float]):
    row, lane = wp.tid()
    for k in range(x.shape[0]):
        whole = wp.tile_sum(wp.tile(x[k, lane]))
        if lane == 0:
            wp.tile_atomic_add(out, whole, offset=row)


@pytest.mark.parametrize("kernel", [sums_again, sums_in_a_loop])
def test_nor_may_the_first_while_the_others_go_on_to_a_barrier(kernel):
    with pytest.raises(RuntimeError, match="only 1 of the block's 8"):
        in_blocks(kernel)


@pytest.mark.parametrize(
    ("step", "verdict"), [(with_square, "ADAPTS"), (with_half_forgotten, "NEEDS_THREADS")]
)
def test_a_kernel_adapts_if_the_function_that_it_calls_only_adds(step, verdict):
    kernel, x, out = summing(step), wp.array(ROWS), wp.zeros(len(ROWS))
    use = kernel._block_use(_settings.in_force)
    assert use.dependence(1).name == verdict
    wp.launch_tiled(kernel, len(ROWS), [x], [out], block_dim=SIZE)
    np.testing.assert_array_equal(out.numpy(), in_blocks(kernel))
