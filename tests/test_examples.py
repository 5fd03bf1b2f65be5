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
