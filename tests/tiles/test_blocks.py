"""A block has `block_dim` threads on the CPU and under JAX, wherever the result could tell."""

from typing import Any

import jax
import numpy as np
import pytest
from tiles.block_kernels import (
    CASES,
    RANKS,
    ROWS,
    SIZE,
    Floats2,
    launched,
    row_sum,
    rows,
    slope,
    softmax,
    taped,
    total_of,
)

import treadle as wp

Floats = wp.array[float]
each_case = pytest.mark.parametrize("kernel", CASES, ids=lambda kernel: kernel.key)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_a_sum_takes_in_the_whole_block():
    x, out = wp.ones((2, 64), requires_grad=True), wp.zeros(2, requires_grad=True)
    wp.launch(row_sum, (2, 64), [x], [out], block_dim=64)
    assert out.list() == [64, 64]
    tape = wp.Tape()
    tape.record_launch(row_sum, (2, 64), 0, [x], [out], "cpu", block_dim=64)
    tape.backward(grads={out: wp.array([1.0, 2.0], dtype=float)})
    assert (x.grad.numpy() == [[1], [2]]).all()
    assert wp.jax_kernel(row_sum, block_dim=64, output_dims=2)(x.numpy())[0].tolist() == [64, 64]


@each_case
def test_a_kernel_gives_what_numpy_does(kernel):
    out = launched(kernel, rows())
    assert_close(out, CASES[kernel](rows()))
    np.testing.assert_array_equal(launched(kernel, rows(), is_tiled=True), out)


@each_case
def test_a_tape_gives_the_true_gradient(kernel):
    x, seed, direction = rows(), rows()[::-1] - 1, rows()[:, ::-1]
    expected = (seed * slope(CASES[kernel], x, direction)).sum(1)
    assert_close((taped(kernel, x, seed) * direction).sum(1), expected)


TRANSFORMATIONS = {
    "vmap": lambda f: lambda x: jax.vmap(f)(np.stack([x, 2 * x])),
    "jvp": lambda f: lambda x: jax.jvp(f, (x,), (x * x,)),
    "grad": lambda f: jax.grad(lambda x: (f(x) ** 2).sum()),
    "export": lambda f: lambda x: exported(f, x).call(x),
}


def exported(function, x):
    checks = [jax.export.DisabledSafetyCheck.custom_call("treadle_launch")]
    return jax.export.export(jax.jit(function), disabled_checks=checks)(x)


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_a_transformation_gives_what_it_does_for_jax_s_own_operations(name):
    def ours(x):
        return wp.jax_kernel(softmax, block_dim=SIZE)(x)[0]

    assert_close(*[TRANSFORMATIONS[name](f)(rows()) for f in (ours, jax.nn.softmax)])


def test_graphs_commands_and_callables_keep_the_block():
    def run(x: Floats2, out: Floats2):
        wp.launch(softmax, x.shape, [x, out], block_dim=SIZE)

    expected, x = launched(softmax, rows()), wp.array(rows())
    outs = [wp.zeros_like(x) for _ in range(2)]
    with wp.ScopedCapture() as capture:
        run(x, outs[0])
    wp.capture_launch(capture.graph)
    wp.launch(softmax, x.shape, [x, outs[1]], block_dim=SIZE, record_cmd=True).launch()
    for out in (outs[0].numpy(), outs[1].numpy(), wp.jax_callable(run)(rows())[0]):
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("shape", [(2, 16), (6, 4), (3, 7), (1, 1)])
def test_a_block_is_consecutive_threads_and_the_last_may_be_short(shape):
    x = rows(*shape)
    blocks = np.split(x.ravel(), range(SIZE, x.size, SIZE))
    expected = np.concatenate([CASES[softmax](block[None])[0] for block in blocks])
    assert_close(launched(softmax, x).ravel(), expected)


def test_a_launch_over_a_domain_keeps_its_coordinates():
    @wp.kernel
    def ranks(x: Floats, out: Floats):
        i = wp.tid()
        out[i] = total_of(x[i]) + float(i)

    along = wp.fields.Dimension("I")
    x = wp.fields.as_field({along: (1, 9)}, np.arange(1, 9, dtype=np.float32))
    out = wp.zeros(6)
    wp.launch(ranks, wp.fields.domain({along: (2, 6)}), [x, out], block_dim=2)
    assert out.list() == [0, 0, 7, 8, 13, 14]


