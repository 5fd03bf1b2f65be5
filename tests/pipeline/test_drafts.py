"""Unoptimised code that runs until other threads have made the final code."""

import ctypes
import threading

import numpy as np
import pytest

import treadle as wp
from support.oracle import assert_same_bits, load, settings
from support.threads import run_script
from treadle._llvm import abi, background, cache, jit
from treadle._llvm.target import host_target
from treadle._pipeline import drafts

SOURCE = """
    @wp.kernel
    def smooth(x: wp.array[float], y: wp.array[float], total: wp.array[float]):
        i = wp.tid()
        y[i] = wp.sqrt(x[i]) * 0.3 + x[wp.max(i - 1, 0)]
        total[0] += y[i]

    @wp.kernel
    def spread(x: wp.array[float], y: wp.array[float]):
        i = wp.tid()
        y[i] += x[i]
        y[i + 1] += 0.5 * x[i]

    @wp.kernel
    def compact(x: wp.array[float], count: wp.array[int], y: wp.array[float]):
        if x[wp.tid()] > 0.5:
            y[wp.atomic_add(count, 0, 1)] = x[wp.tid()]

    @wp.kernel
    def double(y: wp.array[float]):
        y[wp.tid()] *= 2.0

    @wp.kernel
    def halve(y: wp.array[float]):
        y[wp.tid()] *= 0.5
"""

X = np.random.default_rng(0).random(1003, np.float32)


@pytest.fixture
def kernels(tmp_path):
    with settings(cache_dir=tmp_path / "cache", num_threads=3):
        yield load(tmp_path, SOURCE)


@pytest.fixture
def optimiser(monkeypatch, kernels):
    """Every kernel starts as a draft, and the optimiser waits for this event."""
    event, real = threading.Event(), jit.object_code
    monkeypatch.setattr(jit, "object_code", lambda *args: event.wait(60) and real(*args))
    monkeypatch.setattr(drafts, "_ALLOWANCE", 0)
    with settings(draft_code=True):
        yield event
    event.set()
    wp.finish_compiling()


def test_drafts_and_final_code_give_the_same_bits_and_errors(kernels, optimiser):
    def results():
        y, z, w = np.zeros((3, len(X) + 1), np.float32)
        total, count = np.zeros(1, np.float32), np.zeros(1, np.int32)
        wp.launch(kernels.smooth, len(X), [X, y, total])
        wp.launch(kernels.spread, len(X), [X, z])
        wp.launch(kernels.compact, len(X), [X, count, w])
        with pytest.raises(IndexError) as raised:
            wp.launch(kernels.smooth, len(X), [X, np.zeros(100, np.float32), total.copy()])
        return np.concatenate([y, z, w, total]), str(raised.value)

    with settings(num_threads=1):  # With more, any of the failing threads may be the one named.
        drafted, complaint = results()
        assert cache.sizes() == []
        optimiser.set()
        wp.finish_compiling()
        assert len(cache.sizes()) == 3
        assert results()[1] == complaint
    assert_same_bits(results()[0], drafted)


def returning(number):
    header = f"define i32 @{abi.ENTRY}(ptr %args, i64 %begin, i64 %end, ptr %worker)"
    return f"{header} {{\nret i32 {number}\n}}"


def entry_of_draft(final):
    code = drafts.draft_code(returning(1), [abi.ENTRY], host_target())
    draft = drafts.Draft("k", code, [abi.ENTRY], final)
    entry = ctypes.CFUNCTYPE(ctypes.c_int32)(draft[abi.ENTRY])
    entry.draft = draft
    return entry


def test_an_address_from_a_draft_leads_to_the_final_code_once_there_is_some(optimiser):
    entry = entry_of_draft(lambda: jit.object_code(returning(2), host_target()))
    assert entry() == 1
    optimiser.set()
    wp.finish_compiling()
    assert entry() == 2


def test_a_draft_stays_if_the_optimiser_fails():
    def final():
        raise MemoryError("no room")

    with pytest.warns(RuntimeWarning, match="kernel `k` stays unoptimised, and so slow: no room"):
        entry = entry_of_draft(final)
        wp.finish_compiling()
    assert entry() == 1


