"""What is run. Each case makes an object with a `step`, and an `answer` for the steps so far."""

import importlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.engines import ENGINES


@dataclass(frozen=True)
class Case:
    name: str
    description: str
    size: int
    small_size: int

    def make(self, size: int) -> Any:
        library, _, name = self.name.partition("-")
        module = {"newton": "newton_scenes", "nn": "networks"}[library]
        return importlib.import_module(f"benchmarks.libraries.{module}").make(name, size)

    def answer(self, engine: str, size: int, cache: Path) -> np.ndarray:
        with Run(self, engine, size, cache) as run:
            return run.answer


class Run(subprocess.Popen):
    """A case in a process of its own, which has taken its first step: see `child.py`."""

    def __init__(self, case: Case, engine: str, size: int, cache: Path) -> None:
        super().__init__(
            [sys.executable, "-m", "benchmarks.libraries.child", case.name, str(size)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[2],
            env=os.environ | ENGINES[engine].environment(cache),
            text=True,
        )
        report = self._report()
        self.first_seconds, self.answer = report["first"], np.array(report["answer"])

    def _report(self) -> Any:
        if not (line := self.stdout.readline()):
            raise RuntimeError(f"{' '.join(self.args)} exited with {self.wait()}")
        return json.loads(line)

    def step(self) -> float:
        print(file=self.stdin, flush=True)
        return self._report()


_ALL = [
    Case("newton-xpbd", "XPBD, 64 quadrupeds", 64, 3),
    Case("newton-featherstone", "Featherstone, the same", 64, 3),
    Case("newton-mujoco", "MuJoCo, the same", 64, 3),
    Case("newton-vbd-rigid", "VBD, the same", 64, 3),
    Case("newton-collisions", "XPBD, 48 stacks of six kinds of shape", 48, 6),
    Case("newton-semi-implicit", "semi-implicit, a cloth of 24 by 24 on a sphere", 24, 7),
    Case("newton-vbd", "VBD, the same at 48 by 48", 48, 7),
    Case("newton-gradient", "the semi-implicit cloth's gradient, on a tape", 24, 7),
    Case("newton-gradient-rigid", "the Featherstone quadrupeds' gradient", 64, 3),
    Case("nn-perceptron", "Adam on layers of 64, 256, 256 and 10, in batches of 256", 256, 19),
    Case("nn-convolutional", "Adam on two convolutions, for 64 images of 16 by 16", 64, 3),
]
CASES = {case.name: case for case in _ALL}
