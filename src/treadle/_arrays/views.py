"""Other arrays on the same memory. None of these copies, and each carries the gradient along."""

import math
import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from treadle._arrays import headers, layout
from treadle._arrays.memory import Memory, Shape, made_read_only
from treadle._arrays.storage import Storage
from treadle._types import concrete_type, type_name


class Views(Storage):
    def _view(self, select: Callable[[Memory], Memory], dtype: Any = None) -> Self:
        view = self._over(select(self._memory), dtype or self.dtype)
        if self._grad is not None:
            view._grad = self._grad._view(select, dtype)
        elif self._is_detached:
            view._is_detached = True
        view.pinned, view.retain_grad = self.pinned, self.retain_grad
        return view

    def _index(self, key: Any) -> tuple[int | slice, ...]:
        """One entry for each axis, so that NumPy never reaches an element's components."""
        keys = key if isinstance(key, tuple) else (key,)
        index: list[int | slice] = []
        for entry in keys:
            if entry is ...:
                index += [slice(None)] * (self.ndim - len(keys) + 1)
            elif isinstance(entry, slice):
                index.append(entry)
            elif hasattr(entry, "__index__") and not isinstance(entry, bool) and not np.ndim(entry):
                index.append(operator.index(entry))
            else:
                raise TypeError(
                    f"an array takes integers and slices as indices, not {type(entry).__name__}; "
                    "for anything else, index its .numpy()"
                )
        if len(index) > self.ndim:
            raise IndexError(f"{len(index)} indices for an array of shape {self.shape}")
        return (*index, *[slice(None)] * (self.ndim - len(index)))

    def __getitem__(self, key: Any) -> Self:
        index = self._index(key)
        if not any(isinstance(entry, slice) for entry in index):
            raise TypeError(
                "outside a kernel, read an array's elements from its .numpy() or .list()"
            )
        return self._view(lambda memory: memory[index])

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(
            "outside a kernel, write to an array through its .numpy(), .fill_() or .assign()"
        )

    def _completed(self, requested: object) -> Shape:
        """A shape of this array's size, with the extent that -1 stands for filled in."""
        shape = given = layout.integers("shape", requested)
        if shape.count(-1) == 1 and (known := -math.prod(shape)) > 0:
            shape = tuple(self.size // known if extent == -1 else extent for extent in shape)
        if math.prod(layout.checked_shape(shape)) != self.size:
            raise ValueError(f"`shape` is {given}, which does not hold {self.size} elements")
        return shape

    def reshape(self, shape: Any) -> Self:
        """A view with another shape. One extent may be -1, which stands for the rest."""
        target = self._completed(shape)

        def select(memory: Memory) -> Memory:
            view = layout.reshaped(memory, target + self.dtype._shape_)
            if view is None:
                raise ValueError(
                    f"no view of shape {target} fits the strides {memory.strides[: self.ndim]}; "
                    "call .contiguous() first"
                )
            return view

        return self._view(select)

    def flatten(self) -> Self:
        """A view with one axis."""
        return self.reshape(self.size)

    def transpose(self, axes: Any = None) -> Self:
        """A view whose axis i is this array's `axes[i]`. By default the axes are reversed."""
        ndim = self.ndim
        given = range(ndim)[::-1] if axes is None else layout.integers("axes", axes)
        order = [axis + ndim if axis < 0 else axis for axis in given]
        if sorted(order) != list(range(ndim)):
            raise ValueError(f"`axes` must name each of the {ndim} axes once, but it is {axes}")
        return self._view(lambda memory: memory.transpose(*order, *range(ndim, memory.ndim)))

    def view(self, dtype: Any) -> Self:
        """The same bytes as another type.

        The shape stays if the elements have the same size. Otherwise a vector or matrix opens
        into trailing axes of scalars, or trailing axes of scalars close into one.

        Other bytes cannot become the arrays in a struct, and a view of those as numbers is
        read-only.
        """
        old, new = self.dtype, concrete_type(dtype)
        own, wanted = headers.places(old), headers.places(new)
        if not set(wanted) <= set(own):
            raise TypeError(
                f"cannot view {self!r} as {type_name(new)}: its bytes would be taken for the "
                f"addresses of arrays; make the elements from instances of {type_name(new)}"
            )
        shape: Shape | None = None
        if new._size_ == old._size_:
            shape = self.shape
        elif new._numpy_.itemsize == old._numpy_.itemsize and not (old._shape_ and new._shape_):
            shape = layout.outer_shape(self._memory.shape, new)
        if shape is None:
            raise TypeError(
                f"cannot view {self!r} as {type_name(new)}: the elements must have the same size, "
                "or one must be the components of the other, as trailing axes"
            )
        outer, shared_axes = layout.checked_shape(shape or 1), min(len(shape), self.ndim)

        def select(memory: Memory) -> Memory:
            layout.check_addressable(memory, new if shared_axes < self.ndim else old)
            row = math.prod(memory.shape[shared_axes:])
            rows = memory.reshape(*memory.shape[:shared_axes], row)
            view: Memory = rows.view(new._numpy_).reshape(outer + new._shape_)
            layout.check_addressable(view, new)
            return view if wanted == own else made_read_only(view)

        return self._view(select, new)
