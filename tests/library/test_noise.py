import numpy as np
import pytest

import treadle as wp
from support.oracle import run


@wp.kernel
def tiled(points: wp.array[wp.vec3], period: int, values: wp.array[float]):
    values[wp.tid()] = wp.pnoise(wp.rand_init(4), points[wp.tid()], period, 2, 5)


def test_periodic_noise_repeats_on_both_sides_of_zero():
    rng = np.random.default_rng(0)
    points = [0.25, 1.625, 4.5] + rng.integers(-3, 4, (11, 3)) * [3, 2, 5]
    values = run(tiled, 11, points.astype(np.float32), 3, np.zeros(11, np.float32))
    assert values[0] != 0 and (values == values[0]).all()


@pytest.mark.parametrize("period", [0, -2])
def test_a_period_must_be_positive(period):
    with pytest.raises(AssertionError, match="periods"):
        wp.launch(tiled, 1, [np.zeros((1, 3), np.float32), period, np.zeros(1, np.float32)])


def test_noise_is_zero_on_the_lattice_and_leaves_the_state_alone():
    @wp.kernel
    def kernel(values: wp.array[wp.vec3]):
        state, x = wp.rand_init(1), float(wp.tid() - 2)
        first = wp.noise(state, x + 0.3)
        values[wp.tid()] = wp.vec3(first, wp.noise(state, x + 0.3), wp.noise(state, wp.vec2(x, 7)))

    first, again, on_lattice = run(kernel, 5, np.zeros((5, 3), np.float32)).T
    assert first.all() and (first == again).all() and not on_lattice.any()


def test_curl_noise_has_no_divergence():
    @wp.kernel
    def kernel(points: wp.array[wp.vec4], octaves: wp.uint32, rates: wp.array2d[float]):
        i, axis = wp.tid()
        state, step = wp.rand_init(2), wp.vec4()
        step[axis] = 2.0**-9
        ahead = wp.curlnoise(state, points[i] + step, octaves)
        rates[i, axis] = (ahead - wp.curlnoise(state, points[i] - step, octaves))[axis] * 2.0**8

    points = np.random.default_rng(1).integers(-200, 200, (500, 4)).astype(np.float32) / 67
    rates = np.zeros((500, 3), np.float32)
    wp.launch(kernel, rates.shape, [points, 2, rates])
    assert np.abs(rates.sum(axis=1)).max() < 0.02 * np.abs(rates).mean()
    wp.launch(kernel, rates.shape, [points, 0, rates])
    assert not rates.any()