def test_only_a_program_that_has_waited_long_gets_drafts(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(drafts.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(drafts, "_counted_at", 0.0)
    monkeypatch.setattr(drafts, "_left", 0.0)
    large = "\n" * (drafts._ALLOWANCE * 2 // 5)
    assert not drafts.is_worth_a_draft(large * 9)  # The tests turn them off.
    with settings(draft_code=True):
        assert drafts.is_worth_a_draft(large * 3)
        assert [drafts.is_worth_a_draft(large) for _ in range(3)] == [False, False, True]
        now[0] += drafts._SECONDS_TO_RETURN
        assert not drafts.is_worth_a_draft(large)


def test_llvm_works_on_all_the_kernels_of_a_graph_at_once(kernels, monkeypatch):
    both, real = threading.Barrier(2), jit.object_code
    monkeypatch.setattr(jit, "object_code", lambda *args: [both.wait(60), real(*args)][1])
    y, flag = wp.ones(3), wp.ones(1, dtype=int)
    with wp.ScopedCapture() as capture:
        wp.launch(kernels.double, 3, [y])
        wp.capture_if(flag, lambda: wp.launch(kernels.halve, 2, [y]))
        wp.launch(kernels.double, 1, [y])
    wp.capture_launch(capture.graph)
    assert y.list() == [2.0, 1.0, 2.0]


def test_long_calls_do_not_wait_for_llvmlites_lock():
    lock = jit._llvm().ffi.lib._lock
    taken = threading.Event()
    release = threading.Event()

    def hold():
        with lock:
            taken.set()
            assert release.wait(60)

    with jit._parsed(returning(1), host_target(), level=0) as (module, _):
        holder = threading.Thread(target=hold)
        holder.start()
        taken.wait(60)
        jit._llvm().ffi.lib.LLVMPY_VerifyModule(module, ctypes.c_char_p())
        assert holder.is_alive()
        release.set()
        holder.join()


def test_a_job_gives_its_error_to_whoever_waits():
    with pytest.raises(ZeroDivisionError):
        background.Job("k", lambda: 1 / 0, is_urgent=True).result()


MASK_FROM_A_CALL = """
define internal fastcc {i1, <16 x i1>} @helper(<16 x float> %x) noinline {
  %mask = fcmp olt <16 x float> %x, zeroinitializer
  %both = insertvalue {i1, <16 x i1>} zeroinitializer, <16 x i1> %mask, 1
  ret {i1, <16 x i1>} %both
}
define <16 x float> @entry(<16 x float> %x) {
  %both = call fastcc {i1, <16 x i1>} @helper(<16 x float> %x)
  %mask = extractvalue {i1, <16 x i1>} %both, 1
  %kept = select <16 x i1> %mask, <16 x float> %x, <16 x float> zeroinitializer
  ret <16 x float> %kept
}
"""


@pytest.mark.skipif(not host_target().triple.startswith("x86"), reason="it names an x86 processor")
def test_a_draft_for_avx512_can_have_a_call_that_returns_a_mask(tmp_path):
    script = f"""
        from treadle._llvm import jit, target

        print(bool(jit.draft_object_code({MASK_FROM_A_CALL!r}, target.host_target())))
    """
    assert run_script(tmp_path, script, TREADLE_CPU="x86-64-v4") == "True\n"


SLOW_OPTIMISER = """
        import os, signal, sys, time
        import treadle as wp
        from treadle._llvm import cache, jit
        from treadle._pipeline import drafts

        drafts._ALLOWANCE, real = 0, jit.object_code
        jit.object_code = lambda *args: time.sleep(0.2) or real(*args)

        def stored(number):
            @wp.kernel
            def kernel(y: wp.array[int]):
                y[0] = number

            wp.launch(kernel, 1, [y := wp.zeros(1, dtype=int)])
            return y.list()[0]

        assert [stored(k) for k in range(3)] == [0, 1, 2]
"""


def run_with_drafts(folder, script):
    variables = {"TREADLE_CACHE_DIR": str(folder / "cache"), "TREADLE_NUM_THREADS": "2"}
    return run_script(folder, SLOW_OPTIMISER + script, TREADLE_DRAFT_CODE="1", **variables)


def test_a_process_fills_the_cache_before_it_exits(tmp_path):
    run_with_drafts(tmp_path, "")
    assert len(list((tmp_path / "cache").iterdir())) == 3


def test_a_child_finishes_what_its_parent_had_left_to_optimise(tmp_path):
    script = """
        if (child := os.fork()) == 0:
            signal.alarm(30)
            wp.config.cache_dir += "-of-child"
            wp.finish_compiling()
            os._exit(0 if stored(7) == 7 and cache.sizes() else 1)
        print(os.waitpid(child, 0)[1])
    """
    assert run_with_drafts(tmp_path, script) == "0\n"


def test_ctrl_c_stops_the_wait_for_the_optimiser_and_loses_no_work(tmp_path):
    script = """
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            wp.finish_compiling()
            time.sleep(30)
        except KeyboardInterrupt:
            wp.finish_compiling()
        print(len(cache.sizes()), stored(7))
    """
    assert run_with_drafts(tmp_path, script) == "3 7\n"
