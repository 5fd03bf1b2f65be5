"""Compile Python kernels to SIMD code on every core, and run them inside JAX."""

# tools/write_stubs.py writes this file. Edit the sources, and run it again.
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# ruff: noqa: I001

import typing
from builtins import bool as bool, float as float, int as int
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from treadle._shapes import C, Flat, M, Matrix, Number, T, ThreadId, V, Vector

from treadle._devices.allocation import Allocator as Allocator
from treadle._geometry.bvh import Bvh as Bvh
from treadle._trace.graphs import CaptureMode as CaptureMode
from treadle._diagnostics import CompileError as CompileError
from treadle.config import DeterministicMode as DeterministicMode
from treadle._devices.devices import Device as Device
from treadle._devices.devices import DeviceLike as DeviceLike
from treadle._devices.streams import Event as Event
from treadle._frontend.function import Function as Function
from treadle._trace.graphs import Graph as Graph
from treadle._geometry.hash_grid import HashGrid as HashGrid
from treadle._functional.options import JaxCallableGraphMode as JaxCallableGraphMode
from treadle._functional.options import JaxModulePreloadMode as JaxModulePreloadMode
from treadle._library.jets.spaces import JetSpace as JetSpace
from treadle._library.jets.spaces import JetSpace2 as JetSpace2
from treadle._kernel import Kernel as Kernel
from treadle._compat.log_levels import LOG_DEBUG as LOG_DEBUG
from treadle._compat.log_levels import LOG_ERROR as LOG_ERROR
from treadle._compat.log_levels import LOG_INFO as LOG_INFO
from treadle._compat.log_levels import LOG_WARNING as LOG_WARNING
from treadle._launch import Launch as Launch
from treadle._logs import Logger as Logger
from treadle._geometry.iso_surfaces import MarchingCubes as MarchingCubes
from treadle._devices.allocation import MemoryKind as MemoryKind
from treadle._geometry.mesh import Mesh as Mesh
from treadle._compat.modules import Module as Module
from treadle._arrays.allocators import ScopedAllocator as ScopedAllocator
from treadle._trace.graphs import ScopedCapture as ScopedCapture
from treadle._devices.devices import ScopedDevice as ScopedDevice
from treadle._compat.log_levels import ScopedLogLevel as ScopedLogLevel
from treadle._logs import ScopedLogger as ScopedLogger
from treadle._arrays.tracking import ScopedMemoryTracker as ScopedMemoryTracker
from treadle._compat.access import ScopedMempool as ScopedMempool
from treadle._compat.access import ScopedMempoolAccess as ScopedMempoolAccess
from treadle._compat.access import ScopedPeerAccess as ScopedPeerAccess
from treadle._devices.streams import ScopedStream as ScopedStream
from treadle._compat.timing import ScopedTimer as ScopedTimer
from treadle._devices.streams import Stream as Stream
from treadle._compat.activities import TIMING_ALL as TIMING_ALL
from treadle._compat.activities import TIMING_GRAPH as TIMING_GRAPH
from treadle._compat.activities import TIMING_KERNEL as TIMING_KERNEL
from treadle._compat.activities import TIMING_KERNEL_BUILTIN as TIMING_KERNEL_BUILTIN
from treadle._compat.activities import TIMING_MEMCPY as TIMING_MEMCPY
from treadle._compat.activities import TIMING_MEMSET as TIMING_MEMSET
from treadle._trace.tape import Tape as Tape
from treadle._geometry.textures import Texture as Texture
from treadle._geometry.textures import Texture1D as Texture1D
from treadle._geometry.textures import Texture2D as Texture2D
from treadle._geometry.textures import Texture3D as Texture3D
from treadle._geometry.textures import TextureAddressMode as TextureAddressMode
from treadle._geometry.textures import TextureFilterMode as TextureFilterMode
from treadle._geometry.textures import TextureResourceFlags as TextureResourceFlags
from treadle._compat.activities import TimingResult as TimingResult
from treadle._geometry.volume import Volume as Volume
from treadle._compat.errors import WarpCodegenAttributeError as WarpCodegenAttributeError
from treadle._compat.errors import WarpCodegenError as WarpCodegenError
from treadle._compat.errors import WarpCodegenIndexError as WarpCodegenIndexError
from treadle._compat.errors import WarpCodegenKeyError as WarpCodegenKeyError
from treadle._compat.errors import WarpCodegenTypeError as WarpCodegenTypeError
from treadle._compat.errors import WarpCodegenValueError as WarpCodegenValueError
from treadle._compat.errors import WarpDeterminismError as WarpDeterminismError
from treadle._frontend.addresses import address_of as address_of
from treadle._arrays import array as array
from treadle._arrays import array1d as array1d
from treadle._arrays import array2d as array2d
from treadle._arrays import array3d as array3d
from treadle._arrays import array4d as array4d
from treadle._compat.aliasing import as_warp as as_warp
from treadle import autograd as autograd
from treadle._compat.access import can_access as can_access
from treadle._trace.graphs import capture_begin as capture_begin
from treadle._trace.graphs import capture_end as capture_end
from treadle._trace.control import capture_if as capture_if
from treadle._trace.graphs import capture_launch as capture_launch
from treadle._trace.control import capture_while as capture_while
from treadle._jax.api import clear_jax_callable_graph_cache as clear_jax_callable_graph_cache
from treadle._compat.modules import clear_kernel_cache as clear_kernel_cache
from treadle._compat.environment import clear_lto_cache as clear_lto_cache
from treadle._arrays import clone as clone
from treadle import config as config
from treadle._compat.constants import constant as constant
from treadle._arrays import copy as copy
from treadle._trace.rules import custom_jvp as custom_jvp
from treadle._runtime.stepping import debug_thread as debug_thread
from treadle.integrations._jax_arrays import device_from_jax as device_from_jax
from treadle.integrations._torch_tensors import device_from_torch as device_from_torch
from treadle.integrations._jax_arrays import device_to_jax as device_to_jax
from treadle.integrations._torch_tensors import device_to_torch as device_to_torch
from treadle.integrations._jax_arrays import dtype_from_jax as dtype_from_jax
from treadle._arrays import dtype_from_numpy as dtype_from_numpy
from treadle.integrations._torch_tensors import dtype_from_torch as dtype_from_torch
from treadle.integrations._jax_arrays import dtype_to_jax as dtype_to_jax
from treadle._arrays import dtype_to_numpy as dtype_to_numpy
from treadle.integrations._torch_tensors import dtype_to_torch as dtype_to_torch
from treadle._arrays import empty as empty
from treadle._arrays import empty_like as empty_like
from treadle import fields as fields
from treadle._pipeline.drafts import finish_compiling as finish_compiling
from treadle._types.annotations import fixedarray as fixedarray
from treadle._compat.modules import force_load as force_load
from treadle._arrays import from_dlpack as from_dlpack
from treadle.integrations._jax_arrays import from_jax as from_jax
from treadle._arrays import from_numpy as from_numpy
from treadle._arrays import from_ptr as from_ptr
from treadle.integrations._torch_tensors import from_torch as from_torch
from treadle._arrays import full as full
from treadle._arrays import full_like as full_like
from treadle._frontend.function import func as func
from treadle._frontend.rules import func_grad as func_grad
from treadle._frontend.rules import func_jvp as func_jvp
from treadle._compat.native import func_native as func_native
from treadle._frontend.rules import func_replay as func_replay
from treadle import geometry as geometry
from treadle._compat.environment import get_cpu_kernel_cache_key as get_cpu_kernel_cache_key
from treadle._devices.devices import get_cuda_device as get_cuda_device
from treadle._devices.devices import get_cuda_device_count as get_cuda_device_count
from treadle._devices.devices import get_cuda_devices as get_cuda_devices
from treadle._devices.devices import get_cuda_driver_version as get_cuda_driver_version
from treadle._compat.environment import get_cuda_max_cluster_dim as get_cuda_max_cluster_dim
from treadle._devices.devices import get_cuda_supported_archs as get_cuda_supported_archs
from treadle._compat.devices import get_cuda_toolkit_version as get_cuda_toolkit_version
from treadle._devices.devices import get_device as get_device
from treadle._arrays.allocators import get_device_allocator as get_device_allocator
from treadle._devices.devices import get_devices as get_devices
from treadle._devices.streams import get_event_elapsed_time as get_event_elapsed_time
from treadle._compat.environment import get_libmathdx_version as get_libmathdx_version
from treadle._logs import get_logger as get_logger
from treadle._compat.modules import get_module as get_module
from treadle._options import get_module_options as get_module_options
from treadle._devices.devices import get_preferred_device as get_preferred_device
from treadle._devices.streams import get_stream as get_stream
from treadle._launch import get_suggested_block_size as get_suggested_block_size
from treadle._library.custom_gradients import grad as grad
from treadle._arrays import indexedarray as indexedarray
from treadle._arrays import indexedarray1d as indexedarray1d
from treadle._arrays import indexedarray2d as indexedarray2d
from treadle._arrays import indexedarray3d as indexedarray3d
from treadle._arrays import indexedarray4d as indexedarray4d
from treadle._compat.devices import init as init
from treadle._trace.control import is_conditional_graph_supported as is_conditional_graph_supported
from treadle._compat.devices import is_cpu_available as is_cpu_available
from treadle._compat.devices import is_cubql_available as is_cubql_available
from treadle._devices.devices import is_cuda_available as is_cuda_available
from treadle._devices.devices import is_device_available as is_device_available
from treadle._compat.access import is_mempool_access_enabled as is_mempool_access_enabled
from treadle._compat.access import is_mempool_access_supported as is_mempool_access_supported
from treadle._compat.devices import is_mempool_enabled as is_mempool_enabled
from treadle._compat.devices import is_mempool_supported as is_mempool_supported
from treadle._compat.access import is_peer_access_enabled as is_peer_access_enabled
from treadle._compat.access import is_peer_access_supported as is_peer_access_supported
from treadle._jax.api import jax_callable as jax_callable
from treadle._jax.api import jax_kernel as jax_kernel
from treadle._kernel import kernel as kernel
from treadle._launch import launch as launch
from treadle._launch import launch_tiled as launch_tiled
from treadle._compat.modules import load_module as load_module
from treadle._algorithms.mapping import map as map
from treadle._arrays import ones as ones
from treadle._arrays import ones_like as ones_like
from treadle import optim as optim
from treadle._kernel import overload as overload
from treadle._compat.environment import print_diagnostics as print_diagnostics
from treadle._arrays.tracking import print_memory_report as print_memory_report
from treadle._profiling import profile as profile
from treadle._devices.streams import record_event as record_event
from treadle._types.ref import ref as ref
from treadle import render as render
from treadle._arrays.allocators import set_cuda_allocator as set_cuda_allocator
from treadle._devices.devices import set_device as set_device
from treadle._arrays.allocators import set_device_allocator as set_device_allocator
from treadle._logs import set_logger as set_logger
from treadle._compat.access import set_mempool_access_enabled as set_mempool_access_enabled
from treadle._compat.access import set_mempool_enabled as set_mempool_enabled
from treadle._options import set_module_options as set_module_options
from treadle._compat.access import set_peer_access_enabled as set_peer_access_enabled
from treadle._devices.streams import set_stream as set_stream
from treadle._frontend.statics import static as static
from treadle._library.custom_gradients import stop_gradient as stop_gradient
from treadle.integrations._torch_tensors import stream_from_torch as stream_from_torch
from treadle.integrations._torch_tensors import stream_to_torch as stream_to_torch
from treadle._types import struct as struct
from treadle._devices.devices import synchronize as synchronize
from treadle._devices.devices import synchronize_device as synchronize_device
from treadle._devices.streams import synchronize_event as synchronize_event
from treadle._devices.streams import synchronize_stream as synchronize_stream
from treadle._compat.activities import timing_begin as timing_begin
from treadle._compat.activities import timing_end as timing_end
from treadle._compat.activities import timing_print as timing_print
from treadle._arrays import to_dlpack as to_dlpack
from treadle.integrations._jax_arrays import to_jax as to_jax
from treadle.integrations._torch_tensors import to_torch as to_torch
from treadle._torch.api import torch_callable as torch_callable
from treadle._torch.api import torch_kernel as torch_kernel
from treadle._library.transforms import transform_expand as transform_expand
from treadle import types as types
from treadle import utils as utils
from treadle._devices.streams import wait_event as wait_event
from treadle._devices.streams import wait_stream as wait_stream
from treadle._arrays import zeros as zeros
from treadle._arrays import zeros_like as zeros_like
from treadle._shapes import vec2 as vec2
from treadle._shapes import vec3 as vec3
from treadle._shapes import vec4 as vec4
from treadle._shapes import vec2i as vec2i
from treadle._shapes import vec3i as vec3i
from treadle._shapes import vec4i as vec4i
from treadle._shapes import spatial_vector as spatial_vector
from treadle._shapes import quat as quat
from treadle._shapes import transform as transform
from treadle._shapes import mat22 as mat22
from treadle._shapes import mat33 as mat33
from treadle._shapes import mat44 as mat44
from treadle._shapes import spatial_matrix as spatial_matrix
from treadle._shapes import BvhQuery as BvhQuery
from treadle._shapes import BvhQueryTiled as BvhQueryTiled
from treadle._shapes import HashGridQuery as HashGridQuery
from treadle._shapes import MeshQuery as MeshQuery
from treadle._shapes import MeshQueryPoint as MeshQueryPoint
from treadle._shapes import MeshQueryRay as MeshQueryRay
from treadle._shapes import tile as tile
from treadle._shapes import tile_stack as tile_stack

