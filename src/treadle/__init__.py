"""Compile Python kernels to SIMD code on every core, and run them inside JAX."""

from treadle import _library, config, types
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
from treadle._diagnostics import CompileError
from treadle._frontend.function import Function, func
from treadle._jax.api import JaxModulePreloadMode, jax_kernel
from treadle._kernel import Kernel, kernel, overload
from treadle._library import *  # noqa: F403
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
    get_device,
    get_devices,
    init,
    is_cpu_available,
    is_cuda_available,
    set_device,
    synchronize,
    synchronize_device,
)
from treadle._runtime.hash_grid import HashGrid
from treadle._runtime.launch import launch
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
from treadle._types import named as _named
from treadle._types.named import *  # noqa: F403
from treadle.config import DeterministicMode

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "DeterministicMode",
    "Device",
    "DeviceLike",
    "Float",
    "Function",
    "HashGrid",
    "Int",
    "JaxModulePreloadMode",
    "Kernel",
    "LOG_DEBUG",
    "LOG_ERROR",
    "LOG_INFO",
    "LOG_WARNING",
    "Scalar",
    "ScopedDevice",
    "ScopedLogLevel",
    "WarpCodegenAttributeError",
    "WarpCodegenError",
    "WarpCodegenIndexError",
    "WarpCodegenKeyError",
    "WarpCodegenTypeError",
    "WarpCodegenValueError",
    "WarpDeterminismError",
    "array",
    "array1d",
    "array2d",
    "array3d",
    "array4d",
    "as_warp",
    "bool",
    "clone",
    "config",
    "constant",
    "copy",
    "dtype_from_numpy",
    "dtype_to_numpy",
    "empty",
    "empty_like",
    "float16",
    "float32",
    "float64",
    "from_dlpack",
    "from_numpy",
    "full",
    "full_like",
    "func",
    "get_device",
    "get_devices",
    "get_module_options",
    "init",
    "int16",
    "int32",
    "int64",
    "int8",
    "is_cpu_available",
    "is_cuda_available",
    "jax_kernel",
    "kernel",
    "launch",
    "ones",
    "ones_like",
    "overload",
    "set_device",
    "set_module_options",
    "struct",
    "synchronize",
    "synchronize_device",
    "to_dlpack",
    "types",
    "uint16",
    "uint32",
    "uint64",
    "uint8",
    "zeros",
    "zeros_like",
]
__all__ += _named.__all__
__all__ += _library.__all__
