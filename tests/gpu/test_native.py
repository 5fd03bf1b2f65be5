"""The native CUDA runtime, through its own interface."""

import ctypes
import gc
import os
import re
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import treadle as wp
from support import standin
from treadle import _native, _settings
from treadle._gpu import linking
from treadle._pipeline import Variant
from treadle._pipeline.gpu import compile_for_gpu

Floats, Ints = wp.array[float], wp.array[int]


@wp.kernel
def lookup(table: Floats, indices: Ints, out: Floats):
    out[wp.tid()] = table[indices[wp.tid()]]


@wp.kernel
def total(x: Floats, out: Floats):
    wp.atomic_add(out, 0, x[wp.tid()])


@wp.kernel
def count_down(left: Ints):
    left[wp.tid()] = left[wp.tid()] - 1


def compiled(kernel):
    program = kernel._program()
    return compile_for_gpu(
        program, Variant(1, False, (0,) * len(program.parameters), ()), _settings.in_force
    )


class Buffer:
    def __init__(self, stream, values, dtype=np.float32):
        self.stream, self.host = stream, np.array(values, dtype)
        self.memory = stream.allocate(self.host.nbytes)
        self.address = self.memory.address
        stream.copy(self.address, self.host.ctypes.data, self.host.nbytes)

    def read(self):
        self.stream.copy(self.host.ctypes.data, self.address, self.host.nbytes)
        self.stream.synchronize()
        return self.host.tolist()


def launch(stream, kernel, threads, *buffers):
    words = [threads, *(n for x in buffers for n in (x.address, x.host.size, x.host.itemsize))]
    linking.link(compiled(kernel)).run(struct.pack(f"{len(words)}Q", *words), stream)


@pytest.fixture
def stream():
    return _native.CudaStream(_native.cuda_device(0))


def captured(stream, work):
    stream.begin_capture()
    try:
        work()
    finally:
        graph = stream.end_capture()
    return graph


def test_the_first_failure_has_the_cpus_text_and_later_launches_work(stream):
    with pytest.raises(IndexError) as on_cpu:
        arrays = np.float32([5, 6]), np.int32([0, 4, 3]), np.zeros(3, np.float32)
        wp.launch(lookup, 3, arrays, device="cpu")
    table, out = Buffer(stream, [5, 6]), Buffer(stream, [0] * 3)
    launch(stream, lookup, 3, table, Buffer(stream, [0, 4, 3], np.int32), out)
    launch(stream, lookup, 3, table, Buffer(stream, [9, 0, 0], np.int32), out)
    with pytest.raises(IndexError) as on_gpu:
        stream.synchronize()
    assert str(on_gpu.value) == str(on_cpu.value)
    launch(stream, lookup, 3, table, Buffer(stream, [1, 0, 1], np.int32), out)
    assert out.read() == [6, 5, 6]


def test_a_loop_with_scratch_in_its_body(stream):
    x, out, left = Buffer(stream, range(100)), Buffer(stream, [0]), Buffer(stream, [3], np.int32)

    def body():
        launch(stream, total, 100, x, out)
        launch(stream, count_down, 1, left)

    stream.launch_graph(captured(stream, lambda: stream.capture_while(left.address, 4, body)))
    assert out.read() == [3 * 4950]


@pytest.mark.parametrize(("flag", "expected"), [(1, [0, 7]), (0, [0, 6])])
def test_a_branch_reads_its_flag_once(stream, flag, expected):
    flags, other = Buffer(stream, [flag], np.int32), Buffer(stream, [7], np.int32)
    bodies = [lambda x=x: launch(stream, count_down, 1, x) for x in (flags, other)]
    stream.launch_graph(captured(stream, lambda: stream.capture_if(flags.address, 4, *bodies)))
    assert flags.read() + other.read() == expected


def test_an_endless_loop_stops_at_a_failed_check(stream):
    table, wild = Buffer(stream, [1]), Buffer(stream, [5], np.int32)

    def body():
        launch(stream, lookup, 1, table, wild, table)

    stream.launch_graph(captured(stream, lambda: stream.capture_while(wild.address, 4, body)))
    with pytest.raises(IndexError, match="kernel `lookup`"):
        stream.synchronize()


def test_waiting_during_a_capture_is_refused_and_leaves_it_intact(stream):
    left = Buffer(stream, [3], np.int32)

    def work():
        for awaited in stream, _native.cuda_device(0):
            with pytest.raises(RuntimeError, match="end the capture first"):
                awaited.synchronize()
        launch(stream, count_down, 1, left)

    stream.launch_graph(captured(stream, work))
    assert left.read() == [2]


def test_memory_outlasts_another_streams_work(stream):
    other = _native.CudaStream(_native.cuda_device(0))
    x, out = Buffer(stream, range(100)), Buffer(stream, [0])
    stream.synchronize()
    launch(other, total, 100, x, out)
    del x
    Buffer(stream, [-1] * 100).read()
    other.synchronize()
    assert out.read() == [4950]


@pytest.mark.standin
def test_a_graph_frees_its_memory(stream):
    x, out = Buffer(stream, range(100)), Buffer(stream, [0])
    launch(stream, total, 100, x, out)
    gc.collect()
    _native.cuda_device(0).synchronize()
    before = standin.memory_in_use()
    stream.launch_graph(captured(stream, lambda: launch(stream, total, 100, x, out)))
    _native.cuda_device(0).synchronize()
    assert standin.memory_in_use() == before


