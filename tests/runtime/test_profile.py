"""A profile counts each kernel's launches, wherever they come from."""

import threading
import time

import pytest

import treadle as wp

Floats = wp.array[float]


@wp.kernel
def square(x: Floats, out: Floats):
    out[wp.tid()] = x[wp.tid()] * x[wp.tid()]


@wp.kernel
def clear(x: Floats):
    x[wp.tid()] = 0.0


def calls(profile):
    return {kernel.name: kernel.calls for kernel in profile.kernels}


def test_only_launches_inside_the_block_count_and_the_table_is_printed(capsys):
    x = wp.ones(8)
    wp.launch(square, 8, [x, x])
    start = time.perf_counter()
    with wp.profile() as profile:
        for _ in range(3):
            wp.launch(square, 8, [x, x])
        wp.launch(clear, 8, [x])
    wall_ms = 1e3 * (time.perf_counter() - start)
    wp.launch(square, 8, [x, x])
    assert calls(profile) == {"square": 3, "clear": 1}
    longest, shortest = [kernel.total_ms for kernel in profile.kernels]
    assert 0 < shortest <= longest < wall_ms - sum(profile.compile_ms.values())
    heading, *rows = capsys.readouterr().out.splitlines()
    assert heading.split() == "kernel device calls total ms mean us share".split()
    assert sorted(row.split()[:3] for row in rows[:2]) == [
        ["clear", "cpu", "1"],
        ["square", "cpu", "3"],
    ]
    assert sum(float(row.split()[-1][:-1]) for row in rows[:2]) == pytest.approx(100, abs=0.2)


def test_compiling_is_reported_apart_and_only_when_it_happens():
    @wp.kernel
    def fresh(x: Floats):
        x[wp.tid()] = 7.25

    with wp.profile(print=False) as first:
        wp.launch(fresh, 4, [wp.ones(4)])
    with wp.profile(print=False) as second:
        wp.launch(fresh, 4, [wp.ones(4)])
    assert list(first.compile_ms) == ["fresh"] and "Compiling took another" in str(first)
    assert not second.compile_ms and "Compiling" not in str(second)


def test_graphs_count_when_they_are_replayed():
    x = wp.ones(8)
    with wp.profile(print=False) as capturing, wp.ScopedCapture() as capture:
        wp.launch(clear, 8, [x])
    with wp.profile(print=False) as replaying:
        for _ in range(2):
            wp.capture_launch(capture.graph)
    assert str(capturing).startswith("No kernel ran.") and calls(replaying) == {"clear": 2}


def test_a_backward_pass_has_a_row_of_its_own():
    x, out = wp.ones(8, requires_grad=True), wp.zeros(8, requires_grad=True)
    with wp.profile(print=False) as profile:
        with wp.Tape() as tape:
            wp.launch(square, 8, [x, out])
        tape.backward(grads={out: wp.ones(8)})
    assert calls(profile).items() >= {("square", 1), ("the gradient of square", 1)}


def test_no_launch_of_another_thread_is_lost():
    def work():
        x = wp.ones(50_000)
        for _ in range(100):
            wp.launch(square, len(x), [x, x])

    threads = [threading.Thread(target=work) for _ in range(4)]
    with wp.profile(print=False) as profile:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert calls(profile) == {"square": 400}


def test_profiles_nest_and_survive_an_exception():
    x = wp.ones(8)
    with wp.profile(print=False) as outer:
        wp.launch(clear, 8, [x])
        with pytest.raises(IndexError), wp.profile(print=False) as inner:
            wp.launch(clear, 8, [x])
            wp.launch(clear, 9, [x])
        with pytest.raises(RuntimeError, match="open already"), outer:
            pass
        wp.launch(clear, 8, [x])
    assert (calls(outer), calls(inner)) == ({"clear": 3}, {"clear": 1})
    totals = wp._native.launch_totals()
    wp.launch(clear, 8, [x])
    assert wp._native.launch_totals() == totals


def test_a_factory_s_kernels_are_known_by_the_factory():
    def filling(value):
        @wp.kernel
        def kernel(x: Floats):
            x[wp.tid()] = value

        return kernel

    with wp.profile(print=False) as profile:
        for value in 1.0, 2.0:
            wp.launch(filling(value), 8, [wp.zeros(8)])
    assert calls(profile) == {"filling.kernel": 2}
