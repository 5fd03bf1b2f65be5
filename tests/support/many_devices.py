"""Checks that need several devices, and so a process of their own.

`python -m support.many_devices` runs `CHECKS` on four host devices, and prints a JSON dict of their
tracebacks. With a port and a rank, it is one of two processes that have two devices each.
"""

import json
import pathlib
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import treadle as wp
from support.jax_kernels import (
    Floats,
    Ints,
    assert_same,
    fails_while_running,
    lookup,
    numbers,
    scale,
    step,
    total,
)
from support.sharded import KINDS, as_on_one_device, mesh_of, noise, put, with_pullback
from support.stencils import periodic, twice

CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


@wp.kernel
def weigh(x: Floats, weights: Floats, gain: float, out: Floats):
    i = wp.tid()
    out[i] = gain * weights[i] * x[i] * x[x.shape[0] - 1 - i]


@wp.kernel
def scatter(x: Floats, cells: Ints, out: Floats):
    i = wp.tid()
    out[cells[i]] = x[i]


def ours(x, weights, gain):
    return wp.jax_kernel(weigh)(x, weights, gain)[0]


def plain(x, weights, gain):
    return gain * weights * x * x[::-1]


def assert_shards(actual, expected):
    """Looks only at the shards that this process holds."""
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert ours.shape == theirs.shape
        for shard in ours.addressable_shards:
            assert_same(shard.data, np.asarray(theirs)[shard.index])


def without_gathering(function, *arguments):
    compiled = jax.jit(function).lower(*arguments).compile()
    text = compiled.as_text()
    assert "treadle_sharded_launch" in text
    assert not any(name in text for name in ("all-gather", "all-to-all", "collective-permute"))
    return compiled(*arguments)


def mapped(member):
    return jax.vmap(member, (0, None, None))


def gradient(function):
    return jax.grad(lambda *arguments: function(*arguments).sum(), (0, 1, 2))


X, SHARED = numbers(8, 5), (numbers(5, seed=1), np.float32(3))


@check
def a_sharded_batch_is_not_gathered_in_either_direction():
    def tangent(function):
        return lambda *arguments: jax.jvp(function, arguments, arguments)

    for kind in AxisType.Auto, AxisType.Explicit:
        mesh = mesh_of(4, kind=kind)
        for transform in (lambda function: function), gradient, tangent:
            expected = jax.jit(transform(mapped(plain)))(X, *SHARED)
            with jax.set_mesh(mesh):
                actual = without_gathering(transform(mapped(ours)), put(X, mesh, "x"), *SHARED)
            assert_shards(actual, expected)
            assert jax.tree.leaves(actual)[0].addressable_shards[0].data.shape == (2, 5)


@check
def a_second_derivative_is_not_gathered():
    def second(member):
        return gradient(lambda *arguments: gradient(mapped(member))(*arguments)[1])

    actual = without_gathering(second(ours), put(X, mesh_of(4), "x"), *SHARED)
    assert_shards(actual, jax.jit(second(plain))(X, *SHARED))


@check
def a_batch_may_be_sharded_over_part_of_a_mesh_or_be_an_inner_one():
    mesh = mesh_of(2, 2)
    expected = jax.jit(gradient(mapped(plain)))(X, *SHARED)
    for axes in "y", ("x", "y"):
        actual = without_gathering(gradient(mapped(ours)), put(X, mesh, axes), *SHARED)
        assert_shards(actual, expected)
    x = numbers(3, 4, 5)
    actual = without_gathering(gradient(mapped(mapped(ours))), put(x, mesh, None, "x"), *SHARED)
    assert_shards(actual, jax.jit(gradient(mapped(mapped(plain))))(x, *SHARED))


@check
def in_out_arguments_and_batched_values_are_not_gathered():
    function = jax.vmap(wp.jax_kernel(step, 2, in_out_argnames=["state"]), (None, 0))
    state, rates = numbers(5), numbers(4)
    for kind in AxisType.Auto, AxisType.Explicit:
        mesh = mesh_of(4, kind=kind)
        with jax.set_mesh(mesh):
            actual = without_gathering(function, state, put(rates, mesh, "x"))
        assert_shards(actual, [state + rates[:, None], np.tile(state, (4, 1))])


