"""Prints how many times as fast as on Warp each example steps, and reaches its first step."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.warp_examples.catalogue import EXAMPLES, Example
from benchmarks.warp_examples.runs import Run, run

_TARGET = 2.0


def _from_empty_cache(example: Example, package: str) -> Run:
    with tempfile.TemporaryDirectory(prefix="treadle-benchmarks-") as cache:
        return run(example, package, example.steps, Path(cache))


def _compared(theirs: float, ours: float, scale: float) -> str:
    mark = " " if theirs >= _TARGET * ours else "*"
    return f"{theirs * scale:10.3f} {ours * scale:10.3f} {theirs / ours:6.1f}{mark}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.warp_examples", description=__doc__)
    parser.add_argument("names", nargs="*", help="examples such as core/sph or sph, or folders")
    parser.add_argument(
        "--cpu-time", action="store_true", help="count processor seconds, for a busy machine"
    )
    options = parser.parse_args()
    known = {name: {name, *name.split("/")} for name in EXAMPLES}
    if unknown := set(options.names).difference(*known.values()):
        parser.error(f"no example is called {', '.join(unknown)}; there are {', '.join(EXAMPLES)}")
    clock = int(options.cpu_time)
    # Writes a checkout's bytecode, and brings both libraries' files into memory.
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    for package in "treadle", "warp":
        subprocess.run([sys.executable, "-c", f"import {package}"], env=variables, check=True)
    print(f"{'':39}{'a step, in ms':^30}{'the first step, in s':^30}")
    print(f"{'':39}" + 2 * f"{'Warp':>10} {'Treadle':>10} {'ratio':>6}  ")
    for name, example in EXAMPLES.items():
        if options.names and known[name].isdisjoint(options.names):
            continue
        runs = [_from_empty_cache(example, package) for package in ("warp", "treadle")]
        step = " " * 29
        if example.step:
            theirs, ours = (float(np.median(each.steps[:, clock])) for each in runs)
            step = _compared(theirs, ours, 1e3)
        first = _compared(runs[0].first[clock], runs[1].first[clock], 1)
        print(f"{name:39}{step} {first}", flush=True)
    print(f"* marks a ratio under {_TARGET:g}.")


main()
