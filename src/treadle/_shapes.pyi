"""The language's values as a type checker sees them. Nothing imports this at run time.

A checker knows a value's shape, and whether it holds integers or floats, but not its precision. It
could not be told that a literal takes the type of what it meets.
"""

# mypy: disable-error-code="overload-overlap"

from collections.abc import Iterable, Iterator
from typing import Any, Generic, Self, SupportsIndex, TypeAlias, Unpack, overload

import numpy as np
from typing_extensions import TypeVar, TypeVarTuple

T = TypeVar("T")
Number = TypeVar("Number", bound=float)
Component = TypeVar("Component", bound=float, default=Any)
V = TypeVar("V", bound=Vector)
M = TypeVar("M", bound=Matrix[Any])
C = TypeVar("C", bound=Composite)
_Parameters = TypeVarTuple("_Parameters", default=Unpack[tuple[Any, ...]])
_Precision = TypeVar("_Precision", default=Any)

_Parts: TypeAlias = float | Iterable[Any]

class _Coordinates(int):
    def __iter__(self) -> Iterator[int]: ...

# With `Any` in it, a variable that starts as `tid()` can take any integer later.
ThreadId: TypeAlias = _Coordinates | Any

class Composite(Generic[Component]):
    dtype: type[Component]
    def __add__(self, other: Self, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __rmul__(self, other: Component, /) -> Self: ...
    def __truediv__(self, other: Component, /) -> Self: ...
    def __rtruediv__(self, other: Component, /) -> Self: ...
    def __floordiv__(self, other: Component, /) -> Self: ...
    def __mod__(self, other: Self | Component, /) -> Self: ...
    def __neg__(self) -> Self: ...
    def __pos__(self) -> Self: ...
    def __len__(self) -> int: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]: ...

class Flat(Composite[Component]):
    @overload
    def __getitem__(self, key: SupportsIndex, /) -> Component: ...
    @overload
    def __getitem__(self, key: slice, /) -> Any: ...
    @overload
    def __setitem__(self, key: SupportsIndex, value: Component, /) -> None: ...
    @overload
    def __setitem__(self, key: slice, value: _Parts, /) -> None: ...
    def __iter__(self) -> Iterator[Component]: ...

class Vector(Flat[Component]):
    def __mul__(self, other: Component | Matrix[Self], /) -> Self: ...
    def __matmul__(self, other: Matrix[Self], /) -> Self: ...

class _Bitwise:
    def __and__(self, other: Self | int, /) -> Self: ...
    def __or__(self, other: Self | int, /) -> Self: ...
    def __xor__(self, other: Self | int, /) -> Self: ...
    def __lshift__(self, other: Self | int, /) -> Self: ...
    def __rshift__(self, other: Self | int, /) -> Self: ...
    def __invert__(self) -> Self: ...

class _Two(Generic[Component]):
    x: Component
    y: Component
    @overload
    def __init__(self, x: Component, y: Component) -> None: ...
    @overload
    def __init__(self, value: Component | Iterable[Any] = ..., /) -> None: ...

class _Three(Generic[Component]):
    x: Component
    y: Component
    z: Component
    @overload
    def __init__(self, x: Component, y: Component, z: Component) -> None: ...
    @overload
    def __init__(self, xy: Iterable[Any], /, z: Component) -> None: ...
    @overload
    def __init__(self, value: Component | Iterable[Any] = ..., /) -> None: ...

class _Four(Generic[Component]):
    x: Component
    y: Component
    z: Component
    w: Component
    @overload
    def __init__(self, x: Component, y: Component, z: Component, w: Component) -> None: ...
    @overload
    def __init__(self, xyz: Iterable[Any], /, w: Component) -> None: ...
    @overload
    def __init__(self, xy: Iterable[Any], /, z: Component, w: Component) -> None: ...
    @overload
    def __init__(self, xy: Iterable[Any], zw: Iterable[Any], /) -> None: ...
    @overload
    def __init__(self, value: Component | Iterable[Any] = ..., /) -> None: ...

class vec2(_Two[float], Vector[float]):
    """Two floats. Made from nothing (zeros), one number (a fill), or its components."""

class vec3(_Three[float], Vector[float]):
    """Three floats. Made from nothing (zeros), one number (a fill), or its components."""

class vec4(_Four[float], Vector[float]):
    """Four floats. Made from nothing (zeros), one number (a fill), or its components."""

class vec2i(_Two[int], Vector[int], _Bitwise):
    """Two integers. Made from nothing (zeros), one number (a fill), or its components."""

class vec3i(_Three[int], Vector[int], _Bitwise):
    """Three integers. Made from nothing (zeros), one number (a fill), or its components."""

