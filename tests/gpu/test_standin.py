"""The stand-in itself, through the driver's interface. On a real GPU, the unmarked tests show
that it means by each instruction what the hardware does."""

import ctypes
import os
from ctypes import byref, c_uint64, c_void_p

import numpy as np
import pytest

from support import standin
from support.raw_driver import MODULE

INVALID_VALUE, INVALID_CONTEXT, INVALID_PTX, INVALID_HANDLE, NOT_READY = 1, 201, 218, 400, 600
OUT_OF_MEMORY, UNSUPPORTED, INVALIDATED, UNJOINED, IMPLICIT = 2, 900, 901, 904, 906


def bits(*values):
    return np.array(values, np.float32).view(np.uint32).tolist()


LANES = list(range(32))
NAN = 0x7FFFFFFF
HALF = "cvt.rn.f16.f32 %h0, %r1; cvt.f32.f16 %r1, %h0;"
MEANINGS = {
    "cvt.rzi.s32.f32 %r1, %r1;": (bits(-2.9, 3e9, -np.inf, np.nan), [-2, 2**31 - 1, -(2**31), 0]),
    "cvt.rni.f32.f32 %r1, %r1;": (bits(0.5, 1.5, -0.2), bits(0, 2, -0.0)),
    HALF: (bits(2049, 2051, 65519, 65520, 2**-25, 3 * 2**-25),
           bits(2048, 2052, 65504, np.inf, 0, 2**-23)),
    "mul.rn.f32 %r1, %r1, 0f3F000000;": ([3, 1, 0xFFC00001], [2, 0, NAN]),
    "fma.rn.f32 %r1, %r1, %r1, 0fBF800000;": (bits(1 + 2**-12), bits(2**-11 + 2**-24)),
    "min.f32 %r1, %r1, 0f00000000;": (bits(-0.0, np.nan, 1), bits(-0.0, 0, 0)),
    "atom.global.add.f32 %r2, [%rd1], %r1; ld.global.b32 %r1, [%rd1];": ([1, *bits(2)], bits(0, 4)),
    "shl.b32 %r1, 1, %r1;": ([31, 32, 65], [2**31, 0, 0]),
    "shr.s32 %r1, -8, %r1;": ([1, 32, 200], [-4, -1, -1]),
    "bfe.s32 %r1, 0x80000F00, %r1, 4;": ([8, 9, 30, 40], [-1, 7, -2, -1]),
    "prmt.b32 %r1, 0x83020100, 0x07060504, %r1;": ([0x7531, 0xB0], [0x07058301, 0xFF00]),
    "mul.hi.s32 %r1, %r1, -3;": ([2**30, 2**31], [-1, 1]),
    "shfl.sync.up.b32 %r1, %r1, 2, 0, -1;": (LANES, [0, 1, *range(30)]),
    "shfl.sync.bfly.b32 %r1, %r1, 5, 31, -1;": (LANES, [k ^ 5 for k in LANES]),
    "shfl.sync.idx.b32 %r1, %r1, 1, 0x181F, -1;": (LANES, [k // 8 * 8 + 1 for k in LANES]),
    "match.any.sync.b32 %r1, %r1, 15;": ([7, 8, 7, 9], [5, 2, 5, 8]),
    "setp.eq.b32 %p0, %r1, 7; vote.sync.ballot.b32 %r1, %p0, 7;": ([7, 8, 7], [5, 5, 5]),
}  # fmt: skip


@pytest.mark.parametrize("body", MEANINGS)
def test_instructions_mean_what_the_isa_says(driver, body):
    values, expected = MEANINGS[body]
    assert driver.run(body, values) == [each % 2**32 for each in expected]


def test_a_barrier_orders_shared_memory_between_warps(driver):
    body = """
        mov.b64 %rd2, room; mad.wide.u32 %rd3, %r0, 4, %rd2; st.shared.b32 [%rd3], %r1;
        bar.sync 0;
        sub.s32 %r2, 255, %r0; mad.wide.u32 %rd3, %r2, 4, %rd2; ld.shared.b32 %r1, [%rd3];
    """
    assert driver.run(body, range(256)) == list(range(255, -1, -1))


def test_lanes_of_one_warp_take_turns_at_a_spin_lock(driver):
    body = """
        st.shared.b32 [room], 0; st.shared.b32 [room+4], 0; bar.sync 0;
        again: atom.acquire.cta.shared.cas.b32 %r2, [room], 0, 1;
        setp.ne.b32 %p0, %r2, 0; @%p0 bra again;
        ld.volatile.shared.b32 %r1, [room+4]; add.s32 %r3, %r1, 1;
        st.volatile.shared.b32 [room+4], %r3; atom.release.cta.shared.exch.b32 %r2, [room], 0;
    """
    assert sorted(driver.run(body, [0] * 96)) == list(range(96))


@pytest.mark.standin
def test_the_order_of_threads_varies_with_the_seed_alone(driver):
    body = "st.shared.b32 [room], 0; bar.sync 0; atom.shared.add.u32 %r1, [room], 1;"

    def order(seed):
        standin.library().standin_seed(seed)
        return driver.run(body, [0] * 128)

    assert order(1) == order(1) != order(2)


@pytest.mark.standin
def test_lanes_usually_reconverge_after_a_loop(driver):
    body = """
        bra test; done: activemask.b32 %r1; bra end;
        test: setp.eq.b32 %p0, %r1, 0; @%p0 bra done; sub.s32 %r1, %r1, 1; bra test; end:
    """
    masks = [mask for _ in range(16) for mask in driver.run(body, LANES * 8)]
    assert 0.6 < masks.count(2**32 - 1) / len(masks) < 1


def test_a_warp_s_barrier_does_not_wait_for_a_lane_that_has_ended(driver):
    body = "setp.eq.b32 %p0, %r0, 3; @%p0 ret; bar.warp.sync -1; add.s32 %r1, %r0, 100;"
    assert driver.run(body, LANES)[4:] == list(range(104, 132))


FAULTS = {
    "ld.global.b32 %r1, [%rd1+2];": "misaligned",
    "ld.global.b32 %r1, [%rd1+4];": "outside every live allocation",
    "ld.shared.b32 %r1, [room+1024];": "outside local, shared",
    "ld.b32 %r1, [0];": "not a device address",
    "setp.eq.b32 %p0, %r0, 3; @%p0 bar.sync 0; bar.warp.sync -1;": "a lane that never arrives",
    "setp.eq.b32 %p0, %r0, 3; @%p0 ret; shfl.sync.idx.b32 %r1, %r0, 3, 31, -1;": "never arrives",
    "bar.warp.sync 1;": "not in its own mask",
    "setp.eq.b32 %p0, %r0, 3; @%p0 bar.sync 0; @!%p0 bar.sync 0;": "different barriers",
    "setp.ne.b32 %p0, %r0, 0; @%p0 ret; again: ld.volatile.b32 %r1, [%rd1]; bra again;": "poll",
}


@pytest.mark.standin
@pytest.mark.parametrize("body", FAULTS)
def test_a_fault_breaks_the_context_and_says_why(driver, body):
    driver.run(body, LANES)
    assert driver.code("cuCtxSynchronize") == driver.code("cuStreamQuery", None) >= 700
    assert FAULTS[body] in standin.recover()


@pytest.mark.standin
@pytest.mark.parametrize("body", ["sin.approx.f32 %r1, %r1;", "add.f32 %r1, %r1, %r1;", "bra far;"])
def test_it_refuses_what_it_cannot_give_the_bits_of(driver, body):
    text = MODULE.replace("BODY", body).encode()
    assert driver.code("cuModuleLoadDataEx", byref(c_void_p()), text, 0, None, None) == INVALID_PTX


@pytest.mark.standin
def test_host_and_device_memory_are_apart(driver):
    address, host = driver.allocate(128), np.zeros(32, np.uint32)
    assert 0 not in driver.read(address, 32)
    reader, writer = os.pipe()
    assert ctypes.CDLL(None).write(writer, address, 4) == -1
    os.close(reader), os.close(writer)
    assert driver.fill(host.ctypes, 0, 4, driver.stream) == INVALID_VALUE
    driver.launch("", c_uint64(host.ctypes.data))
    assert "not a device address" in standin.recover()


@pytest.mark.standin
def test_bad_sizes_handles_and_contexts_are_refused(driver):
    address = driver.allocate(128)
    assert driver.fill(address, 0, 129, driver.stream) == INVALID_VALUE
    assert driver.fill(address, 0, 128, c_void_p(12345)) == INVALID_HANDLE
    for shape in (0, 32), (2**31, 32), (1, 1025):
        assert driver.launch("", address, *shape) == INVALID_VALUE
    context = driver.make("cuCtxPopCurrent_v2")
    assert driver.fill(address, 0, 128, None) == INVALID_CONTEXT
    driver.call("cuCtxPushCurrent_v2", driver.make("cuDevicePrimaryCtxRetain", 1))
    assert driver.launch("", address) == INVALID_HANDLE
    driver.make("cuCtxPopCurrent_v2")
    driver.call("cuCtxPushCurrent_v2", context)
    driver.call("cuMemFreeAsync", address, driver.stream)
    assert driver.code("cuMemFreeAsync", address, driver.stream) == INVALID_VALUE


@pytest.mark.standin
def test_another_streams_work_has_not_happened_unless_it_is_waited_for(driver):
    address, other = driver.allocate(4), driver.make("cuStreamCreateWithPriority", 0, 0)
    driver.fill(address, 0, 4, driver.stream)
    assert driver.read(address, 1) == [0]
    driver.fill(address, 1, 1, other)
    assert driver.code("cuStreamQuery", other) == NOT_READY
    assert driver.read(address, 1) == [0]
    event = driver.make("cuEventCreate", 0)
    driver.call("cuEventRecord", event, other)
    driver.call("cuStreamWaitEvent", driver.stream, event, 0)
    assert driver.read(address, 1) == [1]
    driver.fill(address, 2, 1, None)
    assert driver.read(address, 1) == [2]


def test_a_capture_is_ruined_by_illegal_calls(driver):
    address, stream, graph = driver.allocate(4), driver.stream, c_void_p()
    other, event = driver.make("cuStreamCreateWithPriority", 1, 0), driver.make("cuEventCreate", 2)

    def fork():
        driver.call("cuEventRecord", event, stream)
        driver.call("cuStreamWaitEvent", other, event, 0)
        return driver.fill(address, 0, 4, other)

    for call, code, ending in [
        (lambda: driver.code("cuStreamSynchronize", stream), UNSUPPORTED, INVALIDATED),
        (lambda: driver.code("cuCtxSynchronize"), UNSUPPORTED, INVALIDATED),
        (lambda: driver.fill(address, 0, 4, None), IMPLICIT, INVALIDATED),
        (fork, 0, UNJOINED),
    ]:
        driver.call("cuStreamBeginCapture_v2", stream, 2)
        assert (call(), driver.code("cuStreamEndCapture", stream, byref(graph))) == (code, ending)


@pytest.mark.standin
@pytest.mark.parametrize("has_run", [False, True])
def test_a_free_must_follow_every_use_whichever_runs_first(driver, has_run):
    address, other = driver.allocate(4), driver.new_stream()
    driver.order(driver.stream, other)
    driver.fill(address, 0, 4, other)
    for _ in range(2000 if has_run else 0):  # Work does not wait for ever.
        driver.order(other, other)
    driver.call("cuMemFreeAsync", address, driver.stream)
    driver.code("cuStreamSynchronize", driver.stream)
    assert ("another stream's use" if has_run else "not live") in standin.recover()


@pytest.mark.standin
def test_a_hasty_driver_runs_two_streams_in_either_order(driver):
    standin.library().standin_hasten(True)
    address, other, outcomes = driver.allocate(4), driver.new_stream(), set()
    for _ in range(40):
        driver.fill(address, 0, 4, driver.stream)
        driver.call("cuCtxSynchronize")
        driver.fill(address, 1, 1, other)
        outcomes.update(driver.read(address, 1))
        driver.call("cuCtxSynchronize")
    assert outcomes == {0, 1}


@pytest.mark.standin
def test_local_memory_is_reserved_for_every_resident_thread(driver):
    assert driver.launch(".local .b8 frame[260000];", driver.allocate(128)) == OUT_OF_MEMORY


@pytest.mark.standin
@pytest.mark.parametrize(("version", "code"), [(12020, UNSUPPORTED), (12030, 0)])
def test_an_old_driver_loads_no_code_during_a_capture(driver, monkeypatch, version, code):
    monkeypatch.setenv("STANDIN_DRIVER_VERSION", str(version))
    text = MODULE.replace("BODY", "").encode()
    driver.call("cuStreamBeginCapture_v2", driver.stream, 2)
    assert driver.code("cuModuleLoadDataEx", byref(c_void_p()), text, 0, None, None) == code
    driver.code("cuStreamEndCapture", driver.stream, byref(c_void_p()))
