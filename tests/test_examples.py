"""The examples run as a user runs them, at small sizes."""

import re
import subprocess
import sys
from pathlib import Path

from matplotlib.image import imread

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