class vec4i(_Four[int], Vector[int], _Bitwise):
    """Four integers. Made from nothing (zeros), one number (a fill), or its components."""

class spatial_vector(Vector[float]):
    """Six floats: an angular part, and then a linear one."""

    def __init__(self, *parts: _Parts) -> None: ...

class quat(_Four[float], Flat[float]):
    """A quaternion: x, y, z, and then the real part, w."""

    def __mul__(self, other: quat | float, /) -> quat: ...

class transform(Flat[float]):
    """A translation `p` and a rotation `q`, by default none. Also made from seven numbers."""

    p: vec3
    q: quat
    @overload
    def __init__(self, p: Iterable[float] = ..., q: Iterable[float] = ...) -> None: ...
    @overload
    def __init__(self, *components: float) -> None: ...
    def __mul__(self, other: transform | float, /) -> transform: ...

class Matrix(Composite[float], Generic[T]):
    """A square one, whose rows are of the type `T`."""

    def __init__(self, *numbers_or_rows: _Parts) -> None: ...
    @overload
    def __getitem__(self, key: tuple[SupportsIndex, SupportsIndex], /) -> float: ...
    @overload
    def __getitem__(self, key: SupportsIndex, /) -> T: ...
    @overload
    def __getitem__(self, key: slice | tuple[slice, Any] | tuple[Any, slice], /) -> Any: ...
    def __setitem__(self, key: Any, value: _Parts, /) -> None: ...
    def __iter__(self) -> Iterator[T]: ...
    @overload
    def __mul__(self, other: Self | float, /) -> Self: ...
    @overload
    def __mul__(self, other: T, /) -> T: ...
    @overload
    def __matmul__(self, other: Self, /) -> Self: ...
    @overload
    def __matmul__(self, other: T, /) -> T: ...
    def get_row(self, r: int) -> T: ...
    def get_col(self, c: int) -> T: ...
    def set_row(self, r: int, v: Iterable[float]) -> None: ...
    def set_col(self, c: int, v: Iterable[float]) -> None: ...

class mat22(Matrix[vec2]):
    """2 by 2 floats. Made from nothing (zeros), one number (a fill), row-major numbers, or rows."""

class mat33(Matrix[vec3]):
    """3 by 3 floats. Made from nothing (zeros), one number (a fill), row-major numbers, or rows."""

class mat44(Matrix[vec4]):
    """4 by 4 floats. Made from nothing (zeros), one number (a fill), row-major numbers, or rows."""

class spatial_matrix(Matrix[spatial_vector]):
    """6 by 6 floats. Made from nothing (zeros), one number (a fill), row-major numbers, or rows."""

class HashGridQuery(Generic[_Precision]):
    """The state of a search of a `HashGrid`. A loop over it gives the indices of points."""

    def __iter__(self) -> Iterator[int]: ...

class BvhQuery:
    """The state of a search of a `Bvh`. A loop over it gives the indices of boxes."""

    def __iter__(self) -> Iterator[int]: ...

class MeshQuery:
    """The state of a search of a `Mesh`. A loop over it gives the indices of faces."""

    def __iter__(self) -> Iterator[int]: ...

class BvhQueryTiled:
    """The state of a block's search of a `Bvh` or a `Mesh`."""

class MeshQueryPoint:
    """A point of a mesh, at the weights `u` and `v` on `face`. `sign` is negative inside."""

    result: bool
    sign: float
    face: int
    u: float
    v: float

class MeshQueryRay:
    """A hit at `start + t * dir`, or the weights `u` and `v` on `face`. `sign` is 1 in front."""

    result: bool
    sign: float
    face: int
    t: float
    u: float
    v: float
    normal: vec3

class tile(Any, Generic[*_Parameters]):  # type: ignore[misc]
    """In a kernel, `tile(x, preserve_type=False)` is a tile of each thread's `x`, on its last axis.

    As an annotation it is `tile[dtype, *shape]` or `tile(dtype=…, shape=…)`, whose other
    arguments have no effect.
    """

    @overload
    def __init__(self, x: Any, preserve_type: bool = False) -> None: ...
    @overload
    def __init__(
        self,
        dtype: Any = ...,
        shape: Any = ...,
        storage: str = "register",
        layout: str = "rowmajor",
        strides: Any = None,
        owner: bool = True,
    ) -> None: ...

class tile_stack(Any, Generic[*_Parameters]):  # type: ignore[misc]
    """In a kernel, `tile_stack(capacity, dtype)` is an empty stack that the block's threads share.

    As an annotation it is `tile_stack[dtype, capacity]` or `tile_stack(dtype=…, capacity=…)`.
    """

    def __init__(self, capacity: Any = ..., dtype: Any = ...) -> None: ...
