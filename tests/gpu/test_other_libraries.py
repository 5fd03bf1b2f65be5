"""Beside other libraries, which have streams, captures and memory of their own.

The tests play those through the driver, and keep to what each library does.
"""

import contextlib
import ctypes
import gc
from ctypes import c_size_t, c_void_p

import numpy as np
import pytest

import treadle as wp
from support import standin

GPU = "cuda:0"
pytestmark = pytest.mark.usefixtures("either_pace")


@wp.kernel
def double(x: wp.array[int], out: wp.array[int]):
    out[wp.tid()] = 2 * x[wp.tid()]


def ours(driver):
    return c_void_p(wp.get_stream(GPU).cuda_stream)


class Allocator:
    def __init__(self):
        self.inner = wp.get_device(GPU).default_allocator
        self.allocate, self.deallocate = self.inner.allocate, self.inner.deallocate


SOURCES = {
    "the pool": contextlib.nullcontext,
    "an allocator": lambda: wp.ScopedAllocator(GPU, Allocator()),
}
EXPORTS = {
    "DLPack": lambda x, stream: x.__dlpack__(stream=stream.value),
    "the array interface": lambda x, stream: (x, x.__cuda_array_interface__),
}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("source", SOURCES)
def test_memory_outlasts_the_work_of_a_taker_that_has_dropped_it(driver, source, export):
    """XLA names one stream when it takes an array, and computes on another."""
    named, computing, result = driver.new_stream(), driver.new_stream(), driver.allocate(400)
    driver.order(driver.stream, computing)
    with SOURCES[source]():
        x = wp.full(100, 7, device=GPU)
        taken, address = EXPORTS[export](x[:], named), c_void_p(x.ptr)
        driver.order(ours(driver), computing)
        driver.hold_up(computing)
        driver.copy(result, address, 400, computing)
        del x, taken
        for _ in range(2):
            assert set(wp.full(100, 9, device=GPU).list()) == {9}
    driver.order(computing, driver.stream)
    assert set(driver.read(result, 100)) == {7}


@pytest.mark.standin
def test_memory_that_takers_have_dropped_does_not_pile_up(monkeypatch):
    size = 1 << 20
    monkeypatch.setattr(wp.get_device(GPU)._quarantine, "limit", 4 * size)
    gc.collect()
    before = standin.memory_in_use()
    for _ in range(20):
        wp.to_dlpack(wp.empty(size, wp.uint8, GPU))
        assert standin.memory_in_use() <= before + 5 * size


