"""What the back end aims at on an H100, beside what was measured."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from benchmarks.engines import Engine
from benchmarks.report import Results, line, ratio, times
from benchmarks.workloads import EIGHT


def targets(results: Results, engines: Sequence[Engine]) -> str | None:
    """Leaves out a row unless all that it needs was run, and gave the right answers."""
    rows = [line(label, cells, note) for label, *cells, note in _rows(results, engines[0].name)]
    return "\n".join([line("TARGETS", ["measured", "target"]), *rows]) if rows else None


def _rows(results: Results, own: str) -> Iterator[tuple[str, str, str, str]]:
    for name in "stream-saxpy", "stream-stencil":
        if (outcome := results.get(name, {}).get(own)) and outcome.cost and not outcome.fault:
            yield name, f"{1 / outcome.cost:.0%}", "≥ 85%", "of the bandwidth of a copy"
    for name in "sums-dense", "sums-sparse":
        if speed := ratio(results.get(name, {}), own, ["native"]):
            yield name, times(1 / speed), "≤ 3×", "the time of hardware atomics"
    speeds = [ratio(results.get(name, {}), own, ["jax-gpu"]) for name in EIGHT]
    if all(speeds):
        yield "the eight gradients", times(geometric_mean(speeds)), "≥ 2×", "as fast as jax.numpy"
