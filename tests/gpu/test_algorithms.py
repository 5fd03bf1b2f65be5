"""Each test computes on both devices, and wants the same bits."""

import functools

import numpy as np
import pytest

import treadle as wp
from support.graphs import run_or_replay


def on_both(compute):
    @functools.wraps(compute)
    def test(**parameters):
        results = []
        for device in "cpu", "cuda:0":
            with wp.ScopedDevice(device):
                arrays = compute(**parameters)
            assert all(x.device == device and x.numpy().any() for x in arrays)
            results.append([x.numpy().tobytes() for x in arrays])
        assert results[0] == results[1]

    return test


def random(*shape, dtype=float, **options):
    return wp.array(np.random.default_rng(shape).normal(size=shape), dtype, **options)


def integers(count, limit):
    return wp.array(np.random.default_rng(count).integers(-limit, limit, count), int)


@on_both
def test_scans_sums_casts_and_maps():
    x, y, out, cast = random(9000), random(30, 7), wp.zeros(9000), wp.zeros(105, wp.float16)
    wp.utils.array_scan(x[::-1], out)
    wp.utils.array_cast(y[::2], cast)
    total = wp.full(1, float(wp.utils.array_sum(x)))
    return out, cast, total, wp.utils.array_inner(y, y, axis=0), wp.map(wp.sin, y) * y[:1]


@pytest.mark.parametrize("count", [30, 700, 4500])
@on_both
def test_sorts_and_runs(count):
    keys, values = integers(2 * count, 40), wp.array(np.arange(2 * count), int)
    wp.utils.radix_sort_pairs(keys, values, count, end_bit=12)
    firsts, lengths = wp.zeros(count, int), wp.zeros(count, int)
    runs = wp.utils.runlength_encode(keys[:count], firsts, lengths)
    return keys[:count], values[:count], firsts[:runs], lengths[:runs]


@on_both
def test_segmented_sorts():
    keys, values = random(400), wp.array(np.arange(400), int)
    wp.utils.segmented_sort_pairs(keys, values, 200, wp.array([0, 20, 20, 190], int))
    return keys[:200], values[:200]


@wp.kernel
def square(x: wp.array[float]):
    x[wp.tid()] = x[wp.tid()] * x[wp.tid()]


@wp.kernel
def energy(x: wp.array[float], loss: wp.array[float]):
    wp.atomic_add(loss, 0, wp.sin(x[wp.tid()]) * x[wp.tid() // 2])


@pytest.mark.parametrize("is_captured", [False, True])
@on_both
def test_a_tape_and_an_optimiser(is_captured):
    x, loss = random(70, requires_grad=True), wp.zeros(1, requires_grad=True)

    def differentiate():
        with wp.Tape() as tape:
            hidden = wp.zeros(70)
            wp.copy(hidden, x[::-1])
            wp.launch(square, 70, [hidden])
            wp.launch(energy, 70, [hidden, loss])
        tape.backward(loss)

    run_or_replay(differentiate, is_captured)
    wp.optim.Adam([x]).step([x.grad])
    return x, x.grad, loss


@on_both
def test_derivatives_of_algorithms_and_moves():
    x = random(6, 4, requires_grad=True)
    sums = wp.zeros((6, 2), requires_grad=True, retain_grad=True)
    with wp.Tape() as tape:
        wp.utils.array_scan(x.to("cpu").to(None)[:, 1:3], sums)
        out = wp.utils.array_sum(wp.utils.array_inner(sums, x[:, :2], axis=1), axis=0)
    tape.backward(out)
    return x.grad, sums.grad


@wp.kernel
def neighbours(grid: wp.uint64, points: wp.array[wp.vec3], out: wp.array[int]):
    for other in wp.hash_grid_query(grid, points[wp.tid()], 0.5):
        out[wp.tid()] = 31 * out[wp.tid()] + other


@pytest.mark.parametrize("is_captured", [False, True])
@on_both
def test_hash_grids(is_captured):
    points, out = random(90, 3, dtype=wp.vec3), wp.zeros(90, int)

    def search():
        grid = wp.HashGrid(4, 4, 4)
        grid.build(points, 0.5, None if is_captured else integers(90, 2))
        wp.launch(neighbours, 90, [grid.id, points, out])

    run_or_replay(search, is_captured)
    wp.synchronize()
    return (out,)


@pytest.mark.parametrize("home, away", [("cpu", "cuda:0"), ("cuda:0", "cpu")])
def test_a_grid_and_the_algorithms_refuse_another_device(home, away):
    grid, points = wp.HashGrid(2, 2, 2, home), random(4, 3, dtype=wp.vec3, device=away)
    with pytest.raises(RuntimeError, match="`points` is on"):
        grid.build(points, 1.0)
    with pytest.raises(ValueError, match="not the id of a live HashGrid"):
        wp.launch(neighbours, 4, [grid.id, points, wp.zeros(4, int, away)], device=away)
        wp.synchronize()
    with pytest.raises(RuntimeError, match="must be on one device"):
        wp.utils.array_scan(wp.zeros(4, device=home), wp.zeros(4, device=away))
