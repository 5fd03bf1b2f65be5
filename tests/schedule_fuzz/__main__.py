"""Compares random nests of sums under random schedules with the interpreter."""

import argparse
import collections
import concurrent.futures
import functools
import os
import sys
import traceback

from schedule_fuzz.comparison import compare


def _attempt(seed, compiled):
    try:
        return compare(seed, compiled)
    except Exception:
        print(f"seed {seed} fails\n{traceback.format_exc(-4)}", flush=True)
        return "failed"


def main():
    parser = argparse.ArgumentParser(prog="make fuzz-schedules ARGS=...", description=__doc__)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=2_000, help="how many seeds")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many workers")
    parser.add_argument("--interpret", action="store_true", help="compile nothing")
    options = parser.parse_args()
    os.environ["TREADLE_VERIFY"] = "1"
    attempt = functools.partial(_attempt, compiled=not options.interpret)
    with concurrent.futures.ProcessPoolExecutor(options.jobs) as pool:
        seeds = range(options.start, options.start + options.count)
        counts = collections.Counter(pool.map(attempt, seeds))
    for how, count in counts.most_common():
        print(f"{count:6} {how}")
    return "failed" in counts


if __name__ == "__main__":
    sys.exit(main())
