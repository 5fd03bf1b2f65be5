"""Prints how many times as fast as on Warp each case steps, and reaches its first step."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.libraries.cases import CASES, Case, Run

_ROUNDS, _STEPS_IN_A_TURN = 7, 3


def _compared(case: Case) -> str:
    with (
        tempfile.TemporaryDirectory(prefix="treadle-benchmarks-") as cache,
        Run(case, "warp", case.size, Path(cache)) as theirs,
        Run(case, "treadle", case.size, Path(cache)) as ours,
    ):
        # They take turns, since a shared machine's speed drifts.
        seconds = [
            [[run.step() for _ in range(_STEPS_IN_A_TURN)] for run in (theirs, ours)]
            for _ in range(_ROUNDS)
        ]
    steps, firsts = 1e3 * np.median(seconds, (0, 2)), (theirs.first_seconds, ours.first_seconds)
    difference = np.abs(ours.answer - theirs.answer).max() / np.abs(theirs.answer).max()
    times = "".join(f"{a:10.2f} {b:10.2f} {a / b:6.1f} " for a, b in (steps, firsts))
    return f"{times}{difference:12.1e}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.libraries", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(CASES)}")
    names = parser.parse_args().names or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"no case is called {', '.join(unknown)}")
    print(f"{'':23}{'a step, in ms':^29}{'the first step, in s':^29}")
    print(f"{'':23}" + 2 * f"{'Warp':>10} {'Treadle':>10} {'ratio':>6} " + "  difference")
    for case in map(CASES.get, names):
        print(f"{case.name:23}{_compared(case)}", flush=True)


main()
