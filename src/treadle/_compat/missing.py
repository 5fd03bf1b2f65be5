"""Names the parts of Warp that Treadle lacks, when a program reaches for one."""

import fnmatch
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

# What is missing, and patterns for the public names that belong to it. The first match counts.
_MISSING = {
    "this operation on tiles": "tile_* Tile TileStack",
    "sharing textures with OpenGL": "GLTextureResource",
    "indexed arrays": "indexedarray indexedarray[1-4]d",
    "Fabric arrays": "*fabricarray* FabricArray IndexedFabricArray",
    "sparse matrices": "sparse",
    "finite elements": "fem",
    "rendering": "render RegisteredGLBuffer",
    "building C++ or CUDA code": "build_experimental ModuleBuildOptions",
    "saving or drawing graphs": "capture_save capture_load* capture_debug_dot_print",
    "ahead-of-time modules": "compile_aot_module load_aot_module",
    "conversions for Paddle": "*from_paddle *to_paddle",
    "custom allocators": "Allocator ScopedAllocator [gs]et_device_allocator",
    "custom loggers": "Logger ScopedLogger [gs]et_logger",
    "memory tracking": "ScopedMemoryTracker print_memory_report",
    "sharing CUDA memory between processes": "*ipc_handle",
    "tuning CUDA memory pools": "*_mempool_* ScopedMempool*",
    "CUDA peer access": "*_peer_access_* ScopedPeerAccess",
    "CUDA activity timing": "TIMING_* timing_* TimingResult",
    "this part of CUDA": "*cuda_* Cuda* ScopedCudaProfiler",
}
_MISSING_GEOMETRY = {
    "surface nets": "IsoSurfaceNets",
    "sparse marching cubes": "sparse_marching_cubes* lipschitz_octree",
    "editing the topology of meshes": "delaunay_* tri_tri_adjacency find_triangle_neighbor_*",
    "oriented bounding boxes": "oriented_bounding_box* OBBMeasureType super_fibonacci",
    "swept volumes": "swept_volume_* SweptVolume*",
}


def _explanation(name: str, missing: dict[str, str] = _MISSING) -> str | None:
    for feature, patterns in missing.items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split()):
            return f"Treadle does not support {feature}, so it has no `{name}`"
    return None


def refuse_attribute(name: str) -> NoReturn:
    """The package's `__getattr__`. The error is an AttributeError, so `hasattr` gives False."""
    explanation = None if name.startswith("_") else _explanation(name)
    raise AttributeError(explanation or f"module 'treadle' has no attribute {name!r}")


def refuse_geometry_attribute(name: str) -> NoReturn:
    explanation = _explanation(name, _MISSING_GEOMETRY)
    raise AttributeError(explanation or f"module 'treadle.geometry' has no attribute {name!r}")


class _Imports:
    """Asked last, so only for what does not exist. `from treadle import x` comes here too."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> None:
        package, _, child = name.rpartition(".")
        if package in ("treadle", "treadle.jax_experimental", "treadle.geometry"):
            missing = _MISSING_GEOMETRY if package == "treadle.geometry" else _MISSING
            if explanation := _explanation(child, missing):
                # If it had a `name`, `from … import` would put its own message in place of ours.
                raise ModuleNotFoundError(explanation)


_IMPORTS = _Imports()


def explain_failed_imports() -> None:
    if _IMPORTS not in sys.meta_path:
        sys.meta_path.append(_IMPORTS)