@check
def any_other_sharding_is_right():
    mesh, x, shared = mesh_of(2, 2), numbers(8, 6), (numbers(6, seed=1), np.float32(3))
    expected = jax.jit(gradient(mapped(plain)))(x, *shared)
    for spec in (), (None, "x"), ("x", "y"):
        arguments = put(x, mesh, *spec), put(shared[0], mesh, "y"), shared[1]
        assert_shards(jax.jit(gradient(mapped(ours)))(*arguments), expected)


@check
def an_uneven_batch_runs_no_padding():
    line, table = mesh_of(4), numbers(3)

    def loss(table, indices):
        indices = jax.lax.with_sharding_constraint(indices[:6], NamedSharding(line, P("x")))
        return jax.vmap(wp.jax_kernel(lookup), (None, 0))(table, indices)[0].sum()

    indices = put(np.int32([[0, 0, 2]] * 6 + [[9, 9, 9]] * 2), line, "x")
    assert_shards(jax.jit(jax.grad(loss))(table, indices), np.float32([12, 0, 6]))


@check
def the_last_store_counts_in_a_sharded_batch():
    def squares(x):
        (out,) = jax.vmap(wp.jax_kernel(scatter), (0, None))(x, np.int32([1, 0, 1]))
        return (out * out).sum()

    x = numbers(8, 3)
    sharded, expected = put(x, mesh_of(4), "x"), x * np.float32([0, 2, 2])
    assert_shards(without_gathering(jax.grad(squares), sharded), expected)
    # Here the launch that finds the last stores is divided along another axis than the next one.
    four = jax.jacrev(lambda x: jnp.full(4, squares(x)))
    assert_shards(jax.jit(four)(sharded), np.stack([expected] * 4))


@check
def a_call_with_side_effects_is_right():
    mesh = mesh_of(4)
    one = jax.vmap(wp.jax_kernel(scale, has_side_effect=True), (0, None))
    two = jax.vmap(wp.jax_kernel(step, 2, in_out_argnames=["state"], has_side_effect=True))
    for function, expected in (
        (lambda x: one(x, 2.0), 2 * X),
        (lambda x: two(x, x[:, 0]), [X + X[:, :1], X]),
    ):
        by_shard = jax.shard_map(function, mesh=mesh, in_specs=P("x"), out_specs=P("x"))
        for each in function, by_shard:
            assert_shards(jax.jit(each)(put(X, mesh, "x")), expected)
        explicit = mesh_of(4, kind=AxisType.Explicit)
        assert_shards(jax.jit(function)(put(X, explicit, "x")), expected)
        with jax.set_mesh(explicit):
            assert_shards(jax.jit(function)(put(X, explicit, "x")), expected)


@check
def shard_map_carries_loops_and_sums_the_gradients_of_replicated_parameters():
    def chain(member, roll):
        def run(x, weights, gain):
            def body(carry, _):
                return roll(mapped(member)(jnp.clip(carry, -3.0, 3.0) + x, weights, gain)), None

            return jax.lax.scan(body, x, length=2)[0]

        return run

    def to_the_next_device(x):
        return jax.lax.ppermute(x, "x", [(k, (k + 1) % 4) for k in range(4)])

    mesh = mesh_of(4)
    expected = jax.jit(gradient(chain(plain, lambda x: jnp.roll(x, 2, 0))))(X, *SHARED)
    for check_vma in True, False:
        function = jax.shard_map(
            chain(ours, to_the_next_device),
            mesh=mesh,
            in_specs=(P("x"), P(), P()),
            out_specs=P("x"),
            check_vma=check_vma,
        )
        assert_shards(jax.jit(gradient(function))(put(X, mesh, "x"), *SHARED), expected)


@check
def pmap_maps_and_differentiates():
    x = X.reshape(4, 2, 5)
    actual = jax.pmap(gradient(mapped(ours)), in_axes=(0, None, None))(x, *SHARED)
    for ours_, theirs in zip(actual, mapped(gradient(mapped(plain)))(x, *SHARED), strict=True):
        assert_same(ours_, theirs)


@check
def a_sharded_program_can_be_exported():
    names = "treadle_launch", "treadle_sharded_launch"
    checks = [jax.export.DisabledSafetyCheck.custom_call(name) for name in names]
    arguments = put(X, mesh_of(4), "x"), *SHARED
    exported = jax.export.export(jax.jit(gradient(mapped(ours))), disabled_checks=checks)
    loaded = jax.export.deserialize(exported(*arguments).serialize())
    assert_shards(
        without_gathering(loaded.call, *arguments), jax.jit(gradient(mapped(plain)))(X, *SHARED)
    )


