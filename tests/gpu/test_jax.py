"""Kernels in JAX on CUDA: what is lowered, and the handlers at work."""

import gc
import re
import sys

import numpy as np
import pytest

jax = pytest.importorskip("jax", minversion="0.8")

from tiles import block_kernels  # noqa: E402

import treadle as wp  # noqa: E402
from support import standin, xla_on_standin  # noqa: E402
from support.checked_programs import look_around_a_loop, look_often, looked_up  # noqa: E402
from support.grid_kernels import gather  # noqa: E402
from support.jax_kernels import (  # noqa: E402
    Floats,
    add,
    assert_same,
    fails_while_running,
    lookup,
    numbers,
    row_sum,
    step,
    total,
)
from tools import store_artifacts  # noqa: E402

TARGETS = "treadle_launch", xla_on_standin.STAGED.target
UNCHECKED = [jax.export.DisabledSafetyCheck.custom_call(target) for target in TARGETS]


def exported(function, *args, platforms=None):
    export = jax.export.export(jax.jit(function), platforms=platforms, disabled_checks=UNCHECKED)
    return export(*args)


def calls_for_cuda(function, *args):
    """The target and the result types of each custom call."""
    text = jax.jit(function).trace(*args).lower(lowering_platforms=("cuda",)).as_text()
    return re.findall(r"custom_call @(treadle\w+).* -> (.*)", text)


def test_a_call_that_cannot_fail_may_go_into_a_command_buffer():
    x = numbers(100)
    assert calls_for_cuda(wp.jax_kernel(add), x, x) == [
        ("treadle_traceable_launch", "tensor<100xf32>")
    ]


def test_a_call_that_enqueues_nothing_stays_out_of_command_buffers():
    ((target, _),) = calls_for_cuda(wp.jax_kernel(add), numbers(0), numbers(0))
    assert target == "treadle_launch"


def test_calls_with_checks_are_traced_and_one_more_raises_for_them_all():
    *launches, delivery = calls_for_cuda(looked_up(3), numbers(5), np.zeros(5, np.int32))
    assert launches == [("treadle_traceable_launch", "(tensor<5xf32>, tensor<512xui8>)")] * 3
    assert delivery == ("treadle_launch", "tensor<5xf32>")


@pytest.mark.parametrize(
    ("between", "deliveries"),
    [
        (lambda x: jax.numpy.where(x > 0, jax.numpy.roll(x, 1), x.sum()), 1),
        (lambda x: jax.lax.while_loop(lambda y: y[0] < 1, lambda y: 2 * y, x + 1), 2),
        (lambda x: jax.lax.fori_loop(0, 3, lambda _, y: y + x, np.ones(5, np.float32)), 2),
        (jax.jit(lambda x: looked_up(1)(x, np.zeros(5, np.int32))), 3),
    ],
    ids=["arithmetic", "a loop", "a loop's constant", "a function with checks"],
)
def test_a_run_ends_before_what_must_not_see_a_failed_calls_results(between, deliveries):
    def function(table, indices):
        return looked_up(2)(between(looked_up(2)(table, indices)), indices)

    calls = calls_for_cuda(function, numbers(5), np.zeros(5, np.int32))
    assert [target for target, _ in calls].count("treadle_launch") == deliveries


def test_the_runs_around_a_loop_are_traced():
    arguments = numbers(5), np.zeros(5, np.int32), np.int32([1])
    targets = [
        target for target, _ in calls_for_cuda(wp.jax_callable(look_around_a_loop), *arguments)
    ]
    assert targets == ["treadle_traceable_launch", "treadle_launch"] * 2


def test_an_export_for_cuda_is_never_traced_as_its_first_call_compiles():
    text = exported(wp.jax_kernel(add), numbers(8), numbers(8), platforms=["cuda"]).mlir_module()
    assert "@treadle_launch" in text


def test_an_export_for_both_platforms_runs_on_the_cpu():
    x = numbers(8)
    both = exported(wp.jax_kernel(add), x, x, platforms=["cpu", "cuda"])
    assert both.mlir_module().count("@treadle_launch") == 2
    with jax.default_device(jax.devices("cpu")[0]):
        assert_same(jax.export.deserialize(both.serialize()).call(x, x)[0], 2 * x)


def test_other_platforms_are_refused():
    with pytest.raises(NotImplementedError, match="compiling it for tpu"):
        exported(wp.jax_kernel(add), numbers(8), numbers(8), platforms=["tpu"])


