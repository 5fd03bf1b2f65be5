"""Every differentiable case in the tables agrees with float64 finite differences, in both modes."""

import numpy as np
import pytest

import treadle as wp
from support import builtin_runs
from support.builtin_cases import topics
from support.builtin_derivatives import Batch
from support.oracle import settings
from treadle._library import elementary

COUNT, STEP = 11, 1e-6
WITH_RULES = {*elementary.__all__, "mod", "svd2", "svd3", "qr3", "eig3"}


def cases_for(dtype):
    """By topic, the differentiable cases whose most precise type this is."""
    tables = {
        topic: [
            case
            for case in getattr(module, "CASES", ())
            if case.differentiable and case.inputs and case.dtypes[0] is dtype
        ]
        for topic, module in topics().items()
    }
    return {topic: cases for topic, cases in tables.items() if cases}


def batch_of(folder, cases, dtype):
    return Batch(folder, cases, dtype, [case.samples(dtype, COUNT) for case in cases])


def central_differences(function, point, direction, step=STEP):
    ahead, behind = (
        function(*[x + np.float64(h) * dx for x, dx in zip(point, direction, strict=True)])
        for h in (step, -step)
    )
    return [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]


def assert_close(batch, owners, actual, expected, tolerance):
    for index, got, wanted in zip(owners, actual, expected, strict=True):
        name = batch.cases[index].name
        np.testing.assert_allclose(got, wanted, tolerance, tolerance, equal_nan=False, err_msg=name)


def inner_products(batch, owners, left, right):
    """One for each case and thread."""
    totals = np.zeros((len(batch.cases), COUNT))
    for index, a, b in zip(owners, left, right, strict=True):
        totals[index] += (a * b).reshape(COUNT, -1).sum(axis=1, dtype=np.float64)
    return totals


def assert_both_modes_agree(batch, reference, step, tolerance):
    rng = np.random.default_rng(0)
    direction, weights = batch.tangents(rng), batch.cotangents(rng)
    expected = central_differences(reference, batch.point, direction, step)
    tangents = batch.mapping.jvp()(*batch.point, *direction)
    assert_close(batch, batch.output_cases, tangents, expected, tolerance)

    gradients = batch.mapping.vjp()(*batch.point, *weights)
    backwards = inner_products(batch, batch.input_cases, gradients, direction)
    forwards = inner_products(batch, batch.output_cases, weights, expected)
    assert_close(batch, range(len(batch.cases)), backwards, forwards, tolerance)


@pytest.fixture(autouse=True)
def scalar_code():
    """SIMD code takes several times as long to compile."""
    with settings(lanes=1):
        yield


@pytest.mark.parametrize("topic", cases_for(wp.float64))
def test_first_derivatives_match_finite_differences(topic, tmp_path):
    batch = batch_of(tmp_path, cases_for(wp.float64)[topic], wp.float64)
    # Not the references, some of which normalise what must have length 1.
    assert_both_modes_agree(batch, batch.mapping, STEP, 1e-6)


@pytest.mark.parametrize("topic", cases_for(wp.float32))
def test_float32_builtins_match_finite_differences_of_their_references(topic, tmp_path):
    cases = cases_for(wp.float32)[topic]
    batch = batch_of(tmp_path, cases, wp.float32)

    def reference(*point):
        moved, results = iter(point), []
        for case in cases:
            drawn = case.samples(wp.float32, COUNT)
            columns = [next(moved) if x.dtype.kind == "f" else x for x in drawn]
            rows = [builtin_runs.expected(case, wp.float32, x) for x in zip(*columns, strict=True)]
            results += map(np.array, zip(*rows, strict=True))
        return [each for each in results if each.dtype.kind == "f"]

    assert_both_modes_agree(batch, reference, 1e-5, 1e-3)


def test_rules_have_second_derivatives_that_match_finite_differences(tmp_path):
    cases = [x for table in cases_for(wp.float64).values() for x in table if x.name in WITH_RULES]
    assert WITH_RULES - {case.name for case in cases} == {"float_remainder"}
    batch, rng = batch_of(tmp_path, cases, wp.float64), np.random.default_rng(0)
    first = batch.mapping.jvp()
    point = [*batch.point, *batch.tangents(rng)]
    direction, weights = [*batch.tangents(rng), *batch.tangents(rng)], batch.cotangents(rng)
    expected = central_differences(first, point, direction)
    assert_close(batch, batch.output_cases, first.jvp()(*point, *direction), expected, 1e-6)

    backwards = inner_products(
        batch, batch.input_cases * 2, first.vjp()(*point, *weights), direction
    )
    forwards = inner_products(batch, batch.output_cases, weights, expected)
    assert_close(batch, range(len(cases)), backwards, forwards, 1e-6)
