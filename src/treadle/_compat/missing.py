"""Names the parts of Warp that Treadle lacks, when a program reaches for one."""

import fnmatch
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

# What is missing, and patterns for the public names that belong to it. The first match counts.
_MISSING = {
    "sharing buffers or textures with OpenGL": "GLTextureResource RegisteredGLBuffer",
    "Fabric arrays": "*fabricarray* FabricArray IndexedFabricArray",
    "sparse matrices": "sparse",
    "finite elements": "fem",
    "building C++ or CUDA code": "build_experimental experimental ModuleBuildOptions",
    "saving or drawing graphs": "capture_save capture_load* capture_debug_dot_print",
    "ahead-of-time modules": "compile_aot_module load_aot_module",
    "conversions for Paddle": "*from_paddle *to_paddle",
    "sharing CUDA memory between processes": "*ipc_handle",
    "measuring or tuning CUDA memory pools": "[gs]et_mempool_release_threshold get_mempool_used_*",
    "CUDA managed memory": "CudaManagedAllocator",
    "controlling CUDA profilers": "cuda_profiler_* ScopedCudaProfiler",
    "other CUDA contexts than the primary ones": "map_cuda_device unmap_cuda_device",
    "asking the CUDA driver about a kernel": "get_cuda_kernel_properties",
    "trapping to a native debugger (see `debug_thread`)": "breakpoint",
    "what Warp has removed (see `where`)": "select",
    "Warp's hidden builtins": "dense_* address array_store index indexref load store view",
    "the names that only Warp's stubs have (see `types`)": (
        "Array Matrix Quaternion Transformation Vector"
    ),
}
_MISSING_GEOMETRY = {
    "surface nets": "IsoSurfaceNets",
    "sparse marching cubes": "sparse_marching_cubes* lipschitz_octree",
    "editing the topology of meshes": "delaunay_* tri_tri_adjacency find_triangle_neighbor_*",
    "oriented bounding boxes": "oriented_bounding_box* OBBMeasureType super_fibonacci",
    "swept volumes": "swept_volume_* SweptVolume*",
}
_BY_MODULE = {
    "treadle": _MISSING,
    "treadle.geometry": _MISSING_GEOMETRY,
    "treadle.jax_experimental": _MISSING,
    "treadle.utils": {"allocating through RMM (see `set_device_allocator`)": "AllocatorRmm"},
}


def _explanation(module: str, name: str) -> str | None:
    for feature, patterns in _BY_MODULE.get(module, {}).items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split()):
            return f"Treadle does not support {feature}, so it has no `{name}`"
    return None


def refuse_attribute(name: str, module: str = "treadle") -> NoReturn:
    """A module's `__getattr__`. The error is an AttributeError, so `hasattr` gives False."""
    explanation = None if name.startswith("_") else _explanation(module, name)
    raise AttributeError(explanation or f"module {module!r} has no attribute {name!r}")


def refuse_geometry_attribute(name: str) -> NoReturn:
    refuse_attribute(name, "treadle.geometry")


def refuse_utils_attribute(name: str) -> NoReturn:
    refuse_attribute(name, "treadle.utils")


class _Imports:
    """Asked last, so only for what does not exist. `from treadle import x` comes here too."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> None:
        package, _, child = name.rpartition(".")
        if explanation := _explanation(package, child):
            # If it had a `name`, `from … import` would put its own message in place of ours.
            raise ModuleNotFoundError(explanation)


_IMPORTS = _Imports()


def explain_failed_imports() -> None:
    if _IMPORTS not in sys.meta_path:
        sys.meta_path.append(_IMPORTS)