@pytest.mark.standin
def test_memory_that_takers_have_dropped_is_used_before_any_is_refused(monkeypatch):
    gpu, size = wp.get_device(GPU), 1 << 26
    monkeypatch.setattr(gpu._quarantine, "limit", gpu.total_memory)
    with standin.room_for(3 * size // 2):
        for _ in range(3):
            wp.to_dlpack(wp.empty(size, wp.uint8, GPU))
        with pytest.raises(MemoryError):
            wp.empty(2 * size, wp.uint8, GPU)


class Lender:
    """Its array is the result of work that is queued on its own stream."""

    def __init__(self, driver, values):
        self.driver, self.stream, self.memory = driver, driver.new_stream(), wp.zeros(4, int, GPU)
        self.values = wp.array(values, int, device=GPU)
        driver.order(ours(driver), self.stream)
        driver.hold_up(self.stream)
        driver.copy(c_void_p(self.memory.ptr), c_void_p(self.values.ptr), 16, self.stream)

    def finish(self):
        self.driver.call("cuStreamSynchronize", self.stream)


class ByDlpack(Lender):
    def __dlpack_device__(self):
        return self.memory.__dlpack_device__()

    def __dlpack__(self, stream=None, **options):
        if stream != -1:
            self.driver.order(self.stream, c_void_p(stream or 1))
        return self.memory.__dlpack__(stream=-1, **options)


class LikeJax(ByDlpack):
    """It takes any number for a stream's handle, and waits on the host if it gets none."""

    __module__ = "jaxlib"

    def __dlpack__(self, stream=None, **options):
        assert stream != -1, "JAX would give this to the driver as a stream"
        if stream is None:
            self.finish()
        return super().__dlpack__(stream or -1, **options)


class ByInterface(Lender):
    @property
    def __cuda_array_interface__(self):
        return self.memory.__cuda_array_interface__ | {"stream": self.stream.value}


@pytest.mark.parametrize("library", [ByDlpack, LikeJax, ByInterface])
def test_a_launch_waits_for_the_lender(driver, library):
    lender, out = library(driver, [1, 2, 3, 4]), wp.zeros(4, int, GPU)
    wp.launch(double, 4, [lender, out], device=GPU)
    assert out.list() == [2, 4, 6, 8]


@pytest.mark.parametrize("library", [ByDlpack, LikeJax, ByInterface])
def test_a_capture_takes_a_lent_array(driver, library):
    lender, out = library(driver, [1, 2, 3, 4]), wp.zeros(4, int, GPU)
    with wp.ScopedCapture(GPU) as capture:
        wp.launch(double, 4, [lender, out], device=GPU)
    lender.finish()
    wp.capture_launch(capture.graph)
    assert out.list() == [2, 4, 6, 8]


def test_a_lent_array_is_held_for_the_work_of_every_stream(driver):
    class Freeing(ByInterface):
        def __del__(self):
            self.driver.fill(c_void_p(self.memory.ptr), 0, 16, self.stream)
            self.finish()

    shared, out, other = (
        wp.from_dlpack(Freeing(driver, [1] * 4)),
        wp.zeros(4, int, GPU),
        wp.Stream(GPU),
    )
    other.wait_stream(wp.get_stream(GPU))
    driver.hold_up(c_void_p(other.cuda_stream))
    wp.launch(double, 4, [shared, out], stream=other)
    del shared
    wp.synchronize_stream(GPU)
    wp.from_dlpack(ByDlpack(driver, [0] * 4))  # This is when earlier loans go back.
    assert out.list() == [2] * 4


@pytest.mark.parametrize("is_current", [True, False])
def test_a_deleter_waits_for_the_work_of_every_stream(driver, is_current):
    lender, out, released = Lender(driver, [1] * 4), wp.zeros(4, int, GPU), []
    lender.finish()

    def reuse(address, capacity):
        driver.fill(c_void_p(address), 0, capacity, lender.stream)
        lender.finish()
        released.append(address)

    x = wp.array(ptr=lender.memory.ptr, shape=4, dtype=int, device=GPU, deleter=reuse)
    stream = wp.get_stream(GPU) if is_current else wp.Stream(GPU)
    stream.wait_stream(wp.get_stream(GPU))
    driver.hold_up(c_void_p(stream.cuda_stream))
    wp.launch(double, 4, [x[:], out], stream=stream)
    del x
    wp.synchronize()
    assert out.list() == [2] * 4
    assert released == [lender.memory.ptr]


def test_a_copy_has_read_another_librarys_pinned_memory_on_return(driver):
    pinned = driver.make("cuMemHostAlloc", c_size_t(400), 0)
    cells = np.ctypeslib.as_array(ctypes.cast(pinned, ctypes.POINTER(ctypes.c_int32)), (100,))
    x = wp.zeros(100, int, GPU)
    cells[:] = 3
    driver.hold_up(ours(driver))
    wp.copy(x, wp.from_dlpack(cells))
    cells[:] = 4
    assert set(x.list()) == {3}
    driver.hold_up(ours(driver))
    wp.copy(wp.from_dlpack(cells), x)
    assert set(cells) == {3}
    driver.call("cuMemFreeHost", pinned)


def test_another_librarys_capture_survives_our_work_and_our_waits(driver):
    @wp.kernel
    def new(out: wp.array[int]):
        wp.atomic_add(out, 0, wp.tid())

    with driver.capturing(driver.new_stream()):
        out = wp.zeros(1, int, GPU)
        wp.launch(new, 5, [out], device=GPU)
        wp.to_dlpack(wp.zeros(8, pinned=True).to(GPU))
        wp.synchronize()
        assert out.list() == [10]


def test_a_taker_may_be_capturing(driver):
    x, stream = wp.full(4, 5, device=GPU), driver.new_stream()
    with driver.capturing(stream):
        x.__dlpack__(stream=stream.value)
    assert driver.read(c_void_p(x.ptr), 4) == [5] * 4


def test_a_stream_may_be_adopted_while_it_is_captured(driver):
    x, out, stream = wp.ones(4, int, GPU), wp.zeros(4, int, GPU), driver.new_stream()
    with driver.capturing(stream):
        wp.launch(double, 4, [x, out], stream=wp.Stream(GPU, cuda_stream=stream.value))
    assert out.list() == [0] * 4