Float: TypeAlias = float
"""In a generic annotation: any float type."""
Int: TypeAlias = int
"""In a generic annotation: any integer type."""
Scalar: TypeAlias = Any
"""In a generic annotation: any scalar type."""
handle: TypeAlias = int
"""The type of an id such as `HashGrid.id`: uint64."""
Tile: TypeAlias = tile
"""Another name for the annotation `tile`."""
TileStack: TypeAlias = tile_stack
"""Another name for the annotation `tile_stack`."""
MeshQueryAABB: TypeAlias = MeshQuery
"""The state of a search of a `Mesh`."""
MeshQueryAABBTiled: TypeAlias = BvhQueryTiled
"""The state of a block's search of a `Mesh`."""
int8: TypeAlias = int
"""A signed 8-bit integer."""
uint8: TypeAlias = int
"""An unsigned 8-bit integer."""
int16: TypeAlias = int
"""A signed 16-bit integer."""
uint16: TypeAlias = int
"""An unsigned 16-bit integer."""
int32: TypeAlias = int
"""A signed 32-bit integer. Python's `int` stands for it."""
uint32: TypeAlias = int
"""An unsigned 32-bit integer."""
int64: TypeAlias = int
"""A signed 64-bit integer."""
uint64: TypeAlias = int
"""An unsigned 64-bit integer."""
float16: TypeAlias = float
"""An IEEE half-precision float."""
bfloat16: TypeAlias = int
"""A float with the range of float32 and 8 significant bits. NumPy gets `ml_dtypes.bfloat16`."""
float32: TypeAlias = float
"""An IEEE single-precision float. Python's `float` stands for it."""
float64: TypeAlias = float
"""An IEEE double-precision float."""
mat22d: TypeAlias = mat22
"""A 2x2 matrix of float64."""
mat22f: TypeAlias = mat22
"""A 2x2 matrix of float32."""
mat22h: TypeAlias = mat22
"""A 2x2 matrix of float16."""
mat33d: TypeAlias = mat33
"""A 3x3 matrix of float64."""
mat33f: TypeAlias = mat33
"""A 3x3 matrix of float32."""
mat33h: TypeAlias = mat33
"""A 3x3 matrix of float16."""
mat44d: TypeAlias = mat44
"""A 4x4 matrix of float64."""
mat44f: TypeAlias = mat44
"""A 4x4 matrix of float32."""
mat44h: TypeAlias = mat44
"""A 4x4 matrix of float16."""
quatd: TypeAlias = quat
"""A quaternion of float64."""
quatf: TypeAlias = quat
"""A quaternion of float32."""
quath: TypeAlias = quat
"""A quaternion of float16."""
spatial_matrixd: TypeAlias = spatial_matrix
"""A 6x6 matrix of float64."""
spatial_matrixf: TypeAlias = spatial_matrix
"""A 6x6 matrix of float32."""
spatial_matrixh: TypeAlias = spatial_matrix
"""A 6x6 matrix of float16."""
spatial_vectord: TypeAlias = spatial_vector
"""A vector of 6 float64."""
spatial_vectorf: TypeAlias = spatial_vector
"""A vector of 6 float32."""
spatial_vectorh: TypeAlias = spatial_vector
"""A vector of 6 float16."""
transformd: TypeAlias = transform
"""A transform of float64."""
transformf: TypeAlias = transform
"""A transform of float32."""
transformh: TypeAlias = transform
"""A transform of float16."""
vec2b: TypeAlias = vec2i
"""A vector of 2 int8."""
vec2d: TypeAlias = vec2
"""A vector of 2 float64."""
vec2f: TypeAlias = vec2
"""A vector of 2 float32."""
vec2h: TypeAlias = vec2
"""A vector of 2 float16."""
vec2l: TypeAlias = vec2i
"""A vector of 2 int64."""
vec2s: TypeAlias = vec2i
"""A vector of 2 int16."""
vec2ub: TypeAlias = vec2i
"""A vector of 2 uint8."""
vec2ui: TypeAlias = vec2i
"""A vector of 2 uint32."""
vec2ul: TypeAlias = vec2i
"""A vector of 2 uint64."""
vec2us: TypeAlias = vec2i
"""A vector of 2 uint16."""
vec3b: TypeAlias = vec3i
"""A vector of 3 int8."""
vec3d: TypeAlias = vec3
"""A vector of 3 float64."""
vec3f: TypeAlias = vec3
"""A vector of 3 float32."""
vec3h: TypeAlias = vec3
"""A vector of 3 float16."""
vec3l: TypeAlias = vec3i
"""A vector of 3 int64."""
vec3s: TypeAlias = vec3i
"""A vector of 3 int16."""
vec3ub: TypeAlias = vec3i
"""A vector of 3 uint8."""
vec3ui: TypeAlias = vec3i
"""A vector of 3 uint32."""
vec3ul: TypeAlias = vec3i
"""A vector of 3 uint64."""
vec3us: TypeAlias = vec3i
"""A vector of 3 uint16."""
vec4b: TypeAlias = vec4i
"""A vector of 4 int8."""
vec4d: TypeAlias = vec4
"""A vector of 4 float64."""
vec4f: TypeAlias = vec4
"""A vector of 4 float32."""
vec4h: TypeAlias = vec4
"""A vector of 4 float16."""
vec4l: TypeAlias = vec4i
"""A vector of 4 int64."""
vec4s: TypeAlias = vec4i
"""A vector of 4 int16."""
vec4ub: TypeAlias = vec4i
"""A vector of 4 uint8."""
vec4ui: TypeAlias = vec4i
"""A vector of 4 uint32."""
vec4ul: TypeAlias = vec4i
"""A vector of 4 uint64."""
vec4us: TypeAlias = vec4i
"""A vector of 4 uint16."""
adjoint: Any
"""In a `func_grad` function, `adjoint[x]` is the gradient for `x`."""
HALF_PI: float
"""The constant 1.5707963267948966."""
INF: float
"""The constant inf."""
LN2: float
"""The constant 0.6931471805599453."""
LN10: float
"""The constant 2.302585092994046."""
LOG2E: float
"""The constant 1.4426950408889634."""
LOG10E: float
"""The constant 0.4342944819032518."""
NAN: float
"""The constant nan."""
PHI: float
"""The constant 1.618033988749895."""
PI: float
"""The constant 3.141592653589793."""
TAU: float
"""The constant 6.283185307179586."""
E: float
"""The constant 2.718281828459045."""

def bvh_get_group_root(id: int, group: int) -> int:
    """The `root` that keeps a query of a `Bvh` to one group.

    For a group with no items it is -1, which queries take to mean the whole tree.
    """

def mesh_get_bvh(id: int) -> int:
    """An id for the `bvh_query_…` builtins, whose items are the boxes round a `Mesh`'s faces."""

def mesh_get_group_root(id: int, group: int) -> int:
    """The `root` that keeps a ray to one group of a `Mesh`'s faces, or -1 if it has none."""

def mesh_eval_face_normal(id: int, face: int) -> vec3:
    """The unit normal on the side from which a face's corners run anticlockwise."""

def mesh_eval_position(id: int, face: int, bary_u: float, bary_v: float) -> vec3:
    """The point of a face at which its first two corners have the weights `bary_u` and `bary_v`."""

def mesh_eval_velocity(id: int, face: int, bary_u: float, bary_v: float) -> vec3:
    """As `mesh_eval_position`, of the velocities. A `Mesh` without them gives zero."""

def mesh_get(id: int) -> Mesh:
    """A `Mesh`'s `points`, `velocities` and `indices`, as the fields of a struct."""

def mesh_get_index(id: int, index: int) -> int:
    """A `Mesh`'s `indices[index]`."""

def mesh_get_point(id: int, index: int) -> vec3:
    """A `Mesh`'s `points[indices[index]]`."""

def mesh_get_velocity(id: int, index: int) -> vec3:
    """A `Mesh`'s `velocities[indices[index]]`, or zero if it has none."""

@typing.overload
def mesh_query_ray(id: int, start: vec3, dir: vec3, max_t: float, root: int = -1) -> MeshQueryRay:
    """The first face that the ray `start + t * dir` meets with `0 <= t < max_t`.

    No ray slips between faces that share an edge or a vertex, and ties go to the lowest face. `t`,
    `u`, `v` and `normal` have derivatives by the ray and the mesh's points. The longer form sets
    its arguments instead, if there is a hit, and says whether there was.
    """

@typing.overload
def mesh_query_ray(
    id: int,
    start: vec3,
    dir: vec3,
    max_t: float,
    t: float,
    bary_u: float,
    bary_v: float,
    sign: float,
    normal: vec3,
    face: int,
    root: int = -1,
) -> bool:
    """The first face that the ray `start + t * dir` meets with `0 <= t < max_t`.

    No ray slips between faces that share an edge or a vertex, and ties go to the lowest face. `t`,
    `u`, `v` and `normal` have derivatives by the ray and the mesh's points. The longer form sets
    its arguments instead, if there is a hit, and says whether there was.
    """

def mesh_query_ray_anyhit(id: int, start: vec3, dir: vec3, max_t: float, root: int = -1) -> bool:
    """Whether `mesh_query_ray` would find a hit. It stops at the first that it sees."""

def mesh_query_ray_count_intersections(id: int, start: vec3, dir: vec3, root: int = -1) -> int:
    """How many faces a ray meets with `t >= 0`. At an edge, each face that shares it counts."""

@typing.overload
def mesh_query_furthest_point_no_sign(id: int, point: vec3, min_dist: float) -> MeshQueryPoint:
    """The furthest point of a `Mesh`, which is a vertex, if it is further than `min_dist`."""

