"""Capturing, replaying, branching and looping."""

import copy
import gc
import signal
import sys
import threading
import weakref
from typing import Any

import numpy as np
import pytest

import treadle as wp


@wp.kernel
def add(x: wp.array[float], amount: float):
    x[wp.tid()] += amount


@wp.kernel
def count_down(left: wp.array[int]):
    left[0] = left[0] - 1


def captured(work):
    with wp.ScopedCapture() as capture:
        work()
    return capture.graph


def test_nothing_runs_until_the_graph_is_launched():
    x = wp.zeros(3)
    wp.capture_begin()
    assert wp.get_device().is_capturing
    wp.launch(add, 3, [x, 1.0])
    wp.launch(add, 2, [x, 10.0], record_cmd=True).launch()
    graph = wp.capture_end()
    assert not wp.get_device().is_capturing
    assert x.list() == [0, 0, 0]
    wp.capture_launch(graph)
    wp.capture_launch(graph)
    assert x.list() == [22, 22, 2]


def test_a_replay_runs_no_python():
    x, left = wp.zeros(3), wp.array([5], dtype=int)

    def body():
        wp.launch(add, 3, [x, 1.0])
        wp.copy(x, wp.clone(x))
        wp.launch(count_down, 1, [left])

    graph, calls = captured(lambda: wp.capture_while(left, body)), []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        wp.capture_launch(graph)
    finally:
        sys.setprofile(None)
    assert calls == ["capture_launch"]
    assert x.list() == [5, 5, 5]


def test_values_and_struct_fields_are_fixed_by_the_capture():
    @wp.struct
    class State:
        x: wp.array[float]
        shift: wp.vec2

    @wp.kernel
    def shift(state: State, scale: Any):
        state.x[wp.tid()] = state.shift[1] * scale

    state, x = State(), wp.zeros(2)
    state.x, state.shift = x, wp.vec2(1, 2)
    graph = captured(lambda: wp.launch(shift, 2, [state, 3.0]))
    state.x, state.shift = wp.zeros(2), wp.vec2()
    wp.capture_launch(graph)
    assert x.list() == [6, 6]


def test_a_graph_keeps_its_arrays_and_code_until_it_dies():
    @wp.kernel
    def double(x: wp.array[float], out: wp.array[float]):
        out[wp.tid()] = 2.0 * x[wp.tid()]

    data, out = np.arange(3, dtype=np.float32), wp.zeros(3)
    with wp.ScopedCapture() as capture:
        wp.launch(double, 3, [data, out])
    watched = weakref.ref(data)
    del data, double
    gc.collect()
    wp.capture_launch(capture.graph)
    assert out.list() == [0, 2, 4]
    assert watched() is not None
    del capture
    assert watched() is None


def test_sums_and_slots_are_as_without_a_graph():
    @wp.kernel
    def tally(x: wp.array[float], total: wp.array[float], n: wp.array[int], kept: wp.array[int]):
        i = wp.tid()
        wp.atomic_add(total, 0, x[i])
        if x[i] > 0.0:
            kept[wp.atomic_add(n, 0, 1)] = i

    data = np.random.default_rng(0).normal(size=100_000).astype(np.float32)
    with wp.ScopedCapture() as capture:
        total, n, kept = wp.zeros(1), wp.zeros(1, int), wp.zeros(len(data), int)
        wp.launch(tally, len(data), [data, total, n, kept])
    for _ in range(2):
        wp.capture_launch(capture.graph)
        assert total.list() == [np.float32(data.sum(dtype=np.float64))]
        assert kept.list()[: n.list()[0]] == np.flatnonzero(data > 0).tolist()


def test_a_failed_check_raises_from_the_replay_and_ends_it():
    x, y = wp.zeros(3), wp.zeros(3)
    graph = captured(lambda: [wp.launch(add, 4, [x, 1.0]), y.fill_(1)])
    with pytest.raises(IndexError, match="add"):
        wp.capture_launch(graph)
    assert y.list() == [0, 0, 0]


def test_kernels_print_after_what_python_printed(capfd):
    @wp.kernel
    def greet():
        print("second")

    graph = captured(lambda: wp.launch(greet, 1))
    print("first")
    wp.capture_launch(graph)
    assert capfd.readouterr().out == "first\nsecond\n"


