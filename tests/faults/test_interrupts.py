"""Ctrl-C stops a launch wherever it is, and leaves the runtime fit for the next."""

import contextlib
import os
import signal
import threading
import time

import numpy as np
import pytest

import treadle as wp
from support.oracle import settings
from support.threads import run_script, using_threads
from treadle import _native, _settings

Ints, Floats = wp.array(dtype=int), wp.array(dtype=float)


@contextlib.contextmanager
def ctrl_c(handler=signal.default_int_handler):
    """Presses it shortly, and then tells when."""
    pressed = []

    def press():
        pressed.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    previous, timer = signal.signal(signal.SIGINT, handler), threading.Timer(0.05, press)
    timer.start()
    try:
        yield pressed
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, previous)


def interrupt(work):
    with pytest.raises(KeyboardInterrupt), ctrl_c() as pressed:
        work()
    assert time.monotonic() - pressed[0] < 1


@wp.kernel
def orbit(stuck: int, y: Ints):
    """An even number never gets to 1."""
    value, trips = wp.where(wp.tid() == stuck, 2, 1), int(0)
    while value != 1:
        value = value * 3 + 2
        trips += value & 8
    y[wp.tid()] = trips + 1


def assert_launches_work():
    y = wp.zeros(100_000, dtype=int)
    wp.launch(orbit, len(y), [-1, y])
    assert (y.numpy() == 1).all()


@pytest.fixture(autouse=True, params=[1, 3])
def _threads(request):
    with using_threads(request.param):
        assert_launches_work()
        yield
        assert_launches_work()


@pytest.mark.parametrize(("size", "stuck"), [(1, 0), (4_000_000, 0), (4_000_000, 3_999_999)])
def test_an_endless_loop_in_one_thread(size, stuck):
    y = wp.zeros(size, dtype=int)
    interrupt(lambda: wp.launch(orbit, size, [stuck, y]))


def test_long_nested_loops():
    @wp.kernel
    def nested(n: int, y: Floats):
        total = float(0)
        for i in range(n):
            for j in range(n):
                total = wp.sin(total + float(i ^ j))
        y[wp.tid()] = total

    y = wp.zeros(64)
    wp.launch(nested, 64, [1, y])
    interrupt(lambda: wp.launch(nested, 64, [2**31 - 1, y]))


def test_very_many_threads_leave_no_sums_behind():
    @wp.kernel
    def histogram(bins: Floats):
        i, j = wp.tid()
        wp.atomic_add(bins, (i + j * 7) % 1000, 0.5)

    bins = wp.zeros(1000)
    wp.launch(histogram, (1, 1000), [bins])
    interrupt(lambda: wp.launch(histogram, (2**31 - 1, 2**31 - 1), [bins]))
    bins.zero_()
    wp.launch(histogram, (100, 1000), [bins])
    assert (bins.numpy() == 50).all()
    _native.release_scratch()
    assert _native.scratch_bytes()[0] == 0


@pytest.mark.parametrize("is_in_tail", [False, True])
def test_heads_and_tails(is_in_tail):
    @wp.kernel
    def split(in_head: int, in_tail: int, count: Ints, kept: Ints):
        value = wp.where(wp.tid() == in_head, 2, 1)
        while value != 1:
            value = value * 3 + 2
        slot = wp.atomic_add(count, 0, 1)
        while slot == in_tail:
            wp.atomic_exch(kept, 0, 1)
        kept[slot] = value

    def launch(in_head, in_tail):
        kept = wp.zeros(1_000_000, dtype=int)
        with _settings.forcing("split"), settings(lanes=1):
            wp.launch(split, len(kept), [in_head, in_tail, wp.zeros(1, dtype=int), kept])
        assert (kept.numpy() == 1).all()

    launch(-1, -1)
    interrupt(lambda: launch(-1, 500_000) if is_in_tail else launch(500_000, -1))
    launch(-1, -1)


def test_the_counting_pass_of_slots():
    @wp.kernel
    def compact(stuck: int, count: Ints, kept: Ints):
        value = wp.where(wp.tid() >= stuck, 2, 1)
        trips = int(0)
        while value != 1:
            value = value * 3 + 2
            trips += value & 8
        if trips == 0:
            kept[wp.atomic_add(count, 0, 1)] = wp.tid()

    size = 1_000_000
    count, kept = wp.zeros(1, dtype=int), wp.zeros(size, dtype=int)
    wp.launch(compact, 0, [size, count, kept])
    interrupt(lambda: wp.launch(compact, size, [size // 2, count, kept]))
    count.zero_()
    wp.launch(compact, size, [size, count, kept])
    assert (kept.numpy() == np.arange(size)).all()


def test_a_launch_under_the_race_checker(monkeypatch):
    @wp.kernel
    def stir(n: int, y: Ints):
        for i in range(n):
            for j in range(n):
                y[j % 100] = y[i % 100] + 1

    monkeypatch.setattr(wp.config, "check_races", True)
    y = wp.zeros(100, dtype=int)
    wp.launch(stir, 1, [1, y])
    interrupt(lambda: wp.launch(stir, 1, [2**31 - 1, y]))


def test_a_graph_runs_nothing_after_the_launch_that_was_stopped():
    y, later = wp.zeros(8, dtype=int), wp.zeros(8, dtype=int)
    with wp.ScopedCapture() as capture:
        wp.launch(orbit, 8, [3, y])
        wp.launch(orbit, 8, [-1, later])
    interrupt(lambda: wp.capture_launch(capture.graph))
    assert not later.numpy().any()


def test_a_handler_that_returns_may_launch_and_the_launch_goes_on():
    @wp.kernel
    def count_until(flag: Ints, y: Ints, trips: Ints):
        while flag[y[0] & 0] == 0:
            y[0] = y[0] + 1
            trips[0] = trips[0] + 1
        y[1] = 7

    flag, y, trips = (wp.zeros(2, dtype=int) for _ in range(3))

    def handler(number, frame):
        assert_launches_work()
        flag.numpy()[0] = 1

    wp.launch(count_until, 0, [flag, y, trips])
    with ctrl_c(handler):
        wp.launch(count_until, 1, [flag, y, trips])
    assert y.numpy().tolist() == [trips.numpy()[0], 7]


def test_another_thread_s_launches_are_left_alone():
    done, failures = threading.Event(), []

    def keep_launching():
        try:
            while not done.is_set():
                assert_launches_work()
        except BaseException as error:
            failures.append(error)

    thread, y = threading.Thread(target=keep_launching), wp.zeros(8, dtype=int)
    thread.start()
    try:
        interrupt(lambda: wp.launch(orbit, 8, [3, y]))
    finally:
        done.set()
        thread.join()
    assert not failures


@pytest.mark.parametrize("_threads", [1], indirect=True)
def test_the_child_of_any_thread_can_be_interrupted(tmp_path):
    script = """
        import os, signal, threading
        import treadle as wp

        @wp.kernel
        def spin(value: int, y: wp.array(dtype=int)):
            while value != 1:
                value = value * 3 + 2
                y[0] = value

        def fork():
            if (child := os.fork()) == 0:
                signal.signal(signal.SIGALRM, lambda *_: os._exit(7))
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                wp.launch(spin, 1, [2, y])
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)

        y = wp.zeros(1, dtype=int)
        wp.launch(spin, 1, [1, y])
        fork()
        threading.Thread(target=fork).start()
    """
    assert run_script(tmp_path, script).split() == ["7", "7"]
