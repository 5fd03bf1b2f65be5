"""Runs an example in a process of its own, and compares two such runs."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.engines import ENGINES
from benchmarks.warp_examples.catalogue import Example

_LONGEST_RUN = 900  # Seconds.
_TOLERANCE = 1e-4  # Of an array's largest magnitude.


@dataclass(frozen=True)
class Run:
    """Times are pairs of seconds: by the clock, and of the processor."""

    first: np.ndarray
    """From before the library's import to the end of the first step."""
    steps: np.ndarray
    """A pair for each later step."""
    state: dict[str, np.ndarray]


def run(example: Example, package: str, steps: int, cache: Path) -> Run:
    environment = os.environ | ENGINES[package].environment(cache)
    # Installed packages come with bytecode, so a checkout may have it too.
    environment |= {"PYTHONDONTWRITEBYTECODE": "", "MPLBACKEND": "agg"}
    with tempfile.TemporaryDirectory(prefix="treadle-examples-") as folder:
        results = Path(folder, "results.npz")
        child = "benchmarks.warp_examples.child"
        done = subprocess.run(
            [sys.executable, "-m", child, package, example.name, str(steps), results],
            cwd=Path(__file__).parents[2],
            env=environment,
            capture_output=True,
            text=True,
            timeout=_LONGEST_RUN,
            check=False,
        )
        if done.returncode:
            raise RuntimeError(f"{example.name} failed on {package}:\n{done.stderr[-3000:]}")
        with np.load(results) as saved:
            state = {k.removeprefix("state "): x for k, x in saved.items() if k.startswith("state")}
            return Run(saved["first"], saved["steps"], state)


def differences(example: Example, ours: Run, theirs: Run) -> list[str]:
    """How the results differ by more than rounding explains."""
    found = []
    for path, expected in theirs.state.items():
        scale = float(np.abs(expected).max())
        errors = np.abs(ours.state[path].astype(float) - expected)
        if (share := np.mean(~(errors <= _TOLERANCE * scale))) > example.outliers:
            found.append(
                f"{share:.3%} of {path} differs, by up to {errors.max():.2g} in {scale:.2g}"
            )
    return found
