import enum
import subprocess
import sys
from typing import Any

import numpy as np
import pytest

import treadle as wp
from support.oracle import floats, ints, load, run


def test_overloads_defaults_keywords_and_tuple_results():
    @wp.func
    def describe(x: int):
        return 1.0

    @wp.func
    def describe(x: float, scale: float = 2.0):
        return scale

    @wp.func
    def describe(x: Any):
        return 3.0

    @wp.func
    def split(x):
        return x.x, (x.y, 4)

    @wp.kernel
    def kernel(out: wp.array[float]):
        a, (b, c) = split(wp.vec2(5.0, 6.0))
        results = describe(1), describe(1.0), describe(wp.vec2()), describe(scale=7, x=0.0)
        for k, value in enumerate((*results, a, b, float(c))):
            out[k] = value

    assert run(kernel, 1, np.zeros(7, "f4")).tolist() == [1, 2, 3, 7, 5, 6, 4]


def test_globals_are_read_at_each_kernels_first_launch(tmp_path):
    module = load(
        tmp_path,
        """
        @wp.func
        def scale():
            return SCALE

        @wp.kernel
        def first(out: wp.array[int]):
            out[0] = scale()

        @wp.kernel
        def second(out: wp.array[int]):
            out[0] = scale()
        """,
    )
    module.SCALE = 2
    assert run(module.first, 1, ints(0))[0] == 2
    module.SCALE = 3
    assert run(module.first, 1, ints(0))[0] == 2
    assert run(module.second, 1, ints(0))[0] == 3


j = 1


def test_static_expressions_keep_what_they_saw_at_definition():
    coefficients, kernels = [], []
    for values in ([1.0, 2.0], [5.0, 7.0]):
        coefficients[:] = values

        @wp.kernel
        def kernel(out: wp.array[float]):
            for j in range(wp.static(len(coefficients))):
                out[j] = wp.static(coefficients[j])

        kernels.append(kernel)
    assert [run(each, 1, floats(0, 0)).tolist() for each in kernels] == [[1, 2], [5, 7]]


def test_constants_of_many_kinds():
    class Mode(enum.IntEnum):
        SLOW = 4

    gravity, table, half = wp.vec3(0, -9.5, 0), {"a": (1, 2.5)}, np.float32(0.5)

    @wp.kernel
    def kernel(out: wp.array[float]):
        out[wp.tid()] = float(Mode.SLOW) + gravity[wp.tid()] + table["a"][1] + half

    assert run(kernel, 2, floats(0, 0)).tolist() == [7, -2.5]


def test_annotations_kept_as_text_may_name_locals(tmp_path):
    module = load(
        tmp_path,
        """
        from __future__ import annotations

        def make(dtype):
            @wp.kernel
            def kernel(out: wp.array(dtype=dtype)):
                out[0] = 3
            return kernel
        """,
    )
    assert run(module.make(wp.int8), 1, np.zeros(1, np.int8))[0] == 3


def test_a_file_edited_after_import_does_not_change_its_kernels(tmp_path):
    module = load(tmp_path, "@wp.kernel\ndef kernel(out: wp.array[int]):\n    out[0] = 1\n")
    with open(module.__file__, "w") as file:
        file.write("@wp.kernel\ndef kernel(out: wp.array[int]):\n    out[0] = 22\n")
    assert run(module.kernel, 1, ints(0))[0] == 1


def test_kernels_work_from_the_command_line():
    command = (
        "import treadle as wp\n"
        "@wp.kernel\n"
        "def kernel(out: wp.array[int]):\n"
        "    out[0] = 41 + 1\n"
        "out = wp.zeros(1, dtype=int)\n"
        "wp.launch(kernel, 1, [out])\n"
        "print(out.numpy()[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", command, "extra"], text=True) == "42\n"


def test_a_kernel_without_source_says_what_to_do():
    scope = {"wp": wp}
    exec("@wp.kernel\ndef kernel(out: wp.array[int]):\n    out[0] = 1", scope)
    with pytest.raises(wp.CompileError, match="(?s)no source for `kernel`.*in a file"):
        wp.launch(scope["kernel"], 1, [ints(0)])


def test_functions_and_operators_work_from_python():
    @wp.func
    def triangle(n: int):
        total = 0
        for k in range(n + 1):
            total += k
        return total, wp.vec2(float(n)) * 0.5

    assert triangle(4) == (10, wp.vec2(2, 2))
    assert wp.mat22(1, 2, 3, 4) @ wp.vec2(1, 1) - wp.vec2(1) == wp.vec2(2, 6)
    assert wp.sqrt(wp.float64(2)) == wp.float64(2**0.5)
    assert wp.sqrt(np.float64(2)) == wp.float64(2**0.5)
    with pytest.raises(TypeError, match="vec2f and vec3f"):
        wp.vec2() + wp.vec3()


def test_an_operator_can_be_overloaded_for_a_struct_whose_bytes_can_be_cast():
    @wp.struct
    class Pair:
        low: wp.uint16
        high: wp.uint16

    @wp.func
    def add(a: Pair, b: Pair):
        return Pair(a.low + b.low, high=a.high + b.high)

    @wp.kernel
    def kernel(out: wp.array[int]):
        assert add
        out[0] = wp.cast(Pair(1, 2) + wp.cast(out[0], Pair), int)

    assert run(kernel, 1, ints(0x30004))[0] == 0x50005


def test_a_function_called_from_python_takes_arrays():
    @wp.func
    def last(values: wp.array[float]):
        return values[-1]

    assert last(wp.array([1, 2.5], dtype=float)) == 2.5


def test_an_overloaded_operator_is_found_where_a_multiply_add_would_be():
    @wp.func
    def add(v: wp.vec2, x: float):
        return v + wp.vec2(x)

    @wp.func
    def mul(v: wp.vec2, n: int):
        return v * float(n)

    @wp.kernel
    def kernel(v: wp.vec2, x: float, n: int, out: wp.array[wp.vec2]):
        assert add and mul
        out[0] = v * x + x
        out[1] = v + x * x
        out[2] = v * n + v

    out = wp.zeros(3, dtype=wp.vec2)
    wp.launch(kernel, 1, [(1.0, 2.0), 3.0, 4, out])
    assert out.numpy().tolist() == [[6, 9], [10, 11], [5, 10]]
