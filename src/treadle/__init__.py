"""Compile Python kernels to SIMD code on every core, and run them inside JAX."""

import typing as _typing

from treadle import _library, config, fields, optim, types, utils
from treadle._compat import missing as _missing
from treadle._compat.aliasing import as_warp
from treadle._compat.constants import constant
from treadle._compat.errors import (
    WarpCodegenAttributeError,
    WarpCodegenError,
    WarpCodegenIndexError,
    WarpCodegenKeyError,
    WarpCodegenTypeError,
    WarpCodegenValueError,
    WarpDeterminismError,
)
from treadle._compat.log_levels import LOG_DEBUG, LOG_ERROR, LOG_INFO, LOG_WARNING, ScopedLogLevel
from treadle._compat.placeholders import bfloat16, handle
from treadle._diagnostics import CompileError
from treadle._frontend.function import Function, func
from treadle._frontend.rules import adjoint, func_grad, func_replay
from treadle._jax.api import (
    JaxCallableGraphMode,
    JaxModulePreloadMode,
    clear_jax_callable_graph_cache,
    jax_callable,
    jax_kernel,
)
from treadle._kernel import Kernel, kernel, overload
from treadle._library import *  # noqa: F403
from treadle._library.custom_gradients import grad
from treadle._options import get_module_options, set_module_options
from treadle._runtime import in_kernels as _in_kernels  # noqa: F401
from treadle._runtime.arrays import (
    array,
    array1d,
    array2d,
    array3d,
    array4d,
    clone,
    copy,
    dtype_from_numpy,
    dtype_to_numpy,
    empty,
    empty_like,
    from_dlpack,
    from_numpy,
    full,
    full_like,
    ones,
    ones_like,
    to_dlpack,
    zeros,
    zeros_like,
)
from treadle._runtime.devices import (
    Device,
    DeviceLike,
    ScopedDevice,
    get_cuda_device_count,
    get_cuda_devices,
    get_cuda_driver_version,
    get_cuda_supported_archs,
    get_cuda_toolkit_version,
    get_device,
    get_devices,
    get_preferred_device,
    init,
    is_cpu_available,
    is_cuda_available,
    is_device_available,
    is_mempool_enabled,
    is_mempool_supported,
    set_device,
    synchronize,
    synchronize_device,
)
from treadle._runtime.graphs import (
    CaptureMode,
    Graph,
    ScopedCapture,
    capture_begin,
    capture_end,
    capture_if,
    capture_launch,
    capture_while,
    is_conditional_graph_supported,
)
from treadle._runtime.hash_grid import HashGrid
from treadle._runtime.interop import (
    device_from_jax,
    device_from_torch,
    device_to_jax,
    device_to_torch,
    dtype_from_jax,
    dtype_from_torch,
    dtype_to_jax,
    dtype_to_torch,
    from_jax,
    from_ptr,
    from_torch,
    to_jax,
    to_torch,
)
from treadle._runtime.launch import launch
from treadle._runtime.modules import Module, clear_kernel_cache, force_load, get_module, load_module
from treadle._runtime.recorded import Launch
from treadle._runtime.tape.tape import Tape
from treadle._runtime.timing import ScopedTimer
from treadle._types import (
    Float,
    Int,
    Scalar,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    struct,
    uint8,
    uint16,
    uint32,
    uint64,
)
from treadle._types import bool_ as bool
from treadle._types import float32 as float  # noqa: F401
from treadle._types import int32 as int  # noqa: F401
from treadle._types import named as _named
from treadle._types.named import *  # noqa: F403
from treadle._utils.mapping import map
from treadle.config import DeterministicMode

__version__ = "0.1.0"

__all__ = [
    "LOG_DEBUG",
    "LOG_ERROR",
    "LOG_INFO",
    "LOG_WARNING",
    "CaptureMode",
    "CompileError",
    "DeterministicMode",
    "Device",
    "DeviceLike",
    "Float",
    "Function",
    "Graph",
    "HashGrid",
    "Int",
    "JaxCallableGraphMode",
    "JaxModulePreloadMode",
    "Kernel",
    "Launch",
    "Module",
    "Scalar",
    "ScopedCapture",
    "ScopedDevice",
    "ScopedLogLevel",
    "ScopedTimer",
    "Tape",
    "WarpCodegenAttributeError",
    "WarpCodegenError",
    "WarpCodegenIndexError",
    "WarpCodegenKeyError",
    "WarpCodegenTypeError",
    "WarpCodegenValueError",
    "WarpDeterminismError",
    "adjoint",
    "array",
    "array1d",
    "array2d",
    "array3d",
    "array4d",
    "as_warp",
    "bfloat16",
    "bool",
    "capture_begin",
    "capture_end",
    "capture_if",
    "capture_launch",
    "capture_while",
    "clear_jax_callable_graph_cache",
    "clear_kernel_cache",
    "clone",
    "config",
    "constant",
    "copy",
    "device_from_jax",
    "device_from_torch",
    "device_to_jax",
    "device_to_torch",
    "dtype_from_jax",
    "dtype_from_numpy",
    "dtype_from_torch",
    "dtype_to_jax",
    "dtype_to_numpy",
    "dtype_to_torch",
    "empty",
    "empty_like",
    "fields",
    "float16",
    "float32",
    "float64",
    "force_load",
    "from_dlpack",
    "from_jax",
    "from_numpy",
    "from_ptr",
    "from_torch",
    "full",
    "full_like",
    "func",
    "func_grad",
    "func_replay",
    "get_cuda_device_count",
    "get_cuda_devices",
    "get_cuda_driver_version",
    "get_cuda_supported_archs",
    "get_cuda_toolkit_version",
    "get_device",
    "get_devices",
    "get_module",
    "get_module_options",
    "get_preferred_device",
    "grad",
    "handle",
    "init",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_conditional_graph_supported",
    "is_cpu_available",
    "is_cuda_available",
    "is_device_available",
    "is_mempool_enabled",
    "is_mempool_supported",
    "jax_callable",
    "jax_kernel",
    "kernel",
    "launch",
    "load_module",
    "map",
    "ones",
    "ones_like",
    "optim",
    "overload",
    "set_device",
    "set_module_options",
    "struct",
    "synchronize",
    "synchronize_device",
    "to_dlpack",
    "to_jax",
    "to_torch",
    "types",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "utils",
    "zeros",
    "zeros_like",
]
__all__ += _named.__all__
__all__ += _library.__all__

_missing.explain_failed_imports()
if not _typing.TYPE_CHECKING:  # Given a `__getattr__`, a type checker would accept any name.
    __getattr__ = _missing.refuse_attribute
