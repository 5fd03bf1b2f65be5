"""Sums touch only the cells that were hit, and their scratch follows the work done."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.records import PAGE, Records, launcher, replay
from support.threads import run_script, using_threads
from treadle import _native

MB = 1 << 20


def peak_of(cells, records, threads=1):
    _native.release_scratch()
    before, _ = _native.scratch_bytes()
    replay(cells, records, threads=threads)
    return _native.scratch_bytes()[1] - before


def ones_into(cells, count, dtype=np.float32):
    return Records(np.random.default_rng(0).integers(cells, size=count), np.ones(count, dtype))


def test_a_few_adds_into_a_huge_array_need_little_scratch():
    cells, records = np.zeros(100_000_000, np.float32), ones_into(100_000_000, 100)
    assert peak_of(cells, records) < MB / 2
    assert cells[records.index].tolist() == [1] * 100


@pytest.mark.parametrize("stride", [1, 40_000])
def test_scratch_does_not_grow_with_the_records(stride):
    rng = np.random.default_rng(1)

    def peak(count):
        values = rng.standard_normal(count) * 2.0 ** -rng.integers(40, size=count)
        index = rng.integers(2, size=count) * stride * 50 + rng.integers(50, size=count)
        return peak_of(np.zeros(51 * stride + 50), Records(index, values))

    assert peak(2_000_000) <= peak(200_000) < 3 * MB


def test_many_workers_do_not_each_copy_a_large_target():
    cells = np.zeros(1 << 20, np.float32)
    records = ones_into(len(cells), 1 << 21)
    assert peak_of(cells, records, threads=64) < 64 * cells.nbytes / 4
    np.testing.assert_array_equal(cells, np.bincount(records.index, minlength=len(cells)))


def test_scratch_is_reused_and_can_be_released():
    cells, records = np.zeros(1 << 20, np.float32), ones_into(1 << 20, 300_000)
    assert peak_of(cells, records) > MB
    first = _native.scratch_bytes()
    replay(cells, records)
    assert _native.scratch_bytes() == first
    _native.release_scratch()
    assert _native.scratch_bytes() == (0, 0)


def test_little_is_retained_after_a_huge_launch():
    cells = np.zeros(10_000 * PAGE, np.float16)
    index = np.repeat(np.arange(0, len(cells), PAGE // 2), 150)
    assert peak_of(cells, Records(index, np.ones((len(index), 4), np.float16))) > 300 * MB
    assert _native.scratch_bytes()[0] <= 256 * MB
    assert (cells.reshape(-1, PAGE // 2)[:, :4] == 150).all()
    _native.release_scratch()


@pytest.mark.parametrize("threads", [1, 7])
@pytest.mark.parametrize("limit", [0, MB // 2, 3 * MB])
def test_running_out_of_memory_is_an_error_and_the_next_launch_works(limit, threads):
    cells, records = np.zeros(1 << 22, np.float32), ones_into(1 << 22, 600_000)
    _native.release_scratch()
    _native.set_scratch_limit(limit)
    try:
        with pytest.raises(MemoryError, match="probe"):
            replay(cells, records, threads=threads)
    finally:
        _native.set_scratch_limit(-1)
    cells[:] = 0
    replay(cells, records, threads=threads)
    np.testing.assert_array_equal(cells, np.bincount(records.index, minlength=len(cells)))


def test_concurrent_launches_keep_to_their_own_cells():
    """The cells are interleaved, so writing back one that was not hit would lose an update."""
    callers, repeats = 20, 10
    cells = np.zeros(500 * callers, np.float32)
    index = np.arange(20_000) % 500 * callers
    launches = [
        launcher((cells[k:], Records(index, np.full(len(index), k, np.float32))), pauses=True)
        for k in range(callers)
    ]
    with using_threads(3), ThreadPoolExecutor(callers) as pool:
        list(pool.map(lambda launch: [launch() for _ in range(repeats)], launches))
    np.testing.assert_array_equal(cells, np.tile(np.arange(callers) * 40 * repeats, 500))


def test_memory_beside_the_cells_is_never_touched(tmp_path):
    script = """
        import ctypes, mmap
        import numpy as np
        from support.records import Records, replay

        memory = np.frombuffer(mmap.mmap(-1, 41 * mmap.PAGESIZE), np.uint8)
        for page in (*range(20), *range(21, 41)):
            start = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
            assert ctypes.CDLL(None).mprotect(start, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        for dtype in ("f2", "f4", "f8", "i2", "i8"):
            for repeats in (1, 50):
                cells = memory[20 * mmap.PAGESIZE : 21 * mmap.PAGESIZE].view(dtype)
                cells[:] = 0
                index = np.tile(np.arange(0, len(cells), 2), repeats)
                replay(cells, Records(index, np.ones((len(index), 2), dtype)), threads=2)
                assert (cells == repeats).all()
        print("untouched")
    """
    assert run_script(tmp_path, script) == "untouched\n"
