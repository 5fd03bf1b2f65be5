"""The benchmark's answers, checks and report, at tiny sizes and without Warp or Numba."""

import mmap
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.__main__ import main
from benchmarks.answers import Tolerance, find_fault
from benchmarks.engines import ENGINES
from benchmarks.harness import Method, Outcome, compare
from benchmarks.report import Table
from benchmarks.workload import Launch
from benchmarks.workloads import SECTIONS, WORKLOADS
from benchmarks.workloads.gradients import Gradient
from benchmarks.workloads.long_product import peak_growth

QUICK = ["--small", "--rounds", "1", "--seconds", "0"]


def fault_of(workload, prepare):
    trial = prepare(workload.small_size)
    trial.measure()
    if isinstance(workload, Launch | Gradient):
        trial.measure()  # What accumulates must not carry over from one run to the next.
    expected = workload.expected(workload.small_size)
    return find_fault(trial.answers(), expected, workload.tolerance, exact_sums=True)


# The humanoids need MuJoCo Warp, and are checked by `make test-mujoco`.
@pytest.mark.parametrize("name", [name for name in WORKLOADS if name != "humanoids"])
def test_treadle_agrees_with_numpy(name):
    workload = WORKLOADS[name]
    assert fault_of(workload, workload.prepare) is None


@pytest.mark.parametrize("name", [name for name, w in WORKLOADS.items() if isinstance(w, Launch)])
def test_twin_run_as_python_agrees_with_numpy(name):
    workload = replace(WORKLOADS[name], launches=1)
    inexact = workload.tolerance._replace(error=workload.tolerance.error + workload.tolerance.drift)
    assert fault_of(replace(workload, tolerance=inexact), workload.prepare_twin) is None


@pytest.mark.parametrize(
    ("actual", "expected", "fault"),
    [
        ([1.0, 2.001], [1.0, 2.0], "1 of 2 values wrong; at [1] it has 2.001, not 2.0"),
        ([np.nan, 2.0], [1.0, 2.0], "at [0] it has nan"),
        ([10**8 + 1], [10**8], "1 of 1 values wrong"),
        ([[1.0]], [1.0], "shape (1, 1), not (1,)"),
    ],
)
def test_wrong_answers_are_described(actual, expected, fault):
    assert fault in find_fault([np.array(actual)], [np.array(expected)], Tolerance(), True)


def test_drift_is_allowed_only_to_inexact_engines():
    answers = [np.array([1.0001])], [np.array([1.0])], Tolerance(drift=1e-3)
    assert find_fault(*answers, exact_sums=False) is None
    assert find_fault(*answers, exact_sums=True) is not None


def test_table_has_best_times_ratios_and_geometric_means():
    table = Table([ENGINES[name] for name in ("treadle", "warp", "numba")])
    rows = [
        {"treadle": Outcome([3e-3, 1e-3]), "warp": Outcome([8e-3]), "numba": Outcome([3e-3])},
        {"treadle": Outcome([1e-6]), "warp": Outcome([2e-6])},
        {"treadle": Outcome([1e-9], fault="wrong"), "warp": Outcome([1.0])},
    ]
    cells = [" ".join(table.row(WORKLOADS["saxpy"], row).split()) for row in rows]
    assert cells[0].startswith("saxpy 1.00 ms 8.00 ms 3.00 ms 8.00× 3.00× 3.00×")
    assert cells[1].startswith("saxpy 1.00 µs 2.00 µs - 2.00× - 2.00×")
    assert cells[2].startswith("saxpy FAILED 1.00 s - - - -")
    assert table.mean("mean", rows[:2]).split() == ["mean", "4.00×", "3.00×", "2.45×"]
    assert table.mean("mean", rows) is None


def test_command_runs_the_chosen_workloads_on_the_chosen_engines(capsys):
    assert main(["--engines", "treadle,1-core", "histogram", "dot", *QUICK]) == 0
    heading, *rows = capsys.readouterr().out.split("\n\n")[1].splitlines()
    assert heading.split() == ["SCATTER", "treadle", "1-core", "vs", "1-core"]
    names = [workload.name for workload in SECTIONS["scatter"][:5]]
    assert [row.split()[0] for row in rows] == [*names, "geometric"]


def test_the_inexact_engine_runs_only_the_scatters(capsys):
    assert main(["--engines", "treadle,inexact", "saxpy", "dot", *QUICK]) == 0
    _, compute, scatter = capsys.readouterr().out.split("\n\n")
    assert "inexact" not in compute and "vs inexact" in scatter


def test_scratch_rows_show_the_peak_against_the_target(capsys):
    assert main(["--engines", "treadle", "scratch", *QUICK]) == 0
    peaks = re.findall(r"peak scratch (\S+) MB, \S+× the target", capsys.readouterr().out)
    assert len(peaks) == 2 and min(map(float, peaks)) > 0


def test_gradient_rows_show_their_cost_against_a_baseline(capsys):
    assert main(["--engines", "treadle", "grad-stencil", "product-1m", *QUICK]) == 0
    output = capsys.readouterr().out
    assert float(re.search(r"treadle: (\S+)× its forward launch", output)[1]) > 0
    assert re.search(r"treadle: \S+× the time of 103 trips, peak memory", output)


def test_peak_growth_sees_freed_memory_and_forgets_earlier_peaks():
    def borrow(megabytes):
        with mmap.mmap(-1, megabytes * 10**6) as block:
            np.frombuffer(block, np.uint8).fill(1)

    if peak_growth(lambda: borrow(100)) is None:
        pytest.skip("this system cannot reset a process's peak memory")
    assert 30e6 < peak_growth(lambda: borrow(40)) < 60e6


class WrongWorker(SimpleNamespace):
    """Takes a second, and answers zeros."""

    __hash__ = object.__hash__

    def call(self, function, *arguments):
        replies = {"_measure": [1.0], "_remark": ""}
        return replies.get(function.__name__, [np.zeros(64), np.zeros(64)])


def test_a_wrong_gradient_fails_treadle_but_a_peer_keeps_its_time():
    workload, engines = WORKLOADS["product-1m"], [ENGINES["treadle"], ENGINES["warp"]]
    workers = [WrongWorker(engine=engine) for engine in engines]
    outcomes = compare(workload, workers, Method(rounds=1, turn_seconds=0, small=True))
    assert outcomes["treadle"].fault and not outcomes["warp"].fault
    row = Table(engines).row(workload, outcomes)
    assert row.split()[1:4] == ["FAILED", "1.00", "s"]
    assert "warp is WRONG: output 0 has 64 of 64 values wrong" in row


def test_command_fails_on_a_wrong_answer(capsys, monkeypatch):
    monkeypatch.setattr(Launch, "expected", lambda self, size: [np.ones(size)])
    assert main(["--engines", "treadle", "saxpy", *QUICK]) == 1
    output = capsys.readouterr()
    assert "FAILED" in output.out
    assert "saxpy failed on treadle: output 0 has 203 of 203 values wrong" in output.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--engines", "wrap"], "no engine 'wrap'; choose from treadle, warp"),
        (["--engines", "treadle", "sapxy"], "no workload 'sapxy'; choose from compute"),
        (["--engines", "treadle", "--rounds", "0"], "--rounds must be at least 1"),
    ],
)
def test_command_refuses_bad_options(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err
