"""The native launcher's choice of variant, against brute force over the arrays' bytes."""

import itertools
import struct
from types import SimpleNamespace

import numpy as np
import pytest

from treadle import _native

STRIDED, CONFORMS, SELF_OVERLAPPING = 1, 2, 4
ARRAY_TYPE = object()


class Recorder:
    def __init__(self):
        self.variants = []

    def plan(self, rank, short_rows, lone, large, *arrays):
        variant = rank, short_rows, *arrays
        self.variants.append(variant)
        return _native.Plan("nothing", variant[0], 0, [], [], None)


def argument(view):
    descriptor = struct.pack(f"{1 + 2 * view.ndim}q", view.ctypes.data, *view.shape, *view.strides)
    return SimpleNamespace(_array_type_=ARRAY_TYPE, _descriptor=descriptor, _writable=True)


def make_launcher(views, written=True):
    parameters = [_native.ArrayParameter(ARRAY_TYPE, v.ndim, written, v.dtype, ()) for v in views]
    pairs = list(itertools.combinations(range(len(views)), 2))
    recorder = Recorder()
    return _native.Launcher(parameters, pairs, 16, 512, recorder), recorder.variants


def variant(dim, *views, written=True):
    launcher, variants = make_launcher(views, written)
    launcher.launch(dim, [argument(view) for view in views], ())
    return variants[0]


def bytes_of(view):
    starts = [int(np.dot(index, view.strides)) for index in np.ndindex(view.shape)]
    return [view.ctypes.data + start + k for start in starts for k in range(view.itemsize)]


def random_view(rng, memory):
    dtype = np.dtype(rng.choice(["u1", "u2", "u4"]))
    shape = rng.integers(0 if rng.random() < 0.1 else 1, 5, rng.integers(1, 4))
    strides = rng.integers(-12, 13, len(shape)) * dtype.itemsize
    return np.ndarray(shape, dtype, memory, 512 + dtype.itemsize * rng.integers(20), strides)


GRID = np.zeros((4, 6), np.float32)


@pytest.mark.parametrize(
    ("dim", "view", "short_rows", "layout"),
    [
        (6, GRID[0], False, 0),
        (4, GRID[:, 0], False, STRIDED),
        (6, GRID[0, ::-1], False, STRIDED),
        (1, GRID[:1, 0], False, 0),
        ((4, 6), GRID, True, CONFORMS),
        ([4, 5], GRID, True, 0),
        ((4, 5), GRID[:, :5], True, 0),
        ((6, 4), GRID.T, True, STRIDED),
        ((4, 6), GRID.ravel(), True, 0),
        ((1, 3), GRID[:1, :3], True, CONFORMS),
        ((4, 1), GRID[:, :1], True, 0),
        ((2, 15), np.zeros((2, 15)), True, CONFORMS),
        ((2, 16), np.zeros((2, 16)), False, 0),
        (3, np.broadcast_to(GRID[0], (3, 6)), False, SELF_OVERLAPPING),
        (3, np.lib.stride_tricks.sliding_window_view(GRID[0], 2), False, SELF_OVERLAPPING),
    ],
)
def test_layouts(dim, view, short_rows, layout):
    assert variant(dim, view) == (np.size(dim), short_rows, (layout,), ())


def test_an_array_that_is_only_read_may_overlap_itself_freely():
    assert variant(3, np.broadcast_to(GRID[0], (3, 6)), written=False)[2] == (0,)


def test_overlap_is_exact_between_arrays_and_never_missed_within_one():
    rng, memory = np.random.default_rng(0), np.zeros(2048, np.uint8)
    outcomes = set()
    for _ in range(1500):
        a, b = random_view(rng, memory), random_view(rng, memory)
        _, _, layouts, overlaps = variant(1, a, b)
        covered = bytes_of(a)
        assert overlaps == (((0, 1),) if set(covered) & set(bytes_of(b)) else ())
        assert layouts[0] & SELF_OVERLAPPING or len(set(covered)) == len(covered)
        outcomes.add(overlaps)
    assert len(outcomes) == 2


def test_interleaved_slices_of_a_large_array_do_not_overlap():
    big = np.empty((300, 300, 30), np.uint8)
    for a, b in [
        (big[::2], big[1::2]),
        (big[:, :150], big[::-1, 150:]),
        (big[..., 0], big[..., 1].T),
        (big.ravel()[::2], big.ravel()[1::4]),
    ]:
        _, _, layouts, overlaps = variant(1, a, b)
        assert not overlaps and not any(layout & SELF_OVERLAPPING for layout in layouts)


def test_a_variant_is_asked_for_once():
    launcher, variants = make_launcher([GRID[0]])
    for view in GRID[0], GRID[:, 0], GRID[1, :3], GRID[:, 1]:
        launcher.launch(len(view), [argument(view)], ())
    assert [layouts for _, _, layouts, _ in variants] == [(0,), (STRIDED,)]
