"""Kernels on sharded arrays under plain `jit`: the bits of one device, and no gathers."""

import functools
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import treadle as wp
from support import standin, xla_on_standin
from support.examples import load
from support.jax_kernels import Floats, Ints, fails_while_running
from support.sharded import (
    KINDS,
    as_on_one_device,
    assert_same_bits,
    collectives_in,
    mesh_of,
    noise,
    put,
    with_pullback,
)
from support.stencils import Grid, clamped, periodic, twice
from treadle._devices import devices

U, DT = noise(16, 24), np.float32(0.3)
LAYOUTS = [((4,), ("x",)), ((2, 4), ("x", "y")), ((2, 2), ("y", "x")), ((2, 2), (None, "x"))]


def of(kernel, **options):
    return lambda *arguments: wp.jax_kernel(kernel, **options)(*arguments)[0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("shape", "spec"), LAYOUTS)
@pytest.mark.parametrize("kernel", [periodic, clamped])
def test_halos_are_permuted_forwards_and_backwards(kernel, shape, spec, kind):
    mesh = mesh_of(*shape, kind=kind)
    forward = as_on_one_device(of(kernel), mesh, (U, spec), (DT, ()))
    assert collectives_in(forward).keys() == {"collective-permute"}
    assert forward.output_shardings.is_equivalent_to(NamedSharding(mesh, P(*spec)), 2)
    as_on_one_device(with_pullback(of(kernel)), mesh, (U, spec), (DT, ()))


@wp.kernel
def corners(u: wp.array3d[wp.vec2], out: wp.array3d[wp.vec2]):
    i, j, k = wp.tid()
    n = u.shape[0]
    out[i, j, k] = u[(i + 1) % n, (j + 1) % n, (k + 1) % n] * u[i - 1, j - 1, k - 1].x


def test_corners_arrive_on_a_mesh_of_three_axes():
    arguments = noise(8, 8, 8, 2), ("x", "y", "z")
    as_on_one_device(with_pullback(of(corners)), mesh_of(2, 2, 2), arguments)


@wp.kernel
def places(u: Grid, out: wp.array2d[wp.vec4i]):
    i, j = wp.tid()
    out[i, j] = wp.vec4i(i, j, u.shape[0], out.shape[1])


def test_a_kernel_sees_the_whole_launch_and_the_whole_shapes():
    mesh = mesh_of(2, 4)
    sharding = NamedSharding(mesh, P("x", "y"))
    compiled = jax.jit(of(places), out_shardings=sharding).lower(put(U, mesh, "x", "y")).compile()
    assert not collectives_in(compiled)
    expected = [[[i, j, 16, 24] for j in range(24)] for i in range(16)]
    assert np.asarray(compiled(put(U, mesh, "x", "y"))).tolist() == expected


@wp.kernel
def blur(x: Floats, n: int, radius: int, out: Floats):
    i = wp.tid()
    total = float(0)
    for d in range(-radius, radius + 1):
        total += x[(i + d + n) % n] * x[i]
    out[i] = total


@pytest.mark.parametrize("radius", [1, 5, 11])
def test_a_halo_may_be_wider_than_a_shard_and_depend_on_python_integers(radius):
    function = with_pullback(lambda x: of(blur)(x, 24, radius))
    as_on_one_device(function, mesh_of(8), (noise(24), ("x",)))


def test_a_traced_radius_or_one_that_spans_the_array_is_right_too():
    mesh, x = mesh_of(8), noise(24)
    as_on_one_device(lambda x, r: of(blur)(x, 24, r), mesh, (x, ("x",)), (2, ()), gathers=True)
    assert "the reach may depend on `radius`" in blur.explain()
    as_on_one_device(with_pullback(lambda x: of(blur)(x, 24, 20)), mesh, (x, ("x",)), gathers=True)


@wp.kernel
def inside_a_border(padded: Grid, out: Grid):
    i, j = wp.tid()
    out[i, j] = padded[i, j + 1] * padded[i + 2, j + 1] - padded[i + 1, j] * padded[i + 1, j + 2]


@pytest.mark.parametrize("border", [0, 1, 3])
def test_shards_may_be_uneven(border):
    def step(u):
        padded = jnp.pad(of(periodic)(jnp.pad(u, border), DT), 1)
        out = of(inside_a_border, launch_dims=(16 + 2 * border, 24 + 2 * border))(padded)
        return out[border : border + 16, border : border + 24]

    as_on_one_device(with_pullback(step), mesh_of(4, 2), (U, ("x", "y")))


