"""A copy of a kernel, a function or a struct computes what the original does."""

import abc
import copy
import dataclasses
import enum
import math
import pickle
import threading
import types
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import pytest

import treadle as wp
from treadle import fields

COPIES = {
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "cloudpickle": lambda value: pickle.loads(cloudpickle.dumps(value)),
    "twice": lambda value: COPIES["pickle"](COPIES["pickle"](value)),
    "deepcopy": copy.deepcopy,
}


@pytest.fixture(params=COPIES)
def duplicate(request):
    return COPIES[request.param]


def launched(kernel, *inputs, size=1, dtype=float):
    out = wp.zeros(size, dtype)
    wp.launch(kernel, 1, [*inputs, out])
    return out.list()


def reader_and_change():
    number, inner, table, direction = 1.0, 2.0, [3.0], wp.vec2(4.0)
    # Only what the kernel uses of an object travels, and a lock could not.
    settings = types.SimpleNamespace(step=5.0, lock=threading.Lock())

    @wp.func
    def helper():
        return inner

    @wp.kernel
    def read(out: wp.array[float]):
        out[0] = number
        out[1] = helper()
        out[2] = table[0]
        out[3] = direction[0]
        out[4] = settings.step

    def change():
        nonlocal number, inner
        number = threading.Lock()
        inner = table[0] = direction[0] = settings.step = 9.0

    return read, change


def test_a_launched_kernel_takes_along_the_globals_that_it_read(duplicate):
    read, change = reader_and_change()
    launched(read, size=5)
    change()
    assert launched(duplicate(read), size=5) == [1, 2, 3, 4, 5]


def test_pickling_takes_present_values_and_does_not_count_as_a_launch():
    number = 1.0

    @wp.kernel
    def read(out: wp.array[float]):
        out[0] = number

    pickled = pickle.dumps(read)
    number = 2.0
    assert (launched(read), launched(pickle.loads(pickled))) == ([2], [1])


def test_two_kernels_keep_their_own_readings_of_one_helper(duplicate):
    number = 1.0

    @wp.func
    def helper():
        return number

    def make():
        @wp.kernel
        def read(out: wp.array[float]):
            out[0] = helper()

        launched(read)
        return read

    first = make()
    number = 2.0
    assert [launched(each) for each in duplicate([first, make()])] == [[1], [2]]


def test_generic_kernels_and_their_overloads(duplicate):
    Number = TypeVar("Number")

    @wp.kernel
    def double(x: Number, out: wp.array[Any]):
        out[0] = out.dtype(x + x)

    chosen = wp.overload(double, [wp.int32, wp.array[wp.float64]])
    double, chosen = duplicate((double, chosen))
    assert launched(double, 0.3, dtype=wp.float64) == [0.6]
    assert launched(double, 4, dtype=int) == [8]
    assert not chosen.is_generic and launched(chosen, 4, dtype=wp.float64) == [8]


def test_static_expressions_enums_and_modules(duplicate):
    class Kind(enum.IntEnum):
        SOFT = 3

    def unpicklable():
        return 7.0

    @wp.func
    def negate(x: float):
        return -x

    steps, weights = [negate, wp.abs], np.array([10.0, 20.0])

    @wp.kernel
    def mixed(out: wp.array[float]):
        out[0] = wp.static(unpicklable())
        out[1] = float(Kind.SOFT + Kind.SOFT.value) + math.cos(0.0) + np.pi * 0.0
        for k in range(2):
            out[2 + k] = wp.static(steps[k])(wp.static(weights[k]))

    assert launched(duplicate(mixed), size=4) == [7, 7, -10, 20]


def test_functions_with_overloads_defaults_and_references(duplicate):
    @wp.func
    def grow(x: float, by: float = 2.0):
        """Makes it larger."""
        return x + by

    @wp.func
    def grow(x: wp.vec2):
        return x * 3.0

    @wp.func
    def bump(x: wp.ref[float]):
        x += 1.0

    @wp.kernel
    def apply(out: wp.array[float]):
        bump(out[0])

    again = duplicate(grow)
    assert (again(1.0), again(wp.vec2(1.0)), again.__name__) == (3, wp.vec2(3.0), "grow")
    assert launched(duplicate(apply)) == [1]


@pytest.mark.parametrize("rule", ["func_grad", "func_jvp"])
def test_custom_derivatives_travel_with_their_own_globals(duplicate, rule):
    slope = 5.0

    @wp.func
    def same(x: float):
        return x

    if rule == "func_grad":

        @wp.func_grad(same)
        def _(x: float, seed: float):
            wp.adjoint[x] += slope * same(seed)

    else:

        @wp.func_jvp(same)
        def _(x: float, dx: float):
            return slope * same(x) * dx

    @wp.kernel
    def apply(x: wp.array[float], out: wp.array[float]):
        out[0] = same(x[0])

    x, out = wp.ones(1, requires_grad=True), wp.zeros(1, requires_grad=True)
    wp.launch(apply, 1, [x, out])
    slope = 9.0
    with wp.Tape() as tape:
        wp.launch(duplicate(apply), 1, [x, out])
    tape.backward(out)
    assert x.grad.list() == [5]


