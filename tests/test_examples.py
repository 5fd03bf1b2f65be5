"""The examples run as a user runs them, at small sizes, and their kernels can be differentiated."""

import re
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from matplotlib.image import imread

import treadle as wp

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_cloth_agrees_with_jax_numpy_and_draws_a_picture(tmp_path):
    # Long enough to land on the ball and start to fold.
    command = [sys.executable, EXAMPLES / "cloth.py", "--resolution", "11", "--steps", "300"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert float(re.search(r"(\S+) m apart", run.stdout)[1]) < 1e-5

    picture = imread(tmp_path / "build" / "cloth.png")
    painted = (picture != picture[0, 0]).any(axis=-1)
    assert painted.mean() > 0.1


def test_sph_water_crosses_the_tank_losing_energy_and_is_drawn(tmp_path):
    command = [sys.executable, EXAMPLES / "sph.py", "--resolution", "8", "--seconds", "0.9"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    pattern = r"front at (\S+) m, mean density (\S+), energy (\d+)%"
    fronts, densities, energies = zip(
        *[map(float, line) for line in re.findall(pattern, run.stdout)], strict=True
    )
    assert fronts[0] < 0.8 and 1.55 < max(fronts) < 1.7
    assert 0.7 < min(densities) and max(densities) < 1.05
    assert 40 < energies[-1] < energies[0] <= 100

    picture = imread(tmp_path / "build" / "sph.png")
    assert (picture[..., 2] - picture[..., 0] > 0.2).mean() > 0.05


def test_fit_recovers_the_materials_with_the_same_bits_on_any_threads(tmp_path):
    command = [sys.executable, EXAMPLES / "fit_cloth.py", "--resolution", "6", "--steps", "100"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "every guess has the same bits" in run.stdout
    table = np.array(re.findall(r"^" + r" +([\d.]+)" * 4 + "$", run.stdout, re.MULTILINE), float)
    assert len(table) == 8
    np.testing.assert_allclose(table[:, 1::2], table[:, ::2], rtol=0.01)

    picture = imread(tmp_path / "build" / "fit_cloth.png")
    assert (np.ptp(picture[..., :3], axis=-1) > 0.2).mean() > 0.01


@pytest.fixture
def in_float64(tmp_path, monkeypatch):
    """Loads a copy of an example in float64, where finite differences are accurate."""

    def load(name):
        source = re.sub(r"\bwp\.vec\d\b", r"\g<0>d", (EXAMPLES / name).read_text())
        (tmp_path / name).write_text(re.sub(r"\bfloat\b", "wp.float64", source))
        return SimpleNamespace(**runpy.run_path(str(tmp_path / name)))

    monkeypatch.syspath_prepend(EXAMPLES)
    with jax.enable_x64(True):
        yield load


def check_two_orders(function, *arguments):
    # The step is small enough that no particle crosses a kink, such as the ball's surface.
    check_grads(function, arguments, order=2, modes=("fwd", "rev"), eps=1e-6, atol=1e-6, rtol=1e-6)


def test_cloth_step_has_two_orders_of_derivatives(in_float64):
    cloth, rng = in_float64("cloth.py"), np.random.default_rng(0)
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
    return in_float64("sph.py"), grid, x


def test_sph_densities_have_two_orders_of_derivatives(water):
    sph, grid, x = water
    check_two_orders(partial(wp.jax_kernel(sph.find_densities), grid.id), 1.0, x)


def test_sph_accelerations_have_two_orders_of_derivatives(water):
    sph, grid, x = water
    rng = np.random.default_rng(1)
    v, density = rng.normal(size=x.shape), rng.uniform(0.8, 1.3, len(x))
    check_two_orders(partial(wp.jax_kernel(sph.find_accelerations), grid.id), 1.0, x, v, density)