@typing.overload
def mesh_query_furthest_point_no_sign(
    id: int, point: vec3, min_dist: float, face: int, bary_u: float, bary_v: float
) -> bool:
    """The furthest point of a `Mesh`, which is a vertex, if it is further than `min_dist`."""

@typing.overload
def mesh_query_point(id: int, point: vec3, max_dist: float) -> MeshQueryPoint:
    """As `mesh_query_point_no_sign`, with a sign from three rays along the axes.

    The point is inside if two of them first meet the back of a face.
    """

@typing.overload
def mesh_query_point(
    id: int, point: vec3, max_dist: float, inside: float, face: int, bary_u: float, bary_v: float
) -> bool:
    """As `mesh_query_point_no_sign`, with a sign from three rays along the axes.

    The point is inside if two of them first meet the back of a face.
    """

@typing.overload
def mesh_query_point_no_sign(id: int, point: vec3, max_dist: float) -> MeshQueryPoint:
    """The nearest point of a `Mesh`, if it is closer than `max_dist`.

    Ties go to the lowest face, and faces with next to no area are passed over. `u` and `v` have
    derivatives by `point` and the mesh's points. Here and in the other point queries, the longer
    form sets its arguments instead, if there is a result, and says whether there was.
    """

@typing.overload
def mesh_query_point_no_sign(
    id: int, point: vec3, max_dist: float, face: int, bary_u: float, bary_v: float
) -> bool:
    """The nearest point of a `Mesh`, if it is closer than `max_dist`.

    Ties go to the lowest face, and faces with next to no area are passed over. `u` and `v` have
    derivatives by `point` and the mesh's points. Here and in the other point queries, the longer
    form sets its arguments instead, if there is a result, and says whether there was.
    """

@typing.overload
def mesh_query_point_sign_normal(
    id: int, point: vec3, max_dist: float, epsilon: float = 0.001
) -> MeshQueryPoint:
    """As `mesh_query_point_no_sign`, with a sign from the angle-weighted normal there.

    It needs a closed mesh that does not cross itself. Corners count as one if they are within
    `epsilon` times the mean edge of the nearest face.
    """

@typing.overload
def mesh_query_point_sign_normal(
    id: int,
    point: vec3,
    max_dist: float,
    inside: float,
    face: int,
    bary_u: float,
    bary_v: float,
    epsilon: float = 0.001,
) -> bool:
    """As `mesh_query_point_no_sign`, with a sign from the angle-weighted normal there.

    It needs a closed mesh that does not cross itself. Corners count as one if they are within
    `epsilon` times the mean edge of the nearest face.
    """

@typing.overload
def mesh_query_point_sign_parity(
    id: int, point: vec3, max_dist: float, n_sample: int = 1, perturbation_scale: float = 0.1
) -> MeshQueryPoint:
    """As `mesh_query_point_no_sign`, with a sign from how many faces `n_sample` rays cross.

    The point is inside if that is odd for at least half of them. Their directions are fixed, and
    within `perturbation_scale` of (1, 1, 1) on each axis.
    """

@typing.overload
def mesh_query_point_sign_parity(
    id: int,
    point: vec3,
    max_dist: float,
    inside: float,
    face: int,
    bary_u: float,
    bary_v: float,
    n_sample: int = 1,
    perturbation_scale: float = 0.1,
) -> bool:
    """As `mesh_query_point_no_sign`, with a sign from how many faces `n_sample` rays cross.

    The point is inside if that is odd for at least half of them. Their directions are fixed, and
    within `perturbation_scale` of (1, 1, 1) on each axis.
    """

@typing.overload
def mesh_query_point_sign_winding_number(
    id: int, point: vec3, max_dist: float, accuracy: float = 2.0, threshold: float = 0.5
) -> MeshQueryPoint:
    """As `mesh_query_point_no_sign`. The point is inside if its winding number is over `threshold`.

    That suits meshes with holes or overlaps. Faces are summed in clusters where those are more than
    `accuracy` times their size away. Without `support_winding_number`, the sign is that of
    `mesh_query_point`.
    """

@typing.overload
def mesh_query_point_sign_winding_number(
    id: int,
    point: vec3,
    max_dist: float,
    inside: float,
    face: int,
    bary_u: float,
    bary_v: float,
    accuracy: float = 2.0,
    threshold: float = 0.5,
) -> bool:
    """As `mesh_query_point_no_sign`. The point is inside if its winding number is over `threshold`.

    That suits meshes with holes or overlaps. Faces are summed in clusters where those are more than
    `accuracy` times their size away. Without `support_winding_number`, the sign is that of
    `mesh_query_point`.
    """

def bvh_query_aabb(id: int, low: vec3, high: vec3, root: int = -1) -> BvhQuery:
    """Start a search of a `Bvh` for the items whose boxes touch the box from `low` to `high`.

    Loop over the result with `for`, or call `bvh_query_next`. Each item comes once, in an order
    that is fixed by the last build. `root` keeps the search to a group.
    """

def bvh_query_capsule(id: int, start: vec3, dir: vec3, radius: float, root: int = -1) -> BvhQuery:
    """As `bvh_query_ray`, with each box grown by `radius` on every side."""

def bvh_query_next(query: BvhQuery, index: int, max_dist: float = ...) -> bool:
    """Set `index` to a search's next item, and say whether there was one.

    A ray must enter a box before `t = max_dist`, and a capsule no later. That may fall from call
    to call, but not rise.
    """

def bvh_query_ray(id: int, start: vec3, dir: vec3, root: int = -1) -> BvhQuery:
    """As `bvh_query_aabb`, along `start + t * dir` for `t >= 0`. The nearest is not first."""

def bvh_query_sphere(id: int, center: vec3, radius: float, root: int = -1) -> BvhQuery:
    """As `bvh_query_aabb`, for the boxes within `radius` of `center`."""

def mesh_query_aabb(id: int, low: vec3, high: vec3) -> MeshQuery:
    """Start a search of a `Mesh` for the faces whose boxes touch the box from `low` to `high`.

    Loop over the result with `for`, or call `mesh_query_next`.
    """

def mesh_query_aabb_next(query: MeshQuery, index: int) -> bool:
    """As `mesh_query_next`."""

def mesh_query_next(query: MeshQuery, index: int) -> bool:
    """Set `index` to a search's next face, and say whether there was one."""

def mesh_query_sphere(id: int, center: vec3, radius: float) -> MeshQuery:
    """As `mesh_query_aabb`, for the faces that themselves come within `radius` of `center`."""

def bvh_query_aabb_tiled(id: int, low: vec3, high: vec3) -> BvhQueryTiled:
    """As `bvh_query_aabb`, for a whole block, whose threads must pass the same arguments."""

def bvh_query_next_tiled(query: BvhQueryTiled) -> tile[int]:
    """A tile with the next item of a block's search for each thread, or -1 once they run out."""

def bvh_query_ray_tiled(id: int, start: vec3, dir: vec3) -> BvhQueryTiled:
    """As `bvh_query_ray`, for a whole block, whose threads must pass the same arguments."""

def mesh_query_aabb_next_tiled(query: BvhQueryTiled) -> tile[int]:
    """A tile with the next item of a block's search for each thread, or -1 once they run out."""

def mesh_query_aabb_tiled(id: int, low: vec3, high: vec3) -> BvhQueryTiled:
    """As `mesh_query_aabb`, for a whole block, whose threads must pass the same arguments."""

def tile_bvh_query_aabb(id: int, low: vec3, high: vec3) -> BvhQueryTiled:
    """As `bvh_query_aabb`, for a whole block, whose threads must pass the same arguments."""

def tile_bvh_query_next(query: BvhQueryTiled) -> tile[int]:
    """A tile with the next item of a block's search for each thread, or -1 once they run out."""

def tile_bvh_query_ray(id: int, start: vec3, dir: vec3) -> BvhQueryTiled:
    """As `bvh_query_ray`, for a whole block, whose threads must pass the same arguments."""

def tile_mesh_query_aabb(id: int, low: vec3, high: vec3) -> BvhQueryTiled:
    """As `mesh_query_aabb`, for a whole block, whose threads must pass the same arguments."""

def tile_mesh_query_aabb_next(query: BvhQueryTiled) -> tile[int]:
    """A tile with the next item of a block's search for each thread, or -1 once they run out."""

def tile_query_valid(query: BvhQueryTiled) -> bool:
    """False once a block's search has given a tile with no item."""

@typing.overload
def abs(x: Number) -> Number:
    """The absolute value of a scalar, or of each component."""

@typing.overload
def abs(x: C) -> C:
    """The absolute value of a scalar, or of each component."""

def acos(x: float) -> float:
    """The angle in [0, pi] whose cosine is `x`. Clamps `x` to [-1, 1] first."""

def acosh(x: float) -> float:
    """The inverse of cosh: NaN below 1."""

def add(a: Any, b: Any) -> Any:
    """`a + b`."""

def argmax(a: Vector) -> int:
    """The index of the first greatest component. Ignores NaN, and is 0 if all are NaN."""

def argmin(a: Vector) -> int:
    """The index of the first least component. Ignores NaN, and is 0 if all are NaN."""

def asin(x: float) -> float:
    """The angle in [-pi/2, pi/2] whose sine is `x`. Clamps `x` to [-1, 1] first."""

def asinh(x: float) -> float:
    """The inverse of sinh."""

def atan(x: float) -> float:
    """The angle in [-pi/2, pi/2] whose tangent is `x`."""

def atan2(y: float, x: float) -> float:
    """The angle in [-pi, pi] from the positive x axis to the point (`x`, `y`)."""

def atanh(x: float) -> float:
    """The inverse of tanh: infinite at -1 and 1, NaN beyond them."""

@typing.overload
def atomic_add(arr: array[T, Any], i: int, value: T) -> T:
    """`atomic_add(arr, i, …, value)`: add to an element, and give its old value.

    If that is not used, a float sum is exact. If it is, threads take their turns in order.
    """

@typing.overload
def atomic_add(arr: array[T, Any], i: int, j: int, value: T) -> T:
    """`atomic_add(arr, i, …, value)`: add to an element, and give its old value.

    If that is not used, a float sum is exact. If it is, threads take their turns in order.
    """

@typing.overload
def atomic_add(arr: array[T, Any], i: int, j: int, k: int, value: T) -> T:
    """`atomic_add(arr, i, …, value)`: add to an element, and give its old value.

    If that is not used, a float sum is exact. If it is, threads take their turns in order.
    """

@typing.overload
def atomic_add(arr: array[T, Any], i: int, j: int, k: int, l: int, value: T) -> T:
    """`atomic_add(arr, i, …, value)`: add to an element, and give its old value.

    If that is not used, a float sum is exact. If it is, threads take their turns in order.
    """

@typing.overload
def atomic_and(arr: array[T, Any], i: int, value: T) -> T:
    """`atomic_and(arr, i, …, value)`: apply `&` to an integer element, and give its old value."""

@typing.overload
def atomic_and(arr: array[T, Any], i: int, j: int, value: T) -> T:
    """`atomic_and(arr, i, …, value)`: apply `&` to an integer element, and give its old value."""

@typing.overload
def atomic_and(arr: array[T, Any], i: int, j: int, k: int, value: T) -> T:
    """`atomic_and(arr, i, …, value)`: apply `&` to an integer element, and give its old value."""

@typing.overload
def atomic_and(arr: array[T, Any], i: int, j: int, k: int, l: int, value: T) -> T:
    """`atomic_and(arr, i, …, value)`: apply `&` to an integer element, and give its old value."""

