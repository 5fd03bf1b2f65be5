"""Derivatives reach a volume's voxels and a sample's position, on a tape and under JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.ndimage import map_coordinates

import treadle as wp
from support.jax_kernels import fails_while_running
from support.volumes import (
    LINEAR,
    Coordinates,
    Floats,
    Points,
    inside_cells,
    ints,
    looked_up,
    one_lane_but,
    sample,
    store,
)

pytestmark = pytest.mark.filterwarnings("error:.*Python callback")

SHAPE, BACKGROUND = (9, 4, 3), 0.5
POINTS = inside_cells(0, 40, -1, 3) + np.float32([6, 0, 0])
IJK = np.indices(SHAPE, np.int32).reshape(3, -1).T.copy()
Box = wp.array3d[float]
_lanes = one_lane_but("finite_differences")


def dense(*batch, seed=0):
    return np.random.default_rng(seed).normal(size=(*batch, *SHAPE)).astype(np.float32)


@jax.jit
def plain(x, points):
    return map_coordinates(x, list(points.T), 1, "constant", BACKGROUND)


def gradients(f):
    return jax.jit(jax.grad(lambda *arguments: (f(*arguments) ** 2).sum(), (0, 1)))


def assert_close(actual, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=3e-5), actual, expected)


def loaded(x):
    return wp.Volume.load_from_numpy(x, bg_value=BACKGROUND)


@wp.kernel
def square_voxels(volume: wp.uint64, ijk: Coordinates):
    i, j, k = ijk[wp.tid(), 0], ijk[wp.tid(), 1], ijk[wp.tid(), 2]
    wp.volume_store(volume, i, j, k, wp.volume_lookup_f(volume, i, j, k) ** 2.0)


@wp.kernel
def square_first_voxel(volume: wp.uint64, unused: Floats, out: Floats):
    wp.volume_store(volume, 0, 0, 0, wp.volume_lookup_f(volume, 0, 0, 0) ** 2.0)
    out[0] = 1.0


def taped(work, x):
    """The gradients of the squares of what `work` samples."""
    x, points = wp.array(x, requires_grad=True), wp.array(POINTS, wp.vec3, requires_grad=True)
    out = wp.zeros(len(POINTS), requires_grad=True)
    with wp.Tape() as tape:
        afterwards = work(x, points, out)
    if afterwards:
        afterwards()
    tape.backward(grads={out: 2.0 * out})
    return x.grad.numpy(), points.grad.numpy()


def store_and_sample(x: Box, points: Points, out: Floats):
    volume = loaded(x)
    wp.launch(sample, len(points), [volume.id, points, out])


def square_and_sample(x: Box, points: Points, out: Floats):
    volume = loaded(x)
    wp.launch(square_voxels, len(IJK), [volume.id, IJK])
    wp.launch(sample, len(points), [volume.id, points, out])


def test_a_tape_agrees_with_finite_differences():
    def loss(x, points):
        store_and_sample(wp.array(x), points, out := wp.zeros(len(points)))
        return (np.float64(out.numpy()) ** 2).sum()

    x, dx, dp = dense(), dense(seed=1) / 64, np.float32(np.sign(dense().ravel()[:3]) / 1024)
    by_x, by_points = taped(store_and_sample, x)
    expected = (loss(x + dx, POINTS) - loss(x - dx, POINTS)) / 2
    assert (by_x * dx).sum() == pytest.approx(expected, rel=1e-3)
    expected = (loss(x, POINTS + dp) - loss(x, POINTS - dp)) / 2
    assert (by_points * dp).sum() == pytest.approx(expected, rel=1e-3)


def test_a_tape_follows_a_change_in_place():
    expected = gradients(lambda x, points: plain(x * x, points))(dense(), POINTS)
    assert_close(taped(square_and_sample, dense()), expected)


@pytest.mark.parametrize("change", ["store", "unrecorded store", "rebuild", "store after the tape"])
def test_a_backward_pass_sees_the_voxels_that_were_sampled(change):
    def work(x, points, out):
        volume = wp.Volume.allocate_by_tiles(ints(IJK), 1.0, BACKGROUND, max_tiles=2)
        wp.launch(store, len(IJK), [volume.id, IJK, x.flatten()])
        wp.launch(sample, len(points), [volume.id, points, out])
        if change == "rebuild":
            volume.rebuild(ints([[8, 0, 0]]))
        elif change == "store after the tape":
            return lambda: wp.launch(square_voxels, len(IJK), [volume.id, IJK])
        else:
            wp.launch(square_voxels, len(IJK), [volume.id, IJK], record_tape=change == "store")

    assert_close(taped(work, dense()), gradients(plain)(dense(), POINTS))


def test_a_rebuild_cuts_the_voxels_off_from_what_was_stored():
    def work(x, points, out):
        volume = wp.Volume.allocate_by_tiles(ints(IJK), 1.0, BACKGROUND, max_tiles=2)
        wp.launch(store, len(IJK), [volume.id, IJK, x.flatten()])
        volume.rebuild(ints(IJK))
        wp.launch(sample, len(points), [volume.id, points, out])

    assert not taped(work, dense())[0].any()


def test_a_tape_follows_ids_in_an_array():
    @wp.kernel
    def sample_each(volumes: wp.array[wp.uint64], points: Points, out: Floats):
        t = wp.tid()
        out[t] = wp.volume_sample_f(volumes[t % 2], points[t], LINEAR)

    def work(x, points, out):
        volumes = loaded(x), loaded(x * 0.5)
        ids = wp.array([each.id for each in volumes], wp.uint64)
        wp.launch(sample_each, len(points), [ids, points, out])

    def expected(x, points):
        return jnp.where(jnp.arange(len(points)) % 2, plain(x / 2, points), plain(x, points))

    assert_close(taped(work, dense()), gradients(expected)(dense(), POINTS))


def test_a_captured_tape_takes_each_replay_s_values():
    x, points = wp.array(dense(), requires_grad=True), wp.array(POINTS, wp.vec3, requires_grad=True)
    volume, out, ijk = loaded(dense()), wp.zeros(len(POINTS), requires_grad=True), ints(IJK)
    with wp.ScopedCapture() as capture:
        with wp.Tape() as tape:
            wp.launch(store, len(IJK), [volume.id, ijk, x.flatten()])
            wp.launch(sample, len(POINTS), [volume.id, points, out])
        tape.backward(grads={out: 2.0 * out})
    for seed in 1, 2:
        x.assign(dense(seed=seed))
        tape.zero()
        wp.capture_launch(capture.graph)
        assert_close((x.grad.numpy(), points.grad.numpy()), gradients(plain)(x.numpy(), POINTS))


def test_each_member_of_a_batch_fills_its_own_volume():
    def ours(x, points):
        return wp.jax_callable(square_and_sample, output_dims=len(POINTS))(x, points)[0]

    def theirs(x, points):
        return plain(x * x, points)

    def tangents(f):
        return jax.jit(lambda x, points: jax.jvp(f, (x, points), (x + 1, points / 8)))

    assert_close(*[jax.vmap(tangents(f), (0, None))(dense(2) / 2, POINTS) for f in (ours, theirs)])


def test_each_member_of_a_batch_has_its_own_tiles():
    def function(ijk: Coordinates, x: Floats, points: Points, out: Floats):
        volume = wp.Volume.allocate_by_tiles(ijk, 1.0, BACKGROUND)
        wp.launch(store, len(x), [volume.id, ijk, x])
        wp.launch(sample, len(points), [volume.id, points, out])

    def ours(x, points, shift):
        f = wp.jax_callable(function, output_dims=len(POINTS))
        return f(IJK + shift, x.ravel(), points + shift)[0]

    xs, shifts = dense(2), np.int32([[0, 0, 0], [-5000, 6, 7]])
    expected = jax.vmap(gradients(plain), (0, None))(xs, POINTS)
    assert_close(jax.jit(jax.vmap(gradients(ours), (0, None, 0)))(xs, POINTS, shifts), expected)


def test_a_volume_is_a_pytree_whose_values_have_derivatives():
    f, volume = wp.jax_kernel(sample, launch_dims=len(POINTS)), loaded(dense())
    ijk, values = tuple(volume.get_voxels().numpy().T + 1), volume.values

    def ours(values, points):
        return f(volume.with_values(values), points)[0]

    def theirs(values, points):
        box = jnp.full((18, 10, 10), values[-1]).at[ijk].set(values[:-1])
        return plain(box, points + 1)

    expected = gradients(theirs)(values, POINTS)
    assert_close(gradients(ours)(values, POINTS), expected)
    loss = jax.grad(lambda *arguments: (f(*arguments)[0] ** 2).sum(), (0, 1), allow_int=True)
    assert_close(loss(volume, POINTS)[0].values, expected[0])

    volumes = jax.tree.map(lambda *leaves: np.stack(leaves), *map(loaded, dense(2)))
    expected = jax.vmap(plain, (0, None))(dense(2), POINTS)
    assert_close(jax.vmap(f, (0, None))(volumes, POINTS)[0], expected)


@pytest.mark.parametrize("mode", [wp.JaxCallableGraphMode.JAX, wp.JaxCallableGraphMode.NONE])
def test_a_callable_takes_a_volume_or_its_id(mode):
    def function(volume: wp.uint64, points: Points, out: Floats):
        wp.launch(sample, len(points), [volume, points, out])

    f, volume = wp.jax_callable(function, graph_mode=mode), loaded(dense())
    assert_close(jax.jit(f)(volume, POINTS)[0], plain(dense(), POINTS))
    assert_close(f(volume.id, POINTS)[0], plain(dense(), POINTS))


def test_a_backward_pass_by_id_refuses_voxels_that_have_changed():
    volume = loaded(dense())

    def f(points):
        return wp.jax_kernel(sample)(volume.id, points)[0]

    out, pullback = jax.vjp(f, POINTS)
    assert_close(pullback(2 * out)[0], gradients(plain)(dense(), POINTS)[1])
    wp.launch(square_voxels, len(IJK), [volume.id, IJK])
    with fails_while_running("since JAX was called"):
        jax.block_until_ready(pullback(out))
    assert_close(f(POINTS), plain(dense() ** 2, POINTS))


def test_a_store_waits_for_programs_that_read_the_volume_by_id():
    volume = loaded(dense())

    @jax.jit
    def late(points):
        delay = jax.lax.fori_loop(0, 5_000_000, lambda _, x: jnp.sin(x), 0.0 * points[0, 0])
        return wp.jax_kernel(sample)(volume.id, points + delay)[0]

    late(POINTS).block_until_ready()
    wp.launch(square_voxels, 1, [volume.id, ints([[99, 0, 0]])])
    out = late(POINTS)
    wp.launch(square_voxels, len(IJK), [volume.id, IJK])
    assert_close(out, plain(dense(), POINTS))


def test_jax_never_stores_to_a_volume_unnoticed():
    def function(volume: wp.uint64, x: Floats, out: Floats):
        wp.launch(square_first_voxel, 1, [volume, x, out])

    volume, x = loaded(np.full((1, 1, 1), 2.0)), np.zeros(1, np.float32)
    for f in wp.jax_kernel(square_first_voxel), wp.jax_callable(function):
        with pytest.raises(TypeError, match="JAX arrays cannot change"):
            f(volume, x)
    with pytest.raises(TypeError, match="writes to a Volume"):
        wp.jax_kernel(square_first_voxel)(volume.id, x)
    f = wp.jax_callable(function)
    with pytest.warns(match="because it writes a `Volume` from outside"):
        jax.block_until_ready(jax.jit(lambda x: [f(volume.id, x), f(volume.id, x)])(x))
    assert looked_up(volume, [[0, 0, 0]]).tolist() == [16]


@wp.kernel
def march(volume: wp.uint64, x: Floats, starts: Points, steps: int, out: Floats):
    point, slope = wp.volume_world_to_index(volume, starts[wp.tid()]), wp.vec3()
    for _ in range(steps):
        out[wp.tid()] += wp.volume_sample_grad_index(volume, point, LINEAR, x, BACKGROUND, slope)
        point -= slope / 64.0


def test_derivatives_pass_through_slopes_transforms_and_loops():
    volume = wp.Volume.allocate_by_voxels(ints(IJK), 0.5, (0.5, 0.5, 0.5))

    def marched(x, starts):
        wp.launch(march, len(starts), [volume.id, x, starts, 2, out := wp.zeros(len(starts))])
        return out

    given = [dense().ravel() / 4, (POINTS + 1) / 2]
    arrays = [
        wp.array(x, t, requires_grad=True) for x, t in zip(given, (float, wp.vec3), strict=True)
    ]
    with wp.Tape() as tape:
        out = marched(*arrays)
    tape.backward(grads={out: wp.ones(len(out))})
    for k, size in enumerate([1 / 16, 1 / 256]):
        step = np.sign(arrays[k].grad.numpy()) * np.float32(size)
        ends = [[x + s * step if j == k else x for j, x in enumerate(given)] for s in (1, -1)]
        high, low = (marched(*each).numpy().sum(dtype=float) for each in ends)
        assert (arrays[k].grad.numpy() * step).sum() == pytest.approx((high - low) / 2, rel=2e-4)