@wp.kernel
def restrict_and_prolong(fine: Grid, coarse: Grid, out: Grid):
    i, j = wp.tid()
    out[i, j] = fine[2 * i, 2 * j + 1] * fine[2 * i + 1, 2 * j] * coarse[i // 2, j >> 1]


def test_grids_of_other_resolutions_are_divided_alike():
    function, spec = with_pullback(of(restrict_and_prolong, launch_dims=(8, 12))), ("x", "y")
    as_on_one_device(function, mesh_of(2, 2), (U, spec), (noise(4, 6), spec))


@wp.kernel
def relax(u: Grid, colour: int):
    i, j = wp.tid()
    if (i + j) % 2 == colour and 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def test_an_update_in_place_reads_its_halo():
    def sweep(u):
        return functools.reduce(of(relax, in_out_argnames=["u"]), (0, 1, 0), u)

    compiled = as_on_one_device(sweep, mesh_of(2, 4), (U, ("x", "y")))
    assert "all-reduce" not in collectives_in(compiled)  # No check can fail.


@pytest.mark.parametrize("kind", KINDS)
def test_transformations_stay_divided(kind):
    def rollout(u, dt):
        body = jax.checkpoint(lambda u, _: (jnp.clip(of(periodic)(u, dt), -9.0, 9.0), None))
        return jax.lax.scan(body, u, length=3)[0]

    def second(u, dt):
        return jax.jvp(with_pullback(of(clamped)), (u, dt), (u, dt))

    mesh, batch = mesh_of(2, 4, kind=kind), noise(4, 16, 24)
    for function in with_pullback(rollout), second:
        as_on_one_device(function, mesh, (U, ("x", "y")), (DT, ()))
    members = with_pullback(jax.vmap(of(periodic), (0, None)))
    for spec in ("x", "y"), (None, "x", "y"):
        as_on_one_device(members, mesh, (batch, spec), (DT, ()))
    rates = with_pullback(jax.vmap(of(periodic), (None, 0)))
    as_on_one_device(rates, mesh, (U, ("y",)), (noise(4), ("x",)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_callable_is_divided_launch_by_launch(kind):
    def function(u, dt):
        return wp.jax_callable(twice)(u, dt)[0]

    mesh = mesh_of(2, 4, kind=kind)
    for each in function, with_pullback(function):
        as_on_one_device(each, mesh, (U, ("x", "y")), (DT, ()))
    members = with_pullback(jax.vmap(function, (0, None)))
    as_on_one_device(members, mesh, (noise(2, 16, 24), ("x", None, "y")), (DT, ()))


def with_history(u: Grid, rounds: wp.array[int], out: Grid):
    history = wp.zeros((3, *u.shape))
    wp.copy(history[0], u)
    for step in range(2):
        wp.launch(clamped, u.shape, [history[step], 0.1, history[step + 1]])
    wp.capture_if(rounds, lambda: wp.launch(periodic, u.shape, [history[2], 0.2, out]))


@pytest.mark.parametrize("kind", KINDS)
def test_a_callable_may_use_views_and_branches(kind):
    function = with_pullback(lambda u: wp.jax_callable(with_history)(u, np.int32([1]))[0])
    as_on_one_device(function, mesh_of(2, 2, kind=kind), (U, ("x", "y")))


@pytest.mark.parametrize("kind", KINDS)
def test_an_eager_call_is_divided(kind):
    actual = of(periodic)(put(U, mesh_of(2, 4, kind=kind), "x", "y"), DT)
    assert actual.addressable_shards[0].data.shape == (8, 6)
    assert_same_bits(actual, of(periodic)(U, DT))


def test_it_does_not_need_shardy():
    jax.config.update("jax_use_shardy_partitioner", False)
    try:
        as_on_one_device(with_pullback(of(clamped)), mesh_of(2, 2), (U, ("x", "y")), (DT, ()))
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)


@wp.kernel
def mirror(x: Floats, out: Floats):
    i = wp.tid()
    near = x[i]
    out[i] = near * x[len(x) - 1 - i]


@wp.kernel
def permute(x: Floats, order: Ints, out: Floats):
    i = wp.tid()
    out[order[i]] = x[i]


@wp.kernel
def compact(x: Floats, count: Ints, out: Floats):
    i = wp.tid()
    if x[i] > 0.0:
        out[wp.atomic_add(count, 0, 1)] = x[i]


def test_what_cannot_be_divided_is_right_and_explained():
    mesh, x, order = mesh_of(4), (noise(24), ("x",)), np.arange(24, dtype=np.int32) * 7 % 24
    for kernel, function, culprit in (
        (mirror, with_pullback(of(mirror)), r"len\(x\) - 1 - i\]\n.*`x` is gathered"),
        (
            permute,
            with_pullback(lambda x: of(permute)(x, order)),
            r"order\[i\]\] = x.*\n.*gathered",
        ),
        (compact, wp.jax_kernel(compact, 2, output_dims={"count": 1}), r"atomic_add.*\n.*gathered"),
    ):
        before = kernel.explain()
        as_on_one_device(function, mesh, x, gathers=True)
        for text in before, kernel.explain():
            assert re.search(culprit, text.partition("across devices")[2])
    text = periodic.explain().partition("across devices")[2]
    assert "divided along axes 0 and 1" in text and "-1 to +1, periodic" in text
    assert "gather" not in text


@wp.kernel
def past_the_end(u: Grid, steps: wp.array2d[int], out: Grid):
    i, j = wp.tid()
    out[i, j] = u[i, j + wp.clamp(steps[i, j], 0, 1)]


def test_a_failure_on_one_device_is_raised_by_all_before_the_next_exchange():
    def run(u, steps):
        body = lambda u, _: (of(periodic)(of(past_the_end)(u, steps), DT), None)  # noqa: E731
        return jax.lax.scan(body, u, length=3)[0]

    mesh, steps = mesh_of(2, 4), np.zeros(U.shape, np.int32)
    function, u = jax.jit(run), put(U, mesh, "x", "y")
    steps[[11, 13], 23] = 1
    with fails_while_running(r"`past_the_end` at .*, thread \(11, 23\): index 24 is out of .*24\)"):
        jax.block_until_ready(function(u, put(steps, mesh, "x", "y")))
    assert_same_bits(function(u, put(0 * steps, mesh, "x", "y")), jax.jit(run)(U, 0 * steps))
    with fails_while_running(r"thread \(11, 23\) of batch member 2: index 24"):
        batch = put(np.stack([0 * steps, 0 * steps, steps, steps]), mesh, "y")
        jax.block_until_ready(jax.jit(jax.vmap(run, (None, 0)))(U, batch))


@pytest.mark.parametrize("kind", KINDS)
def test_the_race_checker_sees_threads_of_two_devices(monkeypatch, kind):
    @wp.kernel
    def peek(x: Floats, out: Floats):
        i = wp.tid()
        out[i] = x[i]
        if i == 6:
            out[i] = out[i - 1]

    monkeypatch.setattr(wp.config, "check_races", True)
    with fails_while_running(r"thread 6: a race: it reads `out\[5\]`, and thread 5 stores"):
        jax.block_until_ready(jax.jit(of(peek))(put(noise(24), mesh_of(4, kind=kind), "x")))


def test_verify_fp_blames_only_real_cells_of_uneven_shards(monkeypatch):
    @wp.kernel
    def ratio(x: Floats, out: Floats):
        i = wp.tid()
        out[i] = 1.0 / x[wp.min(i + 1, len(x) - 1)]

    monkeypatch.setattr(wp.config, "verify_fp", True)
    mesh, x = mesh_of(4), np.arange(1, 25, dtype=np.float32)
    function = jax.grad(lambda x: (of(ratio)(x[:-1]) ** 2).sum())
    as_on_one_device(function, mesh, (x, ("x",)))
    x[18] = 0
    with fails_while_running("thread 17: `div` gives an infinity"):
        jax.block_until_ready(jax.jit(function)(put(x, mesh, "x")))


@pytest.mark.parametrize("kind", KINDS)
def test_an_exported_program_is_divided_when_it_is_compiled(kind):
    mesh, function = mesh_of(2, 4, kind=kind), jax.jit(with_pullback(of(periodic)))
    checks = [jax.export.DisabledSafetyCheck.custom_call("treadle_sharded_launch")]
    arguments = put(U, mesh, "x", "y"), put(DT, mesh)
    stored = jax.export.export(function, disabled_checks=checks)(*arguments).serialize()
    with jax.set_mesh(mesh):
        compiled = jax.jit(jax.export.deserialize(stored).call).lower(*arguments).compile()
    assert "all-gather" not in collectives_in(compiled)
    assert_same_bits(compiled(*arguments), function(U, DT))


def test_a_batch_that_the_first_release_exported_is_still_divided(request):
    """It is the gradient of the sum of `weights[i] * x[i] * x[i]`. Never export it again."""
    path = request.path.with_name("batch_exported_by_0.1.0.bin")
    mesh, x, weights = mesh_of(4), np.float32(np.arange(24).reshape(8, 3)), np.float32([1, 2, 3])
    arguments = put(x, mesh, "x"), put(weights, mesh)
    call = jax.jit(jax.export.deserialize(bytearray(path.read_bytes())).call)
    compiled = call.lower(*arguments).compile()
    assert "all-gather" not in collectives_in(compiled)
    assert_same_bits(compiled(*arguments), (2 * weights * x, (x * x).sum(0)))


def test_a_stencil_that_each_later_release_exported_is_still_divided(request):
    mesh, x = mesh_of(4), np.arange(24, dtype=np.float32)
    arguments = put(x, mesh, "x"), put(np.float32(2), mesh)
    expected = 2 * (np.roll(x, 1) + np.roll(x, -1)), (x * np.roll(x, -1)).sum()
    assert (paths := list(request.path.parents[1].glob("jax_ops/artifacts/*/sharded.bin")))
    for path in paths:
        call = jax.jit(jax.export.deserialize(bytearray(path.read_bytes())).call)
        compiled = call.lower(*arguments).compile()
        assert "all-gather" not in collectives_in(compiled)
        assert_same_bits(compiled(*arguments), expected)


FROM_THE_CACHE = """
import sys
import jax, treadle as wp
from support.sharded import *
from support.stencils import periodic

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
function = with_pullback(lambda u, dt: wp.jax_kernel(periodic)(u, dt)[0])
as_on_one_device(function, mesh_of(2, 2), (noise(8, 8), ("x", "y")), (np.float32(2), ()))
print("treadle._jax.partition.partitioner" in sys.modules)
"""


def test_a_program_from_the_persistent_cache_runs_without_being_divided_again(tmp_path, request):
    command = [sys.executable, "-c", FROM_THE_CACHE, tmp_path]
    runs = [subprocess.check_output(command, cwd=request.path.parents[1], text=True) for _ in "12"]
    assert [each.strip() for each in runs] == ["True", "False"]


def test_the_cuda_path_gives_the_same_bits_and_failures():
    mesh, function = mesh_of(2, 2), with_pullback(of(periodic))
    u, steps = U[:8, :8], np.ones((8, 8), np.int32)
    expected = jax.jit(function)(u, DT)
    devices._census.cache_clear()
    with standin.driver_visible(), standin.in_use("divided"), xla_on_standin.installed():
        assert_same_bits(jax.jit(function)(put(u, mesh, "x", "y"), DT), expected)
        with fails_while_running(r"thread \(0, 7\): index 8"):
            jax.block_until_ready(jax.jit(of(past_the_end))(put(u, mesh, "x", "y"), steps))


def test_the_gallery_s_waves_only_exchange_halos():
    waves, mesh, speed = load("waves"), mesh_of(4), np.full((32, 32), 0.4, np.float32)
    arguments = (noise(32, 32), ("x",)), (speed, ("x",))
    compiled = as_on_one_device(functools.partial(waves.listen, steps=9), mesh, *arguments)
    assert collectives_in(compiled).keys() == {"collective-permute"}


def smoothed_then_permuted(x: Floats, order: Ints, out: Floats):
    between = wp.empty_like(x)
    wp.launch(blur, len(x), [x, len(x), 1, between])
    wp.launch(permute, len(x), [between, order, out])


def test_a_callable_that_must_gather_stays_one_call():
    function, order = wp.jax_callable(smoothed_then_permuted), np.arange(24, dtype=np.int32)[::-1]
    compiled = as_on_one_device(
        function, mesh_of(4), (noise(24), ("x",)), (order, ()), gathers=True
    )
    assert compiled.as_text().count(" custom-call(") == 1
