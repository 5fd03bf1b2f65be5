"""A seeded run finds nothing, its programs do real work, and it finds faults that are planted."""

import collections

import pytest

pytest.importorskip("jax", minversion="0.8")

from fuzz.runner import PASSED

from host_fuzz import planted, runner, runs
from host_fuzz.comparisons import COMPARISONS
from host_fuzz.features import FEATURES, NOT_DIFFERENTIABLE
from host_fuzz.generator import generate
from host_fuzz.programs import edits

SAMPLE = range(6, 18)


def test_a_few_programs_agree_everywhere():
    # The shim for `gpu-callable` takes seconds to build, so that is left to `make fuzz-host`.
    campaign = runner.Campaign(without=["gpu-callable"]).run(range(1, 6))
    assert not campaign.failures, "\n".join(map(str, campaign.failures))
    assert all(campaign.counts[name][PASSED, ""] for name in campaign.comparisons), campaign


def test_more_programs_agree_as_graphs_and_on_tapes():
    dear = [name for name in COMPARISONS if name.startswith("gpu") or COMPARISONS[name].share < 1]
    campaign = runner.Campaign(without=dear)
    failures = [each for seed in SAMPLE for each in campaign.try_seed(seed)]
    assert not failures, "\n".join(map(str, failures))
    assert all(campaign.counts[name][PASSED, ""] for name in campaign.comparisons), campaign


def test_each_feature_meets_each_comparison_that_it_suits():
    campaign, met = runner.Campaign(), collections.defaultdict(set)
    for program in map(generate, range(600)):
        for name in campaign.plan_for(program):
            met[name] |= program.features
    for name in "eager", "graph", "gpu", "gpu-graph", "callable", "vmap", "tape", "grad":
        assert met[name] == FEATURES.keys() - COMPARISONS[name].unsuited, name


@pytest.mark.parametrize("feature", FEATURES)
def test_a_feature_can_be_left_out(feature):
    assert not any(feature in generate(seed, {feature}).features for seed in range(20))


def _bits(program):
    members = (runs.inputs_for(program, member) for member in range(2))
    return [x.tobytes() for inputs in members for x in runs.directly(program, inputs).values()]


def test_results_depend_on_most_statements():
    """Statements that define a name, and those that only gather the results, are not counted."""
    counts = collections.Counter()
    for program in map(generate, SAMPLE):
        expected, results = _bits(program), program.source.count("out[")
        for body in edits(program.body, lambda statement: [[]]):
            smaller = program._replace(body=body)
            if smaller.source.count("out[") == results:
                try:
                    counts[_bits(smaller) != expected] += 1
                except NameError:
                    continue
    assert counts[True] > 0.75 * counts.total() > 40


def test_most_inputs_have_a_gradient():
    programs = [each for each in map(generate, SAMPLE) if not each.features & NOT_DIFFERENTIABLE]
    results = [runs.on_a_tape(each, runs.inputs_for(each, 0)) for each in programs]
    shares = [(each[f"{name}.grad"] != 0).mean() for each in results for name in ("x", "state")]
    assert sum(shares) > 0.6 * len(shares) > 6


@pytest.mark.parametrize(
    ("fault", "comparison", "features", "kind", "culprit"),
    [
        (planted.in_captured_copy, "graph", {"copy"}, "the results differ", "wp.copy("),
        (planted.in_taped_launch, "grad", set(), "the gradients differ", "mix"),
        (planted.in_tracing, "callable", set(), "callback", "pass"),
    ],
    ids=["graph", "tape", "callback"],
)
def test_a_planted_fault_is_found_and_shrunk(fault, comparison, features, kind, culprit):
    campaign = runner.Campaign([comparison], FEATURES.keys() - features)
    with fault():
        failure = next(each for seed in range(20) for each in campaign.try_seed(seed))
        small = runner.shrunk(failure)
    assert kind in small.outcome.kind and f"seed {failure.program.seed} " in str(small)
    assert culprit in small.program.source and len(small.program.body) <= 3
    assert runner.compare(comparison, failure.program).status == PASSED


@pytest.mark.parametrize(("seed", "comparison"), [(75, "callable"), (188, "jvp"), (227, "grad")])
def test_a_program_that_once_failed(seed, comparison):
    assert runner.compare(comparison, generate(seed)).status == PASSED
