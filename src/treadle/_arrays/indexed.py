"""`indexedarray`: chosen elements of another array, which can be read and written in place."""

import builtins
import functools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias

import numpy as np

from treadle._arrays import conversion, holdings, layout, moves
from treadle._arrays.arithmetic import Operators, mapped
from treadle._arrays.contents import Contents, as_bytes, copy, writable_memory
from treadle._arrays.display import Displayed, fetched
from treadle._arrays.memory import Memory, Shape, before_writing
from treadle._devices import recording
from treadle._devices.devices import Device, DeviceLike, get_device
from treadle._types import ArrayType, canonical_type, int32, is_generic, struct, type_name
from treadle._types.indexed import SOURCE, IndexedLayout, IndexedPattern, IndexedValue, index_field
from treadle._types.struct_classes import pickle_as_call

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    DType = TypeVar("DType", default=Any)
    NDim = TypeVar("NDim", default=int, covariant=True)
else:
    from typing import TypeVar

    DType = TypeVar("DType")
    NDim = TypeVar("NDim")

_INDICES = ArrayType(int32, 1)


class _Layout(IndexedLayout):
    @classmethod
    def _zeros_(cls) -> "indexedarray":
        return indexedarray(dtype=cls.dtype, ndim=cls.ndim)

    @classmethod
    def _from_fields_(cls, fields: Mapping[str, Any]) -> "indexedarray | None":
        tables = [fields[index_field(axis)] for axis in range(cls.ndim)]
        return None if fields[SOURCE] is None else indexedarray(fields[SOURCE], tables)


_layouts: dict[ArrayType, Any] = {}


def _type_over(source: ArrayType) -> Any:
    """The layout, or for a generic source the pattern."""
    if is_generic(source):
        return IndexedPattern(source)
    if source not in _layouts:
        ndim = source.ndim or 0
        fields = {SOURCE: source} | {index_field(axis): _INDICES for axis in range(ndim)}
        namespace = {
            "__annotations__": fields,
            "dtype": source.dtype,
            "ndim": ndim,
            "_source_": source,
            "_row_": _type_over(ArrayType(source.dtype, ndim - 1)) if ndim > 1 else None,
        }
        made: Any = struct(type(f"indexed{source}", (_Layout,), namespace))
        pickle_as_call(_layouts.setdefault(source, made), _type_over, source)
    return _layouts[source]


def _checked_tables(data: Contents, indices: object) -> list[Any]:
    """An index array or None for each axis."""
    tables = list(indices) if isinstance(indices, list | tuple) else [indices]
    if len(tables) > data.ndim:
        raise ValueError(f"{len(tables)} index arrays for an array of shape {data.shape}")
    for table in (each for each in tables if each is not None):
        if not isinstance(table, Contents) or table._array_type_ is not _INDICES:
            given = repr(table) if isinstance(table, Contents) else type(table).__name__
            raise ValueError(
                f"`indices` must be int32 arrays with one axis, or None, not {given}; "
                "make one with treadle.array(…, dtype=int)"
            )
        if table.device is not data.device:
            raise ValueError(
                f"`indices` must be on {data.device} as `data` is, not on {table.device}; "
                "move them with .to()"
            )
    return tables + [None] * (data.ndim - len(tables))


def _same(value: Any) -> Any:
    return value