def test_a_generic_kernel_may_need_its_size_to_compile():
    @wp.kernel
    def scale(x: wp.array2d[Any], out: wp.array2d[float]):
        row, lane = wp.tid()
        out[row, lane] = wp.untile(wp.tile_load(x[row], SIZE) * wp.tile(float(lane)))

    for is_tiled in (False, True):
        assert_close(launched(scale, rows(), is_tiled=is_tiled), rows() * RANKS)
    assert_close(wp.jax_kernel(scale, block_dim=SIZE)(rows())[0], rows() * RANKS)
    with pytest.raises(ValueError, match="3 threads do not divide into blocks of 8"):
        launched(scale, rows(1, 3))


def test_a_tile_operation_that_some_threads_miss_is_an_error():
    @wp.kernel
    def leaves(x: Floats2, out: Floats2):
        row, lane = wp.tid()
        if lane >= 5:
            return
        out[row, lane] = total_of(x[row, lane])

    with pytest.raises(RuntimeError, match=r"block_kernels.py:\d+.* only 5 of the block's 8"):
        launched(leaves, rows())


def test_only_some_threads_need_set_elements():
    @wp.kernel
    def reverse(x: Floats2, out: Floats2):
        row, lane = wp.tid()
        t = wp.tile_zeros(SIZE)
        for k in range(lane, 5, 3):
            if lane < 3:
                t[k] = x[row, k]
        out[row, lane] = t[SIZE - 1 - lane]

    assert_close(launched(reverse, rows()), (rows() * (RANKS < 5))[:, ::-1])


def test_threads_take_slots_and_locks_in_order():
    @wp.kernel
    def take(state: wp.array[int], out: wp.array[int]):
        i = wp.tid()
        count = wp.tile_sum(wp.tile(1))[0]
        while wp.atomic_cas(state, 0, 0, 1) != 0:
            pass
        out[state[1]] = i
        state[1] = state[1] + 1
        wp.atomic_exch(state, 0, count - 4)

    out = wp.zeros(12, int)
    wp.launch(take, 12, [wp.zeros(2, int), out], block_dim=4)
    assert out.list() == list(range(12))


def test_a_rule_for_a_function_with_barriers_is_not_ignored():
    @wp.func
    def total(value: float):
        return total_of(value)

    @wp.func_grad(total)
    def _(value: float, adj_result: float):
        wp.adjoint[value] += 3.0 * adj_result

    @wp.kernel
    def spread(x: Floats2, out: Floats2):
        row, lane = wp.tid()
        out[row, lane] = total(x[row, lane])

    with pytest.raises(wp.CompileError, match=r"func_grad\(total\) across a block"):
        taped(spread, rows(), rows())


def test_with_no_block_dim_threads_that_exchange_values_get_a_gpu_s_256():
    x, out = wp.ones((2, 256)), wp.zeros(2)
    wp.launch(row_sum, x.shape, [x, out])
    assert out.list() == wp.jax_kernel(row_sum, output_dims=2)(x.numpy())[0].tolist() == [256] * 2


@pytest.mark.parametrize("block_dim", [None, 4])
def test_threads_that_each_expect_their_own_tile_stay_alone(block_dim):
    @wp.kernel
    def loads(x: Floats2, out: Floats):
        i = wp.tid()
        out[i] = wp.tile_sum(wp.tile_load(x[i], SIZE))[0]

    @wp.kernel
    def sets(x: Floats2, out: Floats):
        i = wp.tid()
        t = wp.tile_zeros(SIZE)
        for k in range(x.shape[1]):
            t[k] = x[i, k]
        out[i] = wp.tile_sum(t)[0]

    for kernel in (loads, sets):
        out = wp.zeros(256)
        wp.launch(kernel, 256, [wp.array(rows(256)), out], block_dim=block_dim)
        assert_close(out.numpy(), rows(256).sum(1))


@wp.kernel
def asks(out: wp.array[int]):
    out[0] = wp.block_dim()


