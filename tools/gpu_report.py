"""Runs the tests and the benchmark on a GPU for as long as time allows, and writes one report.

The most telling stages come first, and the report is written again after each. No stage may take
more than its share of the time that is left, so one that hangs cannot starve the rest.
"""

import argparse
import contextlib
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
_MOST_WORKERS = 12
_LINES_OF_DETAIL = 40
# From the least to the most telling, for a test that has several.
_OUTCOMES = "not run", "passed", "skipped", "failed", "crashed"


class Stage(NamedTuple):
    title: str
    share: float  # Of the time that is left.
    tests: Sequence[str] = ()
    benchmarks: Sequence[str] = ()
    device: str = "cpu"  # With "cuda", the CPU's tests send each launch to both.


def _of_gpu(names: str) -> list[str]:
    return [f"tests/gpu/test_{name}.py" for name in names.split()]


_FIRST = _of_gpu("standin native arrays streams")
_BITS = _of_gpu("compiler_atomics turns frames tiles native_functions algorithms schedules")
_LIBRARIES = _of_gpu("jax interop other_libraries")
_OTHERS = ["tests/gpu", *[f"--ignore={name}" for name in _FIRST + _BITS + _LIBRARIES]]
_OF_THE_CPU = (
    "determinism autodiff llvm library frontend fields/test_kernels.py runtime/test_tape.py"
)

STAGES = [
    Stage("Instructions, memory, streams and graphs", 0.12, _FIRST),
    Stage("Atomics, scratch and blocks, against the CPU's bits", 0.16, _BITS),
    Stage("JAX, PyTorch and other libraries", 0.2, _LIBRARIES),
    Stage("The targets", 0.45, benchmarks=["bandwidth", "determinism", "training"]),
    Stage("Gradients, geometry and the other tests of the GPU", 0.4, _OTHERS),
    Stage(
        "The CPU's tests, with each launch on both devices",
        0.75,
        [f"tests/{name}" for name in _OF_THE_CPU.split()],
        device="cuda",
    ),
    Stage("The other kernels", 1.0, benchmarks=["compute", "scatter"]),
]


@dataclass
class Result:
    stage: Stage
    seconds: float
    status: int | None  # None if its time ran out.
    output: str
    outcomes: dict[str, str] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)
    comparisons: Counter[str] = field(default_factory=Counter)

    @property
    def has_failed(self) -> bool:
        return self.status not in (0, None) or bool(
            {"failed", "crashed"} & {*self.outcomes.values()}
        )

    def read(self, notes: str) -> None:
        # A line that was being written as the time ran out has no end.
        for entry in map(json.loads, notes.split("\n")[:-1]):
            for test in entry.get("collected", ()):
                self.outcomes.setdefault(test, "not run")
            self.comparisons.update(entry.get("comparisons", {}))
            if outcome := entry.get("outcome"):
                test = entry["test"]
                earlier = self.outcomes.get(test, "not run")
                self.outcomes[test] = max(earlier, outcome, key=_OUTCOMES.index)
                self.details[test] = f"{self.details.get(test, '')}\n{entry['detail']}".strip()


def run(stage: Stage, seconds: float, on_standin: bool) -> Result:
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "TREADLE_TEST_DEVICE": stage.device}
    environment["PYTHONPATH"] = os.pathsep.join(["tests", os.environ.get("PYTHONPATH", ".")])
    environment["TREADLE_TEST_DRIVER"] = "stand-in" if on_standin else "real"
    with tempfile.TemporaryDirectory() as folder:
        notes, log, start = Path(folder, "notes"), Path(folder, "log"), time.monotonic()
        notes.touch()
        with log.open("w") as output:
            status = _run_for(seconds, _command(stage, notes, on_standin), environment, output)
        result = Result(stage, time.monotonic() - start, status, log.read_text(errors="replace"))
        result.read(notes.read_text())
    return result


def _command(stage: Stage, notes: Path, on_standin: bool) -> list[str]:
    if stage.benchmarks:
        # JAX cannot use the stand-in, and only tiny launches end on it.
        names = [name for name in stage.benchmarks if not (on_standin and name == "training")]
        method = ["--rounds=2", "--seconds=0.05", *(["--small"] if on_standin else [])]
        return [sys.executable, "-m", "benchmarks.gpu", *names, *method]
    workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    return [
        *(sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "support.outcomes"),
        *(f"--outcomes={notes}", f"--numprocesses={workers}", "--max-worker-restart=1000"),
        *("--continue-on-collection-errors", *stage.tests),
    ]


