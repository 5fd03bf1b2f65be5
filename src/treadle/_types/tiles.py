"""The types of tiles, which exist only inside kernels."""

import itertools
import math
import operator
from typing import Any, ClassVar

Shape = tuple[Any, ...]


def packed_strides(shape: Shape) -> Shape:
    return tuple(itertools.accumulate(shape[:0:-1], operator.mul, initial=1))[::-1]


class TileType:
    """Elements of `dtype` in a buffer, `strides` elements apart. Interned: compare with `is`.

    `team` is the number of threads that share the tile. An annotation has neither that nor strides,
    and may have None for its shape or for an extent.
    """

    _interned: ClassVar[dict[tuple[Any, ...], "TileType"]] = {}

    dtype: Any
    shape: Any
    strides: Any
    team: Any

    def __new__(cls, dtype: Any, shape: Any, strides: Any = None, team: Any = None) -> "TileType":
        key = dtype, shape, strides, team
        if key not in cls._interned:
            fresh = super().__new__(cls)
            fresh.dtype, fresh.shape, fresh.strides, fresh.team = key
            cls._interned.setdefault(key, fresh)
        return cls._interned[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return TileType, (self.dtype, self.shape, self.strides, self.team)

    def __len__(self) -> int:
        """`static(len(t))` is given the tile's type."""
        return int(self.shape[0])

    def __bool__(self) -> bool:
        return True

    @property
    def size(self) -> int:
        return int(math.prod(self.shape))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_packed(self) -> bool:
        axes = zip(self.shape, self.strides, packed_strides(self.shape), strict=True)
        return all(extent == 1 or own == packed for extent, own, packed in axes)

    def __repr__(self) -> str:
        title = "a strided view of tile" if self.strides and not self.is_packed else "tile"
        dtype = getattr(self.dtype, "__name__", self.dtype)
        return f"{title}(dtype={dtype}, shape={self.shape or 'Any'})"
