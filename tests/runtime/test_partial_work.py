"""Work on a few elements of a large strided view does not touch the rest."""

import itertools
import tracemalloc

import numpy as np
import pytest

import treadle as wp
from treadle._arrays import layout


def taped(view, small):
    with wp.Tape():
        wp.map(wp.neg, view[:2, :3])
        wp.copy(view, small, 1, 0, 4)


OPERATIONS = {
    "copy from": lambda view, small: wp.copy(small, view, 0, 510, 4),
    "copy to": lambda view, small: wp.copy(view, small, 510, 0, 4),
    "copy within": lambda view, small: wp.copy(view, view, 1, 0, 4),
    "assign": lambda view, small: view.assign([1.0, 2.0]),
    "tape": taped,
    "sum": lambda view, small: wp.utils.array_sum(view, value_count=4),
    "inner": lambda view, small: wp.utils.array_inner(view, view, count=4),
    "cast from": lambda view, small: wp.utils.array_cast(view, small, 4),
    "cast to": lambda view, small: wp.utils.array_cast(small, view, 4),
    "runs": lambda view, small: wp.utils.runlength_encode(
        view.view(int), view[1:].view(int), view[2:].view(int), value_count=4
    ),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_memory_follows_the_count(name):
    view, small = wp.zeros((2048, 1024))[:, :512], wp.zeros(4)
    OPERATIONS[name](view, small)
    tracemalloc.start()
    try:
        OPERATIONS[name](view, small)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < view.size // 8


def test_runs_across_rows_have_the_right_elements():
    numbers = np.arange(120, dtype=np.float32).reshape(4, 5, 3, 2)
    view = wp.array(numbers, wp.vec2).transpose((1, 0, 2))[:, ::-1, :2]
    flat = view.numpy().reshape(-1, 2)
    for start, count in (0, 1), (1, 2), (3, 17), (7, 33), (0, 40):
        out = wp.zeros(count, wp.vec2)
        wp.copy(out, view, 0, start, count)
        np.testing.assert_array_equal(out.numpy(), flat[start : start + count])
        assert list(wp.utils.array_sum(view, value_count=count)) == list(flat[:count].sum(0))


def test_a_reshaped_view_exists_just_when_numpy_finds_one():
    block = np.zeros((4, 6, 4))
    cuts = slice(None), slice(None, None, 2), slice(None, None, -1), slice(1), slice(2)
    for index, order in itertools.product(
        itertools.product(cuts, repeat=3), [(0, 1, 2), (1, 0, 2)]
    ):
        memory = block[index].transpose(order)
        a, b, c = memory.shape
        for shape in (-1,), (a * b, c), (a, -1), (c, b, a), (a, 1, b, c), (b * c, a):
            is_view = np.may_share_memory(memory.reshape(shape), memory)
            assert (layout.reshaped(memory, shape) is not None) == is_view
