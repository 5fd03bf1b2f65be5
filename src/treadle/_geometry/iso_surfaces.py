"""The classes through which programs extract surfaces, and the checks on their arguments."""

import abc
import functools
import itertools
from collections.abc import Callable
from typing import Any

from treadle import _logs
from treadle._algorithms import operands
from treadle._arrays import array
from treadle._geometry import cube_cases
from treadle._geometry.marching_cubes import MOST_TRIANGLES, MOST_VERTICES, Surface, march
from treadle._runtime.deferred import Deferred
from treadle._types import float32, type_name
from treadle._types.named import vec3

__all__ = ["IsoSurfaceBase", "IsoSurfaceMarchingCubes", "MarchingCubes"]


class IsoSurfaceBase(abc.ABC):
    """What extracts a surface from a float32 field, sampled at the nodes of a grid.

    Args:
        nx, ny, nz: The number of nodes along each axis.
        lower, upper: Where the first and the last node lie. By default each lies at its index.
    """

    def __init__(self, nx: int, ny: int, nz: int, *, lower: Any = None, upper: Any = None) -> None:
        self.nx, self.ny, self.nz, self.lower, self.upper = nx, ny, nz, lower, upper
        self.verts: Any = None
        self.indices: Any = None

    def resize(self, nx: int, ny: int, nz: int) -> None:
        """Set the shape of the fields that `surface` takes from now on."""
        self.nx, self.ny, self.nz = nx, ny, nz

    @abc.abstractmethod
    def surface(self, field: array, threshold: float) -> None:
        """Extract the surface on which `field` equals `threshold`, into `verts` and `indices`."""

    @classmethod
    @abc.abstractmethod
    def extract(
        cls, field: array, threshold: float = 0.0, *, lower: Any = None, upper: Any = None
    ) -> tuple[array, array]:
        """The vertices and the indices of the surface on which `field` equals `threshold`."""


class _Table:
    """A class attribute that is worked out when it is first read, and not on import."""

    def __init__(self, derive: Callable[[], tuple[int, ...]]) -> None:
        self._derive = functools.cache(derive)

    def __get__(self, instance: object, owner: type) -> tuple[int, ...]:
        return self._derive()


def _triangle_ranges() -> tuple[int, ...]:
    return (0, *itertools.accumulate(3 * len(each) for each in cube_cases.triangles_by_case()))


def _triangle_edges() -> tuple[int, ...]:
    return tuple(edge for case in cube_cases.triangles_by_case() for each in case for edge in each)


def _warn_of(old: str, new: str) -> None:
    _logs.warn(f"`{old}` is deprecated; use `{new}`", DeprecationWarning, stacklevel=3)


def _older_name(new: str) -> Any:
    def get(self: object) -> Any:
        _warn_of(f"domain_bounds_{new}_corner", new)
        return getattr(self, new)

    def set(self: object, value: Any) -> None:
        _warn_of(f"domain_bounds_{new}_corner", new)
        setattr(self, new, value)

    return property(get, set, doc=f"An older name for `{new}`.")


