"""Random points in simple shapes. Each takes the same draws as Warp's, and gives its point."""

import math

from treadle._frontend import InOut, builtin
from treadle._library.elementary import cbrt, cos, sin
from treadle._library.primitives import sqrt
from treadle._library.random import randf
from treadle._library.searching import Row, lower_bound
from treadle._types import float32, int32, uint32
from treadle._types.named import vec2, vec3

__all__ = [
    "sample_cdf",
    "sample_triangle",
    "sample_unit_cube",
    "sample_unit_disk",
    "sample_unit_hemisphere",
    "sample_unit_hemisphere_surface",
    "sample_unit_ring",
    "sample_unit_sphere",
    "sample_unit_sphere_surface",
    "sample_unit_square",
]


@builtin
def sample_cdf(state: InOut[uint32], cdf: Row) -> int32:
    """A random index into `cdf`, the running total of probabilities that add up to 1."""
    return lower_bound(cdf, randf(state))


@builtin
def sample_triangle(state: InOut[uint32]) -> vec2:
    """The first two barycentric coordinates of a uniformly random point in a triangle."""
    height = sqrt(randf(state))
    return vec2(1.0 - height, randf(state) * height)


@builtin
def sample_unit_ring(state: InOut[uint32]) -> vec2:
    """A uniformly random point on the circle of radius 1."""
    angle = math.tau * randf(state)
    return vec2(cos(angle), sin(angle))


@builtin
def sample_unit_disk(state: InOut[uint32]) -> vec2:
    """A uniformly random point inside the circle of radius 1."""
    radius = sqrt(randf(state))
    return radius * sample_unit_ring(state)


@builtin
def _on_sphere_at_depth(state: InOut[uint32], depth: float32) -> vec3:
    """A random point of the unit sphere that is `depth` below its top."""
    around = sqrt(depth * (2.0 - depth)) * sample_unit_ring(state)
    return vec3(around.x, around.y, 1.0 - depth)


@builtin
def sample_unit_sphere_surface(state: InOut[uint32]) -> vec3:
    """A uniformly random point on the sphere of radius 1."""
    depth = 2.0 * randf(state)
    return _on_sphere_at_depth(state, depth)


@builtin
def sample_unit_sphere(state: InOut[uint32]) -> vec3:
    """A uniformly random point inside the sphere of radius 1."""
    direction = sample_unit_sphere_surface(state)
    return direction * cbrt(randf(state))


@builtin
def sample_unit_hemisphere_surface(state: InOut[uint32]) -> vec3:
    """A uniformly random point on the sphere of radius 1, with `z >= 0`."""
    depth = randf(state)
    return _on_sphere_at_depth(state, depth)


@builtin
def sample_unit_hemisphere(state: InOut[uint32]) -> vec3:
    """A uniformly random point inside the sphere of radius 1, with `z >= 0`."""
    direction = sample_unit_hemisphere_surface(state)
    return direction * cbrt(randf(state))


@builtin
def sample_unit_square(state: InOut[uint32]) -> vec2:
    """A uniformly random point with both coordinates in [-0.5, 0.5)."""
    return vec2(randf(state) - 0.5, randf(state) - 0.5)


@builtin
def sample_unit_cube(state: InOut[uint32]) -> vec3:
    """A uniformly random point with all three coordinates in [-0.5, 0.5)."""
    return vec3(randf(state) - 0.5, randf(state) - 0.5, randf(state) - 0.5)
