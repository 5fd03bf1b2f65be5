"""A block's stack, against a list."""

import jax
import numpy as np
import pytest

import treadle as wp

BLOCKS, THREADS, ROUNDS, CAPACITY = 3, 4, 4, 7


@wp.func
def push_if_positive(stack: wp.tile_stack(dtype=float, capacity=CAPACITY), value: float):
    return wp.tile_stack_push(stack, value * value, value > 0.0)


@wp.kernel
def push_and_drain(x: wp.array3d[float], out: wp.array3d[float], slots: wp.array3d[int]):
    i, lane = wp.tid()
    stack = wp.tile_stack(CAPACITY, float)
    wp.tile_stack_push(stack, 9.0, True)
    wp.tile_stack_clear(stack)
    for k in range(x.shape[1]):
        slots[i, k, lane] = push_if_positive(stack, x[i, k, lane])
    turn = int(0)
    while wp.tile_stack_count(stack) > 0:
        value, slot = wp.tile_stack_pop(stack)
        out[i, turn, lane] = value + float(slot)
        turn += 1


def values():
    shifts = np.reshape([-9, -0.3, 2], (BLOCKS, 1, 1))  # Stacks stay empty, fill, and overflow.
    return np.float32(np.random.default_rng(0).normal(size=(BLOCKS, ROUNDS, THREADS)) + shifts)


def expected(x):
    out, slots = np.zeros((BLOCKS, ROUNDS * THREADS)), np.full((BLOCKS, ROUNDS * THREADS), -1)
    for i, row in enumerate(x.reshape(BLOCKS, -1)):
        (kept,) = np.nonzero(row > 0)
        kept = kept[:CAPACITY]
        slots[i, kept] = range(len(kept))
        popped = [*(row[kept] ** 2 + slots[i, kept])[::-1], *[-1] * (-len(kept) % THREADS)]
        out[i, : len(popped)] = popped
    return out.reshape(x.shape), slots.reshape(x.shape)


def drained(device="cpu"):
    with wp.ScopedDevice(device):
        x = wp.array(values(), requires_grad=True)
        out, slots = wp.zeros_like(x), wp.zeros(x.shape, int)
        wp.launch_tiled(push_and_drain, BLOCKS, [x], [out, slots], block_dim=THREADS)
    return x, out, slots


def test_threads_push_in_order_and_pop_from_the_top():
    _, out, slots = drained()
    wanted, wanted_slots = expected(values())
    np.testing.assert_array_equal(slots.numpy(), wanted_slots)
    np.testing.assert_allclose(out.numpy(), wanted, rtol=1e-6)


def test_derivatives_follow_the_items():
    wanted = np.where(expected(values())[1] >= 0, 2 * values(), 0)
    with wp.Tape() as tape:
        x, out, _ = drained()
    tape.backward(grads={out: wp.ones_like(out)})
    np.testing.assert_array_equal(x.grad.numpy(), wanted)
    dims = {"launch_dims": (BLOCKS, THREADS), "output_dims": x.shape, "block_dim": THREADS}
    call = wp.jax_kernel(push_and_drain, 2, **dims)
    np.testing.assert_array_equal(jax.grad(lambda x: call(x)[0].sum())(values()), wanted)


def test_a_kernel_that_ignores_its_rank_still_has_its_threads():
    @wp.kernel
    def count(out: wp.array[int]):
        stack = wp.tile_stack(capacity=8, dtype=wp.vec2)
        wp.tile_stack_push(stack, wp.vec2(1.0), True)
        out[0] = wp.tile_stack_count(stack)

    wp.launch_tiled(count, 1, [out := wp.zeros(1, int)], block_dim=5)
    assert out.list() == [5]


def test_an_annotation_refuses_another_stack():
    @wp.kernel
    def wrong():
        push_if_positive(wp.tile_stack(3, float), 1.0)

    with pytest.raises(wp.CompileError, match=r"`stack` must be .*shape=\(7,\)"):
        wp.launch_tiled(wrong, 1, block_dim=2)
