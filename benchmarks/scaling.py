"""Whether ten times the work takes ten times as long, and how much memory a launch borrows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from benchmarks.engines import Engine
from benchmarks.harness import Method, workers_for
from benchmarks.memory import peak_growth
from benchmarks.report import duration, figure, line, preamble, times
from benchmarks.workload import Trial
from benchmarks.workloads import WORKLOADS

_ENOUGH_SECONDS = 3
_METHOD = (
    "Each workload has a new process, where a size that is out of cache and one with ten times the "
    f"work take turns, for the rounds or until {_ENOUGH_SECONDS} s have passed, and the best time "
    "counts. The extra memory is the rise in the process's peak during their first launches, with "
    "the arrays in place and the kernel compiled. Answers are not checked at these sizes."
)


class Scale(NamedTuple):
    size: int
    power: int = 1
    """The work is in proportion to the size raised to this."""
    note: str = ""


# Most have 100 MB of arrays, three times a large cache. The two that barely use memory have less.
SCALES = {
    "saxpy": Scale(8_400_000),
    "transcendental": Scale(12_500_000),
    "nbody": Scale(12_000, 2, "in cache at any size that would finish"),
    "mandelbrot": Scale(3_000, 2),
    "stencil": Scale(232, 3),
    "quaternions": Scale(1_800_000),
    "mat33": Scale(1_300_000),
    "dot": Scale(12_500_000),
    "histogram-64k": Scale(12_500_000, 1, "the cells stay in cache"),
    "springs": Scale(1_180, 2),
    "particle-to-grid": Scale(130, 3, "the nodes that are hit grow from 5 MB to 46 MB"),
    "compaction": Scale(12_500_000),
}


class Measures(NamedTuple):
    seconds: Sequence[float]
    array_bytes: Sequence[int]
    growth: int | None


def scaling_lines(names: Sequence[str], engine: Engine, method: Method) -> Iterator[str]:
    yield preamble([engine], method, _METHOD)
    yield "\n" + line(
        "SCALING", ["MB", "time", "large MB", "large time", "work", "time", "extra MB"]
    )
    with workers_for([engine]) as [worker]:
        for name in names:
            size, power, note = SCALES[name]
            size = WORKLOADS[name].small_size if method.small else size
            sizes = size, round(size * 10 ** (1 / power))
            (short, long), (few, many), growth = worker.call(_measure, name, sizes, method.rounds)
            worker.stop()
            cells = [figure(few / 1e6), duration(short), figure(many / 1e6), duration(long)]
            cells += [times(round((sizes[1] / size) ** power, 1)), times(long / short)]
            yield line(name, [*cells, "-" if growth is None else figure(growth / 1e6)], note)


def _measure(name: str, sizes: Sequence[int], rounds: int) -> Measures:
    """Runs in the engine's process."""
    launch = WORKLOADS[name]
    launch.prepare(launch.small_size).measure()  # The compiler's memory is not the launch's.

    def prepared(size: int) -> tuple[Trial, int]:
        problem = launch.seeded_problem(size)
        trial = replace(launch, problem=lambda *_: problem).prepare(size)
        return trial, sum(value.nbytes for value in problem.inputs + problem.outputs)

    trials, array_bytes = zip(*map(prepared, sizes), strict=True)
    turns = []

    def take_turn() -> None:
        turns.append([trial.measure() for trial in trials])

    growth = peak_growth(take_turn)
    while len(turns) <= rounds and sum(map(sum, turns)) < _ENOUGH_SECONDS:
        take_turn()
    return Measures([min(each) for each in zip(*turns, strict=True)], array_bytes, growth)
