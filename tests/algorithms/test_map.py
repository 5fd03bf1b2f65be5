"""`wp.map`, and functions made from lambdas."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import treadle as wp

GAIN = 2.0


def floats(*numbers, dtype=float):
    return wp.array(numbers, dtype=dtype)


def listed(array):
    return array.numpy().tolist()


@wp.func
def divide(a: int, b: wp.uint8):
    return a / int(b), float(a % int(b))


def test_any_kind_of_function_can_be_mapped():
    def plain(x, offset=1.0):
        if x > 2.0:
            return x
        return x + offset

    x = floats(1, 4)
    assert listed(wp.map(wp.clamp, x, 2.0, 3.0)) == [2, 3]
    assert listed(wp.map(math.sqrt, x)) == [1, 2]
    assert listed(wp.map(plain, x)) == [2, 4]
    assert listed(wp.map(lambda a, b: a + 2.0 * b, x, x)) == [3, 12]
    assert listed(wp.map(wp.vec2, x, 0.5)) == [[1, 0.5], [4, 0.5]]
    assert listed(wp.map(wp.dot, floats((1, 2), dtype=wp.vec2), wp.vec2(3, 4))) == [11]


def test_a_tuple_gives_several_outputs():
    quotients, remainders = wp.map(divide, floats(7, 9, dtype=int), 4)
    assert (listed(quotients), listed(remainders)) == ([1, 2], [3, 1])
    assert (quotients.dtype, remainders.dtype) == (wp.int32, wp.float32)


def test_arrays_broadcast_as_in_numpy():
    a, b = np.arange(12.0).reshape(3, 1, 4), np.arange(5.0).reshape(5, 1)
    result = wp.map(lambda x, y: x - y, wp.array(a), wp.array(b))
    np.testing.assert_array_equal(result.numpy(), a - b)
    assert wp.map(wp.min, wp.zeros((0, 2)), wp.zeros(1)).shape == (0, 2)


def test_python_numbers_take_the_type_that_they_meet():
    assert listed(wp.map(lambda x, y: x * y, floats(1, dtype=wp.float64), 0.1)) == [0.1]
    assert listed(wp.map(lambda x, y: x / y, floats(1), 2)) == [0.5]
    assert listed(wp.map(lambda x, y: x + y, floats(1, dtype=wp.int64), 2**40)) == [2**40 + 1]


def test_lambdas_on_one_line_are_told_apart():
    functions = [lambda x: x + 1.0, lambda x: x * 5.0, (lambda k: lambda x: x - k)(3.0)]
    assert [listed(wp.map(each, floats(2))) for each in functions] == [[3], [10], [-1]]


def test_a_kernel_is_reused_until_what_the_function_mentions_changes(monkeypatch):
    settings, weights, shift = SimpleNamespace(bias=0.0), [1.0], 0.0

    def run(**options):
        return wp.map(lambda x: x * GAIN * weights[0] + settings.bias + shift, floats(1), **options)

    assert run(return_kernel=True) is run(return_kernel=True)
    assert listed(run()) == [2]
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert listed(run()) == [3]
    weights[0] = 2.0
    assert listed(run()) == [6]
    settings.bias = 1.0
    assert listed(run()) == [7]
    shift = 1.0
    assert listed(run()) == [8]


def test_defaults_are_part_of_a_lambda():
    assert [listed(wp.map(lambda x, k=k: x * k, floats(1))) for k in (2.0, 3.0)] == [[2], [3]]


def test_the_output_may_be_or_overlap_an_input():
    x = wp.array(np.arange(100), dtype=float)
    assert wp.map(lambda a: -a, x, out=x) is x
    wp.map(wp.abs, x[:-1], out=x[1:])
    assert listed(x) == [0, *range(99)]


def test_a_returned_kernel_takes_the_inputs_and_then_the_outputs():
    kernel = wp.map(wp.max, floats(0, 0), 0.0, return_kernel=True)
    out = wp.zeros(3)
    wp.launch(kernel, 3, [floats(1, 5, 9), 4.0], [out])
    assert listed(out) == [4, 5, 9]


def test_float_results_inherit_the_need_for_a_gradient():
    results = wp.map(lambda x: (x, int(x)), wp.zeros(2, requires_grad=True))
    assert [each.requires_grad for each in results] == [True, False]


def test_a_lambda_can_become_a_function_for_kernels():
    cube, module = wp.utils.create_warp_function(lambda x: x * x * x)

    @wp.kernel
    def cubes(x: wp.array[float]):
        x[wp.tid()] = cube(x[wp.tid()])

    wp.launch(cubes, 2, [x := floats(2, 3)])
    assert listed(x) == [8, 27] and module.name == __name__


def test_mistakes_are_explained():
    def nothing(x):
        pass

    x = floats(1, 2)
    for arguments, options, error, message in [
        ((wp.sin, 1.0), {}, ValueError, "at least one Treadle array"),
        ((wp.min, x, wp.zeros(3)), {}, ValueError, r"\(2,\) and \(3,\) are not broadcastable"),
        ((wp.min, x, "a"), {}, TypeError, "input 1 of `map` is a str"),
        ((wp.sin, x, x), {}, TypeError, "cannot call `sin`"),
        ((nothing, x), {}, TypeError, "must return a value"),
        ((wp.sin, x), {"out": wp.zeros(3)}, TypeError, r"`out` must have the shape \(2,\)"),
        ((wp.sin, x), {"out": [x, x]}, TypeError, "but it has 2"),
        ((lambda a: wp.sine(a), x), {}, wp.CompileError, r"lambda at .*test_map.py:\d+"),
        ((eval("lambda a: a"), x), {}, wp.CompileError, "cannot find the source"),
    ]:
        with pytest.raises(error, match=message):
            wp.map(*arguments, **options)