def test_many_threads_launch_at_once():
    compiled(total)

    def work(count):
        stream = _native.CudaStream(_native.cuda_device(0))
        x, out = Buffer(stream, range(count)), Buffer(stream, [0])
        launch(stream, total, count, x, out)
        return out.read()[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(20))) == [sum(range(n)) for n in range(20)]


def test_pointers_tell_their_device(stream):
    x, pinned = Buffer(stream, [1]), _native.cuda_pinned(_native.cuda_device(0), 8)
    found = map(_native.cuda_device(0).owner_of, [x.address, pinned.address, x.host.ctypes.data])
    assert list(found) == [0, -1, None]


def test_no_memory(stream):
    with pytest.raises(MemoryError, match="cuda:0 is out of memory"):
        stream.allocate(1 << 50)


def test_rejected_ptx_comes_with_the_drivers_log():
    executable = compiled(count_down)
    plan = linking.make_plan(executable.blueprint, executable.ptx.replace(b"ret;", b"nonsense;"))
    with pytest.raises(RuntimeError, match=r"(?s)load kernel `count_down`.*\n.*nonsense"):
        plan.load(_native.cuda_device(0))


@pytest.mark.parametrize(
    "change",
    [
        {"rank": 0},
        {"arguments": 0},
        {"scratch": 0},
        {"scratch": 10**6},
        {"words": [["add", 0, 10**6]]},
        {"words": [["power", 0, 0]]},
        {"steps": [{"zero": -1, "bytes": 4}]},
        {"steps": [{"entry": "f", "blocks": 4, "threads": 2048, "parameters": []}]},
    ],
    ids=str,
)
def test_a_bad_blueprint_is_refused(change):
    with pytest.raises(ValueError, match="must|no operation|does not exist"):
        linking.make_plan(compiled(count_down).blueprint | change, b"")


@pytest.mark.parametrize(("index", "report"), [(1, ""), (2, "IndexError: kernel `lookup`.*")])
def test_the_legacy_call(stream, index, report):
    pytest.importorskip("jax")
    from support.xla_on_standin import pointer_in
    from treadle.jax_experimental import custom_call

    request = custom_call._LegacyLaunch(lookup._program(), (3,), ((3,),), _settings.in_force)
    shapes = [SimpleNamespace(shape=(2,)), SimpleNamespace(shape=(3,))]
    opaque = custom_call._opaque(custom_call._compile_for_cuda, request, shapes)
    inputs = Buffer(stream, [5, 6]), Buffer(stream, [0, index, 0], np.int32)
    out, text = Buffer(stream, [9] * 3), Buffer(stream, [1] * _native.LEGACY_REPORT_BYTES, np.uint8)
    buffers = (ctypes.c_void_p * 4)(*(x.address for x in (*inputs, out, text)))
    address = pointer_in(_native.cuda_legacy_call(), b"xla._CUSTOM_CALL_TARGET")
    call = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(address)
    call(stream.handle, buffers, opaque, len(opaque), None)
    assert re.fullmatch(report, bytes(text.read()).partition(b"\0")[0].decode())
    assert report or out.read() == [5, 6, 5]


def output_of(code, **environment):
    result = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", f"from treadle import _native as n\n{code}"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode in (0, 1), result.stderr
    return result.stdout + result.stderr


@pytest.mark.standin
@pytest.mark.parametrize(
    ("environment", "complaint"),
    [
        ({"TREADLE_CUDA_DRIVER": "no-such-driver.so"}, "no CUDA driver was found"),
        ({"STANDIN_DRIVER_VERSION": "11080"}, "too old, as it is for CUDA 11.8"),
        ({"STANDIN_ARCH": "70"}, "is sm_70, and Treadle needs sm_75"),
    ],
)
def test_an_unfit_machine_is_named(environment, complaint):
    assert complaint in output_of("n.CudaStream(n.cuda_device(0))", **environment)


@pytest.mark.standin
def test_an_old_driver_captures_only_code_that_it_has_loaded():
    code = """import treadle as wp
x = wp.zeros(8, int)
x[::2].fill_(1)
with wp.ScopedCapture() as capture:
    x[::2].fill_(2)
    try:
        wp.copy(x[:2], x[4::2])
    except RuntimeError as error:
        print(error)
wp.capture_launch(capture.graph)
print(x.list())
"""
    output = output_of(code, STANDIN_DRIVER_VERSION="12020")
    assert "run the work once before the capture" in output
    assert "[2, 0, 2, 0, 2, 0, 2, 0]" in output


def test_a_fork_is_refused_and_the_parent_goes_on():
    code = """import os
stream = n.CudaStream(n.cuda_device(0))
memory = stream.allocate(8)
if os.fork():
    print("child ended with", os.waitstatus_to_exitcode(os.wait()[1]))
stream.synchronize()
print("synchronized")
"""
    output = output_of(code)
    assert "CUDA cannot be used after a fork" in output
    assert "child ended with 1\nsynchronized" in output
    assert output.count("synchronized") == 1