def _run_for(seconds: float, command: list[str], environment: dict, output: object) -> int | None:
    process = subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=output, stderr=output, start_new_session=True
    )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # Its workers too.
        process.wait()


def report(machine: str, results: Sequence[Result], stages: Sequence[Stage]) -> str:
    bits = sum((result.comparisons for result in results), Counter())
    lines = [
        "# Treadle on a GPU",
        machine,
        f"Of the launches compared with the CPU, {bits['equal']} had its bits and "
        f"{bits['different']} did not. Other tests check values that they know.",
        "\n".join(_table(results, stages)),
    ]
    for result in results:
        if result.stage.benchmarks:
            lines += [f"## {result.stage.title}", _quoted(result.output)]
    lines += _failures(results)
    for result in results:
        if result.outcomes:
            rows = [f"{outcome:8} {test}" for test, outcome in result.outcomes.items()]
            lines += [f"## Each test: {result.stage.title}", _quoted("\n".join(rows))]
    return "\n\n".join(lines) + "\n"


def _table(results: Sequence[Result], stages: Sequence[Stage]) -> Iterator[str]:
    order = *_OUTCOMES[1:], _OUTCOMES[0]
    yield f"| Stage | End | Seconds | {' | '.join(map(str.capitalize, order))} |"
    yield "|---" * (3 + len(order)) + "|"
    for result in results:
        counts = Counter(result.outcomes.values())
        end = "FAILED" if result.has_failed else "out of time" if result.status is None else "done"
        cells = [
            result.stage.title,
            end,
            f"{result.seconds:.0f}",
            *[counts[x] or "" for x in order],
        ]
        yield f"| {' | '.join(map(str, cells))} |"
    for stage in stages[len(results) :]:
        yield f"| {stage.title} | not begun |" + " |" * (1 + len(order))


def _failures(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        failed = [x for x, outcome in result.outcomes.items() if outcome in ("failed", "crashed")]
        for test in failed:
            yield f"## `{test}` {result.outcomes[test]}"
            yield _quoted(result.details[test], _LINES_OF_DETAIL)
        has_crash = "crashed" in result.outcomes.values()
        if result.stage.tests and result.has_failed and (has_crash or not failed):
            yield f"## The output of: {result.stage.title}"
            yield _quoted(result.output, 10 * _LINES_OF_DETAIL)


def _quoted(text: str, last_lines: int = 0) -> str:
    """Indented, since a fence could be closed by the text."""
    return "\n".join(f"    {line}" for line in text.splitlines()[-last_lines:])


def _machine() -> str:
    import treadle

    gpu, versions = treadle.get_device("cuda:0"), [f"Python {platform.python_version()}"]
    for name in "numpy", "llvmlite", "jax", "torch", "warp-lang":
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    driver = ".".join(map(str, treadle.get_cuda_driver_version()))
    return (
        f"{treadle.get_cuda_device_count()} × {gpu.name}, sm_{gpu.arch}, with a driver for CUDA "
        f"{driver}. {', '.join(versions)}. {time.strftime('%Y-%m-%d')}."
    )


def run_all(stages: Sequence[Stage], path: Path, seconds: float, on_standin: bool) -> bool:
    """Tells whether nothing failed."""
    deadline, machine, results = time.monotonic() + seconds, _machine(), list[Result]()
    path.parent.mkdir(parents=True, exist_ok=True)
    for stage in stages:
        print(stage.title, flush=True)
        results.append(run(stage, stage.share * (deadline - time.monotonic()), on_standin))
        path.write_text(report(machine, results, stages))
    print(*_table(results, stages), f"The report is {path}", sep="\n")
    return not any(result.has_failed for result in results)


def main() -> int:
    parser = argparse.ArgumentParser(prog="make gpu-report ARGS=...", description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "gpu-report.md")
    parser.add_argument("--seconds", type=float, default=480, help="(default: %(default)s)")
    parser.add_argument("--standin", action="store_true", help="rehearse on the simulated driver")
    options = parser.parse_args()
    if options.standin:
        sys.path.insert(0, str(ROOT / "tests"))
        from support import standin

        os.environ["TREADLE_CUDA_DRIVER"] = str(standin.build())
    try:
        return 0 if run_all(STAGES, options.output, options.seconds, options.standin) else 1
    except RuntimeError as error:
        sys.exit(f"This needs a GPU: {error}")


if __name__ == "__main__":
    sys.exit(main())
