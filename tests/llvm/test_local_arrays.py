"""Local arrays in SIMD code: laid out word by word, stored to under masks, and left unzeroed."""

import ctypes
import mmap

import numpy as np
import pytest

import treadle as wp
from support.oracle import run


@wp.kernel
def vectors(x: wp.array2d[wp.vec3], turns: wp.array[int], out: wp.array2d[wp.vec3]):
    row = wp.tid()
    kept = wp.tile_load(x[row], 5)
    for turn in range(turns[row]):
        chosen = wp.tile_map(wp.cross, kept, wp.vec3(1.0, 2.0, 3.0))
        if (row + turn) % 3 == 0:
            chosen = wp.tile_map(wp.add, chosen, kept)
        elif row % 2 == 0:
            kept = wp.tile_map(wp.sub, kept, chosen)
        wp.tile_store(out[row], chosen)


@wp.struct
class Mixed:
    narrow: wp.int16
    wide: wp.float64


@wp.kernel
def components(turns: wp.array[int], out: wp.array2d[float]):
    row = wp.tid()
    pairs, mixed = wp.zeros(4, wp.vec2), wp.zeros(3, Mixed)
    for turn in range(turns[row]):
        partly = wp.zeros(3, float)
        for k in range(2):
            partly[k] = float(turn + k)
        pairs[(row + turn) % 4][turn % 2] += partly[turn % 3]
        if row % 3 != 0:
            pairs[1] = pairs[1] + wp.vec2(1.0, float(row))
            mixed[1].narrow += wp.int16(turn)
            mixed[turn % 3].wide += wp.float64(pairs[0][row % 2])
    for k in range(4):
        out[row, k] = pairs[k].x - 3.0 * pairs[k].y
    out[row, 4] = float(mixed[1].narrow) + float(mixed[1].wide)


TURNS = np.random.default_rng(0).integers(0, 6, 37, np.int32)


def test_tiles_of_vectors_that_lanes_choose_among():
    x = np.random.default_rng(1).normal(size=(37, 5, 3)).astype(np.float32)
    assert run(vectors, 37, x, TURNS, np.zeros_like(x)).any()


def test_components_of_any_size_and_arrays_that_are_only_partly_stored():
    assert run(components, 37, TURNS, np.zeros((37, 5), np.float32)).any()


@pytest.mark.parametrize("type", [wp.int8, wp.int32, wp.int64])
def test_floor_division_by_a_power_of_two(type):
    @wp.kernel
    def halve(x: wp.array[type], out: wp.array2d[type]):
        i = wp.tid()
        out[i, 0], out[i, 1], out[i, 2] = x[i] // type(2), x[i] // type(64), x[i] // type(-4)

    x = np.arange(-128, 128).astype(wp.dtype_to_numpy(type))
    got = run(halve, len(x), x, np.zeros((len(x), 3), x.dtype))
    np.testing.assert_array_equal(got, x[:, None] // np.array([2, 64, -4]))


def test_memory_at_an_address_that_follows_the_thread_keeps_its_masks():
    @wp.kernel
    def add_one(start: wp.uint64, count: int):
        i = wp.tid()
        own = wp.array(ptr=start + wp.uint64(i) * wp.uint64(4), shape=1, dtype=float)
        if i < count:
            own[0] = own[0] + 1.0

    with mmap.mmap(-1, 2 * mmap.PAGESIZE) as pages:
        numbers = np.frombuffer(pages, np.float32)
        end = numbers.ctypes.data + mmap.PAGESIZE
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(end), mmap.PAGESIZE, 0)
        wp.launch(add_one, 16, [end - 12, 3])
        last = numbers[mmap.PAGESIZE // 4 - 4 : mmap.PAGESIZE // 4].tolist()
        del numbers
    assert last == [0, 1, 1, 1]
