"""Memory on a GPU: a NumPy view's arithmetic, with no way to reach the elements.

It is no `ndarray`, since C code can read any of those without asking.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from treadle._devices.devices import Gpu

_SHARING = (np.may_share_memory, np.shares_memory)
_VIEWING = (np.moveaxis, np.broadcast_to)


class _Addresses(np.ndarray[Any, Any]):
    """Debuggers and tracebacks print what they find."""

    def __repr__(self) -> str:
        return f"<addresses on a GPU, of shape {self.shape}>"

    __str__ = __repr__


class _Interface:
    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__, self._owner = interface, owner


class GpuMemory:
    """`base` is the first view of the allocation, or None for that one, which holds its `owner`."""

    __slots__ = ("__weakref__", "_cells", "address", "base", "device", "is_lent", "owner")

    def __init__(
        self,
        device: Gpu,
        address: int,
        shape: Sequence[int],
        dtype: np.dtype[Any],
        strides: Sequence[int] | None,
        owner: object = None,
        is_writable: bool = True,
    ) -> None:
        self.device, self.owner, self.address = device, owner, address
        self.base: GpuMemory | None = None
        self.is_lent = False  # Whether another library has had a view of it.
        self._cells = _cells_at(address, shape, dtype, strides, is_writable).view(_Addresses)

    def _with(self, cells: Any) -> Any:
        if not isinstance(cells, np.ndarray):
            self._refuse()
        view = object.__new__(GpuMemory)
        view.device, view.owner, view._cells = self.device, None, cells.view(_Addresses)
        view.base = self if self.base is None else self.base
        view.address = cells.ctypes.data if cells.size else 0
        return view

    shape = property(operator.attrgetter("_cells.shape"))
    strides = property(operator.attrgetter("_cells.strides"))
    dtype = property(operator.attrgetter("_cells.dtype"))
    ndim = property(operator.attrgetter("_cells.ndim"))
    size = property(operator.attrgetter("_cells.size"))
    itemsize = property(operator.attrgetter("_cells.itemsize"))
    nbytes = property(operator.attrgetter("_cells.nbytes"))
    flags = property(operator.attrgetter("_cells.flags"))

    def strided(
        self,
        offset: int,
        shape: Sequence[int],
        dtype: np.dtype[Any],
        strides: Sequence[int] | None,
        is_writable: bool | None = None,
    ) -> Any:
        """Any view that starts `offset` bytes after this one. The caller keeps it in bounds."""
        is_writable = self.flags.writeable if is_writable is None else is_writable
        return self._with(_cells_at(self.address + offset, shape, dtype, strides, is_writable))

    def disguised(self) -> Any:
        """An `ndarray` that keeps this memory alive. Nothing may look at its elements."""
        layout = self.shape, self.dtype, self.strides, self.flags.writeable
        return _cells_at(self.address, *layout, owner=self).view(_Addresses)

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._with(self._cells[key])
        keys = key if isinstance(key, tuple) else (key,)
        if not all(type(x) in (int, slice) or x is None or x is ... for x in keys):
            self._refuse()
        return self._with(self._cells[keys if ... in keys else (*keys, ...)])

    def view(self, dtype: Any = None) -> Any:
        return self._with(self._cells if dtype is None else self._cells.view(dtype))

    def transpose(self, *axes: int) -> Any:
        return self._with(self._cells.transpose(*axes))

    def reshaped(self, shape: Sequence[int]) -> Any:
        """A view with another shape, or None if only a copy could have it."""
        if self.flags.c_contiguous:
            return self._with(self._cells.reshape(shape))
        shape = [self.size // -math.prod(shape) if n == -1 else n for n in shape]
        if math.prod(shape) != self.size:
            raise ValueError(f"cannot reshape {self.size} elements into the shape {shape}")
        runs = merged_axes(list(zip(self.shape, self.strides, strict=True)))
        left, stride, strides = 1, self.itemsize, []
        for extent in reversed(shape):
            if left == 1 and extent > 1:
                left, stride = runs.pop()
            if left % extent:
                return None
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return self.strided(0, shape, self.dtype, strides[::-1])

    def reshape(self, *shape: Any) -> Any:
        view = self.reshaped(shape[0] if isinstance(shape[0], Sequence) else shape)
        return self._refuse() if view is None else view

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function not in _SHARING + _VIEWING:
            self._refuse()
        result = function(*[x._cells if isinstance(x, GpuMemory) else x for x in args], **keywords)
        return result if function in _SHARING else self._with(result)

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError(
            f"the elements are on {self.device}, where Python cannot reach them; copy them with "
            'the array\'s .numpy() or .to("cpu")'
        )

    __array__ = __array_ufunc__ = __setitem__ = __iter__ = __bool__ = __reduce__ = _refuse

    def __repr__(self) -> str:
        return f"<memory on {self.device}, of shape {self.shape} and dtype {self.dtype}>"


def _cells_at(
    address: int,
    shape: Sequence[int],
    dtype: np.dtype[Any],
    strides: Sequence[int] | None,
    is_writable: bool,
    owner: object = None,
) -> np.ndarray[Any, Any]:
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {
        "shape": tuple(shape),
        "typestr": dtype.str,
        "strides": None if strides is None else tuple(strides),
        "data": (address, not is_writable),
        "version": 3,
    }
    return np.asarray(_Interface(interface, owner)).view(dtype)


def merged_axes(axes: Sequence[tuple[int, ...]], longest: float = math.inf) -> list[Any]:
    """Each axis is an extent and some strides. Joins those that are evenly spaced in them all."""
    merged: list[tuple[int, ...]] = []
    for extent, *strides in (axis for axis in axes if axis[0] != 1):
        spans = tuple(stride * extent for stride in strides)
        if merged and merged[-1][1:] == spans and merged[-1][0] * extent <= longest:
            extent *= merged.pop()[0]
        merged.append((extent, *strides))
    return merged
