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
