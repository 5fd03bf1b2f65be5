"""Times Treadle and its peers on the same workloads, and fails if any answer is wrong."""

import argparse
import sys
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.engines import DEFAULT_ENGINES, ENGINES, Engine
from benchmarks.harness import Method, compare, workers_for
from benchmarks.report import Outcomes, Table, preamble
from benchmarks.workload import Workload
from benchmarks.workloads import KERNEL_SECTIONS, SECTIONS

Sections = dict[str, list[Workload]]


class Suite(NamedTuple):
    module: str
    sections: Sections
    engines: dict[str, Engine]
    default_engines: Sequence[str]


ON_CPU = Suite("benchmarks", SECTIONS, ENGINES, DEFAULT_ENGINES)


def main(arguments: Sequence[str] | None = None, suite: Suite = ON_CPU) -> int:
    parser = _parser(suite)
    options = parser.parse_args(arguments)
    try:
        engines = _select_engines(options.engines or _installed_defaults(suite), suite.engines)
        sections = _select_workloads(options.names, suite.sections)
    except ValueError as error:
        parser.error(str(error))
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {options.rounds}")

    method = Method(options.rounds, options.seconds, options.small)
    faults = _run(sections, engines, method)
    for fault in faults:
        print(f"\n{fault}", file=sys.stderr)
    return 1 if faults else 0


def _run(sections: Sections, engines: Sequence[Engine], method: Method) -> list[str]:
    """Prints the report, and returns what went wrong."""
    print(preamble(engines, method), flush=True)
    results: dict[str, list[Outcomes]] = {title: [] for title in sections}
    faults = []
    with workers_for(engines) as (first, *others):
        for title, workloads in sections.items():
            packages = {package for workload in workloads for package in workload.packages}
            rivals = [worker for worker in others if worker.engine.package in packages]
            workers = [first, *(worker for worker in rivals if worker.engine.matters_in(title))]
            table = Table([worker.engine for worker in workers])
            print(f"\n{table.heading(title)}", flush=True)
            for workload in workloads:
                outcomes = compare(workload, workers, method)
                print(table.row(workload, outcomes), flush=True)
                results[title].append(outcomes)
                faults += [
                    f"{workload.name} failed on {name}: {outcome.fault}"
                    for name, outcome in outcomes.items()
                    if outcome.fault
                ]
            if mean := table.mean("geometric mean", results[title]):
                print(mean)
    if all(title in results for title in KERNEL_SECTIONS):
        kernels = [row for title in KERNEL_SECTIONS for row in results[title]]
        everywhere = [e for e in engines[1:] if all(map(e.matters_in, KERNEL_SECTIONS))]
        table = Table([engines[0], *everywhere])
        if mean := table.mean("geometric mean", kernels):
            print(f"\n{table.heading(' and '.join(KERNEL_SECTIONS))}\n{mean}")
    return faults


def _parser(suite: Suite) -> argparse.ArgumentParser:
    listing = ["engines:"]
    listing += [f"  {e.name:18}{e.package}: {e.description}" for e in suite.engines.values()]
    for title, workloads in suite.sections.items():
        listing += [f"\n{title}:", *(f"  {w.name:18}{w.description}" for w in workloads)]
    parser = argparse.ArgumentParser(
        prog=f"python -m {suite.module}",
        description=__doc__,
        epilog="\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, defaults = parser.add_argument, ",".join(suite.default_engines)
    add("names", nargs="*", metavar="NAME", help="a workload, a section, or the start of a name")
    add(
        "--engines",
        metavar="A,B",
        help=f"ratios are to the first (default: those installed of {defaults})",
    )
    add("--rounds", type=int, default=5, help="turns for each engine (default: %(default)s)")
    add("--seconds", type=float, default=0.2, help="the length of a turn (default: %(default)s)")
    add("--small", action="store_true", help="use tiny sizes, only to check the answers")
    return parser


def _installed_defaults(suite: Suite) -> str:
    missing = [name for name in suite.default_engines if suite.engines[name].version() is None]
    if missing:
        print(f"Left out, because not installed: {', '.join(missing)}")
    return ",".join(name for name in suite.default_engines if name not in missing)


def _select_engines(names: str, known: dict[str, Engine]) -> list[Engine]:
    engines = []
    for name in dict.fromkeys(names.split(",")):
        if name not in known:
            raise ValueError(f"there is no engine {name!r}; choose from {', '.join(known)}")
        if known[name].version() is None:
            raise ValueError(
                f"{name} is not installed; run `make bench`, or leave it out of --engines"
            )
        engines.append(known[name])
    return engines


def _select_workloads(names: Sequence[str], known: Sections) -> Sections:
    titles = {w.name: title for title, workloads in known.items() for w in workloads}
    chosen = set() if names else set(titles)
    for name in names:
        if name in titles:
            chosen.add(name)
        elif matches := {w for w, title in titles.items() if w.startswith(name) or title == name}:
            chosen |= matches
        else:
            choices = ", ".join([*known, *titles])
            raise ValueError(f"there is no workload {name!r}; choose from {choices}")
    sections = {title: [w for w in ws if w.name in chosen] for title, ws in known.items()}
    return {title: workloads for title, workloads in sections.items() if workloads}


if __name__ == "__main__":
    sys.exit(main())
