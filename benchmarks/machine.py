"""What the machine can do on all its cores: two loops in LLVM's assembly, owing nothing to Treadle.

One only moves bytes, and the other only multiplies and adds.
"""

import ctypes
import functools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np

from benchmarks.engines import CORES

_LINE = 64
_STREAMS = 6
# A timing is long beside the waking of a thread, and short enough to miss most interruptions.
_BYTES_PER_CORE = 1 << 27
_FMA_TRIPS = 1 << 20


def bandwidth(read: int, written: int, seconds: float) -> float:
    """Bytes a second, over a working set of this size and with this share of it written.

    The loop passes over the same memory again and again, so it is served by whichever cache holds
    that much. Stores may go through the caches or around them, and the faster kind counts.
    """
    writers = round(_STREAMS * written / (read + written))
    # An odd length keeps the streams from falling into the same sets of a cache.
    lines = (read + written) // (CORES * _STREAMS * _LINE) | 1
    buffers = [aligned_ones(_STREAMS, lines, _LINE // 4) for _ in range(CORES)]
    passes = min(max(_BYTES_PER_CORE // buffers[0].nbytes, 1), 1000)
    loops = [streaming_loop(writers, bypass) for bypass in ([False, True] if writers else [False])]
    fastest = min(_best_time(loop, buffers, (lines, passes), seconds) for loop in loops)
    return CORES * passes * buffers[0].nbytes / fastest


def flop_rate(seconds: float) -> float:
    """Float32 operations a second, where a fused multiply-add counts as two."""
    buffers = [aligned_ones(*fma_shape()) for _ in range(CORES)]
    fastest = _best_time(fma_loop(), buffers, (_FMA_TRIPS, 1), seconds)
    return 2 * CORES * _FMA_TRIPS * buffers[0].size / fastest


class Loop:
    """Native code that runs `step` for each `%trip`, and all of that `passes` times."""

    def __init__(self, step: Sequence[str], before: Sequence[str] = (), after: Sequence[str] = ()):
        source = [
            "define void @run(ptr %data, i64 %trips, i64 %passes) {",
            "entry:",
            *before,
            "br label %start",
            "start:",
            "%pass = phi i64 [0, %entry], [%next_pass, %finish]",
            "br label %step",
            "step:",
            "%trip = phi i64 [0, %start], [%next_trip, %step]",
            *step,
            "%next_trip = add i64 %trip, 1",
            "%more_trips = icmp ne i64 %next_trip, %trips",
            "br i1 %more_trips, label %step, label %finish",
            "finish:",
            "%next_pass = add i64 %pass, 1",
            "%more_passes = icmp ne i64 %next_pass, %passes",
            "br i1 %more_passes, label %start, label %exit",
            "exit:",
            *after,
            "ret void",
            "}",
            "!0 = !{i32 1}",
        ]
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_default_triple().create_target_machine(
            llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=3, jit=True
        )
        text = "\n".join(source)
        self.assembly = target.emit_assembly(llvm.parse_assembly(text))
        self._code = llvm.create_mcjit_compiler(llvm.parse_assembly(text), target)
        self._code.finalize_object()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
        self._run = signature(self._code.get_function_address("run"))

    def __call__(self, data: np.ndarray, trips: int, passes: int) -> None:
        self._run(data.ctypes.data, trips, passes)


@functools.cache
def streaming_loop(writers: int, bypass_caches: bool) -> Loop:
    """Fills the last `writers` streams with the sum of the others, a cache line at a time."""
    line, total, step = f"<{_LINE // 4} x float>", "zeroinitializer", []
    for k in range(_STREAMS):
        step += [
            f"%first{k} = mul i64 %trips, {k}",
            f"%index{k} = add i64 %first{k}, %trip",
            f"%at{k} = getelementptr {line}, ptr %data, i64 %index{k}",
        ]
        if k < _STREAMS - writers:
            step += [
                f"%line{k} = load volatile {line}, ptr %at{k}",
                f"%total{k} = fadd {line} {total}, %line{k}",
            ]
            total = f"%total{k}"
        else:
            step += [f"store {line} {total}, ptr %at{k}{', !nontemporal !0' * bypass_caches}"]
    return Loop(step)


def fma_shape() -> tuple[int, int]:
    """Chains and lanes: three quarters of the widest registers, which hides an FMA's latency."""
    features = llvm.get_host_cpu_features()
    if features.get("avx512f"):
        return 24, 16
    if features.get("avx"):
        return 12, 8
    return (12 if features.get("sse2") else 24), 4


@functools.cache
def fma_loop() -> Loop:
    """Each trip takes every vector `v` to `v * c + c`, where `c` is how the first one began."""
    chains, lanes = fma_shape()
    vector, each = f"<{lanes} x float>", range(chains)
    before = [f"%at{k} = getelementptr {vector}, ptr %data, i64 {k}" for k in each]
    before += [f"%first{k} = load {vector}, ptr %at{k}" for k in each]
    step = [f"%old{k} = phi {vector} [%first{k}, %start], [%new{k}, %step]" for k in each]
    step += [
        f"%new{k} = call {vector} @llvm.fmuladd.v{lanes}f32"
        f"({vector} %old{k}, {vector} %first0, {vector} %first0)"
        for k in each
    ]
    return Loop(step, before, [f"store {vector} %new{k}, ptr %at{k}" for k in each])


def aligned_ones(*shape: int) -> np.ndarray:
    """Starts on a cache line, as the loops assume."""
    size = int(np.prod(shape))
    spacious = np.ones(size + _LINE // 4, np.float32)
    return spacious[-spacious.ctypes.data % _LINE // 4 :][:size].reshape(shape)


def _best_time(
    loop: Callable, buffers: Sequence[np.ndarray], counts: tuple[int, int], seconds: float
) -> float:
    """From the first thread's start to the last one's end. Calls through ctypes free the GIL."""
    together = threading.Barrier(len(buffers))

    def timed(buffer: np.ndarray) -> tuple[float, float]:
        together.wait()
        start = time.perf_counter()
        loop(buffer, *counts)
        return start, time.perf_counter()

    times, deadline = [], time.perf_counter() + seconds
    with ThreadPoolExecutor(len(buffers)) as pool:
        while not times or time.perf_counter() < deadline:
            starts, ends = zip(*pool.map(timed, buffers), strict=True)
            times.append(max(ends) - min(starts))
    return min(times)
