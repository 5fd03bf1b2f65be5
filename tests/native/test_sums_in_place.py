"""Sums into large arrays, which workers add to the cells themselves while the launch runs."""

import functools
import math

import numpy as np
import pytest
from determinism.reference import spread

import treadle as wp
from support.oracle import assert_same_bits
from support.records import PAGE
from support.threads import run_script, using_threads
from treadle import _native

LARGE = 600 * PAGE  # In cells, for any number of workers.
# So many workers have strips too short for sums that range over a hundred pages, and use bins.
CROWD = 64
SKIPPED = -7


@functools.cache
def adder(width):
    element = float if width == 1 else wp.types.vector(width, float)

    @wp.kernel
    def add(cells: wp.array[int], x: wp.array[element], out: wp.array[element]):
        i = wp.tid()
        if i < cells.shape[0]:
            if cells[i] != SKIPPED:
                out[cells[i]] += x[i]

    return add


def launch(cells, x, out, threads):
    """Narrow sums go to lists unless the launch is long, so a crowd gets idle threads too."""
    width = x[0].size
    dim = 12_000_000 if threads == CROWD and width <= 2 else len(cells)
    with using_threads(threads):
        wp.launch(adder(width), dim, [cells.astype(np.int32), x, out])
    return out


def moving_on(rng, count, elements):
    return np.arange(count) * (elements - 99) // count + rng.integers(99, size=count)


def moving_back(rng, count, elements):
    return moving_on(rng, count, elements)[::-1]


def scattered(rng, count, elements):
    return rng.integers(elements, size=count)


def in_turns(rng, count, elements):
    is_far = np.arange(count) // 20_000 % 2 == 0
    return np.where(is_far, scattered(rng, count, elements), moving_on(rng, count, elements))


