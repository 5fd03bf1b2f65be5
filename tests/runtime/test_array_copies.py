import numpy as np
import pytest

import treadle as wp

VIEWS = [
    lambda a: a,
    lambda a: a[::2],
    lambda a: a[::-1],
    lambda a: a[3:15],
    lambda a: a.reshape((4, 6))[:, 1:4],
    lambda a: a.reshape((4, 6))[::-1, :3],
    lambda a: a.reshape((4, 6)).transpose(),
]


@pytest.mark.parametrize("dtype", [wp.int32, wp.vec3])
def test_a_copy_reads_everything_before_it_writes(dtype):
    rng = np.random.default_rng(0)
    for to, source in ((to, source) for to in VIEWS for source in VIEWS for _ in range(4)):
        a = wp.array(np.arange(24 * dtype._length_), dtype)
        cells = wp.array(range(24))
        dest, src = to(a), source(a)
        count = min(dest.size, src.size) - rng.choice([0, 0, 1, 7])
        d, s = rng.integers(dest.size - count + 1), rng.integers(src.size - count + 1)
        expected = a.numpy().copy()
        expected[to(cells).list()[d:][:count]] = expected[source(cells).list()[s:][:count]]
        wp.copy(dest, src, d, s, count)
        np.testing.assert_array_equal(a.numpy(), expected)


def test_a_count_of_zero_copies_the_rest():
    dest = wp.zeros(4, wp.uint32)
    wp.copy(dest, wp.array([1, 2, 3], int), dest_offset=1, src_offset=1)
    wp.copy(dest, wp.zeros(0, int))
    assert dest.list() == [0, 2, 3, 0]


@pytest.mark.parametrize(
    ("src", "options", "error", "text"),
    [
        (wp.ones(4), {}, ValueError, "`dest` has 3 elements"),
        (wp.ones(2), {"count": 3}, ValueError, "`src` has 2 elements"),
        (wp.ones(2), {"src_offset": 3}, ValueError, "`src` has 2 elements"),
        (wp.ones(2), {"dest_offset": -1}, ValueError, "`dest_offset`"),
        (wp.ones(2), {"count": 1.0}, TypeError, "`count`"),
        (wp.ones(3, int), {}, TypeError, "`src` holds int32"),
        (wp.ones(1, wp.vec3), {}, TypeError, "`src` holds vec3f"),
        (np.ones(3), {}, TypeError, "`src` must be a Treadle array"),
    ],
)
def test_a_refused_copy_writes_nothing(src, options, error, text):
    dest = wp.zeros(3)
    with pytest.raises(error, match=text):
        wp.copy(dest, src, **options)
    assert dest.list() == [0, 0, 0]


def test_fills_touch_only_the_view():
    a = wp.ones(5, wp.mat22)
    a[1::2].fill_([1, 2, 3, 4])
    a[:1].zero_()
    a[4:].fill_(wp.float64(7))
    m = wp.mat22(1, 2, 3, 4)
    assert a.list() == [wp.mat22(0), m, wp.mat22(1), m, wp.mat22(7)]


@pytest.mark.parametrize("size", [512, 513, 1024, 1600])
def test_a_long_fill_covers_the_view_exactly(size):
    a = wp.zeros(size + 2, wp.vec3i)
    a[1:-1].fill_((1, 2, 3))
    assert a.numpy().tolist() == [[0, 0, 0], *[[1, 2, 3]] * size, [0, 0, 0]]


def test_assign_converts_and_groups():
    a = wp.zeros(3, wp.vec2)
    a.assign(np.arange(6.0).reshape(2, 3).T)
    assert a.list() == [(0, 3), (1, 4), (2, 5)]
    a.assign(a.numpy()[::-1, ::-1])
    a.assign([9, 8])
    assert a.list() == [(9, 8), (4, 1), (3, 0)]


def test_clones_and_copies_bring_the_gradient():
    a = wp.array([1, 2, 3], float, grad=wp.array([4, 5, 6], float))
    clone, dest = wp.clone(a[::-1]), wp.zeros_like(a)
    wp.copy(dest, a, count=2)
    a.zero_()
    a.grad.zero_()
    assert (clone.list(), clone.grad.list(), dest.grad.list()) == ([3, 2, 1], [6, 5, 4], [4, 5, 0])
    assert wp.clone(a, requires_grad=False).grad is None


def test_arrays_are_copied_only_when_they_must_be():
    a = wp.ones(2)
    assert a.to("cpu") is a.contiguous() is a
    assert a.to("cpu", requires_grad=True).grad.list() == [0, 0]
    assert a.grad is None