@typing.overload
def atomic_cas(arr: array[T, Any], i: int, compare: T, value: T) -> T:
    """`atomic_cas(arr, i, …, compare, value)`: replace an element whose bits equal `compare`'s.

    It gives the old value either way. Threads take their turns in order.
    """

@typing.overload
def atomic_cas(arr: array[T, Any], i: int, j: int, compare: T, value: T) -> T:
    """`atomic_cas(arr, i, …, compare, value)`: replace an element whose bits equal `compare`'s.

    It gives the old value either way. Threads take their turns in order.
    """

@typing.overload
def atomic_cas(arr: array[T, Any], i: int, j: int, k: int, compare: T, value: T) -> T:
    """`atomic_cas(arr, i, …, compare, value)`: replace an element whose bits equal `compare`'s.

    It gives the old value either way. Threads take their turns in order.
    """

@typing.overload
def atomic_cas(arr: array[T, Any], i: int, j: int, k: int, l: int, compare: T, value: T) -> T:
    """`atomic_cas(arr, i, …, compare, value)`: replace an element whose bits equal `compare`'s.

    It gives the old value either way. Threads take their turns in order.
    """

@typing.overload
def atomic_exch(arr: array[T, Any], i: int, value: T) -> T:
    """`atomic_exch(arr, i, …, value)`: replace an element, and give its old value.

    Threads take their turns in order.
    """

@typing.overload
def atomic_exch(arr: array[T, Any], i: int, j: int, value: T) -> T:
    """`atomic_exch(arr, i, …, value)`: replace an element, and give its old value.

    Threads take their turns in order.
    """

@typing.overload
def atomic_exch(arr: array[T, Any], i: int, j: int, k: int, value: T) -> T:
    """`atomic_exch(arr, i, …, value)`: replace an element, and give its old value.

    Threads take their turns in order.
    """

@typing.overload
def atomic_exch(arr: array[T, Any], i: int, j: int, k: int, l: int, value: T) -> T:
    """`atomic_exch(arr, i, …, value)`: replace an element, and give its old value.

    Threads take their turns in order.
    """

@typing.overload
def atomic_max(arr: array[T, Any], i: int, value: T) -> T:
    """`atomic_max(arr, i, …, value)`: raise an element to `value`, and give its old one.

    NaN is ignored, and -0.0 is below 0.0.
    """

@typing.overload
def atomic_max(arr: array[T, Any], i: int, j: int, value: T) -> T:
    """`atomic_max(arr, i, …, value)`: raise an element to `value`, and give its old one.

    NaN is ignored, and -0.0 is below 0.0.
    """

@typing.overload
def atomic_max(arr: array[T, Any], i: int, j: int, k: int, value: T) -> T:
    """`atomic_max(arr, i, …, value)`: raise an element to `value`, and give its old one.

    NaN is ignored, and -0.0 is below 0.0.
    """

@typing.overload
def atomic_max(arr: array[T, Any], i: int, j: int, k: int, l: int, value: T) -> T:
    """`atomic_max(arr, i, …, value)`: raise an element to `value`, and give its old one.

    NaN is ignored, and -0.0 is below 0.0.
    """

@typing.overload
def atomic_min(arr: array[T, Any], i: int, value: T) -> T:
    """`atomic_min(arr, i, …, value)`: lower an element to `value`, and give its old one.

    NaN is ignored, and -0.0 is below 0.0.
    """

@typing.overload
def atomic_min(arr: array[T, Any], i: int, j: int, value: T) -> T:
    """`atomic_min(arr, i, …, value)`: lower an element to `value`, and give its old one.

    NaN is ignored, and -0.0 is below 0.0.
    """

@typing.overload
def atomic_min(arr: array[T, Any], i: int, j: int, k: int, value: T) -> T:
    """`atomic_min(arr, i, …, value)`: lower an element to `value`, and give its old one.

    NaN is ignored, and -0.0 is below 0.0.
    """

@typing.overload
def atomic_min(arr: array[T, Any], i: int, j: int, k: int, l: int, value: T) -> T:
    """`atomic_min(arr, i, …, value)`: lower an element to `value`, and give its old one.

    NaN is ignored, and -0.0 is below 0.0.
    """

@typing.overload
def atomic_or(arr: array[T, Any], i: int, value: T) -> T:
    """`atomic_or(arr, i, …, value)`: apply `|` to an integer element, and give its old value."""

@typing.overload
def atomic_or(arr: array[T, Any], i: int, j: int, value: T) -> T:
    """`atomic_or(arr, i, …, value)`: apply `|` to an integer element, and give its old value."""

@typing.overload
def atomic_or(arr: array[T, Any], i: int, j: int, k: int, value: T) -> T:
    """`atomic_or(arr, i, …, value)`: apply `|` to an integer element, and give its old value."""

@typing.overload
def atomic_or(arr: array[T, Any], i: int, j: int, k: int, l: int, value: T) -> T:
    """`atomic_or(arr, i, …, value)`: apply `|` to an integer element, and give its old value."""

@typing.overload
def atomic_sub(arr: array[T, Any], i: int, value: T) -> T:
    """`atomic_sub(arr, i, …, value)`: as `atomic_add`, with `-value`."""

@typing.overload
def atomic_sub(arr: array[T, Any], i: int, j: int, value: T) -> T:
    """`atomic_sub(arr, i, …, value)`: as `atomic_add`, with `-value`."""

@typing.overload
def atomic_sub(arr: array[T, Any], i: int, j: int, k: int, value: T) -> T:
    """`atomic_sub(arr, i, …, value)`: as `atomic_add`, with `-value`."""

@typing.overload
def atomic_sub(arr: array[T, Any], i: int, j: int, k: int, l: int, value: T) -> T:
    """`atomic_sub(arr, i, …, value)`: as `atomic_add`, with `-value`."""

@typing.overload
def atomic_xor(arr: array[T, Any], i: int, value: T) -> T:
    """`atomic_xor(arr, i, …, value)`: apply `^` to an integer element, and give its old value."""

@typing.overload
def atomic_xor(arr: array[T, Any], i: int, j: int, value: T) -> T:
    """`atomic_xor(arr, i, …, value)`: apply `^` to an integer element, and give its old value."""

@typing.overload
def atomic_xor(arr: array[T, Any], i: int, j: int, k: int, value: T) -> T:
    """`atomic_xor(arr, i, …, value)`: apply `^` to an integer element, and give its old value."""

@typing.overload
def atomic_xor(arr: array[T, Any], i: int, j: int, k: int, l: int, value: T) -> T:
    """`atomic_xor(arr, i, …, value)`: apply `^` to an integer element, and give its old value."""

def bit_and(a: Any, b: Any) -> Any:
    """`a & b`."""

def bit_count(x: int) -> int:
    """How many bits of an integer are set."""

def bit_or(a: Any, b: Any) -> Any:
    """`a | b`."""

def bit_xor(a: Any, b: Any) -> Any:
    """`a ^ b`."""

def block_dim() -> int:
    """The number of threads in this block."""

def cast(a: object, dtype: type[T]) -> T:
    """The bytes of a value, read as another type of the same size."""

def cbrt(x: float) -> float:
    """The real cube root, negative for a negative `x`."""

@typing.overload
def ceil(x: float) -> float:
    """The least whole number that is not below `x`."""

@typing.overload
def ceil(x: C) -> C:
    """The least whole number that is not below `x`."""

@typing.overload
def clamp(x: V, low: V, high: V) -> V:
    """`x`, or each component, limited to the range from `low` to `high`. NaN gives `low`."""

@typing.overload
def clamp(x: V, low: Number, high: Number) -> V:
    """`x`, or each component, limited to the range from `low` to `high`. NaN gives `low`."""

@typing.overload
def clamp(x: Number, low: Number, high: Number) -> Number:
    """`x`, or each component, limited to the range from `low` to `high`. NaN gives `low`."""

def closest_point_edge_edge(p1: vec3, q1: vec3, p2: vec3, q2: vec3, epsilon: float) -> vec3:
    """The vector `(s, t, distance)` for the nearest points of the segments `p1 q1` and `p2 q2`.

    The points are `lerp(p1, q1, s)` and `lerp(p2, q2, t)`. A segment whose squared length is at
    most `epsilon` counts as its first point.
    """

def copysign(x: float, y: float) -> float:
    """The magnitude of `x` with the sign of `y`."""

def cos(x: float) -> float:
    """The cosine of an angle in radians."""

def cosh(x: float) -> float:
    """The hyperbolic cosine."""

def cross(a: V, b: V) -> V:
    """The cross product of two vectors of length 3."""

@typing.overload
def curlnoise(
    state: int, xy: vec2, octaves: int = 1, lacunarity: float = 2.0, gain: float = 0.5
) -> vec2:
    """A smooth random flow without divergence, with the same values as Warp's.

    A `vec2` gives a flow in the plane and a `vec3` one in space. A `vec4` gives a flow in space
    that changes with the fourth coordinate. Octave `k` has frequency `lacunarity ** k` and weight
    `gain ** k`. `state`, from `rand_init`, picks the field and is not advanced.
    """

@typing.overload
def curlnoise(
    state: int, xyz: vec3, octaves: int = 1, lacunarity: float = 2.0, gain: float = 0.5
) -> vec3:
    """A smooth random flow without divergence, with the same values as Warp's.

    A `vec2` gives a flow in the plane and a `vec3` one in space. A `vec4` gives a flow in space
    that changes with the fourth coordinate. Octave `k` has frequency `lacunarity ** k` and weight
    `gain ** k`. `state`, from `rand_init`, picks the field and is not advanced.
    """

@typing.overload
def curlnoise(
    state: int, xyzt: vec4, octaves: int = 1, lacunarity: float = 2.0, gain: float = 0.5
) -> vec3:
    """A smooth random flow without divergence, with the same values as Warp's.

    A `vec2` gives a flow in the plane and a `vec3` one in space. A `vec4` gives a flow in space
    that changes with the fourth coordinate. Octave `k` has frequency `lacunarity ** k` and weight
    `gain ** k`. `state`, from `rand_init`, picks the field and is not advanced.
    """

@typing.overload
def cw_div(a: V, b: V) -> V:
    """The quotient of two vectors or two matrices, component by component."""

@typing.overload
def cw_div(a: M, b: M) -> M:
    """The quotient of two vectors or two matrices, component by component."""

@typing.overload
def cw_mul(a: V, b: V) -> V:
    """The product of two vectors or two matrices, component by component."""

@typing.overload
def cw_mul(a: M, b: M) -> M:
    """The product of two vectors or two matrices, component by component."""

def ddot(a: M, b: M) -> float:
    """The sum of the products of the entries."""

def degrees(x: float) -> float:
    """An angle in radians, converted to degrees."""

def determinant(a: Matrix[Any]) -> float:
    """The determinant of a 2x2, 3x3 or 4x4 matrix."""

@typing.overload
def diag(vec: vec2) -> mat22:
    """The square matrix with `vec` on its diagonal, and zeros elsewhere."""

@typing.overload
def diag(vec: vec3) -> mat33:
    """The square matrix with `vec` on its diagonal, and zeros elsewhere."""

@typing.overload
def diag(vec: vec4) -> mat44:
    """The square matrix with `vec` on its diagonal, and zeros elsewhere."""

@typing.overload
def diag(vec: spatial_vector) -> spatial_matrix:
    """The square matrix with `vec` on its diagonal, and zeros elsewhere."""

@typing.overload
def diag(vec: Vector) -> Any:
    """The square matrix with `vec` on its diagonal, and zeros elsewhere."""

