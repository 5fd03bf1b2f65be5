"""Python threads that compile and launch at once, and forks and exits in the midst of that."""

import pytest

from support.threads import run_script

PRELUDE = """
        import itertools, os, sys, threading, time
        import numpy as np
        import treadle as wp

        sys.setswitchinterval(1e-4)

        @wp.func
        def triple(x: float):
            return 3.0 * x

        def make(offset):
            @wp.kernel
            def kernel(x: wp.array(dtype=float), total: wp.array(dtype=float)):
                wp.atomic_add(total, 0, triple(x[wp.tid()]) + offset)

            return kernel

        def is_right(kernel, offset):
            x, total = wp.ones(20_000, requires_grad=True), wp.zeros(1, requires_grad=True)
            with wp.Tape() as tape:
                wp.launch(kernel, len(x), [x, total])
            tape.backward(total)
            return total.numpy()[0] == len(x) * (3 + offset) and (x.grad.numpy() == 3).all()

        def keep_compiling(first):
            for offset in itertools.count(first):
                assert is_right(make(float(offset)), offset)
                progress.append(offset)

        progress = []
"""


def test_threads_compile_differentiate_and_drop_their_own_kernels_and_shared_ones(tmp_path):
    script = """
        from concurrent.futures import ThreadPoolExecutor

        shared, start = [make(float(k)) for k in range(2)], threading.Barrier(6)

        def work(k):
            start.wait()
            own = is_right(make(k + 2.0), k + 2)
            return own and all(is_right(each, j) for j, each in enumerate(shared))

        with ThreadPoolExecutor(6) as threads:
            print(*threads.map(work, range(6)))
    """
    assert run_script(tmp_path, PRELUDE + script, TREADLE_NUM_THREADS="3").split() == ["True"] * 6


def test_a_thread_that_waits_to_compile_holds_nothing_that_the_compiler_needs(tmp_path):
    script = """
        from treadle._locks import compiling

        first, second = (make(k)._program().inexact() for k in (1.0, 2.0))
        with compiling:
            waiting = threading.Thread(target=lambda: first.function)
            waiting.start()
            time.sleep(0.1)
            print(second.function is not None)
        waiting.join()
    """
    assert run_script(tmp_path, PRELUDE + script) == "True\n"


def test_a_child_compiles_though_other_threads_were_compiling_at_the_fork(tmp_path):
    script = """
        import signal

        assert is_right(make(0.0), 0)
        for first in 100, 400:
            threading.Thread(target=keep_compiling, args=(first,), daemon=True).start()
        for k in range(1, 5):
            time.sleep(0.013 * k)
            if (child := os.fork()) == 0:
                signal.alarm(30)
                os._exit(0 if is_right(make(float(k)), k) else 1)
            print(os.waitpid(child, 0)[1])
    """
    assert run_script(tmp_path, PRELUDE + script, TREADLE_NUM_THREADS="3").split() == ["0"] * 4


def test_the_interpreter_exits_while_threads_compile_and_spin(tmp_path):
    script = """
        @wp.kernel
        def spin(started: wp.array(dtype=int), y: wp.array(dtype=int)):
            started[wp.tid()] = 1
            value = int(2)
            while value != 1:
                value = value * 3 + 2
            y[wp.tid()] = value

        started, y = wp.zeros(64, dtype=int), wp.zeros(64, dtype=int)
        threading.Thread(target=wp.launch, args=(spin, 64, [started, y]), daemon=True).start()
        for first in 100, 400:
            threading.Thread(target=keep_compiling, args=(first,), daemon=True).start()
        while not (progress and started.numpy().any()):
            time.sleep(0.01)
        print("done")
    """
    assert run_script(tmp_path, PRELUDE + script, TREADLE_NUM_THREADS="2") == "done\n"


@pytest.mark.parametrize("name", ["__array_interface__", "_array_type_"])
def test_the_interpreter_exits_while_a_launch_runs_python_code(tmp_path, name):
    script = f"""
        inside = threading.Event()

        class Slow:
            def __getattr__(self, name):
                while name == {name!r}:
                    inside.set()
                    time.sleep(0.001)
                raise AttributeError(name)

        class Lingering:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        lingering, arguments = Lingering(), (make(1.0), 1, [Slow(), wp.zeros(1)])
        threading.Thread(target=wp.launch, args=arguments, daemon=True).start()
        print(inside.wait(30))
    """
    assert run_script(tmp_path, PRELUDE + script) == "True\n"


def test_the_last_exit_handler_may_wait_for_a_thread_to_compile(tmp_path):
    first = """
        import atexit

        atexit.register(lambda: (leaving.set(), worker.join()))
    """
    script = """
        leaving = threading.Event()
        work = lambda: (leaving.wait(), print(is_right(make(1.0), 1)))
        (worker := threading.Thread(target=work, daemon=True)).start()
    """
    assert run_script(tmp_path, first + PRELUDE + script) == "True\n"
