"""Makes JAX's CPU back end run Treadle's calls through the CUDA lowering and the CUDA handler."""

import contextlib
import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import jax
from jax.interpreters import mlir

from treadle import _native
from treadle._jax import lowering, outside, platforms, primitive, registration
from treadle._jax.callables import call

TARGETS = "staged", "staged_sharded", "staged_traceable"
STAGED = platforms.Platform("cuda", platforms.CUDA.compile, *TARGETS)


def pointer_in(capsule, name=None):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


@functools.cache
def _register():
    source = Path(__file__).with_suffix(".cpp")
    with tempfile.TemporaryDirectory() as folder:
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        flags = ["-std=c++17", "-shared", "-fPIC", "-I", source.parents[2] / "native"]
        subprocess.run([*compiler, *flags, source, "-ldl", "-o", f"{folder}/shim.so"], check=True)
        shim = ctypes.CDLL(f"{folder}/shim.so")
    driver = os.environ.get("TREADLE_CUDA_DRIVER") or "libcuda.so.1"
    handlers = [pointer_in(_native.cuda_xla_handler(traceable)) for traceable in (False, True)]
    initializer = pointer_in(_native.cuda_xla_initializer())
    context = _native.cuda_device(0).context()
    shim.start(os.fsencode(driver), *map(ctypes.c_void_p, [context, initializer, *handlers]))
    for target, handler in zip(TARGETS, [shim.run, shim.run, shim.run_traced], strict=True):
        jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(handler), platform="cpu")
    registration.register_partitioner(STAGED.sharded_target, STAGED)
    return shim


def _lower_with(platform):
    lowering.register(primitive.launch_p, lowering.lower, lowering.refuse_platform, platform)
    lowering.register(call.call_p, call.lower, call.refuse_platform, platform)
    rule = functools.partial(outside.lower, platform is platforms.CPU)
    mlir.register_lowering(outside.read_p, rule, platform="cpu")
    jax.clear_caches()


def install():
    _register()
    _lower_with(STAGED)


@contextlib.contextmanager
def counting():
    """Afterwards it has how often the handlers waited for the GPU or loaded code as they ran."""
    shim, counts = _register(), SimpleNamespace()
    waits, loads = shim.count_waits(), shim.count_loads()
    yield counts
    counts.waits, counts.loads = shim.count_waits() - waits, shim.count_loads() - loads


@contextlib.contextmanager
def installed():
    install()
    try:
        yield
    finally:
        _lower_with(platforms.CPU)
