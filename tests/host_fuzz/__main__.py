"""Runs random host programs in every way that Treadle can, and prints each failure shrunk."""

import argparse
import os
import sys

from host_fuzz import runner
from host_fuzz.comparisons import COMPARISONS
from host_fuzz.features import FEATURES
from host_fuzz.generator import generate


def _names_from(known):
    def parse(text):
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return text.split(",")

    return {"type": parse, "action": "extend", "default": [], "metavar": "A,B"}


def main():
    parser = argparse.ArgumentParser(
        prog="make fuzz-host ARGS=...",
        description=__doc__,
        epilog=f"Comparisons: {', '.join(COMPARISONS)}. Features: {', '.join(FEATURES)}.",
    )
    add = parser.add_argument
    add("--start", type=int, default=0, help="the first seed")
    add("--count", type=int, default=2000, help="how many seeds")
    add("--jobs", type=int, default=os.cpu_count(), help="how many workers")
    add("--only", **_names_from(COMPARISONS), help="these comparisons, for every seed")
    add("--without", **_names_from([*COMPARISONS, *FEATURES]), help="features or comparisons")
    add("--no-shrink", action="store_true", help="print failures as they are")
    add("--print", action="store_true", help="print the programs, and run nothing")
    options = parser.parse_args()
    campaign = runner.Campaign(options.only, options.without)
    seeds, kinds = range(options.start, options.start + options.count), set()
    if options.print:
        print(*(generate(seed, campaign.without).source for seed in seeds), sep="\n")
        return False

    def report(seed, failures, worker):
        for k, failure in enumerate(failures):
            kind = failure.outcome.kind
            # Any two wrong answers look alike, whatever their causes.
            if kind in kinds and (k or "differ" not in kind):
                print(f"seed {seed} also fails `{failure.comparison}`: {kind}", flush=True)
            else:
                kinds.add(kind)
                print(failure if options.no_shrink else runner.shrunk(failure, worker), flush=True)
        if seed % 200 == 199:
            print(f"seed {seed}: {len(campaign.failures)} failures", flush=True)

    campaign.run(seeds, options.jobs, report)
    seconds = sum(os.times()[:4])
    print(f"{campaign}\n\n{1000 * seconds / options.count:.0f} ms of CPU time for each seed")
    return bool(campaign.failures)


if __name__ == "__main__":
    sys.exit(main())
