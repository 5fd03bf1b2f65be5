"""The same bits inside JAX as outside, and in a batch as alone."""

import functools

import jax
import numpy as np
import pytest
from determinism.reference import cancelling, scattered
from determinism.schedules import NATIVE, STRATEGIES, WIDTHS, each_schedule, in_python

import treadle as wp
from support.oracle import assert_same_bits, floats, settings

# Members that fill many SIMD groups, and members of which several share one.
each_batch = pytest.mark.parametrize(("members", "n"), [(3, 3001), (301, 3)])


def check_batched(kernel, inputs, in_outs, expected, ways=NATIVE):
    """Every array has a leading batch axis. The launch has the shape of a member's first input."""
    names = [parameter.name for parameter in kernel._parameters[len(inputs) :]]
    call = wp.jax_kernel(kernel, num_outputs=len(names), in_out_argnames=names)
    args, last = [*inputs, *in_outs], [each[-1].copy() for each in (*inputs, *in_outs)]
    for description, schedule in each_schedule(ways):
        with schedule:
            for actual, wanted in zip(jax.vmap(call)(*args), expected, strict=True):
                assert_same_bits(actual, wanted, description)
    inside = [np.asarray(each) for each in jax.jit(call)(*last)]
    wp.launch(kernel, last[0].shape, last)
    for alone in inside, last[len(inputs) :]:
        for actual, wanted in zip(alone, expected, strict=True):
            assert_same_bits(actual, wanted[-1])


@functools.cache
def histogram(dtype):
    @wp.kernel
    def histogram(
        cells: wp.array[int], x: wp.array[dtype], bins: wp.array[dtype], total: wp.array[dtype]
    ):
        i = wp.tid()
        bins[cells[i]] += x[i]
        total[0] -= x[i]

    return histogram


@each_batch
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_sums(dtype, members, n):
    rng = np.random.default_rng(0)
    drawn = [cancelling(rng, dtype, n, 5) for _ in range(members)]
    cells, x = map(np.stack, zip(*drawn, strict=True))
    bins, total = np.full((members, 5), 0.1, dtype), np.ones((members, 1), dtype)
    member = np.indices(x.shape)[0]
    expected = scattered(bins, (member, cells), x), scattered(total, (member, 0), -x)
    ways = (WIDTHS if members > n else STRATEGIES) if dtype is np.float32 else NATIVE
    with jax.enable_x64(dtype is np.float64):
        check_batched(histogram(dtype), [cells, x], [bins, total], expected, ways)


def test_subnormal_sums_survive_xlas_float_mode():
    cells, x = np.zeros((2, 5000), np.int32), np.full((2, 5000), 2.0**-149, np.float32)
    zeros, sums = np.zeros((2, 1), np.float32), np.full((2, 1), 5000 * 2.0**-149, np.float32)
    check_batched(histogram(np.float32), [cells, x], [zeros, zeros], [sums, -sums])


@wp.kernel
def compact(x: wp.array[int], count: wp.array[int], out: wp.array[int]):
    i = wp.tid()
    if x[i] > 1:
        out[wp.atomic_add(count, 0, 1)] = i


@wp.kernel
def locked(x: wp.array[int], lock: wp.array[int], state: wp.array[int]):
    while wp.atomic_cas(lock, 0, 1, 0) != 1:
        pass
    state[0] = state[0] * 31 + x[wp.tid()]
    wp.atomic_exch(lock, 0, 1)


@each_batch
@pytest.mark.parametrize("kernel", [compact, locked], ids=lambda kernel: kernel.key)
def test_each_member_has_its_own_thread_order(kernel, members, n):
    x = np.random.default_rng(1).integers(4, size=(members, n), dtype=np.int32)
    in_outs = [np.ones((members, 1), np.int32), np.zeros((members, n + 1), np.int32)]
    alone = [in_python(kernel, n, member)[1:] for member in zip(x, *in_outs, strict=True)]
    expected = [np.stack(each) for each in zip(*alone, strict=True)]
    check_batched(kernel, [x], in_outs, expected, WIDTHS if kernel is compact else NATIVE)


def test_a_few_long_members_under_two_vmaps():
    x = np.random.default_rng(2).integers(4, size=(2, 3, 50_001), dtype=np.int32)
    call = wp.jax_kernel(compact, num_outputs=2, output_dims={"count": 1, "out": x.shape[-1]})
    for _, schedule in each_schedule(NATIVE):
        with schedule:
            counts, outs = map(np.asarray, jax.vmap(jax.vmap(call))(x))
        for member in np.ndindex(2, 3):
            kept = np.flatnonzero(x[member] > 1)
            assert counts[member] == len(kept)
            np.testing.assert_array_equal(outs[member], np.pad(kept, (0, 50_001 - len(kept))))


def test_each_step_of_a_scan_rounds_once():
    call = wp.jax_kernel(histogram(np.float32), num_outputs=2, in_out_argnames=["bins", "total"])
    cells, x = cancelling(np.random.default_rng(3), np.float32, 300, 4)
    bins, total = np.zeros(4, np.float32), floats(0)
    actual, _ = jax.lax.scan(lambda sums, _: (call(cells, x, *sums), ()), [bins, total], length=9)
    for _ in range(9):
        bins, total = scattered(bins, cells, x), scattered(total, cells * 0, -x)
    assert_same_bits(actual[0], bins)
    assert_same_bits(actual[1], total)


def test_an_eager_call_obeys_the_switch_and_a_jitted_function_keeps_its_mode():
    @wp.kernel
    def total(x: wp.array[float], out: wp.array[float]):
        for k in range(x.shape[0]):
            out[wp.tid()] += x[k]

    call, x = wp.jax_kernel(total, launch_dims=1), floats(2**100, 1, -(2**100))
    jitted = jax.jit(lambda x: call(x))
    assert call(x)[0] == jitted(x)[0] == 1
    with settings(deterministic=False):
        assert (call(x)[0], jitted(x)[0]) == (0, 1)
    assert call(x)[0] == 1
