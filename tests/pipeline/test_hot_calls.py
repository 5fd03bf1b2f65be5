"""A builtin that Python calls often is compiled, and nothing else about it changes."""

import math
import operator
import types

import numpy as np
import pytest

import treadle as wp
from treadle._pipeline import hot_calls, lone_calls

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


@wp.struct
class Particle:
    position: wp.vec3
    mass: float
    kind: wp.uint8


@wp.func
def generic(x, y=2):
    return x * x, wp.float64(x), y


@wp.func
def overloaded(x: wp.int8):
    return x


@wp.func
def overloaded(x: wp.int64):
    return -x


@wp.func
def overloaded(x: wp.float64, flag: bool):
    return wp.where(flag, x, wp.sin(x)), not flag


@wp.func
def heavier(p: Particle, by: float):
    p.mass *= by
    return p


@wp.func
def checked(v: wp.vec3, k: int, divisor: int):
    table = wp.zeros(3, dtype=float)
    for j in range(k):
        table[j] = v[j]
    return v[k] + table[0], 7 // divisor


USER_CASES = {
    "a Python float": lambda k: generic(0.1 * k),
    "a Python integer": lambda k: generic(k - 5),
    "NumPy's numbers": lambda k: generic(np.float64(0.1 * k), np.int64(k)),
    "typed scalars": lambda k: generic(wp.int16(k), np.float32(k)),
    "keywords": lambda k: generic(y=wp.vec2i(k), x=0.3),
    "overloads": lambda k: overloaded(12 * k),
    "float64 and bool": lambda k: overloaded(0.1 * k, k % 2 == 0),
    "an integer for a float": lambda k: heavier(Particle(wp.vec3(k), 0.1, 200), k),
    "too large a float": lambda k: heavier(
        Particle(mass=1e300 if k == 3 else 1.0), 1e30 ** (k % 3)
    ),
    "checks and loops": lambda k: checked(wp.vec3(1.0, 2.0, 3.0), k % 5 - 1, k % 3),
}


def outcome(call, *args):
    try:
        return repr(call(*args))
    except (IndexError, ZeroDivisionError) as error:
        return repr(error)


@pytest.mark.parametrize("case", USER_CASES)
def test_a_users_function_gives_the_interpreter_s_values_and_errors(case):
    functions, rows = (generic, overloaded, heavier, checked), range(hot_calls._PATIENCE)
    for each in functions:
        each._hot_calls.clear()
    interpreted = [outcome(USER_CASES[case], k) for k in rows]
    (call,) = [x for each in functions for x in each._hot_calls.values()]
    assert call.compiled
    assert [outcome(USER_CASES[case], k) for k in rows] == interpreted


def test_a_users_function_still_reads_its_globals_at_each_call():
    number, table, direction, default = 1.0, [1.0], wp.vec2(1.0), wp.vec2(1.0)
    settings = types.SimpleNamespace(step=1.0)

    @wp.func
    def inner(v: wp.vec2 = default):
        return number + table[0] + direction.x + settings.step + v.x

    @wp.func
    def outer():
        return inner()

    def compiled_result():
        outer._hot_calls.clear()
        for _ in range(hot_calls._PATIENCE):
            outer()
        assert outer._hot_calls[()].compiled
        return outer()

    assert compiled_result() == 5
    number = 2.0
    assert outer() == compiled_result() == 6
    table[0] = 2.0
    assert outer() == compiled_result() == 7
    direction[0] = 2.0
    assert outer() == compiled_result() == 8
    settings.step = 2.0
    assert outer() == compiled_result() == 9
    default[0] = 2.0
    assert outer() == compiled_result() == 10


def test_effects_and_objects_used_whole_stay_with_the_interpreter(capsys):
    settings = types.SimpleNamespace(step=0.0)

    @wp.func
    def through_a_name():
        own = settings
        return own.step

    @wp.func
    def bump(v: wp.ref[wp.vec2]):
        v[0] += 1.0

    @wp.func
    def shout(x: int):
        print(x)

    v, count = wp.vec2(), 2 * hot_calls._PATIENCE
    for k in range(count):
        settings.step = float(k)
        assert through_a_name() == k
        bump(v)
        shout(k)
    assert v.x == count and capsys.readouterr().out.split() == list(map(str, range(count)))


def test_a_very_long_loop_goes_back_to_the_interpreter(monkeypatch):
    monkeypatch.setattr(lone_calls, "_MOST_TRIPS", 10)

    @wp.func
    def count_to(n: int):
        k = int(0)
        while k < n:
            k += 1
        return k

    assert {count_to(3) for _ in range(hot_calls._PATIENCE)} == {3}
    code, _, _ = count_to._hot_calls[int,].compiled
    with pytest.raises(lone_calls.NeedsInterpreter):
        code([11])
    assert (code([10]), count_to(11)) == (10, 11)


def test_a_gradient_follows_its_function_s_globals_and_derivative():
    factor = 2.0

    @wp.func
    def scaled(v: wp.vec2):
        return factor * v.x

    gradient = wp.grad(scaled)

    def slopes():
        return {gradient(wp.vec2()).x for _ in range(3 * hot_calls._PATIENCE)}

    assert slopes() == {2}
    factor = 3.0
    assert slopes() == {3} and gradient._hot_calls[wp.vec2,].compiled

    @wp.func_grad(scaled)
    def _(v: wp.vec2, seed: float):
        wp.adjoint[v] += wp.vec2(5.0 * seed)

    assert slopes() == {5}
