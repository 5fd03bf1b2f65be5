"""How the runner cuts a launch into chunks, and which threads run them."""

import math
import threading
import time

import numpy as np
import pytest

from support.native_code import make_plan, words
from support.probes import chunk_logger, counter, logged_chunks, meeting
from support.threads import using_threads
from treadle import _native

ALONE = _native.Site("TimeoutError", "thread {thread} waited alone", "")


def assert_tiles(chunks, total):
    assert chunks[0, 0] == 0 and chunks[-1, 1] == total
    assert (chunks[1:, 0] == chunks[:-1, 1]).all()
    assert (chunks[:, 1] > chunks[:, 0]).all()


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
def test_every_thread_runs_once_whatever_the_guess(threads):
    rng = np.random.default_rng(threads)
    with using_threads(threads):
        for _ in range(60):
            plan = make_plan(
                counter(),
                granule=int(rng.choice([1, 3, 8, 16])),
                cost=float(rng.choice([0, 1, 1e3, 1e9])),
                has_loops=bool(rng.integers(2)),
            )
            for _ in range(3):
                total = int(10 ** rng.uniform(0, 5))
                cells = np.zeros(total + 20, np.int64)
                plan.run(words(total, cells))
                assert (cells[:total] == 1).all() and not cells[total:].any()


@pytest.mark.parametrize("extents", [(0,), (5, 0), (0, 5), (2**31 - 1,) * 3 + (0,)])
def test_an_empty_launch_never_calls_the_entry(extents):
    plan = make_plan(chunk_logger(len(extents)), rank=len(extents))
    assert len(logged_chunks(plan, *extents)) == 0


@pytest.mark.parametrize("extents", [(100_000, 100_000), (2**31 - 1, 2**31 - 1, 2)])
def test_launches_beyond_32_bits_are_covered(extents):
    with using_threads(3):
        plan = make_plan(chunk_logger(len(extents)), rank=len(extents), granule=8)
        assert_tiles(logged_chunks(plan, *extents), math.prod(extents))


def test_a_launch_beyond_63_bits_is_refused():
    with pytest.raises(ValueError, match=r"`probe`.*2\*\*63"):
        logged_chunks(make_plan(chunk_logger(3), rank=3), 2**31 - 1, 2**31 - 1, 3)


def test_chunks_start_on_a_granule():
    with using_threads(4):
        chunks = logged_chunks(make_plan(chunk_logger(), granule=16, cost=100), 100_003)
    assert_tiles(chunks, 100_003)
    assert len(chunks) > 1 and not (chunks[:, 0] % 16).any()


@pytest.mark.parametrize(("serial_axes", "block"), [(1, 3), (2, 15)])
def test_serial_axes_are_never_cut(serial_axes, block):
    plan = make_plan(chunk_logger(3), rank=3, granule=8, cost=1e3, serial_axes=serial_axes)
    with using_threads(7):
        for members in 101, 2, 2, 2:
            chunks = logged_chunks(plan, members, 5, 3, sleep_us=1000)
            assert_tiles(chunks, members * 15)
            assert len(chunks) > 1 and not (chunks[:, 0] % block).any()


def test_a_wholly_serial_step_is_one_call():
    with using_threads(4):
        plan = make_plan(chunk_logger(2), rank=2, cost=1e6, serial_axes=2)
        assert logged_chunks(plan, 300, 7).tolist() == [[0, 2100, threading.get_ident()]]


def test_a_small_launch_is_one_call_on_the_calling_thread():
    with using_threads(4):
        plan = make_plan(chunk_logger(), granule=8, has_loops=False)
        assert logged_chunks(plan, 100).tolist() == [[0, 100, threading.get_ident()]]


def test_a_launch_that_proves_small_returns_to_the_calling_thread():
    def learns():
        plan = make_plan(chunk_logger(), cost=1e6, has_loops=False)
        assert len(logged_chunks(plan, 64)) > 1
        alone = [[0, 64, threading.get_ident()]]
        return any(logged_chunks(plan, 64).tolist() == alone for _ in range(49))

    # A busy machine can make a small launch really take long, so a new plan gets another chance.
    deadline = time.monotonic() + 20
    with using_threads(4):
        while not learns():
            assert time.monotonic() < deadline


def test_no_more_threads_run_than_the_setting_allows():
    for threads in 7, 2, 1:
        with using_threads(threads):
            chunks = logged_chunks(make_plan(chunk_logger(), cost=1e6), 64, sleep_us=200)
        assert len(set(chunks[:, 2])) <= threads
    assert set(chunks[:, 2]) == {threading.get_ident()}


@pytest.mark.parametrize("threads", [2, 7])
def test_few_threads_with_loops_run_at_once_the_first_time(threads):
    arrived = np.zeros(1, np.int64)
    with using_threads(threads):
        make_plan(meeting(), sites=[ALONE], cost=1).run(words(threads, arrived, threads))
    assert arrived[0] == threads


def test_a_launch_far_slower_than_the_last_calls_for_help():
    plan = make_plan(chunk_logger())
    with using_threads(4):
        for _ in range(5):
            logged_chunks(plan, 32)
        chunks = logged_chunks(plan, 32, sleep_us=20_000)
    assert_tiles(chunks, 32)
    assert len(set(chunks[:, 2])) > 1


def test_one_slow_simd_group_is_split_once_it_is_known_to_be_slow():
    plan = make_plan(chunk_logger(), granule=8)
    with using_threads(2):
        assert logged_chunks(plan, 8, sleep_us=2000)[:, :2].tolist() == [[0, 8]]
        assert logged_chunks(plan, 8, sleep_us=2000)[:, :2].tolist() == [[0, 4], [4, 8]]


def test_each_thread_starts_on_the_same_share_every_time():
    plan = make_plan(chunk_logger(), cost=1e6)
    with using_threads(3):
        owners = [logged_chunks(plan, 3, sleep_us=100_000)[:, 2].tolist() for _ in range(3)]
    assert owners[0][0] == threading.get_ident() and len(set(owners[0])) == 3
    assert owners[0] == owners[1] == owners[2]


def test_a_step_ends_before_the_next_begins():
    entry = chunk_logger()
    steps = [_native.Step(entry.address, 1, 1e6, 0, []) for _ in range(2)]
    count, log = np.zeros(1, np.int64), np.zeros((200, 3), np.int64)
    with using_threads(4):
        _native.Plan("two", 1, 0, steps, [], entry).run(words(50, count, log, 100))
    rows = log[: count[0]]
    first = rows[np.cumsum(rows[:, 1] - rows[:, 0]) <= 50]
    assert_tiles(first[np.argsort(first[:, 0])], 50)
