import gc

import numpy as np
import pytest

import treadle as wp

GPU = "cuda:0"


@wp.kernel
def add(x: wp.array[int], amount: int):
    x[wp.tid()] += amount


@wp.kernel
def triple(x: wp.array[int]):
    x[wp.tid()] *= 3


@pytest.fixture(autouse=True)
def _on_gpu(_driver, either_pace):
    with wp.ScopedDevice(GPU):
        yield


def test_events_order_work_across_streams():
    x, other = wp.zeros(500, int), wp.Stream()
    for _ in range(3):
        wp.launch(add, 500, [x, 1])
        other.wait_event(wp.record_event())
        wp.launch(triple, 500, [x], stream=other)
        wp.wait_stream(other)
    assert set(x.list()) == {39} and other.is_complete


def test_a_scoped_stream_is_current_and_can_be_joined():
    x, outer, inner = wp.ones(64, int), wp.get_stream(), wp.Stream(priority=-1)
    with wp.ScopedStream(inner, sync_exit=True):
        assert wp.get_stream() is inner
        wp.launch(add, 64, [x, 1], record_cmd=True).launch()
    wp.launch(triple, 64, [x])
    assert wp.get_stream() is outer and set(x.list()) == {6}


def test_an_array_outlives_its_work_on_another_stream():
    x, out, other = wp.full(64, 5), wp.zeros(64, int), wp.Stream()
    other.wait_stream(wp.get_stream())
    wp.copy(out, x, stream=other)
    del x
    wp.full(64, 9)
    assert set(out.list()) == {5}


def test_only_timing_events_are_timed():
    start, end = [wp.record_event(wp.Event(enable_timing=True)) for _ in "ab"]
    assert wp.get_event_elapsed_time(start, end) >= 0 and end.is_complete
    with pytest.raises(RuntimeError, match="enable_timing"):
        wp.get_event_elapsed_time(start, wp.record_event())
    with pytest.raises(RuntimeError, match="CPU has no streams"):
        wp.Stream("cpu")


def timed(x):
    with wp.ScopedTimer("", print=False, synchronize=True):
        pass


@pytest.mark.parametrize(
    "wait",
    [wp.array.numpy, timed, lambda x: x.to("cpu"), lambda x: wp.synchronize_stream(x.device)],
)
def test_a_failed_check_raises_at_the_next_wait(wait):
    x = wp.zeros(4, int)
    wp.launch(triple, 5, [x])
    with pytest.raises(IndexError, match="triple"):
        wait(x)
    wp.synchronize()


def test_a_graph_replays_launches_copies_and_temporaries():
    x, out = wp.ones(40, int), wp.zeros(20, int)
    with wp.ScopedCapture() as capture:
        temporary = wp.zeros(20, int)
        wp.launch(add, 20, [temporary, 1])
        wp.launch(triple, 40, [x])
        wp.copy(out, x[::2])
        out += temporary + wp.array(np.arange(20), int)
    del temporary
    gc.collect()
    assert set(x.list()) == {1}
    for _ in range(2):
        wp.capture_launch(capture.graph)
    assert out.list() == list(range(10, 30))


def test_conditions_and_loops_work_at_once_in_a_graph_and_in_a_graph_of_graphs():
    x, left = wp.zeros(1, int), wp.zeros(1, int)

    def body():
        wp.capture_if(x, lambda: wp.launch(triple, 1, [x]), lambda: x.fill_(2))
        wp.launch(add, 1, [left, -1])

    def work():
        x.zero_()
        left.fill_(3)
        wp.capture_while(left, body)

    with wp.ScopedCapture() as inner:
        work()
    with wp.ScopedCapture() as outer:
        wp.capture_launch(inner.graph)
    for run in work, lambda: wp.capture_launch(inner.graph), lambda: wp.capture_launch(outer.graph):
        x.fill_(-1)
        run()
        assert x.list() == [18]


@pytest.mark.parametrize("version", [12040, 12080])
def test_a_branch_or_an_arm_may_be_empty(monkeypatch, version):
    monkeypatch.setenv("STANDIN_DRIVER_VERSION", str(version))
    x = wp.ones(1, int)
    with wp.ScopedCapture() as capture:
        wp.capture_if(x, on_true=lambda: wp.launch(triple, 1, [x]))
        wp.capture_if(x, on_true=lambda: wp.launch(triple, 0, [x]))
        wp.capture_if(x, on_false=lambda: wp.launch(triple, 1, [x]))
    wp.capture_launch(capture.graph)
    assert x.list() == [3]


@pytest.mark.parametrize("use", [wp.array.numpy, str, lambda x: wp.synchronize()])
def test_a_capture_refuses_to_wait_and_then_ends(use):
    x = wp.ones(2, int)
    with pytest.raises(RuntimeError, match="cannot be captured"), wp.ScopedCapture():
        use(x)
    assert not x.device.is_capturing and x.list() == [1, 1]


def test_a_capture_on_the_cpu_refuses_work_on_a_gpu():
    x = wp.ones(2, int)
    for work in x.zero_, lambda: wp.launch(triple, 2, [x]):
        with pytest.raises(RuntimeError, match="cannot join"), wp.ScopedCapture("cpu"):
            work()


def test_a_profile_times_launches_and_whole_graphs_but_not_captures():
    x = wp.ones(64, int, device="cuda:0")
    with wp.profile(print=False) as profile:
        wp.launch(triple, 64, [x], device="cuda:0")
        with wp.ScopedCapture("cuda:0") as capture:
            wp.launch(triple, 64, [x], device="cuda:0")
        for _ in range(2):
            wp.capture_launch(capture.graph)
    rows = {(kernel.name, kernel.device, kernel.calls) for kernel in profile.kernels}
    assert rows == {("triple", "cuda:0", 1), ("(graph)", "cuda:0", 2)} and set(x.list()) == {27}