@wp.struct
class Money(abc.ABC):  # noqa: B024
    cents: int = 5
    history: wp.array[float] = None
    rate: wp.vec2 = dataclasses.field(default_factory=lambda: wp.vec2(2.0))


@wp.func
def add(a: Money, b: Money):
    return Money(a.cents + b.cents)


def test_a_local_struct_is_itself_in_this_process(duplicate):
    @wp.struct
    class Local:
        x: float

    assert type(duplicate(Local(1.0))) is Local


def test_structs_and_their_operators(duplicate):
    @wp.kernel
    def total(money: Money, out: wp.array[float]):
        out[0] = float((money + Money()).cents) + money.history[0]

    kind, value, total = duplicate((Money, Money(1, wp.ones(1)), total))
    assert kind is Money and type(value) is Money and Money().rate == wp.vec2(2.0)
    assert launched(total, value) == [7]


def test_tiles_and_indexed_arrays_as_annotations(duplicate):
    @wp.func
    def total(t: wp.tile(dtype=float, shape=(4,))):
        return wp.tile_sum(t)[0]

    @wp.kernel
    def run(x: wp.indexedarray[float], out: wp.array[float]):
        out[0] = total(wp.tile_ones(4, dtype=float)) + x[0]

    x = wp.indexedarray(wp.array([1.0, 2.0], dtype=float), wp.array([1], dtype=int))
    assert launched(*duplicate((run, x))) == [6]


def test_a_modules_options_travel():
    @wp.kernel(module="pickled options")
    def residual(x: float, out: wp.array[float]):
        out[0] = x * x - 1.0

    x = 1.0 + 2.0**-12
    fused = launched(residual, x)
    wp.set_module_options({"fuse_fp": False}, "pickled options")
    expected, pickled = launched(residual, x), pickle.dumps(residual)
    wp.set_module_options({"fuse_fp": True}, "pickled options")
    assert launched(pickle.loads(pickled), x) == expected != fused


def test_builtins_are_themselves(duplicate):
    builtins = [x for x in vars(wp).values() if "<treadle " in repr(x) and callable(x)]
    assert len(builtins) > 100
    assert all(a is b for a, b in zip(builtins, COPIES["pickle"](builtins), strict=True))
    assert duplicate(wp.sin) is wp.sin


def test_a_mapped_kernel(duplicate):
    x = wp.ones(1)
    assert launched(duplicate(wp.map(lambda a: a + 2.0, x, return_kernel=True)), x) == [3]


def test_a_copy_points_at_the_line_of_a_mistake():
    @wp.kernel
    def broken(out: wp.array[float]):
        out[0] = missing  # noqa: F821

    with pytest.raises(wp.CompileError, match=r"(?s)test_pickling.py:\d+.*out\[0\] = missing"):
        launched(COPIES["pickle"](broken))


def test_a_kernel_without_source_cannot_be_pickled():
    scope = {"wp": wp}
    exec("@wp.kernel\ndef kernel(out: wp.array[int]):\n    out[0] = 1", scope)
    with pytest.raises(pickle.PicklingError, match="no source for `kernel`"):
        pickle.dumps(scope["kernel"])


def test_a_copied_arrays_gradient_is_found_through_numpy(duplicate):
    @wp.kernel
    def triple(x: wp.array[float], out: wp.array[float]):
        out[0] = 3.0 * x[0]

    x, out = duplicate(wp.ones(1, requires_grad=True)), wp.zeros(1, requires_grad=True)
    view = x.numpy()
    with wp.Tape() as tape:
        wp.launch(triple, 1, [view, out])
    tape.backward(out)
    assert x.grad.list() == [3]


def test_the_gradient_of_a_function(duplicate):
    stiffness = 3.0

    @wp.func
    def energy(x: float):
        return stiffness * x * x

    force, cosine = wp.grad(energy), wp.grad(wp.sin)

    @wp.kernel
    def apply(out: wp.array[float]):
        out[0] = force(1.0) + cosine(0.0)

    launched(apply)
    stiffness = 4.0
    assert (launched(duplicate(apply)), duplicate(force)(1.0)) == ([7], 8)


def test_a_native_function_with_its_adjoint(duplicate):
    @wp.func_native("return 2.0f * x;", "adj_x += 5.0f * adj_ret;")
    def twice(x: float) -> float: ...

    @wp.kernel
    def apply(x: wp.array[float], out: wp.array[float]):
        out[0] = twice(x[0])

    x, out = wp.ones(1, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(duplicate(apply), 1, [x, out])
    tape.backward(out)
    assert (out.list(), x.grad.list()) == ([2], [5])


@fields.field_operator
def doubled(field):
    return 2.0 * field


def test_field_operators():
    field = fields.as_field([fields.Dimension("I")], np.ones(2))
    local = fields.field_operator(lambda x: 3.0 * x)
    local(field)
    assert COPIES["pickle"](doubled) is doubled
    assert COPIES["cloudpickle"](local)(field).ndarray.tolist() == [3, 3]


def test_jets(duplicate):
    space = wp.JetSpace(float)

    @wp.func
    def square(x: space.scalar):
        return x * x

    @wp.kernel
    def slope(out: wp.array[float]):
        out[0] = square(space.seed(3.0)).grad[0]

    assert launched(duplicate(slope)) == [6]