def size_seen(launch, block_dim):
    out = wp.zeros(1, int)
    launch(asks, 1, [out], block_dim=block_dim)
    return out.list()[0]


@pytest.mark.parametrize("launch", [wp.launch, wp.launch_tiled])
def test_the_setting_gives_every_launch_a_gpu_s_default(launch, monkeypatch):
    assert [size_seen(launch, size) for size in (None, 0, 1, 32)] == [1, 1, 1, 32]
    monkeypatch.setattr(wp.config, "enable_cpu_blocks", True)
    assert [size_seen(launch, size) for size in (None, 0, 1, 32)] == [256, 256, 1, 32]


def test_the_setting_gives_a_kernel_that_adapts_its_threads(monkeypatch):
    @wp.kernel
    def strided(x: Floats2, out: Floats2):
        row, lane = wp.tid()
        own = float(0.0)
        for k in range(lane, x.shape[1], wp.block_dim()):
            own += x[row, k]
        out[row, 0] = total_of(own)

    x = rows(ROWS, 2 * SIZE)
    in_order = np.add.accumulate(x, 1)[:, -1]
    by_threads = np.add.accumulate(x[:, :SIZE] + x[:, SIZE:], 1)[:, -1]
    assert (in_order != by_threads).any()
    np.testing.assert_array_equal(launched(strided, x, is_tiled=True)[:, 0], in_order)
    monkeypatch.setattr(wp.config, "enable_cpu_blocks", True)
    np.testing.assert_array_equal(launched(strided, x, is_tiled=True)[:, 0], by_threads)


def test_compiling_for_a_block_reads_a_constant_whose_method_is_called_as_before():
    @wp.kernel
    def shifted(x: Floats2, out: Floats2):
        row, lane = wp.tid()
        out[row, lane] = total_of(float(SIZE // wp.static(SIZE.bit_length())))

    assert (launched(shifted, rows()) == 16).all()


def test_a_local_array_that_is_known_by_its_address_stays_each_thread_s_own():
    @wp.kernel
    def aliased(x: Floats2, out: Floats2):
        row, lane = wp.tid()
        own = wp.zeros(4, float)
        own[3] = x[row, lane]
        square = wp.array(ptr=own.ptr, shape=(2, 2), dtype=float)
        total = total_of(1.0)
        out[row, lane] = square[1, 1] * total

    assert_close(launched(aliased, rows()), rows() * SIZE)


def test_with_no_block_dim_tiles_are_shared_only_if_threads_agree_about_them():
    @wp.kernel
    def own(x: Floats, out: Floats):
        i = wp.tid()
        out[i] = wp.tile_sum(wp.tile_full(2, x[i]))[0]

    @wp.kernel
    def shared(x: Floats, out: Floats):
        wp.tile_atomic_add(out, wp.tile_load(x, 256), wp.tid() // 256 * 256)

    x = rows(2, 256).ravel()
    for kernel, expected in ((own, 2 * x), (shared, np.tile(x[:256], 2))):
        out = wp.zeros(512)
        wp.launch(kernel, 512, [wp.array(x), out])
        np.testing.assert_array_equal(out.numpy(), expected)


def test_a_launch_that_may_be_meant_either_way_says_which_it_takes():
    @wp.kernel
    def unclear(x: Floats2, group: int, out: Floats):
        i = wp.tid()
        out[i] = wp.tile_sum(wp.tile_load(x[i // group], SIZE))[0]

    out = wp.zeros(256)
    with pytest.warns(RuntimeWarning, match="`unclear` runs in blocks of one thread"):
        wp.launch(unclear, 256, [wp.array(rows(128)), 2, out])
    assert_close(out.numpy(), rows(128).sum(1).repeat(2))


def test_a_table_may_give_a_whole_block_one_offset():
    @wp.kernel
    def add(offsets: wp.array[int], out: Floats):
        wp.tile_atomic_add(out, wp.tile_ones(2), offsets[wp.tid()])

    out = wp.zeros(3)
    wp.launch(add, 8, [wp.array([0] * 4 + [1] * 4, dtype=int), out], block_dim=4)
    assert out.list() == [1, 2, 1]
