"""What the fuzzer has found, shrunk."""

import pytest

import treadle as wp
from fuzz.cases import load
from support.oracle import floats, run

KERNEL = """
@wp.kernel
def kernel(x: wp.array[float]):
    {}
"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('y = "text"[::0]', "slice step cannot be zero"),
        ("y = len(wp.vec3)", "has no length"),
        ("y = wp.vector(x, length=1)", "the components must be scalars"),
    ],
)
def test_a_mistake_is_a_compile_error(line, message):
    with pytest.raises(wp.CompileError, match=message):
        wp.launch(load(KERNEL.format(line)).kernel, 1, [wp.zeros(1)])


def test_the_counter_of_a_loop_that_is_known_to_be_empty_is_zero():
    @wp.kernel
    def kernel(x: wp.array[float]):
        for k in range(1, 100 & 3):
            x[k] = 7.0
        x[0] = float(k) + 2.0

    assert run(kernel, 1, floats(5, 5)).tolist() == [2, 5]


def test_a_walk_along_an_array_whose_address_or_stride_differs_between_threads():
    @wp.kernel
    def kernel(x: wp.array[float], moved: wp.array[float], widened: wp.array[float]):
        i = wp.tid()
        moved[i] = wp.array(ptr=x.ptr + wp.uint64(i % 3 * 4), shape=19, dtype=float)[i]
        widened[i] = wp.array(ptr=x.ptr, shape=(19, 1 + i % 3), dtype=float)[i, 0]

    moved, widened = wp.zeros(19), wp.zeros(19)
    wp.launch(kernel, 19, [floats(*range(57)), moved, widened])
    assert moved.list() == [i + i % 3 for i in range(19)]
    assert widened.list() == [i * (1 + i % 3) for i in range(19)]
