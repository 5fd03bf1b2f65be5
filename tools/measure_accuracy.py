"""Measures the worst errors of the compiled elementary functions, for docs/accuracy.md.

    python tools/measure_accuracy.py                       # all functions
    python tools/measure_accuracy.py --stride 1 sin cos    # every float32 there is

float32 is compared with NumPy and SciPy in float64, and float64 with mpmath.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.elementary import BINARY, ORACLES, nearest_to_quarter_turns, sample, ulp_errors

LIMIT = 4.0
BLOCK = 2**16

Arguments = list[np.ndarray]


def every_float32(stride: int) -> Iterator[Arguments]:
    for start in range(0, 2**32, BLOCK * stride):
        bits = np.arange(start, min(start + BLOCK * stride, 2**32), stride, dtype=np.uint32)
        yield [bits.view(np.float32)]


def blocks(name: str, dtype: type, samples: int, stride: int) -> Iterator[Arguments]:
    for seed, start in enumerate(range(0, samples, BLOCK)):
        yield sample(name, dtype, min(BLOCK, samples - start), seed)
    if name in ("sin", "cos", "tan"):
        yield [nearest_to_quarter_turns(dtype)]
    if dtype is np.float32 and name not in BINARY:
        yield from every_float32(stride)


def worst_case(name: str, all_arguments: Iterator[Arguments]) -> tuple[float, str]:
    cases = []
    for arguments in all_arguments:
        errors = ulp_errors(name, *arguments)
        index = errors.argmax()
        cases.append((errors[index], ", ".join(str(column[index]) for column in arguments)))
    return max(cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="function", default=list(ORACLES))
    parser.add_argument("--stride", type=int, default=127, help="try every n-th float32")
    parser.add_argument("--samples32", type=int, default=2**21, help="random float32 arguments")
    parser.add_argument("--samples64", type=int, default=2**16, help="random float64 arguments")
    options = parser.parse_args()
    for name in options.names:
        if name not in ORACLES:
            parser.error(f"no function is called {name}: choose from {', '.join(ORACLES)}")

    print("| Function | float32 | at | float64 | at |")
    print("|---|---|---|---|---|")
    failures = []
    for name in options.names:
        cells = [f"`{name}`"]
        for dtype, samples in ((np.float32, options.samples32), (np.float64, options.samples64)):
            error, place = worst_case(name, blocks(name, dtype, samples, options.stride))
            cells += [f"{np.ceil(100 * error) / 100:.2f}", place]
            if error > LIMIT:
                failures.append(f"{name} in {dtype.__name__}")
        print(f"| {' | '.join(cells)} |", flush=True)
    if failures:
        sys.exit(f"More than {LIMIT:g} ULP: {', '.join(failures)}")


if __name__ == "__main__":
    main()
