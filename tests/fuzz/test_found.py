"""What the fuzzer has found, shrunk."""

import pytest

import treadle as wp
from fuzz.cases import load

KERNEL = """
@wp.kernel
def kernel(x: wp.array[float]):
    {}
"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('y = "text"[::0]', "slice step cannot be zero"),
    ],
)
def test_a_mistake_is_a_compile_error(line, message):
    with pytest.raises(wp.CompileError, match=message):
        wp.launch(load(KERNEL.format(line)).kernel, 1, [wp.zeros(1)])
