"""Launching kernels: the grid, array layouts, settings, threads and forks."""

import gc
import threading
import weakref

import numpy as np
import pytest

import treadle as wp
from support.threads import run_script, using_threads


@wp.kernel
def double(x: wp.array(dtype=float), y: wp.array(dtype=float)):
    i = wp.tid()
    y[i] = 2.0 * x[i]


@wp.kernel
def double2d(x: wp.array2d(dtype=float), y: wp.array2d(dtype=float)):
    i, j = wp.tid()
    y[i, j] = 2.0 * x[i, j]


@wp.kernel
def count(total: wp.array(dtype=int)):
    wp.atomic_add(total, 0, 1)


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(
    ("dim", "threads"),
    [
        (5, 5),
        ([5], 5),
        ((2, 3), 6),
        ((2, 3, 4, 5), 120),
        (np.int64(5), 5),
        (wp.int32(5), 5),
        (np.array([2, 3]), 6),
        (wp.vec2i(2, 3), 6),
        ((), 1),
        (0, 0),
        ((3, 0), 0),
    ],
)
def test_forms_of_dim(dim, threads):
    total = wp.zeros(1, dtype=int)
    wp.launch(count, dim, [total])
    assert total.numpy()[0] == threads


def test_arguments_may_be_split_anywhere_and_gpu_options_are_ignored():
    x = wp.array(floats(9))
    for split in range(3):
        arguments = [x, wp.zeros_like(x)]
        wp.launch(
            kernel=double,
            dim=9,
            inputs=iter(arguments[:split]),
            outputs=tuple(arguments[split:]),
            device=["cpu", wp.get_device(), None][split],
            stream=None,
            record_tape=False,
            max_blocks=4,
            block_dim=64,
        )
        assert (arguments[1].numpy() == 2 * floats(9)).all()


def test_one_kernel_follows_its_arrays_from_layout_to_layout():
    views = [
        lambda a: a[:6, :5],
        lambda a: a.ravel()[:30].reshape(6, 5),
        lambda a: a[:5, :6].T,
        lambda a: a[:12:2, 4::-1],
    ]
    for read in views:
        for write in views:
            x, y, expected = floats(20, 20), floats(20, 20), floats(20, 20)
            wp.launch(double2d, (6, 5), [read(x), write(y)])
            write(expected)[:] = 2 * read(x)
            assert (y == expected).all()


def test_a_kernel_may_work_in_place_and_read_a_broadcast():
    x = floats(100)
    wp.launch(double, 100, [x, x])
    assert (x == 2 * floats(100)).all()
    wp.launch(double, 100, [np.broadcast_to(np.float32(3), 100), x])
    assert (x == 6).all()


def test_none_is_an_empty_array():
    wp.launch(double, 0, [None, None])
    with pytest.raises(IndexError, match="x"):
        wp.launch(double, 1, [None, floats(1)])


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_a_bad_index_is_the_same_error_on_any_threads_and_the_next_launch_works(threads):
    x, memory = floats(400_000), np.zeros(400_000, np.float32)
    with using_threads(threads):
        with pytest.raises(IndexError, match=r"(?s)double.*\b100003\b"):
            wp.launch(double, len(x), [x, memory[:100_003]])
        assert not memory[100_003:].any()
        wp.launch(double, len(x), [x, memory])
    assert (memory == 2 * x).all()


def test_a_changed_setting_applies_to_the_next_launch(monkeypatch):
    x, y = floats(8), np.zeros(8, np.float32)
    monkeypatch.setattr(wp.config, "check_bounds", False)
    wp.launch(double, 8, [x, y[:4]])
    assert (y == 2 * x).all()
    monkeypatch.setattr(wp.config, "check_bounds", True)
    with pytest.raises(IndexError):
        wp.launch(double, 8, [x, y[:4]])


def test_an_empty_launch_still_compiles_and_checks():
    @wp.kernel
    def broken(y: wp.array(dtype=float)):
        y[0] = 1.0
        y[1] = undefined  # noqa: F821

    y = np.zeros(2, np.float32)
    for dim in 0, 1, 1:
        with pytest.raises(wp.CompileError, match="undefined"):
            wp.launch(broken, dim, [y])
    assert not y.any()
    with pytest.raises(TypeError, match="`y`"):
        wp.launch(double, 0, [y, y.astype(np.float64)])


def test_a_launch_keeps_neither_its_kernel_nor_its_arrays():
    @wp.kernel
    def fleeting(y: wp.array(dtype=float)):
        y[0] = 1.0

    y = np.zeros(1, np.float32)
    wp.launch(fleeting, 1, [y])
    references = weakref.ref(fleeting.func), weakref.ref(y)
    del fleeting, y
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_python_runs_during_a_launch_and_cannot_free_its_arrays():
    @wp.kernel
    def grind(state: wp.array(dtype=wp.uint32), scratch: wp.array(dtype=wp.uint32), rounds: int):
        state[0] = wp.uint32(1)
        for k in range(rounds):
            scratch[k % 2] = scratch[1 - k % 2] * wp.uint32(69069) + wp.uint32(1)
        state[1] = wp.uint32(1)

    state = np.zeros(2, np.uint32)
    arguments = [state, np.zeros(2, np.uint32), 100_000_000]
    scratch = weakref.ref(arguments[1])
    launching = threading.Thread(target=wp.launch, args=(grind, 1, arguments))
    launching.start()
    while launching.is_alive() and not state[0]:
        launching.join(0.001)
    arguments.clear()
    alive, finished = scratch() is not None, state[1]
    launching.join()
    assert alive and not finished and state[1]


def test_threads_first_launch_kernels_that_share_a_helper_and_then_fork(tmp_path):
    script = """
        import os, threading
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        import treadle as wp

        @wp.func
        def cube(x: int):
            return x * x * x

        def is_right(offset):
            @wp.kernel
            def kernel(y: wp.array(dtype=int)):
                y[wp.tid()] = cube(wp.tid() % 100) + offset

            y = wp.zeros(300_000, dtype=int)
            if offset < 6:
                start.wait()
            wp.launch(kernel, len(y), [y])
            return (y.numpy() == (np.arange(len(y)) % 100) ** 3 + offset).all()

        start = threading.Barrier(6)
        with ThreadPoolExecutor(6) as threads:
            print(*threads.map(is_right, range(6)), flush=True)
        if (child := os.fork()) == 0:
            os._exit(0 if is_right(6) else 1)
        print(os.waitpid(child, 0)[1] == 0, is_right(7))
    """
    assert run_script(tmp_path, script, TREADLE_NUM_THREADS="4").split() == ["True"] * 8
