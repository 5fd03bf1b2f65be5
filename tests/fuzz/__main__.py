"""Compares random kernels across the compiler's paths, and prints each kind of failure shrunk."""

import argparse
import os
import sys
import time

from fuzz import oracles, runner


def main():
    parser = argparse.ArgumentParser(prog="make fuzz ARGS=...", description=__doc__)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20_000, help="how many seeds")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many workers")
    parser.add_argument("--only", choices=oracles.BY_NAME, help="one comparison, for every seed")
    parser.add_argument("--no-shrink", action="store_true", help="print failures as they are")
    parser.add_argument("--optimise", action="store_true", help="have LLVM optimise every program")
    options = parser.parse_args()
    campaign = runner.Campaign(options.only, 1.0 if options.optimise else runner.OPTIMISED)
    kinds, began = set(), time.monotonic()

    def report(seed, failure, worker):
        if failure:
            kind = failure.comparison, failure.outcome.kind
            # Any two wrong answers look alike, whatever their causes.
            if kind in kinds and not kind[1].startswith("AssertionError"):
                print(f"seed {seed} also fails `{kind[0]}`: {kind[1]}", flush=True)
            else:
                kinds.add(kind)
                print(failure if options.no_shrink else runner.shrunk(failure, worker), flush=True)
        if seed % 1000 == 999:
            seconds = time.monotonic() - began
            print(f"seed {seed}: {len(campaign.failures)} failures, {seconds:.0f} s", flush=True)

    campaign.run(range(options.start, options.start + options.count), options.jobs, report)
    seconds = sum(os.times()[:4])
    print(f"{campaign}\n\n{1000 * seconds / options.count:.0f} ms of CPU time for each seed")
    return bool(campaign.failures)


if __name__ == "__main__":
    sys.exit(main())