def check(pattern, width, threads, pages=130):
    """Terms of every size are taken back in a second pass, so that whole numbers decide."""
    rng, shape = np.random.default_rng(width), (width,) * (width > 1)
    count = 300_000 // width
    first = pattern(rng, count, pages * PAGE // width)
    first[rng.random(count) < 0.1] = SKIPPED
    noise = spread(rng, np.float32, (count, *shape))
    whole = rng.integers(-(2**24), 2**24, (2 * count, *shape)).astype(np.float32)
    is_noise = rng.random(count) < 0.3
    x = whole.copy()
    x[:count][is_noise], x[count:][is_noise] = noise[is_noise], -noise[is_noise]
    whole[np.tile(is_noise, 2)] = 0
    cells = np.tile(first, 2)
    start = rng.choice(np.float32([-0.0, 0.25, 2**30]), (LARGE // width, *shape))
    wanted = start.astype(np.float64)
    np.add.at(wanted, cells[cells != SKIPPED], whole[cells != SKIPPED])
    assert_same_bits(launch(cells, x, start, threads), wanted.astype(np.float32))


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("pattern", [moving_on, moving_back, in_turns])
def test_a_window_that_moves_along_a_large_array_loses_nothing(pattern, width, threads):
    check(pattern, width, threads)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 6, 9, 15])
@pytest.mark.parametrize("pattern", [scattered, in_turns])
def test_sums_that_range_over_a_large_array_lose_nothing(pattern, width):
    check(pattern, width, CROWD)


@pytest.mark.parametrize(("pattern", "threads"), [(moving_on, 1), (scattered, CROWD)])
def test_ties_overflow_and_signed_zeros_survive_being_added_in_turns(pattern, threads):
    most, ulp, inf = float(np.finfo(np.float32).max), 2.0**-23, math.inf
    cases = [  # The start, the term of each pass, and the result.
        (1, [ulp / 4, ulp / 4, ulp / 4], 1 + ulp),
        (1, [ulp / 2, 0, 0], 1),
        (1, [ulp / 2, 2.0**-100, 0], 1 + ulp),
        (1 + ulp, [-(2.0**-149), ulp / 2, 0], 1 + ulp),
        (most, [most, -most, -most], 0.0),
        (most, [most, 0, 0], inf),
        (-most, [-most, inf, 0], inf),
        (1, [inf, 1, -inf], math.nan),
        (2.0**-126, [-(2.0**-149), 0, 0], 2.0**-126 - 2.0**-149),
        (-0.0, [-0.0, -0.0, -0.0], -0.0),
        (-0.0, [-0.0, 0.0, -0.0], 0.0),
        (-0.0, [1, -1, -0.0], 0.0),
    ]
    elements = 100 * PAGE // 3
    start, terms, wanted = (np.float32(column) for column in zip(*cases, strict=True))
    order = np.argsort(pattern(np.random.default_rng(0), elements, elements))
    kinds = np.arange(3 * elements).reshape(-1, 3) % len(cases)
    out = np.zeros((LARGE // 3, 3), np.float32)
    out[:elements] = start[kinds]
    x = np.concatenate([terms[kinds[order], turn] for turn in range(3)])
    assert_same_bits(launch(np.tile(order, 3), x, out, threads)[:elements], wanted[kinds])


@pytest.mark.parametrize(("pattern", "threads"), [(moving_on, 2), (scattered, CROWD)])
def test_overlapping_views_share_their_remainders(pattern, threads):
    @wp.kernel
    def twice(cells: wp.array[int], a: wp.array[wp.vec3], b: wp.array[wp.vec3]):
        k = cells[wp.tid()]
        a[k + 50_000] += wp.vec3(0.375)
        b[k] += wp.vec3(0.5)

    cells = pattern(np.random.default_rng(0), 400_000, 200_000).astype(np.int32)
    out = np.full((LARGE // 2, 3), 2**24, np.float32)
    counts = np.bincount(cells, minlength=len(out))
    wanted = out + (0.375 * np.roll(counts, 50_000) + 0.5 * np.roll(counts, 60_000))[:, None]
    with using_threads(threads):
        wp.launch(twice, len(cells), [cells, out[:-1000], out[60_000:]])
    assert_same_bits(out, wanted.astype(np.float32))


@pytest.mark.parametrize(("pattern", "threads"), [(moving_on, 1), (scattered, CROWD)])
def test_integer_sums_wrap(pattern, threads):
    @wp.kernel
    def count(cells: wp.array[int], x: wp.array[int], out: wp.array[int]):
        i = wp.tid()
        if i < cells.shape[0]:
            if x[i] % 4 != 0:
                out[cells[i]] += x[i]

    rng = np.random.default_rng(0)
    cells = pattern(rng, 500_000, 130 * PAGE).astype(np.int32)
    x, out = rng.integers(0, 2**31, len(cells), np.int32), np.ones(LARGE, np.int32)
    wanted = out.copy()
    np.add.at(wanted, cells, x * (x % 4 != 0))
    with using_threads(threads):
        wp.launch(count, 12_000_000, [cells, x, out])
    assert_same_bits(out, wanted)


@pytest.mark.parametrize(("pattern", "threads"), [(moving_on, 2), (scattered, 2), (scattered, 16)])
def test_scratch_stays_under_twice_a_large_target(pattern, threads):
    out = np.zeros((3_000_000, 3), np.float32)
    cells = pattern(np.random.default_rng(0), len(out), len(out))
    _native.release_scratch()
    launch(cells, np.ones_like(out), out, threads)
    assert _native.scratch_bytes()[1] < 2 * out.nbytes
    np.testing.assert_array_equal(out[:, 2], np.bincount(cells, minlength=len(out)))


@pytest.mark.parametrize(("pattern", "threads"), [(moving_on, 1), (scattered, CROWD)])
def test_running_out_of_memory_for_remainders_is_an_error(pattern, threads):
    out = np.zeros((LARGE // 3, 3), np.float32)
    cells, x = pattern(np.random.default_rng(0), len(out), len(out)), np.ones_like(out)
    _native.release_scratch()
    _native.set_scratch_limit(out.nbytes)
    try:
        with pytest.raises(MemoryError):
            launch(cells, x, out, threads)
    finally:
        _native.set_scratch_limit(-1)
    launch(cells, x, out := np.zeros_like(out), threads)
    np.testing.assert_array_equal(out[:, 0], np.bincount(cells, minlength=len(out)))


def test_cells_that_are_not_hit_are_never_touched(tmp_path):
    """Inactive lanes point at the array's start, and padding at the cell after an element."""
    script = f"""
        import ctypes, mmap
        import numpy as np
        import treadle as wp

        @wp.kernel
        def add(cells: wp.array[int], out: wp.array[wp.vec3]):
            i = wp.tid()
            if i % 3 != 0:
                out[cells[i]] += wp.vec3(1.0)

        size = 3 * mmap.PAGESIZE
        out = np.frombuffer(mmap.mmap(-1, 1000 * size), np.float32).reshape(1000, -1, 3)
        for k in range(0, 1000, 2):
            start = ctypes.c_void_p(out[k].ctypes.data)
            assert ctypes.CDLL(None).mprotect(start, ctypes.c_size_t(size), 0) == 0
        cells = np.arange(out.size // 3, dtype=np.int32).reshape(1000, -1)[1::2].ravel()
        shuffled = np.random.default_rng(0).permutation(cells)
        for wp.config.num_threads, order in ((2, cells), ({CROWD}, shuffled)):
            out[1::2] = 0
            wp.launch(add, 3 * len(order), [np.repeat(order, 3), out.reshape(-1, 3)])
            assert (out[1::2] == 2).all()
        print("untouched")
    """
    assert run_script(tmp_path, script) == "untouched\n"
