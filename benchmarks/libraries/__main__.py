"""Prints how many times as fast as on Warp each case steps, and reaches its first step."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.libraries.cases import CASES

_STEPS = 9


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.libraries", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(CASES)}")
    names = parser.parse_args().names or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"no case is called {', '.join(unknown)}")
    print(f"{'':23}{'a step, in ms':^29}{'the first step, in s':^29}")
    print(f"{'':23}" + 2 * f"{'Warp':>10} {'Treadle':>10} {'ratio':>6} " + "  difference")
    for case in map(CASES.get, names):
        with tempfile.TemporaryDirectory(prefix="treadle-benchmarks-") as cache:
            runs = [case.report(x, case.size, _STEPS, Path(cache)) for x in ("warp", "treadle")]
        steps, firsts = [1e3 * np.median(x["steps"]) for x in runs], [x["first"] for x in runs]
        times = "".join(f"{a:10.2f} {b:10.2f} {a / b:6.1f} " for a, b in (steps, firsts))
        theirs, ours = (np.array(each["answer"]) for each in runs)
        difference = np.abs(ours - theirs).max() / np.abs(theirs).max()
        print(f"{case.name:23}{times}{difference:12.1e}", flush=True)


main()
