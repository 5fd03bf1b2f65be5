"""The pool under concurrent callers, forks and exits, and the state of its threads."""

import os
import platform
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest

from support.native_code import make_plan, words
from support.probes import counter, meeting
from support.threads import run_script, using_threads
from treadle import _native

ALONE = _native.Site("TimeoutError", "thread {thread} waited alone", "")

PRELUDE = """
        import os, threading, time
        import numpy as np
        from support.native_code import chunk_entry, make_plan, thread_entry, words
        from support.probes import counter, meeting
        from treadle import _native, config

        def meet(threads):
            arrived = np.zeros(1, np.int64)
            site = _native.Site("TimeoutError", "alone", "")
            make_plan(meeting(), sites=[site], cost=1e6).run(words(threads, arrived, threads))
"""


def test_concurrent_callers_share_the_pool_and_a_plan():
    plan = make_plan(counter(), granule=8)

    def count_to_200(total):
        cells = np.zeros(total, np.int64)
        for _ in range(200):
            plan.run(words(total, cells))
        return set(cells.tolist())

    with using_threads(5), ThreadPoolExecutor(6) as callers:
        assert list(callers.map(count_to_200, [1, 50, 3000, 10_001, 20_000, 30_000])) == [{200}] * 6


def test_launches_run_side_by_side_without_the_gil():
    plan, arrived = make_plan(meeting(), sites=[ALONE]), np.zeros(1, np.int64)
    with using_threads(1), ThreadPoolExecutor(4) as callers:
        list(callers.map(plan.run, [words(1, arrived, 4)] * 4))
    assert arrived[0] == 4


def test_a_caller_finishes_alone_while_every_helper_is_held():
    arrived, cells = np.zeros(1, np.int64), np.zeros(100_000, np.int64)
    with using_threads(3), ThreadPoolExecutor(1) as other:
        held = other.submit(make_plan(meeting(), sites=[ALONE], cost=1e6).run, words(3, arrived, 4))
        while arrived[0] < 3 and not held.done():
            os.sched_yield()
        make_plan(counter(), cost=100).run(words(len(cells), cells))
        assert (cells == 1).all() and not held.done()
        arrived[0] = 4
        held.result()


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
def test_helpers_start_when_needed_and_sleep_when_not(tmp_path):
    script = """
        def helper_states():
            stats = [open(f"{task.path}/stat").read() for task in os.scandir("/proc/self/task")]
            return "".join(stat.split()[2] for stat in stats if "(treadle)" in stat)

        cells = np.zeros(100, np.int64)
        make_plan(counter(), has_loops=False).run(words(100, cells))
        print(len(helper_states()))
        meet(4)
        for _ in range(1000):
            time.sleep(0.01)
            if (states := helper_states()) == "SSS":
                break
        print(states)
        meet(4)
    """
    assert run_script(tmp_path, PRELUDE + script, TREADLE_NUM_THREADS="4").split() == ["0", "SSS"]


def test_a_forked_child_gets_its_own_helpers_even_amid_a_launch(tmp_path):
    script = """
        meet(3)
        cells, stop = np.zeros(50_000, np.int64), threading.Event()
        plan = make_plan(counter())

        def keep_launching():
            while not stop.is_set():
                plan.run(words(len(cells), cells))

        thread = threading.Thread(target=keep_launching)
        thread.start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                meet(3)
                cells[:] = 0
                plan.run(words(len(cells), cells))
                os._exit(0 if (cells == 1).all() else 1)
            print(os.waitpid(child, 0)[1])
        stop.set()
        thread.join()
        meet(3)
    """
    assert run_script(tmp_path, PRELUDE + script, TREADLE_NUM_THREADS="3").split() == ["0"] * 10


