"""The examples run as a user runs them, and their kernels can be differentiated."""

import re
from functools import partial

import jax
import numpy as np
import pytest
from jax.test_util import check_grads

import treadle as wp
from support.examples import load_in_float64, run_quick, share_in_colour


def test_cloth_agrees_with_jax_numpy_and_draws_a_picture(tmp_path):
    output, picture = run_quick("cloth", tmp_path)
    assert "300/300" in output  # Long enough to land on the ball and start to fold.
    assert float(re.search(r"(\S+) m apart", output)[1]) < 1e-5
    assert (picture != picture[0, 0]).any(axis=-1).mean() > 0.1


def test_sph_water_crosses_the_tank_losing_energy_and_is_drawn(tmp_path):
    output, picture = run_quick("sph", tmp_path)
    pattern = r"front (\S+) m, density (\S+), energy (\d+)%"
    fronts, densities, energies = np.array(re.findall(pattern, output), float).T
    assert fronts[0] < 0.8 and 1.55 < max(fronts) < 1.7
    assert 0.7 < min(densities) and max(densities) < 1.05
    assert 38.5 < energies[-1] < energies[0] <= 100
    assert (picture[..., 2] - picture[..., 0] > 0.2).mean() > 0.05


def test_fit_recovers_the_materials_with_the_same_bits_on_any_threads(tmp_path):
    output, picture = run_quick("fit_cloth", tmp_path)
    assert "every guess has the same bits" in output
    table = np.array(re.findall(r"^" + r" +([\d.]+)" * 4 + "$", output, re.MULTILINE), float)
    assert len(table) == 8
    np.testing.assert_allclose(table[:, 1::2], table[:, ::2], rtol=0.01)
    assert share_in_colour(picture) > 0.01


def test_a_mesh_is_fitted_to_depth_images(tmp_path):
    output, picture = run_quick("fit_mesh", tmp_path)
    first, *_, last = map(float, re.findall(r"depths off by (\S+)", output))
    assert first > 0.5 and last < 0.02
    assert float(re.search(r"a vertex is (\S+) from", output)[1]) < 0.02
    assert share_in_colour(picture) > 0.05


def test_mpm_learns_to_hit_the_target_and_is_drawn(tmp_path):
    output, picture = run_quick("mpm", tmp_path)
    first, *_, last = map(float, re.findall(r"misses by (\S+) mm", output))
    assert first > 200 and last < 10
    # Thrown downwards, the ball can reach the target above it only by bouncing.
    assert float(re.search(r"learnt is \(\S+, (\S+)\)", output)[1]) < 0
    assert share_in_colour(picture) > 0.03


@pytest.fixture
def in_float64(tmp_path):
    with jax.enable_x64(True):
        yield partial(load_in_float64, directory=tmp_path)


def test_mpm_falls_freely_bounces_and_has_the_gradient_of_finite_differences(in_float64):
    mpm, velocity = in_float64("mpm"), np.array([2.4, -2.0])
    evaluate = jax.jit(jax.value_and_grad(partial(mpm.loss, resolution=16), has_aux=True))
    (_, frames), gradient = evaluate(velocity)

    centres = np.mean(frames, axis=1)
    accelerations = np.diff(centres[:8], 2, axis=0) / (mpm.SECONDS / mpm.FRAMES) ** 2
    np.testing.assert_allclose(accelerations - [0, -9.81], 0, atol=1e-5)
    lowest, rightmost = centres[:, 1].argmin(), centres[:, 0].argmax()
    assert lowest < rightmost < mpm.FRAMES - 5 and centres[-1, 1] > centres[lowest, 1] + 0.2

    def loss(velocity):
        return evaluate(velocity)[0][0]

    differences = [(loss(velocity + h) - loss(velocity - h)) / 2e-8 for h in 1e-8 * np.eye(2)]
    np.testing.assert_allclose(gradient, differences, rtol=1e-5)


def check_two_orders(function, *arguments):
    # The step is small enough that no particle crosses a kink, such as the ball's surface.
    check_grads(function, arguments, order=2, modes=("fwd", "rev"), eps=1e-6, atol=1e-6, rtol=1e-6)


def test_cloth_step_has_two_orders_of_derivatives(in_float64):
    cloth, rng = in_float64("cloth"), np.random.default_rng(0)
    x = cloth.flat_cloth(7) + rng.uniform(-0.02, 0.02, (7, 7, 3)) - np.array([0, 0, 0.12])
    assert 0 < (np.linalg.norm(x, axis=-1) < cloth.RADIUS).mean() < 0.5
    v, wind = rng.normal(size=x.shape), rng.normal(size=3)
    check_two_orders(cloth.step_treadle, x, v, 800.0, 20.0, wind)


@pytest.fixture
def water(in_float64):
    """Particles with about 20 neighbours each, and their grid."""
    x = np.random.default_rng(0).uniform(0, 2, (75, 3))
    grid = wp.HashGrid(4, 4, 4, dtype=wp.float64)
    grid.build(x, 1.0)
    return in_float64("sph"), grid, x


def test_sph_densities_have_two_orders_of_derivatives(water):
    sph, grid, x = water
    check_two_orders(partial(wp.jax_kernel(sph.find_densities), grid.id), 1.0, x)


def test_sph_accelerations_have_two_orders_of_derivatives(water):
    sph, grid, x = water
    rng = np.random.default_rng(1)
    v, density = rng.normal(size=x.shape), rng.uniform(0.8, 1.3, len(x))
    check_two_orders(partial(wp.jax_kernel(sph.find_accelerations), grid.id), 1.0, x, v, density)
