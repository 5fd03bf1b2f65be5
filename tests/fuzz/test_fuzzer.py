"""A seeded run of the fuzzer finds nothing, but does find faults that are planted."""

import ast
import collections
import contextlib

import pytest

from fuzz import oracles, planted, runner
from fuzz.features import FEATURES, features_of
from fuzz.generator import generate

# LLVM's optimiser would take most of the time. `make fuzz` gives it to most programs.
OPTIMISED = 0.04


@pytest.mark.parametrize("start", range(0, 320, 80))
def test_random_kernels_agree(start):
    campaign = runner.Campaign(optimised=OPTIMISED).run(range(start, start + 80))
    assert not campaign.failures, "\n".join(map(str, campaign.failures))
    assert len(campaign.programs) == 80


@pytest.mark.parametrize("comparison", ["threads", "races", "vmap", "cuda", "derivatives"])
def test_each_rare_comparison_is_made(comparison):
    campaign = runner.Campaign(comparison, OPTIMISED).run(range(400, 406))
    assert not campaign.failures, "\n".join(map(str, campaign.failures))
    assert campaign.counts[comparison][runner.PASSED, ""] >= 2


def test_every_program_is_compiled_and_compared():
    for seed in range(300):
        assert {"simd", "scalar"} & set(oracles.plan_for(generate(seed)))


def test_most_programs_of_a_long_run_are_optimised_as_simd_code():
    cases = [generate(seed) for seed in range(300)]
    optimised = [case for case in cases if oracles.rank_of(case) < runner.OPTIMISED]
    assert sum("simd" in oracles.plan_for(case) for case in optimised) > 200


def test_each_feature_is_written_where_plain_python_checks_it():
    cases = [generate(seed) for seed in range(400)]
    counts = collections.Counter(
        name for case in cases if case.dialect == "plain" for name in features_of(case.source)
    )
    assert [name for name in FEATURES if counts[name] < 3] == []


def _wrong_answer(worker, comparison, seeds):
    campaign = runner.Campaign(comparison, OPTIMISED)
    failures = (campaign.try_seed(seed, worker) for seed in seeds)
    return next((x for x in failures if x and x.outcome.kind.startswith("AssertionError")), None)


@pytest.mark.parametrize(
    ("fault", "comparison"),
    [
        (planted.in_vectoriser, "simd"),
        (planted.in_transposer, "derivatives"),
        (planted.in_exact_sum, "scalar"),
        (planted.in_updated_argument, "python"),
        (planted.in_tile_overlap, "python"),
        (planted.in_alias_analysis, "scalar"),
    ],
)
def test_a_planted_fault_is_caught(fault, comparison):
    with contextlib.closing(runner.Worker(fault)) as worker:
        failure = _wrong_answer(worker, comparison, range(1000))
    assert failure
    assert runner.compare(comparison, failure.case).status == runner.PASSED


def test_a_fault_of_the_front_end_is_caught_and_shrunk():
    with contextlib.closing(runner.Worker(planted.in_front_end)) as worker:
        failure = _wrong_answer(worker, "python", range(200))
        small = runner.shrunk(failure, worker)
    assert small.outcome.kind == failure.outcome.kind
    assert runner.compare("python", small.case).status == runner.PASSED
    before, after = (len(list(ast.walk(ast.parse(x.case.source)))) for x in (failure, small))
    assert after < before / 2


def test_a_crash_and_a_hang_are_reported_with_their_seeds():
    campaign = runner.Campaign("scalar")
    with contextlib.closing(runner.Worker(planted.death_or_hang, patience=3.0)) as worker:
        for seed in range(4):
            campaign.try_seed(seed, worker)
    death, hang = (str(failure).splitlines()[0] for failure in campaign.failures)
    assert death.startswith("seed 1 ") and death.endswith("the worker dies with status -9")
    assert hang.startswith("seed 2 ") and hang.endswith("the worker hangs")