def div(a: Any, b: Any) -> Any:
    """`a / b`. Integers truncate."""

def div_approx(a: Any, b: Any) -> Any:
    """`a / b`. It is not approximated, so that all devices give the same bits."""

def dot(a: Flat[Number], b: Flat[Number]) -> Number:
    """The sum of the products of the components."""

e: float
"""The constant 2.718281828459045."""

@typing.overload
def eig3(A: mat33) -> tuple[mat33, vec3]:
    """`(Q, d)` with `A = Q * diag(d) * transpose(Q)`, for a symmetric 3x3 matrix.

    `Q` is a rotation whose columns are the eigenvectors, in no set order. Of any other matrix,
    the symmetric part is decomposed. `eig3(A, Q, d)` stores them in its arguments.
    """

@typing.overload
def eig3(A: mat33, Q: mat33, d: vec3) -> None:
    """`(Q, d)` with `A = Q * diag(d) * transpose(Q)`, for a symmetric 3x3 matrix.

    `Q` is a rotation whose columns are the eigenvectors, in no set order. Of any other matrix,
    the symmetric part is decomposed. `eig3(A, Q, d)` stores them in its arguments.
    """

def erf(x: float) -> float:
    """The error function."""

def erfc(x: float) -> float:
    """1 - erf(x), accurate where that is tiny."""

def erfcinv(x: float) -> float:
    """The inverse of erfc: infinite at 0 and 2, NaN beyond them."""

def erfinv(x: float) -> float:
    """The inverse of erf: infinite at -1 and 1, NaN beyond them."""

def exp(x: float) -> float:
    """e to the power of `x`."""

def expm1(x: float) -> float:
    """exp(x) - 1, accurate where that is tiny."""

def hypot(x: float, y: float) -> float:
    """sqrt(x^2 + y^2), with no overflow or underflow on the way. Its derivative at zero is zero."""

def lgamma(x: float) -> float:
    """The logarithm of the gamma function's magnitude: +inf at zero and at negative integers."""

def expect_eq(a: Any, b: Any) -> None:
    """Raise `AssertionError` from the launch unless two values are equal."""

def expect_near(a: Any, b: Any, tolerance: Any = 1e-06) -> None:
    """Raise `AssertionError` from the launch if any components differ by more than `tolerance`."""

def expect_neq(a: Any, b: Any) -> None:
    """Raise `AssertionError` from the launch if two values are equal."""

@typing.overload
def floor(x: float) -> float:
    """The greatest whole number that is not above `x`."""

@typing.overload
def floor(x: C) -> C:
    """The greatest whole number that is not above `x`."""

def floordiv(a: Any, b: Any) -> Any:
    """`a // b`: the quotient, rounded down."""

def frac(x: float) -> float:
    """What `trunc` removes from `x`, which has its sign."""

def get_diag(mat: Matrix[T]) -> T:
    """The diagonal of a square matrix, as a vector."""

half_pi: float
"""The constant 1.5707963267948966."""

def hash_grid_displacement(id: int, start: vec3, end: vec3) -> vec3:
    """The vector from `start` to the nearest image of `end`, in a `HashGrid`'s periodic box.

    It has derivatives by both points and by the box. For a grid without a box it is `end - start`.
    """

def hash_grid_point_id(id: int, index: int) -> int:
    """The point at position `index` when a `HashGrid`'s points are sorted by cell.

    Give each thread the point at its own position, and neighbouring threads search the same cells,
    which is much faster. A grid that has not been built gives -1.
    """

def hash_grid_query(id: int, point: vec3, max_dist: float, group: Any = None) -> HashGridQuery:
    """Start a search of a `HashGrid` for the points within `max_dist` of `point`.

    Loop over the result with `for`, or call `hash_grid_query_next`. It gives each point in the
    cells that the search touches, once and in a fixed order. Some are too far away, so test their
    distance. With `group`, a grid that was built with groups gives only the points of that group.
    In a periodic box, distances are those of `hash_grid_displacement`.
    """

def hash_grid_query_next(query: HashGridQuery, index: int) -> bool:
    """Set `index` to a search's next point, and say whether there was one."""

@typing.overload
def identity(n: Literal[2], dtype: type[float]) -> mat22:
    """The identity matrix of `n` rows."""

@typing.overload
def identity(n: Literal[3], dtype: type[float]) -> mat33:
    """The identity matrix of `n` rows."""

@typing.overload
def identity(n: Literal[4], dtype: type[float]) -> mat44:
    """The identity matrix of `n` rows."""

@typing.overload
def identity(n: int, dtype: Any) -> Any:
    """The identity matrix of `n` rows."""

inf: float
"""The constant inf."""

def intersect_tri_tri(v0: vec3, v1: vec3, v2: vec3, u0: vec3, u1: vec3, u2: vec3) -> int:
    """1 if two triangles touch or cross, else 0. They may lie in one plane.

    A corner counts as in the other's plane within the default `tol` of
    `geometry.intersect_tri_tri`, which here shrinks for a triangle whose area is below 1/2.
    """

def inverse(a: M) -> M:
    """The inverse of a 2x2, 3x3 or 4x4 matrix; zero if it is singular."""

def inverse_approx(a: M) -> M:
    """The same as `inverse`. It is not approximated, so that all devices give the same bits."""

def invert(a: Any) -> Any:
    """`~a`."""

def isfinite(a: Any) -> bool:
    """Whether a value, and every one of its components, is neither infinite nor NaN."""

def isinf(a: Any) -> bool:
    """Whether a value, or any of its components, is infinite."""

def isnan(a: Any) -> bool:
    """Whether a value, or any of its components, is NaN."""

def len(a: Any) -> int:
    """The number of components of a vector, of rows of a matrix, or of an array's first axis."""

def length(a: Flat) -> float:
    """The Euclidean length. Its derivative at zero is zero."""

def length_sq(a: Flat[Number]) -> Number:
    """The square of the Euclidean length."""

@typing.overload
def lerp(a: C, b: C, t: float) -> C:
    """`a * (1 - t) + b * t`: exactly `a` at 0, and `b` at 1. Quaternions are not normalised."""

@typing.overload
def lerp(a: float, b: float, t: float) -> float:
    """`a * (1 - t) + b * t`: exactly `a` at 0, and `b` at 1. Quaternions are not normalised."""

ln2: float
"""The constant 0.6931471805599453."""
ln10: float
"""The constant 2.302585092994046."""

def log(x: float) -> float:
    """The natural logarithm: -inf at zero, NaN below it."""

def log1p(x: float) -> float:
    """log(1 + x), accurate where that is tiny: -inf at -1, NaN below it."""

def log2(x: float) -> float:
    """The logarithm to base 2: -inf at zero, NaN below it."""

log2e: float
"""The constant 1.4426950408889634."""

def log10(x: float) -> float:
    """The logarithm to base 10: -inf at zero, NaN below it."""

log10e: float
"""The constant 0.4342944819032518."""

@typing.overload
def lower_bound(arr: array[Any, Any], value: Number) -> int:
    """The index of the first element of a sorted array that is not below `value`.

    If every element is below it, the result is the last index, not the length. With `arr_begin`
    and `arr_end`, only `arr[arr_begin:arr_end]` is searched. An empty range gives its start.
    """

@typing.overload
def lower_bound(arr: array[Any, Any], arr_begin: int, arr_end: int, value: Number) -> int:
    """The index of the first element of a sorted array that is not below `value`.

    If every element is below it, the result is the last index, not the length. With `arr_begin`
    and `arr_end`, only `arr[arr_begin:arr_end]` is searched. An empty range gives its start.
    """

def lshift(a: Any, b: Any) -> Any:
    """`a << b`."""

def matrix(*args: Any, shape: Any = None, dtype: Any = None) -> Any:
    """A matrix of the given components, row by row, or of copies of one, or of zeros."""

def matrix_from_cols(*args: Vector) -> Any:
    """The matrix whose columns are the given vectors."""

def matrix_from_rows(*args: Vector) -> Any:
    """The matrix whose rows are the given vectors."""

@typing.overload
def max(a: Number, b: Number, *others: Number) -> Number:
    """The greater value, component by component, or one vector's greatest. Ignores NaN."""

@typing.overload
def max(a: C, b: C | float, *others: C | float) -> C:
    """The greater value, component by component, or one vector's greatest. Ignores NaN."""

@typing.overload
def max(a: float, b: C) -> C:
    """The greater value, component by component, or one vector's greatest. Ignores NaN."""

@typing.overload
def max(a: Iterable[Number]) -> Number:
    """The greater value, component by component, or one vector's greatest. Ignores NaN."""

@typing.overload
def min(a: Number, b: Number, *others: Number) -> Number:
    """The lesser value, component by component, or one vector's least component. Ignores NaN."""

@typing.overload
def min(a: C, b: C | float, *others: C | float) -> C:
    """The lesser value, component by component, or one vector's least component. Ignores NaN."""

@typing.overload
def min(a: float, b: C) -> C:
    """The lesser value, component by component, or one vector's least component. Ignores NaN."""

@typing.overload
def min(a: Iterable[Number]) -> Number:
    """The lesser value, component by component, or one vector's least component. Ignores NaN."""

def mod(a: Any, b: Any) -> Any:
    """`a % b`, which has the sign of `a`."""

def mul(a: Any, b: Any) -> Any:
    """`a * b`: for two matrices, quaternions or transforms, their composition."""

nan: float
"""The constant nan."""

def neg(x: Any) -> Any:
    """`-x`."""

@typing.overload
def noise(state: int, x: float) -> float:
    """Smooth noise at a point in one to four dimensions, with the same values as Warp's.

    It is zero at whole coordinates, lies between -1 and 1, and has features about one unit wide.
    `state`, from `rand_init`, picks the field and is not advanced.
    """

@typing.overload
def noise(state: int, xy: vec2) -> float:
    """Smooth noise at a point in one to four dimensions, with the same values as Warp's.

    It is zero at whole coordinates, lies between -1 and 1, and has features about one unit wide.
    `state`, from `rand_init`, picks the field and is not advanced.
    """

@typing.overload
def noise(state: int, xyz: vec3) -> float:
    """Smooth noise at a point in one to four dimensions, with the same values as Warp's.

    It is zero at whole coordinates, lies between -1 and 1, and has features about one unit wide.
    `state`, from `rand_init`, picks the field and is not advanced.
    """

@typing.overload
def noise(state: int, xyzt: vec4) -> float:
    """Smooth noise at a point in one to four dimensions, with the same values as Warp's.

    It is zero at whole coordinates, lies between -1 and 1, and has features about one unit wide.
    `state`, from `rand_init`, picks the field and is not advanced.
    """

def nonzero(x: Number) -> Number:
    """1 if `x` is not zero, else 0."""

def norm_huber(v: V, delta: float = 1.0) -> float:
    """Half the square of the length, up to the length `delta`; beyond it, a straight line."""

def norm_l1(v: V) -> float:
    """The sum of the magnitudes of the components."""

def norm_l2(v: V) -> float:
    """The same as `length`."""

def norm_pseudo_huber(v: V, delta: float = 1.0) -> float:
    """`delta * sqrt(1 + length_sq(v) / delta**2)`: a length that is smooth at zero."""

@typing.overload
def normalize(a: V) -> V:
    """`a` scaled to length 1. A zero vector stays zero, and a zero quaternion becomes identity."""

@typing.overload
def normalize(a: quat) -> quat:
    """`a` scaled to length 1. A zero vector stays zero, and a zero quaternion becomes identity."""

@typing.overload
def outer(a: vec2, b: vec2) -> mat22:
    """The matrix whose entry at `i`, `j` is `a[i] * b[j]`."""

