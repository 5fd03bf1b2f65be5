"""Chooses the CUDA driver for the tests: the stand-in in tests/standin, or a real one.

The stand-in reads these environment variables, so a subprocess can meet another machine:
`STANDIN_DRIVER_VERSION` (12080), `STANDIN_DEVICES` (2), `STANDIN_ARCH` (90), `STANDIN_POOLS` (1),
`STANDIN_MEMORY` (bytes for each device) and `STANDIN_SEED`.
"""

import contextlib
import ctypes
import fcntl
import functools
import os
import subprocess
import zlib
from pathlib import Path
from unittest import mock

_SOURCES = Path(__file__).parents[1] / "standin"
PATH = _SOURCES.parents[1] / "build" / "standin" / "libstandin.so"

# `make test-gpu` sets this.
IS_REAL = os.environ.get("TREADLE_TEST_DRIVER") == "real"


@functools.cache
def build():
    """Brings the stand-in up to date, and returns its path."""
    PATH.parent.mkdir(parents=True, exist_ok=True)
    with open(PATH.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = ["make", "--silent", "--jobs=4", "-C", _SOURCES]
        subprocess.run(command, check=True, env={**os.environ, "MAKEFLAGS": ""})
    return PATH


@functools.cache
def library():
    """The stand-in's entry points: the driver's, and the `standin_…` ones."""
    loaded = ctypes.CDLL(str(build()))
    loaded.standin_recover.restype = ctypes.c_char_p
    loaded.standin_seed.argtypes = [ctypes.c_uint64]
    for name in "memory_in_use", "thread_instructions":
        getattr(loaded, f"standin_{name}").restype = ctypes.c_uint64
    return loaded


def recover():
    """Finishes all work and mends broken contexts. Returns what had broken one, or None."""
    fault = library().standin_recover()
    return fault and fault.decode()


def driver_visible():
    """A context in which this process and its children find the driver. Elsewhere it is hidden."""
    path = "libcuda.so.1" if IS_REAL else str(build())
    return mock.patch.dict(os.environ, TREADLE_CUDA_DRIVER=path)


@contextlib.contextmanager
def in_use(name, is_hasty=False):
    """For one test, whose name seeds the order in which things happen. Fails if a kernel faults."""
    if IS_REAL:
        yield
        return
    library().cuInit(0)
    library().standin_seed(zlib.crc32(name.encode(), int(os.environ.get("STANDIN_SEED", 0))))
    library().standin_hasten(is_hasty)
    try:
        yield
    finally:
        fault = recover()
    assert fault is None, fault


def memory_in_use(device=0):
    return library().standin_memory_in_use(device)


@contextlib.contextmanager
def room_for(size):
    """Leaves the first device only that many free bytes."""
    limit = library().standin_limit_memory
    limit.argtypes, limit.restype = [ctypes.c_uint64], ctypes.c_uint64
    before = limit(memory_in_use() + size)
    try:
        yield
    finally:
        limit(before)
