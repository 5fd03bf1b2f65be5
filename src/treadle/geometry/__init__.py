"""Tests of whether shapes meet, for kernels and for Python, and the extraction of surfaces."""

from treadle._compat import missing as _missing
from treadle._geometry.iso_surfaces import IsoSurfaceBase, IsoSurfaceMarchingCubes
from treadle._library.intersections import (
    intersect_aabb_aabb,
    intersect_seg_aabb,
    intersect_seg_tri,
    intersect_tri_aabb,
    intersect_tri_tri,
    intersect_tri_tri_self,
)

__all__ = [
    "IsoSurfaceBase",
    "IsoSurfaceMarchingCubes",
    "intersect_aabb_aabb",
    "intersect_seg_aabb",
    "intersect_seg_tri",
    "intersect_tri_aabb",
    "intersect_tri_tri",
    "intersect_tri_tri_self",
]

__getattr__ = _missing.refuse_geometry_attribute
