"""`wp.ref` parameters are their callers' places, even when two of them overlap."""

import numpy as np
import pytest

import treadle as wp
from support.oracle import floats, ints, load, run, run_all


@wp.struct
class Body:
    mass: float
    pose: wp.transform


@wp.func
def double_then_add(x: wp.ref[float], y: wp.ref[float]):
    x *= 2.0
    for _ in range(int(y >= 0.0) + 1):
        y = y + 1.0
    if x > 100.0:
        return
    x += y


@wp.func
def forwarded(x: wp.ref[float], y: wp.ref[float]):
    double_then_add(y=y, x=x)


def in_python(values, first, second):
    values = list(values)
    values[first] *= 2
    values[second] += 2
    values[first] += values[second] if values[first] <= 100 else 0
    return values


@pytest.mark.parametrize("function", [double_then_add, forwarded])
def test_references_to_one_variable_or_one_array_see_each_other(function):
    @wp.kernel
    def kernel(pairs: wp.array[wp.vec2i], cells: wp.array[wp.vec3], locals: wp.array[wp.vec3]):
        i = wp.tid()
        first, second = pairs[i]
        body = Body(1.0, wp.transform(cells[i], wp.quat_identity()))
        function(cells[i][first], cells[i][second])
        function(body.pose.p[first], body.pose[second])
        locals[i] = body.pose.p

    pairs = np.array(list(np.ndindex(3, 3)), np.int32)
    start = np.tile(floats(3, 5, 70), (9, 1))
    _, cells, locals = run_all(kernel, 9, pairs, start, np.zeros_like(start))
    assert cells.tolist() == locals.tolist() == [in_python(start[0], *pair) for pair in pairs]


def test_a_reference_to_an_element_sees_the_array_change():
    @wp.func
    def meddle(x: wp.ref[int], whole: wp.array[int]) -> int:
        x = 5
        whole[0] += 1
        return x

    @wp.kernel
    def kernel(a: wp.array[int]):
        a[1] = meddle(a[0], a)

    assert run(kernel, 1, ints(0, 0)).tolist() == [6, 6]


def test_a_name_for_a_literal_changes_in_a_run_time_loop():
    @wp.kernel
    def kernel(n: int, out: wp.array[float]):
        x, y = 1.0, 0.0
        for _ in range(n):
            double_then_add(x, y)
        out[0], out[1] = x, y

    assert run(kernel, 1, 2, floats(0, 0)).tolist() == [12, 4]


def test_a_literal_that_is_passed_beside_a_reference_keeps_its_digits():
    @wp.func
    def add(total: wp.ref[wp.float64], amount: wp.float64):
        total += amount

    @wp.kernel
    def kernel(n: int, out: wp.array[wp.float64]):
        tenth = 0.1
        for _ in range(n):
            add(out[0], tenth)

    assert run(kernel, 1, 2, np.zeros(1)).tolist() == [0.2]


def gradient(function):
    @wp.kernel
    def kernel(x: wp.array[float], out: wp.array[float]):
        out[0] = x[0]
        local = x[1]
        function(out[0], local)
        out[1] = local * local

    x, out = wp.array([2.0, 3.0], float, requires_grad=True), wp.zeros(2, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 1, [x, out])
    tape.backward(grads={out: wp.ones(2)})
    return x.grad.numpy().tolist()


def test_derivatives_pass_through_references():
    assert gradient(double_then_add) == [2, 1 + 2 * 5]


def test_a_rule_changes_the_cotangent_that_a_reference_has_afterwards():
    @wp.func
    def scale(x: wp.ref[float], by: float):
        x *= by

    @wp.func_grad(scale)
    def adj_scale(x: wp.ref[float], by: float):
        wp.adjoint[by] += wp.adjoint[x] * x
        wp.adjoint[x] *= 10.0 * by

    assert gradient(scale) == [30, 2 + 2 * 3]


def test_a_variable_and_an_element_have_addresses():
    @wp.func
    def poke(address: wp.uint64, value: int):
        wp.array(ptr=address, shape=1, dtype=int)[0] = value

    @wp.kernel
    def kernel(n: int, a: wp.array2d[wp.vec2i], out: wp.array[int]):
        local = wp.vec2i(1, 2)
        for k in range(n):
            poke(wp.address_of(local.y), local.y + k)
        out[0] = local.y
        out[1] = int(wp.address_of(a[1, 2][1]) - a.ptr)

    out = wp.zeros(2, int)
    wp.launch(kernel, 1, [4, wp.zeros((2, 3), wp.vec2i), out])
    assert out.list() == [8, 5 * 8 + 4]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("change(1.0)", "must be addressable"),
        ("change(a[0] + 1.0)", "must be addressable"),
        ("change(wp.vec2().x)", "must be addressable"),
        ("change(n)", "`x` must be float32, not int32"),
        ("retype(a[0])", "a value for `x` must be float32"),
        ("v = a[0]; retype(v)", "a value for `x` must be float32"),
        ("ruled(a[0], a[n])", "another argument may overlap `x`"),
        ("wp.address_of(a)", "a whole array has `ptr`"),
    ],
)
def test_mistakes(tmp_path, statement, message):
    source = f"""
        @wp.func
        def change(x: wp.ref[float]):
            x = 2.0

        @wp.func
        def retype(x: wp.ref[float]):
            x = wp.vec2()

        @wp.func
        def ruled(x: wp.ref[float], y: wp.ref[float]):
            x = y

        @wp.func_grad(ruled)
        def adj_ruled(x: wp.ref[float], y: wp.ref[float]):
            pass

        @wp.kernel
        def kernel(n: int, a: wp.array[float]):
            {statement}
    """
    with pytest.raises(wp.CompileError, match=message):
        wp.launch(load(tmp_path, source).kernel, 1, [0, wp.zeros(1)])


def test_a_kernel_cannot_take_a_reference():
    @wp.kernel
    def kernel(x: wp.ref[float]):
        pass

    with pytest.raises(wp.CompileError, match=r"cannot be a `wp\.ref`"):
        wp.launch(kernel, 1, [1.0])


def test_fixedarray_annotates_a_local_array():
    @wp.func
    def last(a: wp.fixedarray(dtype=int, shape=(2, 3))) -> int:
        return a[1, 2]

    @wp.kernel
    def kernel(out: wp.array[int]):
        a = wp.empty((2, 3), dtype=int)
        a[1, 2] = 7
        out[0] = last(a)

    assert run(kernel, 1, ints(0)).tolist() == [7]


def test_a_native_function_takes_references_and_addresses():
    @wp.func_native("x += 1; y *= 2; *(int32_t*)address = x;")
    def native(x: wp.ref[int], y: wp.ref[int], address: wp.uint64): ...

    @wp.kernel
    def kernel(out: wp.array[int]):
        shared, addressed = 3, 0
        native(shared, shared, wp.address_of(addressed))
        native(out[0], out[0], wp.address_of(out[1]))
        out[2] = 10 * shared + addressed

    out = wp.ones(3, int)
    wp.launch(kernel, 1, [out])
    assert out.list() == [4, 4, 88]
