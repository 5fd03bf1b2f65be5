"""The driver's own interface, for tests of the stand-in and for those that play another library."""

import contextlib
import ctypes
import os
from ctypes import byref, c_size_t, c_void_p

import numpy as np

from support import standin

MODULE = """
.version 8.0
.target sm_75
.address_size 64
.shared .align 4 .b8 room[1024];
.visible .entry probe(.param .u64 cells)
{
    .reg .pred %p<2>; .reg .b16 %h<2>; .reg .b32 %r<4>; .reg .b64 %rd<4>;
    ld.param.u64 %rd0, [cells];
    mov.u32 %r0, %tid.x;
    mad.wide.u32 %rd1, %r0, 4, %rd0;
    ld.global.b32 %r1, [%rd1];
    BODY
    st.global.b32 [%rd1], %r1;
    ret;
}
"""
NON_BLOCKING, THREAD_LOCAL = 1, 1


class Driver:
    """The first device's context is current, and `stream` is a new blocking stream."""

    def __init__(self):
        self.api = ctypes.CDLL(os.environ["TREADLE_CUDA_DRIVER"])
        self.call("cuInit", 0)
        self.call("cuCtxPushCurrent_v2", self.make("cuDevicePrimaryCtxRetain", 0))
        self.stream = self.make("cuStreamCreateWithPriority", 0, 0)
        self.pool = self.make("cuMemPoolCreate", (ctypes.c_int * 22)(1, 0, 1, 0))

    def code(self, name, *arguments):
        return getattr(self.api, name)(*arguments)

    def call(self, name, *arguments):
        assert self.code(name, *arguments) == 0, name

    def make(self, name, *arguments):
        made = c_void_p()
        self.call(name, byref(made), *arguments)
        return made

    def allocate(self, size):
        return self.make("cuMemAllocFromPoolAsync", c_size_t(size), self.pool, self.stream)

    def fill(self, address, byte, size, stream):
        return self.code("cuMemsetD8Async", address, byte, c_size_t(size), stream)

    def read(self, address, count):
        cells = np.empty(count, np.uint32)
        self.code("cuMemcpyAsync", cells.ctypes, address, c_size_t(cells.nbytes), self.stream)
        self.code("cuStreamSynchronize", self.stream)
        return cells.tolist()

    def launch(self, body, address, blocks=1, threads=32):
        text = MODULE.replace("BODY", body).encode()
        kernel = self.make(
            "cuModuleGetFunction", self.make("cuModuleLoadDataEx", text, 0, None, None), b"probe"
        )
        parameters = (c_void_p * 1)(ctypes.addressof(address))
        shape = blocks, 1, 1, threads, 1, 1
        return self.code("cuLaunchKernel", kernel, *shape, 0, self.stream, parameters, None)

    def run(self, body, values):
        """Each thread has its value in %r1, and leaves its result there."""
        cells = np.array(values, np.uint32)
        address = self.allocate(cells.nbytes)
        self.call("cuMemcpyAsync", address, cells.ctypes, c_size_t(cells.nbytes), self.stream)
        assert self.launch(body, address, threads=len(cells)) == 0
        return self.read(address, len(cells))

    def new_stream(self):
        """One that is not ordered with the default stream, like XLA's and PyTorch's."""
        return self.make("cuStreamCreateWithPriority", NON_BLOCKING, 0)

    def copy(self, target, source, size, stream):
        self.call("cuMemcpyAsync", target, source, c_size_t(size), stream)

    def order(self, first, then):
        event = self.make("cuEventCreate", 2)
        self.call("cuEventRecord", event, first)
        self.call("cuStreamWaitEvent", then, event, 0)
        self.call("cuEventDestroy_v2", event)

    def hold_up(self, stream):
        """Keeps a real stream busy for some milliseconds. The stand-in's work waits anyway."""
        if standin.IS_REAL:
            ballast = self.make("cuMemAllocFromPoolAsync", c_size_t(1 << 28), self.pool, stream)
            for byte in range(200):
                self.fill(ballast, byte, 1 << 28, stream)
            self.call("cuMemFreeAsync", ballast, stream)

    @contextlib.contextmanager
    def capturing(self, stream):
        """The capture must survive what is done inside."""
        graph = c_void_p()
        self.call("cuStreamBeginCapture_v2", stream, THREAD_LOCAL)
        try:
            yield
        finally:
            ending = self.code("cuStreamEndCapture", stream, byref(graph))
        assert ending == 0, "the capture was broken"
        self.call("cuGraphDestroy", graph)