@typing.overload
def outer(a: vec3, b: vec3) -> mat33:
    """The matrix whose entry at `i`, `j` is `a[i] * b[j]`."""

@typing.overload
def outer(a: vec4, b: vec4) -> mat44:
    """The matrix whose entry at `i`, `j` is `a[i] * b[j]`."""

@typing.overload
def outer(a: spatial_vector, b: spatial_vector) -> spatial_matrix:
    """The matrix whose entry at `i`, `j` is `a[i] * b[j]`."""

@typing.overload
def outer(a: Vector, b: Vector) -> Any:
    """The matrix whose entry at `i`, `j` is `a[i] * b[j]`."""

phi: float
"""The constant 1.618033988749895."""
pi: float
"""The constant 3.141592653589793."""

@typing.overload
def pnoise(state: int, x: float, px: int) -> float:
    """Like `noise`, but repeating with a positive whole period along each axis.

    It has Warp's values where no coordinate is negative, and repeats below zero too.
    """

@typing.overload
def pnoise(state: int, xy: vec2, px: int, py: int) -> float:
    """Like `noise`, but repeating with a positive whole period along each axis.

    It has Warp's values where no coordinate is negative, and repeats below zero too.
    """

@typing.overload
def pnoise(state: int, xyz: vec3, px: int, py: int, pz: int) -> float:
    """Like `noise`, but repeating with a positive whole period along each axis.

    It has Warp's values where no coordinate is negative, and repeats below zero too.
    """

@typing.overload
def pnoise(state: int, xyzt: vec4, px: int, py: int, pz: int, pt: int) -> float:
    """Like `noise`, but repeating with a positive whole period along each axis.

    It has Warp's values where no coordinate is negative, and repeats below zero too.
    """

def poisson(state: int, lam: float) -> int:
    """A count from the Poisson distribution with mean `lam`. A mean of zero takes no draw."""

def pos(x: Any) -> Any:
    """`+x`."""

def pow(x: float, y: float) -> float:
    """`x` to the power of `y`. A negative `x` gives NaN unless `y` is a whole number."""

def print(*values: Any, sep: str = " ", end: str = "\n") -> None:
    """Print values of any type. Lines appear in thread order, when the launch ends."""

def printf(fmt: str, *args: Any) -> None:
    """Print as C's `printf` does. The format is checked against the arguments' types."""

@typing.overload
def qr3(A: mat33) -> tuple[mat33, mat33]:
    """`(Q, R)` with `A = Q * R`, for a 3x3 matrix.

    `Q` is a rotation and `R` is upper triangular. On its diagonal only `R[2, 2]` can be negative.
    `qr3(A, Q, R)` stores them in its arguments.
    """

@typing.overload
def qr3(A: mat33, Q: mat33, R: mat33) -> None:
    """`(Q, R)` with `A = Q * R`, for a 3x3 matrix.

    `Q` is a rotation and `R` is upper triangular. On its diagonal only `R[2, 2]` can be negative.
    `qr3(A, Q, R)` stores them in its arguments.
    """

def quat_between_vectors(a: vec3, b: vec3) -> quat:
    """The least rotation from the direction of `a` to that of `b`.

    For opposite directions it is a half turn about some perpendicular axis.
    """

def quat_from_axis_angle(axis: vec3, angle: float) -> quat:
    """The rotation by `angle` radians about `axis`, which must have length 1."""

def quat_from_euler(e: vec3, i: int, j: int, k: int) -> quat:
    """The rotation about axis `i`, then `j`, then `k`. The angle about an axis is `e[axis]`.

    Each axis is 0, 1 or 2, and `j` differs from the others, or it raises `AssertionError`.
    """

@typing.overload
def quat_from_matrix(mat: mat33) -> quat:
    """The unit quaternion for a 3x3 rotation matrix, or for the top left of a 4x4 one."""

@typing.overload
def quat_from_matrix(mat: mat44) -> quat:
    """The unit quaternion for a 3x3 rotation matrix, or for the top left of a 4x4 one."""

def quat_identity(dtype: Any = float32) -> quat:
    """The quaternion that does not rotate."""

def quat_inverse(quat: quat) -> quat:
    """The conjugate, which is the inverse of a unit quaternion."""

def quat_rotate(quat: quat, vec: vec3) -> vec3:
    """A vector rotated by a unit quaternion."""

def quat_rotate_inv(quat: quat, vec: vec3) -> vec3:
    """A vector rotated by the inverse of a unit quaternion."""

def quat_rpy(roll: float, pitch: float, yaw: float) -> quat:
    """The rotation by `roll` about x, then `pitch` about y, then `yaw` about z, in radians."""

def quat_slerp(a: quat, b: quat, t: float) -> quat:
    """The rotation a fraction `t` of the shorter way from `a` to `b`, at a steady rate."""

@typing.overload
def quat_to_axis_angle(quat: quat) -> tuple[vec3, float]:
    """The axis of a rotation, and its angle from 0 to pi: returned, or put in two variables.

    The axis is zero if the angle is. To be differentiated there, they must not be stored apart.
    """

@typing.overload
def quat_to_axis_angle(quat: quat, axis: vec3, angle: float) -> None:
    """The axis of a rotation, and its angle from 0 to pi: returned, or put in two variables.

    The axis is zero if the angle is. To be differentiated there, they must not be stored apart.
    """

def quat_to_euler(q: quat, i: int, j: int, k: int) -> vec3:
    """The angles for `quat_from_euler`. At gimbal lock the first turn is zero.

    If `i == k`, the third angle is in the slot of the unused axis. The first and third angles lie
    between -2 pi and 2 pi.
    """

def quat_to_matrix(quat: quat) -> mat33:
    """The 3x3 matrix that rotates column vectors as a unit quaternion does."""

def quat_to_rpy(q: quat) -> vec3:
    """Roll, pitch and yaw, as a vector. At a pitch of a right angle, the roll is zero."""

def quat_twist(axis: vec3, q: quat) -> quat:
    """The part of a rotation that turns about `axis`, which must have length 1."""

def quat_twist_angle(axis: vec3, q: quat) -> float:
    """The magnitude of `quat_twist_angle_signed`."""

def quat_twist_angle_signed(axis: vec3, q: quat) -> float:
    """The angle of `quat_twist`, by the right-hand rule. It exceeds pi in size if `q.w < 0`."""

def quaternion(*args: Any, dtype: Any = None, **parts: Any) -> quat:
    """A quaternion from `x, y, z, w`, from a vector `ijk` and `real`, or from another, `quat`.

    With no components it is zero.
    """

def radians(x: float) -> float:
    """An angle in degrees, converted to radians."""

@typing.overload
def rand_init(seed: int) -> int:
    """A random state made from `seed`. Give each thread its own `offset` for its own stream.

    In a kernel, each draw advances the variable that holds the state. A draw from Python leaves
    the state as it was.
    """

@typing.overload
def rand_init(seed: int, offset: int) -> int:
    """A random state made from `seed`. Give each thread its own `offset` for its own stream.

    In a kernel, each draw advances the variable that holds the state. A draw from Python leaves
    the state as it was.
    """

@typing.overload
def randf(state: int) -> float:
    """A random multiple of 2**-24 in [0, 1), or that number stretched from `low` to `high`."""

@typing.overload
def randf(state: int, low: float, high: float) -> float:
    """A random multiple of 2**-24 in [0, 1), or that number stretched from `low` to `high`."""

@typing.overload
def randi(state: int) -> int:
    """A random `int32`: any at all, or from `low` up to but not including `high`."""

@typing.overload
def randi(state: int, low: int, high: int) -> int:
    """A random `int32`: any at all, or from `low` up to but not including `high`."""

def randn(state: int) -> float:
    """A normally distributed number, with mean 0 and variance 1. Takes two draws."""

@typing.overload
def randu(state: int) -> int:
    """A random `uint32`: any at all, or from `low` up to but not including `high`."""

@typing.overload
def randu(state: int, low: int, high: int) -> int:
    """A random `uint32`: any at all, or from `low` up to but not including `high`."""

@typing.overload
def rint(x: float) -> float:
    """The nearest whole number; halves go to the even one."""

@typing.overload
def rint(x: C) -> C:
    """The nearest whole number; halves go to the even one."""

def round(x: float) -> float:
    """The nearest whole number; halves go away from zero."""

def rshift(a: Any, b: Any) -> Any:
    """`a >> b`, which keeps the sign of a signed type."""

def sample_cdf(state: int, cdf: array[Any, Any]) -> int:
    """A random index into `cdf`, the running total of probabilities that add up to 1."""

def sample_triangle(state: int) -> vec2:
    """The first two barycentric coordinates of a uniformly random point in a triangle."""

def sample_unit_cube(state: int) -> vec3:
    """A uniformly random point with all three coordinates in [-0.5, 0.5)."""

def sample_unit_disk(state: int) -> vec2:
    """A uniformly random point inside the circle of radius 1."""

def sample_unit_hemisphere(state: int) -> vec3:
    """A uniformly random point inside the sphere of radius 1, with `z >= 0`."""

def sample_unit_hemisphere_surface(state: int) -> vec3:
    """A uniformly random point on the sphere of radius 1, with `z >= 0`."""

def sample_unit_ring(state: int) -> vec2:
    """A uniformly random point on the circle of radius 1."""

def sample_unit_sphere(state: int) -> vec3:
    """A uniformly random point inside the sphere of radius 1."""

def sample_unit_sphere_surface(state: int) -> vec3:
    """A uniformly random point on the sphere of radius 1."""

def sample_unit_square(state: int) -> vec2:
    """A uniformly random point with both coordinates in [-0.5, 0.5)."""

@typing.overload
def sign(x: V) -> V:
    """-1 if `x`, or a component, is negative; else 1, for zero and NaN too."""

@typing.overload
def sign(x: Number) -> Number:
    """-1 if `x`, or a component, is negative; else 1, for zero and NaN too."""

def sin(x: float) -> float:
    """The sine of an angle in radians."""

def sinh(x: float) -> float:
    """The hyperbolic sine."""

def skew(vec: vec3) -> mat33:
    """The matrix that takes `x` to `cross(vec, x)`."""

def smooth_normalize(v: V, delta: float = 1.0) -> V:
    """`v / norm_pseudo_huber(v, delta)`, which is smooth at zero."""

def smoothstep(a: float, b: float, x: float) -> float:
    """A cubic step from 0 at `a` to 1 at `b`, flat at both ends."""

def spatial_adjoint(r: mat33, s: mat33) -> spatial_matrix:
    """The 6x6 matrix with the blocks `[[r, 0], [s, r]]`."""

def spatial_bottom(svec: spatial_vector) -> vec3:
    """The linear velocity of a twist, or the force of a wrench."""

def spatial_cross(a: spatial_vector, b: spatial_vector) -> spatial_vector:
    """The rate of change of the twist `b`, when it is carried along by the twist `a`."""

def spatial_cross_dual(a: spatial_vector, b: spatial_vector) -> spatial_vector:
    """The rate of change of the wrench `b`, when it is carried along by the twist `a`."""

def spatial_dot(a: spatial_vector, b: spatial_vector) -> float:
    """The dot product: for a twist and a wrench, the power."""

def spatial_top(svec: spatial_vector) -> vec3:
    """The angular velocity of a twist, or the torque of a wrench."""

@typing.overload
def sqrt(x: float) -> float:
    """The square root, correctly rounded."""

@typing.overload
def sqrt(x: C) -> C:
    """The square root, correctly rounded."""

def step(x: Number) -> Number:
    """1 if `x` is negative, else 0."""

