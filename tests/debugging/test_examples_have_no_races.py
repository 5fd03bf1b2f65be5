"""The race checker, and its warnings, stay silent on every example that has kernels."""

import jax
import numpy as np
import pytest

import treadle as wp
from support.examples import EXAMPLES, load


def cloth(example):
    return example.run_batch("", example.step_treadle, 5, 5, np.full(2, 5e4), np.ones((2, 3)))


def diffusion(example):
    with jax.enable_x64(True):
        return example.denoise(example.step_with_kernels, *example.problem(12), steps=2)


def fit_mesh(example):
    (points, faces), cameras = example.ball(3), example.cameras_along(np.ones((1, 3)))
    render = wp.jax_callable(example.render, output_dims=(1, 8, 8))
    return render(points, faces.ravel(), cameras)


def waves(example):
    pulse = example.bump(32, example.SOURCE, 0.05)
    return example.listen(pulse, np.full_like(pulse, 0.5), steps=45)


RUNS = {
    "cloth": cloth,
    "diffusion": diffusion,
    "fit_cloth": lambda example: list(example.fit(resolution=3, steps=4, iterations=2)),
    "fit_mesh": fit_mesh,
    "mpm": lambda example: example.throw(np.array([2.4, -2.0]), resolution=16),
    "sph": lambda example: list(example.simulate(spacing=0.125, seconds=0.05, frames=1)),
    "waves": waves,
}
WITH_KERNELS = [path.stem for path in EXAMPLES.glob("*.py") if "treadle as wp" in path.read_text()]


@pytest.mark.filterwarnings("error:.*has a race")
@pytest.mark.parametrize("name", sorted(WITH_KERNELS))
def test_an_example_has_no_race(monkeypatch, name):
    monkeypatch.setattr(wp.config, "check_races", True)
    jax.block_until_ready(RUNS[name](load(name)))  # A race raises.
