"""The benchmark's answers, checks and report, at tiny sizes and without Warp, Numba or Taichi."""

import mmap
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import machine
from benchmarks.__main__ import main
from benchmarks.answers import Tolerance, find_fault
from benchmarks.chart import write_chart
from benchmarks.engines import ENGINES, Engine
from benchmarks.harness import Method, Outcome, compare
from benchmarks.limits import Limit, limits_table, measure_limit
from benchmarks.memory import peak_growth
from benchmarks.peers import with_jax
from benchmarks.report import Table
from benchmarks.scaling import SCALES
from benchmarks.summary import summary
from benchmarks.workload import Launch, Problem
from benchmarks.workloads import EIGHT, SECTIONS, TWELVE, WORKLOADS
from support.benchmarks import SLOW_TO_COMPILE, fault_of

QUICK = ["--small", "--rounds", "1", "--seconds", "0"]
ONCE = Method(rounds=1, turn_seconds=0, small=True)


# These need other libraries, and are checked beside those.
OF_LIBRARIES = "physics", "first-step", "libraries", "alchemi", "alchemi-first-step", "pytorch"
ELSEWHERE = {*[x.name for section in OF_LIBRARIES for x in SECTIONS[section]], *SLOW_TO_COMPILE}


@pytest.mark.parametrize("name", [name for name in WORKLOADS if name not in ELSEWHERE])
def test_treadle_agrees_with_numpy(name):
    workload = WORKLOADS[name]
    assert fault_of(workload, workload.prepare) is None


@pytest.mark.parametrize("name", [name for name, w in WORKLOADS.items() if isinstance(w, Launch)])
def test_twin_run_as_python_agrees_with_numpy(name):
    workload = replace(WORKLOADS[name], launches=1)
    assert fault_of(workload, workload.prepare_twin, exact_sums=False) is None


@pytest.mark.parametrize("name", TWELVE)
def test_jax_twin_agrees_with_numpy(name):
    workload = WORKLOADS[name]
    if name == "mandelbrot":  # All 256 trips, unrolled, take seconds to compile.
        dim, inputs, outputs = workload.seeded_problem(workload.small_size)
        short = Problem(dim, [*inputs[:-1], np.int32(12)], outputs)
        workload = replace(workload, problem=lambda *_: short)

    def prepare(size):
        return with_jax.prepare(workload, workload.seeded_problem(size))

    assert fault_of(workload, prepare, exact_sums=False) is None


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
    _, compute, scatter, _ = capsys.readouterr().out.split("\n\n")
    assert "inexact" not in compute and "vs inexact" in scatter


def test_default_engines_that_are_missing_are_left_out(capsys, monkeypatch):
    monkeypatch.setattr(Engine, "version", lambda self: None if self.is_peer else "1")
    assert main(["saxpy", *QUICK]) == 0
    output = capsys.readouterr().out
    assert output.startswith("Left out, because not installed: warp, numba, jax, taichi, gt4py\n")


def test_twelve_runs_one_of_each_kind_and_sums_them_up(capsys):
    assert main(["--engines", "treadle,1-core", "twelve", *QUICK]) == 0
    *_, limits, figures = capsys.readouterr().out.split("\n\n")
    assert [row.split()[0] for row in limits.splitlines()[1:14]] == [*TWELVE, "limit"]
    assert len(set(TWELVE)) == 12 and "all cores gain" in figures


def made_up_results():
    """Treadle takes a second over each. JAX wins one row, and bounds checks slow another."""
    usual = {"treadle": 1, "warp": 8, "numba": 2, "jax": 4, "unsafe": 1, "1-core": 2}
    rows = {name: dict(usual) for name in TWELVE}
    rows["dot"]["jax"], rows["stencil"]["unsafe"], rows["nbody"]["1-core"] = 0.5, 0.5, 1.5
    results = {name: {e: Outcome([time]) for e, time in row.items()} for name, row in rows.items()}
    return results, [ENGINES[name] for name in usual]


def test_summary_has_means_and_worst_rows():
    results, engines = made_up_results()
    assert [" ".join(row.split()) for row in summary(results, engines).splitlines()[1:]] == [
        "vs warp 8.00× 8.00× saxpy",
        "vs numba 2.00× 2.00× saxpy",
        "vs jax 3.36× 0.50× dot",
        "vs warp or numba 2.00× 2.00× saxpy",
        "vs the fastest peer 1.78× 0.50× dot",
        "bounds checks cost +6% +100% stencil",
        "all cores gain 1.86× 1.50× the compute-bound rows: transcendental 2.00×, nbody 1.50×, "
        "mandelbrot 2.00×, quaternions 2.00×",
    ]


def made_up_gradients():
    """JAX takes four times as long, but wins one row. Another costs far more than its forward."""
    results = {name: {"treadle": Outcome([1], cost=2), "jax": Outcome([4])} for name in EIGHT}
    results["train-dense"]["jax"].times, results["train-loop"]["treadle"].cost = [0.25], 10
    return results