def test_the_interpreter_exits_while_daemon_threads_launch(tmp_path):
    script = """
        plan = make_plan(counter())
        _native.register_plan("kept", plan)
        arrays = [np.zeros(20_000, np.int64) for _ in range(3)]

        def keep_launching(cells):
            while True:
                plan.run(words(len(cells), cells))

        for cells in arrays:
            threading.Thread(target=keep_launching, args=(cells,), daemon=True).start()
        while not all(cells[0] for cells in arrays):
            time.sleep(0.001)
        print("done")
    """
    assert run_script(tmp_path, PRELUDE + script, TREADLE_NUM_THREADS="3") == "done\n"


def test_helpers_have_large_stacks_whatever_the_default(tmp_path):
    script = '''
        import ctypes

        # Only helpers dig: the caller's stack is the application's business.
        entry = chunk_entry("""
          %self = call i64 @pthread_self()
          %is_caller = icmp eq i64 %self, %w2
          br i1 %is_caller, label %wait, label %dig
        dig:
          %room = alloca i8, i64 %w3
          call void @llvm.memset.p0.i64(ptr %room, i8 1, i64 %w3, i1 true)
          store atomic i64 1, ptr %p1 seq_cst, align 8
          ret i32 0
        wait:
          %dug = load atomic i64, ptr %p1 seq_cst, align 8
          %done = icmp ne i64 %dug, 0
          br i1 %done, label %exit, label %wait
        exit:
          ret i32 0
        """, 4, "declare i64 @pthread_self()")
        libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
        if hasattr(libc, "pthread_setattr_default_np"):
            libc.pthread_attr_init(attributes)
            libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 18))
            libc.pthread_setattr_default_np(attributes)
        dug = np.zeros(1, np.int64)
        make_plan(entry, cost=1e6).run(words(2, dug, threading.get_ident(), 7 << 20))
        print(dug[0])
    '''
    assert run_script(tmp_path, PRELUDE + script, TREADLE_NUM_THREADS="2") == "1\n"


class FloatMode(NamedTuple):
    """LLVM that moves the control register to and from an int32 at `%at`, and two of its values."""

    read: str
    write: str
    default: int
    flushing_and_truncating: int


MXCSR = FloatMode(
    "call void @llvm.x86.sse.stmxcsr(ptr %at)",
    "call void @llvm.x86.sse.ldmxcsr(ptr %at)",
    0x1F80,
    0xFFC0,
)
FPCR = FloatMode(
    "%m = call i64 @llvm.aarch64.get.fpcr()\n%n = trunc i64 %m to i32\nstore i32 %n, ptr %at",
    "%n = load i32, ptr %at\n%m = zext i32 %n to i64\ncall void @llvm.aarch64.set.fpcr(i64 %m)",
    0,
    0x1C00000,
)


def test_kernels_get_the_default_float_mode_and_the_caller_keeps_its_own(tmp_path):
    mode = MXCSR if platform.machine() == "x86_64" else FPCR
    script = f"""
        import ctypes

        def direct(code):
            signature = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)
            start = "%at = getelementptr i32, ptr %args, i64 0\\n"
            entry = chunk_entry(start + code + "\\nret i32 0")
            return lambda cell: signature(entry.address)(cell.ctypes.data, 0, 0, 0)

        set_mode, get_mode = direct({mode.write!r}), direct({mode.read!r})
        entry = thread_entry(
            "%at = getelementptr i32, ptr %p1, i64 %i\\ncall i32 @usleep(i32 500)\\n"
            + {mode.read!r},
            2,
            "declare i32 @usleep(i32)",
        )

        flushing_and_truncating = np.array([{mode.flushing_and_truncating}], np.int32)
        after = np.zeros(1, np.int32)
        modes = np.zeros(64, np.int32)
        set_mode(flushing_and_truncating)
        make_plan(entry, cost=1e6).run(words(64, modes))
        get_mode(after)
        print(*set(map(hex, modes & ~0x3F)), hex(after[0] & ~0x3F))
    """
    output = run_script(tmp_path, PRELUDE + script, TREADLE_NUM_THREADS="3")
    assert output.split() == [hex(mode.default), hex(mode.flushing_and_truncating)]