@pytest.mark.usefixtures("on_cuda")
class TestHandler:
    def test_a_loop_of_calls_that_only_enqueue(self):
        x, call = numbers(300), wp.jax_kernel(add)
        loop = jax.jit(lambda x: jax.lax.fori_loop(0, 3, lambda _, y: call(*call(x, y), x)[0], x))
        assert_same(loop(x), 7 * x)

    def test_in_out_arguments(self):
        x = numbers(70)
        call = wp.jax_kernel(step, num_outputs=2, in_out_argnames=["state"])
        after, before = jax.jit(lambda x: call(x, 2.0))(x)
        assert_same(after, x + 2)
        assert_same(before, x)

    def test_sums_are_exact_and_start_from_zero(self):
        x = np.array([2.0**40, 1.0, -(2.0**40), 0.5] * 100, np.float32)
        assert_same(wp.jax_kernel(total, output_dims=1)(x)[0], np.float32([150]))

    def test_batches_and_derivatives(self):
        x, call = numbers(3, 4, 5), wp.jax_kernel(row_sum, output_dims=4)
        gradient = jax.grad(lambda x: (jax.vmap(call)(x)[0] ** 2).sum())(x)
        assert_same(gradient, np.broadcast_to(2 * x.sum(2, keepdims=True), x.shape))

    def test_a_failed_check_fails_its_own_call_alone(self):
        table, call = numbers(4), jax.jit(jax.vmap(wp.jax_kernel(lookup), (None, 0)))
        with fails_while_running(r"IndexError: kernel `lookup`.*thread 2 of batch member 1: .*7"):
            jax.block_until_ready(call(table, np.int32([[0, 1, 2, 3], [0, 1, 7, 9]])))
        assert_same(call(table, np.int32([[3, 2, 1, 0]] * 2))[0][1], table[::-1])

    def test_prints_come_in_thread_order(self, capfd):
        @wp.kernel
        def announce(x: Floats, out: Floats):
            wp.printf("%d\n", wp.tid())
            out[wp.tid()] = x[wp.tid()]

        jax.block_until_ready(wp.jax_kernel(announce)(numbers(300)))
        assert capfd.readouterr().out.split() == [str(k) for k in range(300)]

    def test_an_export_with_a_symbolic_batch_takes_scratch_from_the_pool(self):
        rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 6"), np.float32)
        artifact = exported(jax.vmap(wp.jax_kernel(total, output_dims=1)), rows).serialize()
        x = numbers(5, 6)
        assert_same(jax.export.deserialize(artifact).call(x)[0], x.sum(1, keepdims=True))

    def test_a_callable_reads_a_host_array_anew_at_each_call(self):
        offsets = wp.array(numbers(6), device="cpu")

        def shifted(x: Floats, out: Floats):
            wp.launch(add, len(x), [x, offsets, out])

        x, call = numbers(6, seed=1), jax.jit(wp.jax_callable(shifted))
        assert_same(call(x)[0], x + numbers(6))
        offsets.fill_(3.0)
        assert_same(call(x)[0], x + 3)

    @pytest.mark.parametrize("is_exported", [False, True])
    def test_a_callable_with_every_kind_of_step_is_one_call(self, is_exported):
        x, call = np.float32([1, 2, 3]), wp.jax_callable(store_artifacts.repeat)
        assert len(calls_for_cuda(call, x, np.int32([0]))) <= 2  # One may deliver the status.
        if is_exported:
            call = jax.export.deserialize(exported(call, x, np.int32([0])).serialize()).call
        assert call(x, np.int32([4]))[0].tolist() == [12, 8, 4]
        assert call(x, np.int32([0]))[0].tolist() == [-1, -1, -1]

    def test_a_callable_builds_a_grid_and_queries_it(self):
        points = np.random.default_rng(0).uniform(0, 4, (40, 3)).astype(np.float32)
        near = np.linalg.norm(points[:, None] - points, axis=-1) <= 1
        (counts,) = wp.jax_callable(store_artifacts.count_neighbours)(points)
        assert counts.tolist() == near.sum(1).tolist()

    def test_a_call_waits_for_the_build_of_its_grid(self):
        points = np.random.default_rng(0).uniform(0, 2, (40, 3)).astype(np.float32)
        call, x, results = wp.jax_kernel(gather, launch_dims=40), numbers(40), []
        grid, on_gpu = wp.HashGrid(4, 4, 4, device="cuda"), wp.array(points, wp.vec3, device="cuda")
        for radius in 0.8, 0.4:
            grid.build(on_gpu, radius)
            results.append(np.asarray(call(grid.id, points, x)[0]))
        wp.synchronize()
        assert_same(results[1], call(grid.id, points, x)[0])
        assert (results[0] != results[1]).any()

    def test_a_failed_check_stops_a_callable(self):
        def look_twice(table: Floats, indices: wp.array[int], out: Floats):
            wp.launch(lookup, 4, [table, indices, out])
            wp.launch(add, 4, [out, out, out])

        with fails_while_running(r"IndexError: kernel `lookup`.*thread 2: .*7"):
            jax.block_until_ready(wp.jax_callable(look_twice)(numbers(4), np.int32([0, 1, 7, 2])))