def sub(a: Any, b: Any) -> Any:
    """`a - b`."""

@typing.overload
def svd2(A: mat22) -> tuple[mat22, vec2, mat22]:
    """`(U, sigma, V)` with `A = U * diag(sigma) * transpose(V)`, for a 2x2 matrix.

    `sigma[0] >= sigma[1] >= 0`. `V` is a rotation, and `U` is a reflection if the determinant of
    `A` is negative, otherwise a rotation. `svd2(A, U, sigma, V)` stores them in its arguments.
    """

@typing.overload
def svd2(A: mat22, U: mat22, sigma: vec2, V: mat22) -> None:
    """`(U, sigma, V)` with `A = U * diag(sigma) * transpose(V)`, for a 2x2 matrix.

    `sigma[0] >= sigma[1] >= 0`. `V` is a rotation, and `U` is a reflection if the determinant of
    `A` is negative, otherwise a rotation. `svd2(A, U, sigma, V)` stores them in its arguments.
    """

@typing.overload
def svd3(A: mat33) -> tuple[mat33, vec3, mat33]:
    """`(U, sigma, V)` with `A = U * diag(sigma) * transpose(V)`, for a 3x3 matrix.

    `U` and `V` are rotations. `sigma[0] >= sigma[1] >= abs(sigma[2])`, and the last has the sign
    of the determinant of `A`. `svd3(A, U, sigma, V)` stores them in its arguments.
    """

@typing.overload
def svd3(A: mat33, U: mat33, sigma: vec3, V: mat33) -> None:
    """`(U, sigma, V)` with `A = U * diag(sigma) * transpose(V)`, for a 3x3 matrix.

    `U` and `V` are rotations. `sigma[0] >= sigma[1] >= abs(sigma[2])`, and the last has the sign
    of the determinant of `A`. `svd3(A, U, sigma, V)` stores them in its arguments.
    """

def tan(x: float) -> float:
    """The tangent of an angle in radians."""

def tanh(x: float) -> float:
    """The hyperbolic tangent."""

tau: float
"""The constant 6.283185307179586."""

@typing.overload
def texture_sample(tex: Texture1D, u: float, dtype: type[T], lod: float = -1.0) -> T:
    """The value of a texture at a point, under its filter and address modes.

    The point has a coordinate for each of the texture's axes, in a vector or one by one. `dtype` is
    `float`, `vec2` or `vec4`, for one, two or four channels. `lod` chooses among the mip levels,
    and is clamped to those that there are.
    """

@typing.overload
def texture_sample(tex: Texture2D, uv: vec2, dtype: type[T], lod: float = -1.0) -> T:
    """The value of a texture at a point, under its filter and address modes.

    The point has a coordinate for each of the texture's axes, in a vector or one by one. `dtype` is
    `float`, `vec2` or `vec4`, for one, two or four channels. `lod` chooses among the mip levels,
    and is clamped to those that there are.
    """

@typing.overload
def texture_sample(tex: Texture2D, u: float, v: float, dtype: type[T], lod: float = -1.0) -> T:
    """The value of a texture at a point, under its filter and address modes.

    The point has a coordinate for each of the texture's axes, in a vector or one by one. `dtype` is
    `float`, `vec2` or `vec4`, for one, two or four channels. `lod` chooses among the mip levels,
    and is clamped to those that there are.
    """

@typing.overload
def texture_sample(tex: Texture3D, uvw: vec3, dtype: type[T], lod: float = -1.0) -> T:
    """The value of a texture at a point, under its filter and address modes.

    The point has a coordinate for each of the texture's axes, in a vector or one by one. `dtype` is
    `float`, `vec2` or `vec4`, for one, two or four channels. `lod` chooses among the mip levels,
    and is clamped to those that there are.
    """

@typing.overload
def texture_sample(
    tex: Texture3D, u: float, v: float, w: float, dtype: type[T], lod: float = -1.0
) -> T:
    """The value of a texture at a point, under its filter and address modes.

    The point has a coordinate for each of the texture's axes, in a vector or one by one. `dtype` is
    `float`, `vec2` or `vec4`, for one, two or four channels. `lod` chooses among the mip levels,
    and is clamped to those that there are.
    """

def tid() -> ThreadId:
    """This thread's position in the launch: one coordinate for each name that takes the result."""

def tile_arange(*args: Any, dtype: Any = float32, storage: str = "register") -> Any:
    """Evenly spaced numbers, from constants as for `range`."""

def tile_argmax(a: Any) -> Any:
    """The row-major position of the first greatest element, as a tile of one."""

def tile_argmin(a: Any) -> Any:
    """The row-major position of the first least element, as a tile of one."""

def tile_assign(dst: Any, src: Any, offset: Any = None) -> None:
    """Copy a tile into another, from `offset` on, converting scalars. They may overlap."""

def tile_astype(t: Any, dtype: Any) -> Any:
    """A tile of scalars, converted to another type."""

def tile_atomic_add(a: Any, t: Any, offset: Any = None, bounds_check: Any = True) -> Any:
    """`atomic_add` for each element of a tile. It gives a tile of the old values."""

def tile_atomic_add_indexed(a: Any, indices: Any, t: Any, offset: Any = None, axis: Any = 0) -> Any:
    """As `tile_atomic_add`, but along `axis` it takes the positions in the tile `indices`."""

def tile_axpy(alpha: Any, src: Any, dest: Any) -> None:
    """`dest += alpha * src`."""

def tile_broadcast(a: Any, shape: Any) -> Any:
    """A view of a tile that repeats it to fill `shape`, by NumPy's rules."""

def tile_cholesky(A: Any, fill_mode: str = "lower") -> Any:
    """The triangular factor of a positive definite tile, of which only that triangle is read."""

def tile_cholesky_inplace(A: Any, fill_mode: str = "lower", zero_opposite: Any = True) -> None:
    """As `tile_cholesky`, in place. With `zero_opposite` it clears the other triangle."""

def tile_cholesky_solve(L: Any, y: Any, fill_mode: str = "lower") -> Any:
    """The `x` for which `A @ x` is `y`, given the Cholesky factor of `A`."""

def tile_cholesky_solve_inplace(L: Any, y: Any, fill_mode: str = "lower") -> None:
    """As `tile_cholesky_solve`, into `y`."""

def tile_diag_add(a: Any, d: Any) -> Any:
    """A copy of a square tile, with the tile `d` added to its diagonal."""

def tile_dot(a: Any, b: Any) -> Any:
    """The sum of the products of two tiles' numbers, as a tile of one element."""

def tile_empty(shape: Any, dtype: Any = float32, storage: str = "register") -> Any:
    """As `tile_zeros`, so that reading it gives the same bits on every run."""

def tile_extract(
    a: Any, i: Any, j: Any = None, k: Any = None, l: Any = None, m: Any = None, n: Any = None
) -> Any:
    """`a[i, …]`, with an index for each axis, and then for the components if wanted."""

def tile_fft(inout: Any) -> None:
    """Replace each row of a tile of `vec2f` or `vec2d`, as complex numbers, with its discrete
    Fourier transform. It is not scaled.
    """

def tile_from_thread(shape: Any, value: Any, thread_idx: Any, storage: str = "register") -> Any:
    """A tile in which each element is the `value` of one of the block's threads."""

def tile_full(shape: Any, value: Any, dtype: Any = None, storage: str = "register") -> Any:
    """A tile in which each element is `value`. A scalar is converted to `dtype`."""

def tile_ifft(inout: Any) -> None:
    """The inverse of `tile_fft`, times the length of a row."""

def tile_ldlt(A: Any, fill_mode: str = "lower") -> Any:
    """The tiles `(ld, pivots, info)`, for which `P @ A @ transpose(P)` is `L @ D @ transpose(L)`.
    It reads one triangle of the symmetric `A`. `D` has blocks of 1×1 and 2×2, and `ld` holds them
    with the rest of `L`. `info[0]` is 0, or else the first zero pivot, counted from 1.
    """

def tile_load(
    a: Any,
    shape: Any,
    offset: Any = None,
    storage: str = "register",
    bounds_check: Any = True,
    aligned: Any = False,
) -> Any:
    """The part of an array that starts at `offset`. What lies outside the array reads as zero,
    or with `bounds_check=False` is an error like any bad index.
    """

def tile_load_indexed(
    a: Any, indices: Any, shape: Any, offset: Any = None, axis: Any = 0, storage: str = "register"
) -> Any:
    """As `tile_load`, but along `axis` it takes the positions in the tile `indices`."""

def tile_lower_solve(L: Any, y: Any) -> Any:
    """The `z` for which `L @ z` is `y`, a tile of one or two axes. It reads the lower triangle."""

def tile_lower_solve_inplace(L: Any, y: Any) -> None:
    """As `tile_lower_solve`, into `y`."""

def tile_lu(A: Any) -> Any:
    """The tiles `(lu, pivots, info)`, for which `P @ A` is `L @ U`. `lu` holds `U`, and `L` without
    its diagonal of ones. `P` swaps row `k` with row `pivots[k]`, for each `k` in turn. `info[0]` is
    0, or else the position of the first zero on the diagonal of `U`, counted from 1.
    """

def tile_map(op: Any, a: Any, *args: Any) -> Any:
    """A tile of `op`'s results for each element. Arguments that are no tiles go to every call."""

@typing.overload
def tile_matmul(a: Any, b: Any, alpha: float = 1, precision: str = "default") -> Any:
    """`tile_matmul(a, b, alpha=1)` is `alpha * a @ b`. `tile_matmul(a, b, out, alpha=1, beta=1)`
    sets `out` to that plus `beta * out`, summing in the type of `out`.
    """

@typing.overload
def tile_matmul(
    a: Any, b: Any, out: Any, alpha: float = 1, beta: float = 1, precision: str = "default"
) -> None:
    """`tile_matmul(a, b, alpha=1)` is `alpha * a @ b`. `tile_matmul(a, b, out, alpha=1, beta=1)`
    sets `out` to that plus `beta * out`, summing in the type of `out`.
    """

def tile_max(a: Any) -> Any:
    """The greatest element, as a tile of one. NaN is ignored."""

def tile_min(a: Any) -> Any:
    """The least element, as a tile of one. NaN is ignored."""

def tile_ones(shape: Any, dtype: Any = float32, storage: str = "register") -> Any:
    """A tile in which each element is `dtype(1)`."""

def tile_randf(
    shape: Any, rng: Any, min: Any = None, max: Any = None, storage: str = "register"
) -> Any:
    """A tile of `randf` draws. It leaves `rng` as it was."""

def tile_randi(
    shape: Any, rng: Any, min: Any = None, max: Any = None, storage: str = "register"
) -> Any:
    """A tile of `randi` draws. It leaves `rng` as it was."""

def tile_reduce(op: Any, a: Any, axis: Any = None) -> Any:
    """As `tile_sum`, with a function of two elements in place of `+`."""

def tile_reshape(t: Any, shape: Any) -> Any:
    """A view of a contiguous tile with another shape, in which one extent may be -1."""

def tile_scan_exclusive(a: Any) -> Any:
    """The sum before each element, in row-major order."""

def tile_scan_inclusive(a: Any) -> Any:
    """The sum up to each element, in row-major order."""

def tile_scan_max_inclusive(a: Any) -> Any:
    """The greatest up to each element, in row-major order."""

def tile_scan_min_inclusive(a: Any) -> Any:
    """The least up to each element, in row-major order."""

@typing.overload
def tile_scatter_add(a: Any, i: int, value: Any, has_value: bool, atomic: bool = True) -> None:
    """`tile_scatter_add(a, i, …, value, has_value)`: each thread may add to one element, and they
    do so in thread order.
    """

