"""The race checker, and its warnings, stay silent on every example."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
CHECKED = f"""
import runpy, sys, warnings, treadle
treadle.config.check_races = True
warnings.filterwarnings("error", ".*has a race")
sys.argv, sys.path[0] = sys.argv[1:], {str(EXAMPLES)!r}
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize(
    "command",
    [
        "cloth.py --resolution 5 --steps 5",
        "diffusion.py --size 12 --steps 2",
        "divergence.py --rings 3",
        "fit_cloth.py --resolution 3 --steps 4 --iterations 2",
        "sph.py --resolution 4 --seconds 0.05",
        "waves.py --size 32",
    ],
)
def test_an_example_has_no_race(tmp_path, command):
    name, *flags = command.split()
    arguments = [sys.executable, "-c", CHECKED, EXAMPLES / name, *flags]
    run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