class IsoSurfaceMarchingCubes(IsoSurfaceBase):
    """Extracts triangles by marching cubes, in a fixed order. The vertices have derivatives.

    `surface` sets `verts` and `indices` to new arrays, and `counts` to an array of the numbers of
    vertices and of triangles. The arguments are as for `IsoSurfaceBase` and `extract`.
    """

    CUBE_CORNER_OFFSETS = cube_cases.CORNERS
    EDGE_TO_CORNERS = cube_cases.EDGES
    # Bit k of a case is set if corner k is at or above the threshold. Its triangles are a range of
    # `TRI_LOCAL_INDICES`, which names the edge of each of their vertices.
    CASE_TO_TRI_RANGE = _Table(_triangle_ranges)
    TRI_LOCAL_INDICES = _Table(_triangle_edges)

    domain_bounds_lower_corner = _older_name("lower")
    domain_bounds_upper_corner = _older_name("upper")

    def __init__(
        self,
        nx: int,
        ny: int,
        nz: int,
        lower: Any = None,
        upper: Any = None,
        *,
        vertex_capacity: int | None = None,
        triangle_capacity: int | None = None,
        domain_bounds_lower_corner: Any = None,
        domain_bounds_upper_corner: Any = None,
    ) -> None:
        super().__init__(nx, ny, nz, lower=lower, upper=upper)
        self.vertex_capacity, self.triangle_capacity = vertex_capacity, triangle_capacity
        self.counts: Any = None
        older = {"lower": domain_bounds_lower_corner, "upper": domain_bounds_upper_corner}
        for name, value in older.items():
            if value is not None:
                if getattr(self, name) is not None:
                    raise TypeError(
                        f"Cannot specify both `{name}` and `domain_bounds_{name}_corner`; "
                        f"pass only `{name}`"
                    )
                _warn_of(f"domain_bounds_{name}_corner", name)
                setattr(self, name, value)

    def surface(self, field: array, threshold: float) -> None:
        """Extract the surface on which `field` equals `threshold`, into `verts` and `indices`."""
        operands.require_arrays(field=field)
        if field.shape != (shape := (self.nx, self.ny, self.nz)):
            raise ValueError(
                f"the shape of `field`, {field.shape}, does not match the grid's, {shape}; "
                "call `resize` first"
            )
        room = _room(self.vertex_capacity, self.triangle_capacity)
        found = _extract(field, threshold, self.lower, self.upper, room)
        self.verts, self.indices, self.counts = found

    @classmethod
    def extract(
        cls,
        field: array,
        threshold: float = 0.0,
        *,
        lower: Any = None,
        upper: Any = None,
        vertex_capacity: int | None = None,
        triangle_capacity: int | None = None,
    ) -> tuple[array, array]:
        """The vertices and the indices of the surface on which `field` equals `threshold`.

        Args:
            field: A 3D array of float32, with at least 2 nodes on each axis.
            threshold: Lower values are inside. From outside, triangles run anticlockwise.
            lower, upper: Where the first and the last node lie. By default each lies at its index.
            vertex_capacity, triangle_capacity: Fixed sizes for the results, which a `jax_callable`
                or a graph needs. Spare vertices repeat the first, and spare triangles are
                `(0, 0, 0)`. A surface that does not fit is a `ValueError`.
        """
        found = _extract(field, threshold, lower, upper, _room(vertex_capacity, triangle_capacity))
        return found.vertices, found.indices

    @staticmethod
    def extract_surface_marching_cubes(
        field: array,
        threshold: float = 0.0,
        domain_bounds_lower_corner: Any = None,
        domain_bounds_upper_corner: Any = None,
    ) -> tuple[array, array]:
        """An older name for `extract`."""
        _warn_of("extract_surface_marching_cubes", "extract")
        lower, upper = domain_bounds_lower_corner, domain_bounds_upper_corner
        return IsoSurfaceMarchingCubes.extract(field, threshold, lower=lower, upper=upper)


MarchingCubes = IsoSurfaceMarchingCubes


def _room(vertices: int | None, triangles: int | None) -> tuple[int, int] | None:
    if vertices is None and triangles is None:
        return None
    if vertices is None or triangles is None:
        raise TypeError("give both `vertex_capacity` and `triangle_capacity`, or neither")
    return (
        _capacity("vertex_capacity", vertices, MOST_VERTICES),
        _capacity("triangle_capacity", triangles, MOST_TRIANGLES),
    )


def _capacity(name: str, value: int, most: int) -> int:
    if not 1 <= (value := operands.integer(name, value)) <= most:
        raise ValueError(f"`{name}` must be from 1 to {most:,}, not {value}")
    return value


def _extract(
    field: array, threshold: Any, lower: Any, upper: Any, room: tuple[int, int] | None
) -> Surface:
    operands.require_arrays(field=field)
    if field.ndim != 3:
        raise ValueError(f"`field` must be a 3D array, not one of shape {field.shape}")
    if min(field.shape) < 2:
        raise ValueError(f"`field` must have at least 2 nodes on each axis, not {field.shape}")
    if field.dtype is not float32:
        raise TypeError(
            f"`field` must have a dtype of wp.float32, not {type_name(field.dtype)}; convert it"
        )
    if not isinstance(threshold, Deferred):
        if not hasattr(threshold, "__float__"):
            raise TypeError(f"`threshold` must be a number, not {threshold!r}")
        threshold = float(threshold)
    lower = _corner("lower", (0, 0, 0) if lower is None else lower)
    upper = _corner("upper", [n - 1 for n in field.shape] if upper is None else upper)
    return march(field, threshold, lower, upper, room)


def _corner(name: str, value: Any) -> Any:
    try:
        return value if isinstance(value, Deferred) else vec3(value)
    except (TypeError, ValueError):
        raise ValueError(f"`{name}` must be three numbers, not {value!r}") from None