def test_summary_compares_gradients_with_jax_and_with_their_forward_passes():
    rows = summary(made_up_gradients(), made_up_results()[1]).splitlines()[1:]
    assert [" ".join(row.split()) for row in rows] == [
        "vs jax 2.83× 0.25× train-dense",
        "times the forward 2.45× 10.0× train-loop; the arithmetic mean is 3.00×",
    ]


def test_there_is_no_summary_of_a_wrong_answer_or_of_fewer_rows():
    results, engines = made_up_results()
    assert summary({name: results[name] for name in TWELVE[1:]}, engines) is None
    results["dot"]["jax"].fault = "wrong"
    assert summary(results, engines) is None


def test_chart_names_every_row_and_peer_and_repeats(tmp_path):
    paths = tmp_path / "first.svg", tmp_path / "second.svg"
    for path in paths:
        write_chart(path, *made_up_results())
    labels = set(re.findall(r">([^<]+)</text>", paths[0].read_text()))
    assert labels >= {*TWELVE, "geometric mean", "Warp", "Numba", "jax.numpy"}
    assert paths[0].read_bytes() == paths[1].read_bytes()


def test_chart_shows_gradients_and_their_costs_below_the_kernels(tmp_path):
    results, engines = made_up_results()
    write_chart(tmp_path / "chart.svg", results | made_up_gradients(), engines)
    labels = re.findall(r">([^<]+)</text>", (tmp_path / "chart.svg").read_text())
    assert set(labels) >= {*TWELVE, *EIGHT, "Value and gradient", "2.0", "10.0", "2.4"}
    assert (labels.count("geometric mean"), labels.count("jax.numpy")) == (2, 1)


@pytest.mark.parametrize(("writers", "bypass_caches"), [(1, False), (3, False), (2, True)])
def test_streaming_loop_moves_every_byte_that_it_counts(writers, bypass_caches):
    streams = machine.aligned_ones(6, 5, 16)
    streams[:] = np.arange(streams.size).reshape(streams.shape)
    expected = streams.copy()
    expected[-writers:] = streams[:-writers].sum(axis=0)
    machine.streaming_loop(writers, bypass_caches)(streams, 5, 2)
    np.testing.assert_array_equal(streams, expected)


def test_fma_loop_does_every_operation_that_it_counts():
    chains = machine.aligned_ones(*machine.fma_shape())
    machine.fma_loop()(chains, 1000, 1)
    np.testing.assert_array_equal(chains, 1001)


def test_limit_counts_inputs_and_what_must_be_written():
    def amounts(name):
        workload = WORKLOADS[name]
        answers = workload.expected(workload.small_size)
        limit = measure_limit(workload, answers, ONCE)
        return limit.bytes, limit.flops, answers

    assert amounts("saxpy")[:2] == (12 * 203, 2 * 203)
    moved, flops, ([count], _) = amounts("compaction")
    assert (moved, flops) == (4 * (203 + count + 1), 0)


def test_limit_is_the_longer_of_its_two_times():
    limits = {"saxpy": Limit(10**9, 4e9, 10**8, 2e9), "nbody": Limit(10**6, 4e9, 10**9, 1e9)}
    _, saxpy, nbody, *_ = limits_table(limits, made_up_results()[0], "treadle").splitlines()
    assert saxpy.split()[5:] == ["250", "ms", "1.00", "s", "25%", "memory"]
    assert nbody.split()[5:] == ["500", "ms", "1.00", "s", "50%", "arithmetic"]


def test_scaling_times_ten_times_the_work(capsys):
    assert main(["--engines", "treadle", "--scaling", "saxpy", *QUICK]) == 0
    name, *cells = capsys.readouterr().out.splitlines()[-1].split()
    assert (name, cells[6]) == ("saxpy", "10.0×")
    assert tuple(SCALES) == TWELVE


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
        replies = {"_measure": [1.0], "_remark": ("", None)}
        return replies.get(function.__name__, [np.zeros(64), np.zeros(64)])


def test_a_wrong_gradient_fails_treadle_but_a_peer_keeps_its_time():
    workload, engines = WORKLOADS["product-1m"], [ENGINES["treadle"], ENGINES["warp"]]
    workers = [WrongWorker(engine=engine) for engine in engines]
    outcomes = compare(workload, workload.expected(workload.small_size), workers, ONCE)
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
        (["--engines", "treadle", "--scaling", "sph"], "for the twelve, and not for sph"),
        (["--engines", "jax", "--scaling"], "for Treadle on the CPU, and not for jax"),
        (["--engines", "treadle", "--chart", "a.svg"], "a peer among the engines"),
        (["--engines", "treadle,jax", "--chart", "a.svg", "sph"], "needs one of the twelve"),
        (["--engines", "treadle,jax", "--chart", "absent/a.svg"], "a folder that exists"),
    ],
)
def test_command_refuses_bad_options(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err