SHUFFLE = np.int32([1, 2, 0, 4, 3])


def in_a_scan(table, indices):
    return jax.lax.scan(lambda x, _: (looked_up(4)(x, indices), None), table, length=3)[0]


def batched(table, indices):
    return jax.vmap(wp.jax_callable(look_often), (0, None))(table[None], indices)[0][0]


def gradient(table, indices):
    return jax.grad(lambda x: (wp.jax_callable(look_often)(x, indices)[0] ** 2).sum())(table)


def looping(table, indices):
    return wp.jax_callable(look_around_a_loop)(table, indices, np.int32([3]))[0]


# With how often each may wait. A loop reads its flag once more than it runs.
PROGRAMS = {
    "kernels": (looked_up(20), 1),
    "a callable": (lambda *arguments: wp.jax_callable(look_often)(*arguments)[0], 1),
    "a batched callable": (batched, 1),
    "a callable's gradient": (gradient, 2),
    "a scan": (in_a_scan, 3),
    "a callable with a loop": (looping, 5),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_run_of_checked_launches_waits_once(name, request):
    (function, waits), table = PROGRAMS[name], numbers(5)
    with jax.default_device(jax.devices("cpu")[0]):
        expected = np.asarray(jax.jit(function)(table, SHUFFLE))
    request.getfixturevalue("on_cuda")
    with fails_while_running(r"IndexError: kernel `lookup`.*thread 3.*: .*7"):
        jax.block_until_ready(jax.jit(function)(table, np.int32([0, 1, 2, 7, 8])))
    with xla_on_standin.counting() as counts:
        assert_same(jax.jit(function)(table, SHUFFLE), expected)
    assert standin.IS_REAL or counts.waits == waits


@pytest.mark.standin
def test_code_is_loaded_before_a_program_runs(on_cuda):
    @wp.kernel
    def never_met(x: Floats, out: Floats):
        out[wp.tid()] = x[wp.tid() // 2]

    with xla_on_standin.counting() as counts:
        assert_same(wp.jax_kernel(never_met)(numbers(2))[0], numbers(2)[[0, 0]])
    assert counts.loads == 0


def test_a_failure_ends_a_loop_whose_flag_would_never_clear(on_cuda):
    def function(table: Floats, indices: wp.array[int], out: Floats):
        look_often(table, indices, out)
        wp.capture_while(indices, lambda: wp.launch(add, len(out), [out, out, out]))

    with fails_while_running(r"IndexError: kernel `lookup`"):
        jax.block_until_ready(wp.jax_callable(function)(numbers(2), np.int32([7, 7])))


def test_prints_and_checks_share_a_run_and_each_line_comes_once(on_cuda, capfd):
    @wp.kernel
    def say(left: wp.array[int]):
        wp.printf("%d\n", left[0])
        left[0] -= 1

    def count(left: wp.array[int]):
        wp.capture_while(left, lambda: wp.launch(say, 1, [left]))

    def function(table, left):
        table = looked_up(1)(table, SHUFFLE)
        (left,) = wp.jax_kernel(say, in_out_argnames=["left"])(left)
        return table, wp.jax_callable(count, in_out_argnames=["left"])(left)

    jax.block_until_ready(jax.jit(function)(numbers(5), np.int32([3])))
    assert capfd.readouterr().out.split() == ["3", "2", "1"]


def test_a_block_has_its_threads(on_cuda):
    kernel, x, seed = block_kernels.softmax, block_kernels.rows(), block_kernels.rows()[::-1]
    (out,), pull_back = jax.vjp(wp.jax_kernel(kernel, block_dim=block_kernels.SIZE), x)
    np.testing.assert_array_equal(out, block_kernels.launched(kernel, x))
    np.testing.assert_array_equal(*pull_back([seed]), block_kernels.taped(kernel, x, seed))


def test_a_gpu_s_grid_may_die_while_a_callable_is_traced(monkeypatch):
    grids, complaints = [wp.HashGrid(2, 2, 2, device="cuda")], []
    monkeypatch.setattr(sys, "unraisablehook", complaints.append)

    def function(x: Floats, out: Floats):
        grids.clear()
        gc.collect()
        wp.copy(out, x)

    jax.eval_shape(wp.jax_callable(function), numbers(3))
    assert not complaints