@typing.overload
def tile_scatter_add(
    a: Any, i: int, j: int, value: Any, has_value: bool, atomic: bool = True
) -> None:
    """`tile_scatter_add(a, i, …, value, has_value)`: each thread may add to one element, and they
    do so in thread order.
    """

@typing.overload
def tile_scatter_add(
    a: Any, i: int, j: int, k: int, value: Any, has_value: bool, atomic: bool = True
) -> None:
    """`tile_scatter_add(a, i, …, value, has_value)`: each thread may add to one element, and they
    do so in thread order.
    """

@typing.overload
def tile_scatter_add(
    a: Any, i: int, j: int, k: int, l: int, value: Any, has_value: bool, atomic: bool = True
) -> None:
    """`tile_scatter_add(a, i, …, value, has_value)`: each thread may add to one element, and they
    do so in thread order.
    """

@typing.overload
def tile_scatter_masked(a: Any, i: int, value: Any, has_value: bool, atomic: bool = True) -> None:
    """`tile_scatter_masked(a, i, …, value, has_value)`: each thread may store one element."""

@typing.overload
def tile_scatter_masked(
    a: Any, i: int, j: int, value: Any, has_value: bool, atomic: bool = True
) -> None:
    """`tile_scatter_masked(a, i, …, value, has_value)`: each thread may store one element."""

@typing.overload
def tile_scatter_masked(
    a: Any, i: int, j: int, k: int, value: Any, has_value: bool, atomic: bool = True
) -> None:
    """`tile_scatter_masked(a, i, …, value, has_value)`: each thread may store one element."""

@typing.overload
def tile_scatter_masked(
    a: Any, i: int, j: int, k: int, l: int, value: Any, has_value: bool, atomic: bool = True
) -> None:
    """`tile_scatter_masked(a, i, …, value, has_value)`: each thread may store one element."""

def tile_slice_indexed(t: Any, indices: Any) -> Any:
    """`t[indices]`, where one index is a tile of integers and the others are `:`. It is a copy."""

def tile_sort(keys: Any, values: Any) -> None:
    """Sort two tiles in place by the first, in row-major order. It is stable, with NaN last."""

def tile_squeeze(t: Any, axis: Any = None) -> Any:
    """A view without the axes of extent 1, or without those in `axis`."""

def tile_stack_clear(s: Any) -> None:
    """Empty a stack."""

def tile_stack_count(s: Any) -> int:
    """The number of items on a stack. Any one thread may ask."""

def tile_stack_pop(s: Any) -> Any:
    """`(value, slot)`: the block's first thread takes the top item, the second the next, and so on.
    A thread for which none is left gets zeros and -1.
    """

def tile_stack_push(s: Any, value: Any, has_value: Any) -> int:
    """Each thread that `has_value` pushes it, in thread order. The result is its slot, or -1 if it
    had no value or the stack was full.
    """

def tile_store(
    a: Any, t: Any, offset: Any = None, bounds_check: Any = True, aligned: Any = False
) -> None:
    """Store a tile in an array, from `offset` on. What lies outside the array is skipped."""

def tile_store_indexed(a: Any, indices: Any, t: Any, offset: Any = None, axis: Any = 0) -> None:
    """As `tile_store`, but along `axis` it takes the positions in the tile `indices`."""

def tile_sum(a: Any, axis: Any = None) -> Any:
    """The sum of a tile, as a tile of one element; or its sums along an axis."""

def tile_transpose(a: Any) -> Any:
    """A view of a tile with its two axes swapped."""

def tile_upper_solve(U: Any, z: Any) -> Any:
    """The `x` for which `U @ x` is `z`, a tile of one or two axes. It reads the upper triangle."""

def tile_upper_solve_inplace(U: Any, z: Any) -> None:
    """As `tile_upper_solve`, into `z`."""

def tile_view(t: Any, offset: Any, shape: Any = None) -> Any:
    """`t[offset]`; or with a `shape`, the part of that shape which starts at `offset`."""

def tile_zeros(shape: Any, dtype: Any = float32, storage: str = "register") -> Any:
    """A tile of zeros. Here and elsewhere, `shape` is constant and `storage` has no effect."""

def trace(a: Matrix[Any]) -> float:
    """The sum of the diagonal of a square matrix."""

def transform_compose(position: vec3, rotation: quat, scale: vec3) -> mat44:
    """The 4x4 matrix that scales, then rotates, then translates."""

def transform_decompose(m: mat44) -> tuple[vec3, quat, vec3]:
    """The position, rotation and scale for `transform_compose`. `m` must not shear.

    If it mirrors, the scale along x is negative.
    """

def transform_from_matrix(mat: mat44) -> transform:
    """The transform for a 4x4 matrix that only rotates and translates."""

def transform_get_rotation(xform: transform) -> quat:
    """`xform.q`."""

def transform_get_translation(xform: transform) -> vec3:
    """`xform.p`."""

def transform_identity(dtype: Any = float32) -> transform:
    """The transform that moves nothing."""

def transform_inverse(xform: transform) -> transform:
    """The transform that undoes `xform`, whose rotation must have length 1."""

def transform_multiply(a: transform, b: transform) -> transform:
    """The transform that applies `b`, then `a`. It is also written `a * b`."""

@typing.overload
def transform_point(xform: transform, point: vec3) -> vec3:
    """A point moved by a transform, or by a 4x4 matrix, whose last row is ignored."""

@typing.overload
def transform_point(mat: mat44, point: vec3) -> vec3:
    """A point moved by a transform, or by a 4x4 matrix, whose last row is ignored."""

def transform_set_rotation(xform: transform, q: quat) -> None:
    """`xform.q = q`."""

def transform_set_translation(xform: transform, p: vec3) -> None:
    """`xform.p = p`."""

def transform_to_matrix(xform: transform) -> mat44:
    """The 4x4 matrix that moves column vectors as `xform` does."""

def transform_twist(t: transform, x: spatial_vector) -> spatial_vector:
    """A twist, expressed in the frame that `t` leads to."""

@typing.overload
def transform_vector(xform: transform, vec: vec3) -> vec3:
    """A direction moved by a transform, or by a 4x4 matrix: the translation is ignored."""

@typing.overload
def transform_vector(mat: mat44, vec: vec3) -> vec3:
    """A direction moved by a transform, or by a 4x4 matrix: the translation is ignored."""

def transform_wrench(t: transform, x: spatial_vector) -> spatial_vector:
    """A wrench, expressed in the frame that `t` leads to."""

def transformation(*args: Any, p: Any = None, q: Any = None, dtype: Any = None) -> transform:
    """A transform from a translation `p` and a rotation `q`, from seven numbers, or from one.

    With no components it is zero, which is not the identity.
    """

def transpose(a: M) -> M:
    """The matrix with rows and columns exchanged."""

@typing.overload
def trunc(x: float) -> float:
    """`x` without its fraction: rounded towards zero."""

@typing.overload
def trunc(x: C) -> C:
    """`x` without its fraction: rounded towards zero."""

def unot(a: Any) -> bool:
    """`not a`: whether a number is zero, or an array is absent or empty."""

def untile(a: Any) -> Any:
    """This thread's part of a tile whose last axis has an element for each thread of the block."""

def value(x: Any) -> Any:
    """The value of a scalar jet, or a float as it is. A tape or JAX differentiates through it."""

def vector(*args: Any, length: Any = None, dtype: Any = None) -> Any:
    """A vector of the given components, or of `length` copies of one, or of zeros."""

def velocity_at_point(qd: spatial_vector, r: vec3) -> vec3:
    """The linear velocity at the offset `r` on a body whose twist is `qd`."""

def volume_index_to_world(id: int, uvw: vec3) -> vec3:
    """Where a point of a `Volume`'s index space lies in the world."""

def volume_index_to_world_dir(id: int, uvw: vec3) -> vec3:
    """As `volume_index_to_world`, without the translation. The result is not normalised."""

def volume_lookup(id: int, i: int, j: int, k: int, dtype: Any) -> Any:
    """The value of a `Volume`'s voxel, or its background. `dtype` must be the volume's."""

def volume_lookup_f(id: int, i: int, j: int, k: int) -> float:
    """`volume_lookup` for a volume of float32."""

def volume_lookup_i(id: int, i: int, j: int, k: int) -> int:
    """`volume_lookup` for a volume of int32."""

def volume_lookup_index(id: int, i: int, j: int, k: int) -> int:
    """A voxel's index, which is its row in `Volume.get_voxels()`, or -1 if it has none."""

def volume_lookup_v(id: int, i: int, j: int, k: int) -> vec3:
    """`volume_lookup` for a volume of vec3."""

def volume_sample(id: int, uvw: vec3, sampling_mode: int, dtype: Any) -> Any:
    """A `Volume`'s value at a point of its index space. `dtype` must be the volume's.

    `Volume.CLOSEST` takes the nearest voxel, with halves rounded away from zero. `Volume.LINEAR`
    interpolates the eight round the point, and is only for floats.
    """

def volume_sample_f(id: int, uvw: vec3, sampling_mode: int) -> float:
    """`volume_sample` for a volume of float32."""

def volume_sample_grad(id: int, uvw: vec3, sampling_mode: int, grad: Any, dtype: Any) -> Any:
    """As `volume_sample`, and sets `grad` to the gradient in index space.

    That is a 3-vector for scalars, and for vectors a matrix with a row for each component. It is
    zero for `Volume.CLOSEST`. On a face between cells it is that of the cell on the positive side.
    """

def volume_sample_grad_f(id: int, uvw: vec3, sampling_mode: int, grad: vec3) -> float:
    """`volume_sample_grad` for a volume of float32."""

def volume_sample_grad_index(
    id: int, uvw: vec3, sampling_mode: int, voxel_data: array[Any, Any], background: Any, grad: Any
) -> Any:
    """As `volume_sample_index`, and sets `grad` as `volume_sample_grad` does."""

def volume_sample_i(id: int, uvw: vec3) -> int:
    """The value of the nearest voxel, in a volume of int32."""

def volume_sample_index(
    id: int, uvw: vec3, sampling_mode: int, voxel_data: array[Any, Any], background: Any
) -> Any:
    """As `volume_sample`, but a voxel's value is `voxel_data[its index]`, or else `background`."""

def volume_sample_v(id: int, uvw: vec3, sampling_mode: int) -> vec3:
    """`volume_sample` for a volume of vec3."""

def volume_store(id: int, i: int, j: int, k: int, value: Any) -> None:
    """Set a voxel to a value of the volume's type. Outside the volume's tiles it does nothing."""

def volume_store_f(id: int, i: int, j: int, k: int, value: float) -> None:
    """`volume_store` for a volume of float32."""

def volume_store_i(id: int, i: int, j: int, k: int, value: int) -> None:
    """`volume_store` for a volume of int32."""

def volume_store_v(id: int, i: int, j: int, k: int, value: vec3) -> None:
    """`volume_store` for a volume of vec3."""

def volume_voxel_count(id: int) -> int:
    """How many of a `Volume`'s voxels have an index, as of its last build."""

def volume_world_to_index(id: int, xyz: vec3) -> vec3:
    """Where a point of the world lies in a `Volume`'s index space."""

def volume_world_to_index_dir(id: int, xyz: vec3) -> vec3:
    """As `volume_world_to_index`, without the translation. The result is not normalised."""

def where(cond: object, value_if_true: T, value_if_false: T) -> T:
    """One of two values of the same type. Unlike `x if cond else y`, both are evaluated."""

__version__: str
