"""Kernels round to nearest, whatever other code on the launching thread has asked for."""

import ctypes
import platform
import signal
import threading

import numpy as np
import pytest

import treadle as wp
from support.graphs import run_or_replay

LIBM = ctypes.CDLL("libm.so.6")
TO_NEAREST, TOWARD_ZERO = 0, 0xC00 if platform.machine() == "x86_64" else 0xC00000
THIRD = float(np.float32(1 / 3))  # It is rounded up.


@wp.kernel
def invert(x: wp.array[float], out: wp.array[float]):
    out[0] = 1.0 / x[0]


@pytest.fixture
def arguments():
    arrays = [wp.full(1, 3.0), wp.zeros(1)]
    wp.launch(invert, 1, [arrays[0], wp.zeros(1)])
    yield arrays
    LIBM.fesetround(TO_NEAREST)


@pytest.mark.parametrize("is_captured", [False, True])
def test_the_caller_keeps_its_own_mode(arguments, is_captured):
    LIBM.fesetround(TOWARD_ZERO)
    run_or_replay(lambda: wp.launch(invert, 1, arguments), is_captured)
    assert arguments[1].list() == [THIRD]
    assert np.float32(1) / np.float32(3) < THIRD


def test_a_signal_handler_does_not_change_the_rest_of_a_graph(arguments):
    goes_on, spare = wp.ones(1, int), wp.zeros(1)
    with wp.ScopedCapture() as capture:
        wp.capture_while(goes_on, spare.zero_)
        wp.launch(invert, 1, arguments)

    def handler(number, frame):
        LIBM.fesetround(TOWARD_ZERO)
        goes_on.numpy()[0] = 0

    previous = signal.signal(signal.SIGUSR1, handler)
    timer = threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    timer.start()
    try:
        wp.capture_launch(capture.graph)
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, previous)
    assert arguments[1].list() == [THIRD]
