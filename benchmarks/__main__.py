"""Times Treadle and its peers on the same workloads, and fails if any answer is wrong."""

import argparse
import importlib.util
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.engines import DEFAULT_ENGINES, ENGINES, Engine
from benchmarks.harness import Method, compare, workers_for
from benchmarks.limits import limits_table, measure_limit
from benchmarks.report import Results, Table, preamble
from benchmarks.scaling import scaling_lines
from benchmarks.summary import summary
from benchmarks.workload import Launch, Workload
from benchmarks.workloads import EIGHT, SECTIONS, TWELVE

Sections = dict[str, list[Workload]]


class Suite(NamedTuple):
    module: str
    sections: Sections
    engines: dict[str, Engine]
    default_engines: Sequence[str]
    summary: Callable[[Results, Sequence[Engine]], str | None] = summary


ON_CPU = Suite("benchmarks", SECTIONS, ENGINES, DEFAULT_ENGINES)


def main(arguments: Sequence[str] | None = None, suite: Suite = ON_CPU) -> int:
    parser = _parser(suite)
    options = parser.parse_args(arguments)
    usual = ["twelve", "training"] if options.chart else ["twelve"] if options.scaling else []
    names = options.names or usual
    shows_devices = suite is ON_CPU and ("devices" in names or not names)
    if names and not (names := [name for name in names if name != "devices"]):
        return _show_devices(options.small)
    try:
        engines = _select_engines(options.engines or _installed_defaults(suite), suite.engines)
        sections = _select_workloads(names, suite.sections)
        chosen = [workload for workloads in sections.values() for workload in workloads]
        _check(options, chosen, engines)
    except ValueError as error:
        parser.error(str(error))

    method = Method(options.rounds, options.seconds, options.small)
    if options.scaling:
        for line in scaling_lines([workload.name for workload in chosen], engines[0], method):
            print(line, flush=True)
        return 0

    results = _run(sections, engines, method)
    if figures := suite.summary(results, engines):
        print(f"\n{figures}")
    faults = [
        f"{name} failed on {engine}: {outcome.fault}"
        for name, outcomes in results.items()
        for engine, outcome in outcomes.items()
        if outcome.fault
    ]
    for fault in faults:
        print(f"\n{fault}", file=sys.stderr)
    if options.chart and not faults:
        from benchmarks.chart import write_chart

        write_chart(options.chart, results, engines)
    return max(bool(faults), _show_devices(options.small) if shows_devices else 0)


def _show_devices(is_small: bool) -> int:
    size = ["64"] if is_small else []
    return subprocess.call([sys.executable, "-m", "benchmarks.devices", *size])


def _run(sections: Sections, engines: Sequence[Engine], method: Method) -> Results:
    """Prints the report as it is measured."""
    print(preamble(engines, method), flush=True)
    results, limits = {}, {}
    with workers_for(engines) as (first, *others):
        for title, workloads in sections.items():
            packages = {package for workload in workloads for package in workload.packages}
            rivals = [worker for worker in others if worker.engine.package in packages]
            workers = [first, *(worker for worker in rivals if worker.engine.matters_in(title))]
            table = Table([worker.engine for worker in workers])
            print(f"\n{table.heading(title)}", flush=True)
            for workload in workloads:
                expected = workload.expected(method.size_of(workload))
                results[workload.name] = compare(workload, expected, workers, method)
                print(table.row(workload, results[workload.name]), flush=True)
                if isinstance(workload, Launch) and workload.flops:
                    limits[workload.name] = measure_limit(workload, expected, method)
            if mean := table.mean("geometric mean", [results[each.name] for each in workloads]):
                print(mean)
    if limits:
        print(f"\n{limits_table(limits, results, engines[0].name)}")
    return results


def _check(
    options: argparse.Namespace, chosen: Sequence[Workload], engines: Sequence[Engine]
) -> None:
    """Refuses now what would otherwise fail after minutes of timing."""
    if options.rounds < 1:
        raise ValueError(f"--rounds must be at least 1, not {options.rounds}")
    others = [workload.name for workload in chosen if workload.name not in TWELVE]
    if options.scaling and others:
        raise ValueError(f"--scaling is for the twelve, and not for {', '.join(others)}")
    if options.scaling and (engines[0].is_peer or engines[0].on_gpu):
        raise ValueError(f"--scaling is for Treadle on the CPU, and not for {engines[0].name}")
    if not options.chart:
        return
    if options.chart.suffix not in (".svg", ".png") or not options.chart.parent.is_dir():
        raise ValueError(f"--chart needs an SVG or PNG in a folder that exists: {options.chart}")
    drawn = [workload for workload in chosen if workload.name in (*TWELVE, *EIGHT)]
    peers = {engine.package for engine in engines[1:] if engine.is_peer}
    if not any(engines[0].package in each.packages and peers & {*each.packages} for each in drawn):
        raise ValueError(
            "--chart needs one of the twelve or a training row, and a peer among the engines "
            "that runs it"
        )
    if not importlib.util.find_spec("matplotlib"):
        raise ValueError("--chart needs matplotlib, which `make bench` installs")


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
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help="a workload, a section, the start of a name, `twelve`: one of each kind of kernel, "
        "or `devices`: what a divided step sends and holds",
    )
    add(
        "--engines",
        metavar="A,B",
        help=f"ratios are to the first (default: those installed of {defaults})",
    )
    add("--rounds", type=int, default=5, help="turns for each engine (default: %(default)s)")
    add("--seconds", type=float, default=0.2, help="the length of a turn (default: %(default)s)")
    add("--small", action="store_true", help="use tiny sizes, only to check the answers")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--chart", type=Path, metavar="PATH", help="draw the twelve and the training rows")
    either(
        "--scaling", action="store_true", help="time the twelve out of cache, and ten times that"
    )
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
        elif name == "twelve":
            chosen.update(TWELVE)
        elif matches := {w for w, title in titles.items() if w.startswith(name) or title == name}:
            chosen |= matches
        else:
            choices = ", ".join([*known, "twelve", *titles])
            raise ValueError(f"there is no workload {name!r}; choose from {choices}")
    sections = {title: [w for w in ws if w.name in chosen] for title, ws in known.items()}
    return {title: workloads for title, workloads in sections.items() if workloads}


if __name__ == "__main__":
    sys.exit(main())
