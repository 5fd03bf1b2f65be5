"""Compile Python kernels to SIMD code on every core, and run them inside JAX."""

from treadle import _library, config, fields, geometry, optim, types, utils
from treadle._algorithms.mapping import map
from treadle._arrays import (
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
    from_ptr,
    full,
    full_like,
    ones,
    ones_like,
    to_dlpack,
    zeros,
    zeros_like,
)
from treadle._compat import missing as _missing
from treadle._compat.aliasing import as_warp
from treadle._compat.constants import constant, handle
from treadle._compat.devices import (
    get_cuda_toolkit_version,
    init,
    is_cpu_available,
    is_cubql_available,
    is_mempool_enabled,
    is_mempool_supported,
)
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
from treadle._compat.modules import Module, clear_kernel_cache, force_load, get_module, load_module
from treadle._compat.native import func_native
from treadle._compat.timing import ScopedTimer
from treadle._devices.devices import (
    Device,
    DeviceLike,
    ScopedDevice,
    get_cuda_device,
    get_cuda_device_count,
    get_cuda_devices,
    get_cuda_driver_version,
    get_cuda_supported_archs,
    get_device,
    get_devices,
    get_preferred_device,
    is_cuda_available,
    is_device_available,
    set_device,
    synchronize,
    synchronize_device,
)
from treadle._devices.streams import (
    Event,
    ScopedStream,
    Stream,
    get_event_elapsed_time,
    get_stream,
    record_event,
    set_stream,
    synchronize_event,
    synchronize_stream,
    wait_event,
    wait_stream,
)
from treadle._diagnostics import CompileError
from treadle._frontend.addresses import address_of
from treadle._frontend.function import Function, func
from treadle._frontend.rules import adjoint, func_grad, func_jvp, func_replay
from treadle._geometry.bvh import Bvh
from treadle._geometry.hash_grid import HashGrid
from treadle._geometry.iso_surfaces import MarchingCubes
from treadle._geometry.mesh import Mesh
from treadle._geometry.textures import (
    Texture,
    Texture1D,
    Texture2D,
    Texture3D,
    TextureAddressMode,
    TextureFilterMode,
    TextureResourceFlags,
)
from treadle._geometry.volume import Volume
from treadle._jax.api import (
    JaxCallableGraphMode,
    JaxModulePreloadMode,
    clear_jax_callable_graph_cache,
    jax_callable,
    jax_kernel,
)
from treadle._kernel import Kernel, kernel, overload
from treadle._launch import Launch, get_suggested_block_size, launch, launch_tiled
from treadle._library.custom_gradients import grad
from treadle._options import get_module_options, set_module_options
from treadle._pipeline.drafts import finish_compiling
from treadle._profiling import profile
from treadle._runtime.stepping import debug_thread
from treadle._trace.control import capture_if, capture_while, is_conditional_graph_supported
from treadle._trace.graphs import (
    CaptureMode,
    Graph,
    ScopedCapture,
    capture_begin,
    capture_end,
    capture_launch,
)
from treadle._trace.rules import custom_jvp
from treadle._trace.tape import Tape
from treadle._types import (
    Float,
    Int,
    Scalar,
    bfloat16,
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
from treadle._types.annotations import fixedarray
from treadle._types.ref import ref
from treadle.config import DeterministicMode
from treadle.integrations._jax_arrays import (
    device_from_jax,
    device_to_jax,
    dtype_from_jax,
    dtype_to_jax,
    from_jax,
    to_jax,
)
from treadle.integrations._torch_tensors import (
    device_from_torch,
    device_to_torch,
    dtype_from_torch,
    dtype_to_torch,
    from_torch,
    stream_from_torch,
    stream_to_torch,
    to_torch,
)

__version__ = "0.1.0"

__all__ = [
    "LOG_DEBUG",
    "LOG_ERROR",
    "LOG_INFO",
    "LOG_WARNING",
    "Bvh",
    "CaptureMode",
    "CompileError",
    "DeterministicMode",
    "Device",
    "DeviceLike",
    "Event",
    "Float",
    "Function",
    "Graph",
    "HashGrid",
    "Int",
    "JaxCallableGraphMode",
    "JaxModulePreloadMode",
    "Kernel",
    "Launch",
    "MarchingCubes",
    "Mesh",
    "Module",
    "Scalar",
    "ScopedCapture",
    "ScopedDevice",
    "ScopedLogLevel",
    "ScopedStream",
    "ScopedTimer",
    "Stream",
    "Tape",
    "Texture",
    "Texture1D",
    "Texture2D",
    "Texture3D",
    "TextureAddressMode",
    "TextureFilterMode",
    "TextureResourceFlags",
    "Volume",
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
    "address_of",
    "bfloat16",
    "fixedarray",
    "ref",
    "bool",
    "capture_begin",
    "capture_end",
    "capture_if",
    "capture_launch",
    "capture_while",
    "custom_jvp",
    "clear_jax_callable_graph_cache",
    "clear_kernel_cache",
    "clone",
    "config",
    "constant",
    "copy",
    "debug_thread",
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
    "finish_compiling",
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
    "func_jvp",
    "func_native",
    "func_replay",
    "geometry",
    "get_cuda_device",
    "get_cuda_device_count",
    "get_cuda_devices",
    "get_cuda_driver_version",
    "get_cuda_supported_archs",
    "get_cuda_toolkit_version",
    "get_device",
    "get_devices",
    "get_event_elapsed_time",
    "get_module",
    "get_module_options",
    "get_preferred_device",
    "get_stream",
    "get_suggested_block_size",
    "grad",
    "handle",
    "init",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_conditional_graph_supported",
    "is_cpu_available",
    "is_cubql_available",
    "is_cuda_available",
    "is_device_available",
    "is_mempool_enabled",
    "is_mempool_supported",
    "jax_callable",
    "jax_kernel",
    "kernel",
    "launch",
    "launch_tiled",
    "load_module",
    "map",
    "ones",
    "ones_like",
    "optim",
    "overload",
    "profile",
    "record_event",
    "set_device",
    "set_module_options",
    "set_stream",
    "stream_from_torch",
    "stream_to_torch",
    "struct",
    "synchronize",
    "synchronize_device",
    "synchronize_event",
    "synchronize_stream",
    "to_dlpack",
    "to_jax",
    "to_torch",
    "types",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "utils",
    "wait_event",
    "wait_stream",
    "zeros",
    "zeros_like",
]
# Not `import *`: some editors would follow that to the kernel language, and ignore the stub.
for _module in _named, _library:
    __all__ += _module.__all__
    globals().update({name: getattr(_module, name) for name in _module.__all__})

_missing.explain_failed_imports()
__getattr__ = _missing.refuse_attribute