@pytest.mark.parametrize("is_captured", [False, True])
def test_branches_and_loops_nest_and_take_graphs(is_captured):
    x, left, is_odd = wp.zeros(1), wp.zeros(1, int), wp.zeros(1, wp.bool)
    hundred = captured(lambda: wp.launch(add, 1, [x, 100.0]))

    def body(by):
        wp.map(lambda n: n % 2 == 1, left, out=is_odd)
        wp.capture_if(is_odd, lambda by: wp.launch(add, 1, [x, by]), hundred, by=by)
        wp.capture_if(is_odd, on_false=hundred)
        wp.launch(count_down, 1, [left])

    def run():
        x.zero_()
        wp.capture_while(left, body, by=1.0)

    graph = captured(run) if is_captured else None
    for trips, total in (0, 0), (1, 1), (5, 403):
        left.fill_(trips)
        wp.capture_launch(graph) if is_captured else run()
        assert x.list() == [total]
    assert wp.is_conditional_graph_supported()


def test_other_threads_run_during_a_capture_and_during_a_replay():
    goes_on, started = wp.ones(1, int), wp.zeros(1, int)
    with wp.ScopedCapture() as capture:
        wp.capture_while(goes_on, lambda: started.fill_(1))
        other = threading.Thread(target=goes_on.fill_, args=(256,))
        other.start()
        other.join()
    assert goes_on.list() == [256]
    replay = threading.Thread(target=wp.capture_launch, args=(capture.graph,), daemon=True)
    replay.start()
    while replay.is_alive() and not started.list()[0]:
        pass
    goes_on.zero_()
    replay.join()
    assert started.list() == [1]


def test_a_signal_ends_an_endless_loop():
    always = wp.ones(1, int)
    graph = captured(lambda: wp.capture_while(always, lambda: None))
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            wp.capture_launch(graph)
    finally:
        signal.signal(signal.SIGVTALRM, before)


NEED_PYTHON = {
    r"`\.numpy\(\)`": lambda x: x.numpy(),
    r"`\.list\(\)`": lambda x: x.list(),
    r"`\.cptr\(\)`": lambda x: x.cptr(),
    "printing": str,
    "with NumPy": np.asarray,
    "converting": lambda x: wp.array([x, x], dtype=float),
    "converting an": lambda x: wp.array(x, dtype=wp.float64),
    "DLPack": np.from_dlpack,
    "deeply copying": copy.deepcopy,
    "without `out`": wp.utils.array_sum,
    "without `run_count`": lambda x: wp.utils.runlength_encode(*[x.view(int)] * 3),
    "Adam": lambda x: wp.optim.Adam([x]).step([x]),
    "SGD": lambda x: wp.optim.SGD([x], momentum=0.5).step([x]),
}


@pytest.mark.parametrize("what", NEED_PYTHON)
def test_what_needs_python_is_refused_and_ends_the_capture(what):
    x, capture = wp.zeros(3), wp.ScopedCapture()
    with pytest.raises(RuntimeError, match=f"{what}.* cannot be captured in a graph"), capture:
        NEED_PYTHON[what](x)
    assert capture.graph is None
    assert x.list() == [0, 0, 0]


def test_misuse_is_explained():
    flag, empty = wp.ones(1, int), captured(lambda: None)
    with pytest.raises(RuntimeError, match="no capture is active"):
        wp.capture_end()
    with pytest.raises(RuntimeError, match="already active"):
        captured(wp.capture_begin)
    with pytest.raises(RuntimeError, match="cannot end inside"):
        captured(lambda: wp.capture_if(flag, wp.capture_end))
    for action in wp.capture_begin, lambda: wp.capture_launch(empty):
        with wp.Tape(), pytest.raises(RuntimeError, match="cannot differentiate a graph"):
            action()
    with pytest.raises(TypeError, match="`graph` must be a Graph"):
        wp.capture_launch(None)
    with pytest.raises(TypeError, match="parameter `x`"):
        captured(lambda: wp.launch(add, 1, [flag, 1.0]))
    with pytest.raises(TypeError, match="`condition` must hold integers"):
        wp.capture_if(wp.ones(1))
    with pytest.raises(ValueError, match="`condition` is empty"):
        wp.capture_while(flag[:0], empty)
    with pytest.raises(TypeError, match="`while_body` must be a Python function"):
        wp.capture_while(flag, add)
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(empty)