class indexedarray(Operators, Displayed, IndexedValue, Generic[DType, NDim]):
    """The elements of `data` that `indices` choose, with no copy.

    `indices` is an int32 array for the first axis, or a list with such an array or None for each
    axis. Axes are chosen independently: element `[i, j]` is `data[indices[0][i], indices[1][j]]`.
    Without `data` it is empty, and serves as an annotation.
    """

    _as_annotation_ = IndexedPattern(ArrayType(Any, None))

    is_contiguous = False

    def __init__(
        self: "indexedarray[Any, Any]",
        data: Any = None,
        indices: Any = None,
        dtype: Any = None,
        ndim: Any = None,
    ) -> None:
        source = data
        if data is None:
            axes = 1 if ndim is None else layout.axis_count(ndim)
            self._type_ = _type_over(ArrayType(Any if dtype is None else dtype, axes))
            tables: list[Any] = [None] * (axes or 1)
        elif not isinstance(data, Contents):
            raise ValueError(
                f"`data` must be a Treadle array, not {type(data).__name__}; "
                "wrap it with treadle.array()"
            )
        else:
            if dtype not in (None, Any) and canonical_type(dtype) is not data.dtype:
                raise ValueError(f"`dtype` is {type_name(dtype)}, but `data` is {data!r}")
            if ndim is not None and layout.axis_count(ndim) not in (None, data.ndim):
                raise ValueError(f"`ndim` is {ndim}, but `data` is {data!r}")
            self._type_, tables = _type_over(data._array_type_), _checked_tables(data, indices)
            # A kernel takes an empty index array for none, so that axis must be empty itself.
            kept = tuple(slice(None if x is None or x.size else 0) for x in tables)
            if slice(0) in kept:
                source = data[kept]
        self._data, self._tables = data, tables
        vars(self).update({SOURCE: source} | {index_field(k): x for k, x in enumerate(tables)})

    def __class_getitem__(cls, parameters: Any) -> Any:
        dtype, *rest = parameters if isinstance(parameters, tuple) else (parameters,)
        if len(rest) > 1:
            raise TypeError("write indexedarray[dtype] or indexedarray[dtype, Literal[ndim]]")
        return _type_over(ArrayType(dtype, layout.axis_count(rest[0]) if rest else 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return indexedarray, (self._data, self._tables, self.dtype, self._type_.ndim or Any)

    @property
    def data(self) -> Any:
        """The array whose elements these are, or None."""
        return self._data

    @property
    def indices(self) -> builtins.list[Any]:
        """The index array or None for each of four axes."""
        return self._tables + [None] * (layout.MAX_AXES - self.ndim)

    @property
    def dtype(self) -> Any:
        """The type of an element."""
        return self._type_.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._tables)

    @property
    def shape(self) -> Shape:
        """For each axis, the length of its index array, or else its extent in `data`."""
        whole = (0,) * self.ndim if self._data is None else self._data.shape
        return tuple(n if x is None else len(x) for n, x in zip(whole, self._tables, strict=True))

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def device(self) -> Device | None:
        """Where the elements are."""
        return None if self._data is None else self._data.device

    @property
    def pinned(self) -> bool:
        """Whether `data` is pinned."""
        return self._data is not None and self._data.pinned

    def _choosing_from(self, data: Contents) -> "indexedarray":
        """The same choice from another array of the same shape."""
        return indexedarray(data, self._tables)

    def _required_data(self) -> Contents:
        if self._data is None:
            raise ValueError(f"{self!r} has no `data`; make it from an array")
        data: Contents = self._data
        return data

    def _numpy_index(self) -> tuple[Memory, ...] | None:
        """None if the elements are not at hand, or if something must record the work."""
        data = self._required_data()
        if recording.recorders or not moves.is_at_hand(data._memory):
            return None
        pairs = zip(self._tables, data.shape, strict=True)
        return np.ix_(*[np.arange(n) if x is None else x._memory for x, n in pairs])

    def contiguous(self) -> Any:
        """A copy of the elements, as an ordinary array."""
        data = self._required_data()
        made = data._allocate(self.shape, self.dtype, False, data.device, data.pinned)
        made.pinned = data.pinned
        if not self.size:
            return made
        if (index := self._numpy_index()) is None:
            return mapped(_same, self, out=made)
        as_bytes(made._memory)[...] = as_bytes(data._memory)[index]
        holdings.hold(made._memory, sources=[data._memory])
        return made

    def _scatter(self, values: Contents) -> None:
        """`values` have this shape, and must not overlap the data."""
        memory = writable_memory("the array", self._required_data())
        if not self.size:
            return
        if (index := self._numpy_index()) is None:
            mapped(_same, values, out=self)
        else:
            before_writing(memory)
            as_bytes(memory)[index] = as_bytes(values._memory)
            holdings.hold(memory, sources=[values._memory])

    def _staging(self, shape: Shape) -> Contents:
        data = self._required_data()
        return data._allocate(shape, self.dtype, False, data.device)

    def _copy_from_(self, src: Contents) -> None:
        staged = self._staging(self.shape)
        copy(staged, src)
        self._scatter(staged)

    def numpy(self) -> Memory:
        """A copy of the elements."""
        recording.needs_host("`.numpy()`")
        with recording.paused():
            elements: Memory = self.contiguous().numpy()
        return elements

    def list(self) -> builtins.list[Any]:
        """Copies of the elements, in row-major order."""
        recording.needs_host("`.list()`")
        with recording.paused():
            return builtins.list(self.contiguous().list())

    def fill_(self, value: Any) -> None:
        """Set every element to `value`. A single number fills every component."""
        staged = self._staging(self.shape)
        staged.fill_(value)
        self._scatter(staged)

    def zero_(self) -> None:
        """Set every element to zero."""
        staged = self._staging(self.shape)
        staged.zero_()
        self._scatter(staged)

    def assign(self, src: Any) -> None:
        """Copy in as many elements, from an array, NumPy array or list."""
        if not isinstance(src, Contents | indexedarray):
            numbers = conversion.elements("src", src, self.dtype)
            src = self._staging(layout.grouped_shape(numbers.shape, self.dtype))
            src.assign(numbers)
        copy(self, src)

    def to(self, device: DeviceLike) -> Any:
        """This array if it is on `device`, else the same choice from a copy of `data` there."""
        if self._data is None or (target := get_device(device)) is self.device:
            return self
        tables = [None if x is None else x.to(target) for x in self._tables]
        return indexedarray(self._data.to(target), tables)

    def _without_derivative_(self) -> Any:
        """A copy, for `stop_gradient`."""
        data = self._data
        return self if data is None else self._choosing_from(data._without_derivative_())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Memory:
        if copy is False:
            raise ValueError("an indexed array reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def _has_elements(self) -> bool:
        parts = [each for each in (self._data, *self._tables) if each is not None]
        return bool(self.size) and all(each._has_elements() for each in parts)

    def _block(self, key: tuple[slice, ...]) -> Any:
        pairs = list(zip(self._tables, key, strict=True))
        with recording.paused():
            data = self._required_data()[tuple(k if x is None else slice(None) for x, k in pairs)]
            part = indexedarray(data, [None if x is None else x[k] for x, k in pairs])
            return fetched(part.contiguous()._memory)

    def __str__(self) -> str:
        return str(self.numpy()) if self.size else repr(self)

    def _title(self) -> str:
        where = f", device={self.device!r}" if self.device and self.device.is_cuda else ""
        return f"indexedarray(shape={self.shape}, dtype={type_name(self.dtype)}{where})"

    if TYPE_CHECKING:
        # As in a kernel.
        def __getitem__(self, key: Any) -> Any: ...
        def __setitem__(self, key: Any, value: DType) -> None: ...


class Selections(Operators, Contents):
    """Arrays that take index arrays among their subscripts."""

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if not any(isinstance(entry, Contents) for entry in keys):
            return super().__getitem__(key)
        plain = tuple(slice(None) if isinstance(entry, Contents) else entry for entry in keys)
        source = super().__getitem__(plain)
        tables: builtins.list[Any] = []
        for entry in keys:
            if entry is ...:
                tables += [None] * (self.ndim - len(keys) + 1)
            elif isinstance(entry, Contents | slice):
                tables.append(None if isinstance(entry, slice) else entry)
        is_whole = all(isinstance(entry, slice) and entry == slice(None) for entry in plain)
        return indexedarray(self if is_whole else source, tables)


class _FixedAxes:
    """`indexedarray` with its `ndim` given."""

    _as_annotation_: IndexedPattern

    def __init_subclass__(cls, ndim: int) -> None:
        cls._as_annotation_ = IndexedPattern(ArrayType(Any, ndim))

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        make = functools.partial(indexedarray, ndim=cls._as_annotation_.ndim)
        return make(*arguments, **keywords)

    def __class_getitem__(cls, dtype: Any) -> Any:
        return _type_over(ArrayType(dtype, cls._as_annotation_.ndim))


if TYPE_CHECKING:
    indexedarray1d: TypeAlias = indexedarray[DType]
    indexedarray2d: TypeAlias = indexedarray[DType, Literal[2]]
    indexedarray3d: TypeAlias = indexedarray[DType, Literal[3]]
    indexedarray4d: TypeAlias = indexedarray[DType, Literal[4]]
else:

    class indexedarray1d(_FixedAxes, ndim=1):
        """An indexed array with one axis."""

    class indexedarray2d(_FixedAxes, ndim=2):
        """An indexed array with two axes."""

    class indexedarray3d(_FixedAxes, ndim=3):
        """An indexed array with three axes."""

    class indexedarray4d(_FixedAxes, ndim=4):
        """An indexed array with four axes."""