@check
def concurrent_callers_on_every_device_share_one_pool():
    function = jax.jit(wp.jax_kernel(total, output_dims=1))

    def call_often(caller):
        x = jax.device_put(np.full(1 << 19, caller, np.float32), jax.devices()[caller % 4])
        return {out.item() for (out,) in [function(x) for _ in range(10)]}

    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(call_often, range(8))) == [{k << 19} for k in range(8)]
    if sys.platform == "linux":
        assert 0 < count_threads_named("treadle") < wp.config.num_threads


def twice_weighed(x: Floats, weights: Floats, gain: float, out: Floats):
    between = wp.empty_like(x)
    wp.launch(weigh, len(x), [x, weights, gain, between])
    wp.launch(weigh, len(x), [between, weights, 0.5, out])


@check
def a_whole_function_is_divided_among_devices():
    def whole(*arguments):
        return wp.jax_callable(twice_weighed)(*arguments)[0]

    def expected(x, weights, gain):
        return plain(plain(x, weights, gain), weights, 0.5)

    mesh, x, shared = mesh_of(4), np.sign(X), (np.sign(SHARED[0]), np.float32(2))
    arguments = put(x, mesh, "x"), *[put(np.asarray(each), mesh) for each in shared]
    by_hand = jax.shard_map(mapped(whole), mesh=mesh, in_specs=(P("x"), P(), P()), out_specs=P("x"))
    for transformed in (lambda function: function), gradient:
        right = transformed(mapped(expected))(x, *shared)
        assert_shards(without_gathering(transformed(mapped(whole)), *arguments), right)
        assert_shards(jax.jit(transformed(by_hand))(*arguments), right)


@check
def stencils_and_their_gradients_have_the_bits_of_one_device():
    u, dt = noise(16, 24), np.float32(0.3)
    for call, kind in zip((wp.jax_kernel(periodic), wp.jax_callable(twice)), KINDS, strict=True):
        function = with_pullback(lambda u, dt, call=call: call(u, dt)[0])
        as_on_one_device(function, mesh_of(4, kind=kind), (u, ("x",)), (dt, ()))
        as_on_one_device(function, mesh_of(2, 2, kind=kind), (u, ("x", "y")), (dt, ()))


@check
def every_device_raises_the_first_failure():
    indices = put(np.int32([0, 0, 0, 0, 0, 7, 0, 9]), mesh_of(4), "x")
    with fails_while_running("thread 5: index 7 is out of bounds"):
        function = wp.jax_kernel(lookup, launch_dims=8)
        jax.block_until_ready(jax.jit(lambda x: function(numbers(3), x)[0].sum())(indices))


def count_threads_named(name):
    count = 0
    for path in pathlib.Path("/proc/self/task").glob("*/comm"):
        try:
            count += path.read_text().strip() == name
        except OSError:
            continue  # The thread has ended.
    return count


def outcomes(checks):
    tracebacks = {}
    for function in checks:
        try:
            function()
            tracebacks[function.__name__] = ""
        except Exception:
            tracebacks[function.__name__] = traceback.format_exc()
    return tracebacks


ACROSS_PROCESSES = [
    stencils_and_their_gradients_have_the_bits_of_one_device,
    every_device_raises_the_first_failure,
    a_whole_function_is_divided_among_devices,
    a_sharded_batch_is_not_gathered_in_either_direction,
    shard_map_carries_loops_and_sums_the_gradients_of_replicated_parameters,
]


def main(port=None, rank=None):
    wp.config.num_threads = 3
    jax.config.update("jax_num_cpu_devices", 2 if port else 4)
    if port:
        jax.distributed.initialize(
            f"127.0.0.1:{port}",
            num_processes=2,
            process_id=int(rank),
            cluster_detection_method="deactivate",
            coordinator_bind_address=f"127.0.0.1:{port}",
        )
    assert jax.device_count() == 4
    print(json.dumps(outcomes(ACROSS_PROCESSES if port else CHECKS.values())))


if __name__ == "__main__":
    main(*sys.argv[1:])
