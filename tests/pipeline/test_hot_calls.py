"""A builtin that Python calls often is compiled, and nothing else about it changes."""

import math
import operator

import numpy as np
import pytest

import treadle as wp
from treadle._pipeline import hot_calls

CASES = [
    (operator.mul, wp.transform, wp.transform),
    (operator.truediv, wp.vec3d, float),
    (operator.matmul, wp.mat33, wp.vec3),
    (wp.quat_from_axis_angle, wp.vec3, float),
    (wp.quat_to_axis_angle, wp.quatd),
    (wp.inverse, wp.mat22),
    (wp.atan2, float, float),
    (wp.isfinite, wp.vec2),
]


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    monkeypatch.setattr(hot_calls, "_compiled", {})
    monkeypatch.setattr(hot_calls, "_counts", hot_calls.Counter())


@pytest.mark.parametrize("case", CASES)
def test_it_gives_the_interpreter_s_values_and_types(case):
    (function, *types), rng = case, np.random.default_rng(0)
    rows = [
        [type(*rng.normal(size=getattr(type, "_length_", 1)).tolist()) for type in types]
        for _ in range(hot_calls._PATIENCE)
    ]
    interpreted = [repr(function(*row)) for row in rows]
    (compiled,) = hot_calls._compiled.values()
    assert compiled is not None
    assert [repr(function(*row)) for row in rows] == interpreted


def test_overflow_errors_and_changes_in_place_survive_many_calls():
    for k in range(2 * hot_calls._PATIENCE):
        assert wp.vec2(1.0) * 1e300 == wp.vec2(math.inf)
        wp.transform_set_translation(pose := wp.transform(), wp.vec3(k))
        assert pose.p == wp.vec3(k)
        with pytest.raises(ZeroDivisionError):
            wp.cw_div(wp.vec2i(1), wp.vec2i(0))
        with pytest.raises(TypeError):
            wp.dot(wp.vec2(), wp.vec3())
