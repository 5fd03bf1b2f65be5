"""The `array` class, whose constructor also spells the annotations of kernel parameters."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from types import EllipsisType
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    SupportsIndex,
    TypeAlias,
    overload,
)

import numpy as np

from treadle._arrays import conversion, gpu_exchange, headers, holdings, layout, moves, records
from treadle._arrays.gpu_memory import GpuMemory
from treadle._arrays.indexed import Selections, indexedarray
from treadle._arrays.memory import (
    Memory,
    Shape,
    allocate,
    at_address,
    borrow,
    byte_range,
    device_of,
    on_gpu,
)
from treadle._devices.devices import CPU, Device, DeviceLike, get_device
from treadle._frontend.prelude import means_in_kernels
from treadle._library import arrays as in_kernels
from treadle._types import (
    ArrayType,
    concrete_type,
    is_generic,
    is_struct_type,
    scalar_from_numpy,
    type_name,
)

if TYPE_CHECKING:
    # Defaults let a type checker accept `array` and `array[T]`. `typing` has them from 3.13.
    from typing_extensions import TypeVar

    DType = TypeVar("DType", default=Any)
    # With `Any` for a default, an index could pick any overload, and so would give `Any`.
    NDim = TypeVar("NDim", default=int, covariant=True)
    T = TypeVar("T")

    _Index: TypeAlias = SupportsIndex
    _Two: TypeAlias = tuple[_Index, _Index]
    _Three: TypeAlias = tuple[_Index, _Index, _Index]
    _Four: TypeAlias = tuple[_Index, _Index, _Index, _Index]
    _Range: TypeAlias = slice | EllipsisType
    _Sliced: TypeAlias = (
        _Range
        | tuple[_Range, *tuple[Any, ...]]
        | tuple[_Index, _Range, *tuple[Any, ...]]
        | tuple[_Index, _Index, _Range, *tuple[Any, ...]]
        | tuple[_Index, _Index, _Index, _Range]
    )
else:
    from typing import TypeVar

    DType = TypeVar("DType")
    NDim = TypeVar("NDim")


@means_in_kernels(in_kernels.array)
class array(Selections, Generic[DType, NDim]):
    """Elements of one type along 1 to 4 axes.

    With `data`, the array holds a copy of it, or with `copy=False` shares its memory if that is on
    `device`. With `ptr`, it is on memory that the caller vouches for, and calls
    `deleter(ptr, capacity)` when its last view is gone and a GPU's queued work is done. With only
    a `shape`, it is uninitialised. With none of these it is empty, and serves as an annotation:
    `array(dtype=float, ndim=2)` means `array2d[float]`.
    """

    def __init__(
        self: "array[Any, Any]",
        data: Any = None,
        dtype: Any = Any,
        shape: Any = None,
        strides: Any = None,
        ptr: int | None = None,
        capacity: int | None = None,
        device: DeviceLike = None,
        pinned: bool = False,
        copy: bool = True,
        deleter: Callable[[int, int], object] | None = None,
        ndim: Any = None,
        grad: "array | None" = None,
        requires_grad: bool = False,
        retain_grad: bool = False,
    ) -> None:
        dtype = Any if dtype is None else dtype
        if ptr is not None and data is not None:
            raise ValueError("pass `data` or `ptr`, not both")
        if ptr is None and (deleter is not None or capacity is not None):
            raise ValueError("`deleter` and `capacity` describe a `ptr`, but there is none")
        if data is None and ptr is None and shape is None:
            # An annotation must not make a program look for a GPU.
            where = CPU if device is None else get_device(device)
            self._annotate(ArrayType(dtype, 1 if ndim is None else layout.axis_count(ndim)), where)
        else:
            if data is not None:
                memory, dtype = _from_data(data, dtype, shape, strides, copy, device, pinned)
                if memory.shape == (0, *dtype._shape_) and shape is None and ndim:
                    # An empty list cannot show how many axes it has.
                    memory = memory.reshape((0,) * (layout.axis_count(ndim) or 1) + dtype._shape_)
            elif ptr is not None:
                dtype = concrete_type(dtype)
                memory, self._capacity = _from_pointer(
                    ptr, dtype, shape, strides, capacity, deleter, get_device(device)
                )
            else:
                dtype = concrete_type(dtype)
                memory = fresh_memory(shape, dtype, strides, False, get_device(device), pinned)
            self._bind(memory, ArrayType(dtype, memory.ndim - len(dtype._shape_)))
            if ndim is not None and layout.axis_count(ndim) not in (None, self.ndim):
                raise ValueError(f"`ndim` is {ndim}, but the array's shape is {self.shape}")
        self.grad = grad
        self._set_options(requires_grad, pinned, retain_grad)

    def _annotate(self, array_type: ArrayType, device: Device) -> None:
        shape, dtype = (0,) * (array_type.ndim or 1), array_type.dtype
        self._has_data = False
        if is_generic(array_type):
            self._bind(np.empty(shape), array_type)
        else:
            self._bind(_nothing(shape + dtype._shape_, dtype, device), array_type)

    def __class_getitem__(cls, parameters: Any) -> ArrayType:
        dtype, *rest = parameters if isinstance(parameters, tuple) else (parameters,)
        if len(rest) > 1:
            raise TypeError("write array[dtype] or array[dtype, Literal[ndim]]")
        return ArrayType(dtype, layout.axis_count(rest[0]) if rest else 1)

    if TYPE_CHECKING:
        # As in a kernel, where indices give an element.
        @overload
        def __getitem__(self: "array[T, Literal[2]]", key: _Index) -> "array1d[T]": ...
        @overload
        def __getitem__(self: "array[T, Literal[3]]", key: _Two) -> "array1d[T]": ...
        @overload
        def __getitem__(self: "array[T, Literal[4]]", key: _Three) -> "array1d[T]": ...
        @overload
        def __getitem__(self: "array[T, Literal[3]]", key: _Index) -> "array2d[T]": ...
        @overload
        def __getitem__(self: "array[T, Literal[4]]", key: _Two) -> "array2d[T]": ...
        @overload
        def __getitem__(self: "array[T, Literal[4]]", key: _Index) -> "array3d[T]": ...
        @overload
        def __getitem__(self, key: _Index | _Two | _Three | _Four) -> DType: ...
        @overload
        def __getitem__(self, key: _Sliced) -> "array[DType, Any]": ...
        @overload
        def __getitem__(self, key: "array[Any, Any] | tuple[Any, ...]") -> Any: ...
        def __getitem__(self, key: Any) -> Any: ...
        def __setitem__(self, key: _Index | tuple[_Index, ...], value: DType) -> None: ...
        def __iter__(self) -> Iterator[Any]: ...


def _nothing(shape: Shape, dtype: Any, device: Device) -> Memory:
    if device is CPU:
        return np.empty(shape, dtype._numpy_)
    return allocate(shape, dtype._numpy_, None, False, device)


def fresh_memory(
    shape: object, dtype: Any, strides: object, zeroed: bool, device: Device, pinned: bool
) -> Memory:
    outer = layout.checked_shape(shape)
    all_strides = layout.memory_strides(strides, outer, dtype)
    return allocate(outer + dtype._shape_, dtype._numpy_, all_strides, zeroed, device, pinned)


def _shape_for(numbers: Memory, dtype: Any, requested: object) -> Shape:
    if requested is None:
        return layout.checked_shape(layout.grouped_shape(numbers.shape, dtype))
    shape = layout.checked_shape(requested)
    if math.prod(shape) * dtype._length_ != numbers.size:
        raise ValueError(
            f"`shape` is {shape}, which takes {math.prod(shape) * dtype._length_} numbers as "
            f"{type_name(dtype)}, but `data` has {numbers.size}"
        )
    return shape


def _from_data(
    data: object,
    dtype: Any,
    shape: object,
    strides: object,
    copy: bool,
    ident: DeviceLike,
    pinned: bool,
) -> tuple[Memory, Any]:
    data = data.contiguous() if isinstance(data, indexedarray) else data
    dtype = records.struct_type_in(data) if dtype is Any else concrete_type(dtype)
    # A list has no memory to share, so nobody can expect to see later writes in it.
    shared = None if copy else borrow(data._memory if isinstance(data, array) else data)
    device = device_of(shared) if ident is None and on_gpu(shared) else get_device(ident)
    if shared is not None and device_of(shared) is not device:
        shared = None
    if shared is not None:
        numbers = shared
    elif isinstance(data, array) and _needs_no_conversion(data, dtype):
        numbers = data._memory
    else:
        numbers = conversion.elements("data", data, dtype)
    dtype = dtype or scalar_from_numpy(numbers.dtype)
    outer = _shape_for(numbers, dtype, shape)
    if shared is not None:
        return _aliased(shared, dtype, outer, strides), dtype
    memory = fresh_memory(outer, dtype, strides, False, device, pinned)
    checking = "making an array from `data` with `strides`"
    if strides is not None:
        moves.needs_host(memory, checking)
    if isinstance(data, array):
        moves.copy(memory, moves.reshaped(numbers, memory.shape))
    else:
        moves.fill(memory, numbers.reshape(memory.shape))
    holdings.hold(memory, sources=[numbers])
    if strides is not None and not _same_bits(
        moves.on_host(memory, checking), moves.on_host(numbers, checking)
    ):
        raise ValueError(f"`strides` is {strides}, which puts different elements in one place")
    return memory, dtype


def _needs_no_conversion(data: array, dtype: Any) -> bool:
    return dtype is None or (not is_struct_type(dtype) and dtype._numpy_ == data._memory.dtype)


def _same_bits(a: Memory, b: Memory) -> bool:
    """The padding between a struct's fields does not count."""
    if a.dtype.names is None:
        return a.tobytes() == b.tobytes()
    return all(_same_bits(a[name], b[name]) for name in a.dtype.names)


def _aliased(shared: Memory, dtype: Any, outer: Shape, strides: object) -> Memory:
    if shared.dtype != dtype._numpy_:
        raise TypeError(
            f"`copy=False` cannot share {shared.dtype} data as {type_name(dtype)}; "
            "convert the data first, or pass copy=True"
        )
    memory = layout.reshaped(shared, outer + dtype._shape_)
    if memory is None or layout.memory_strides(strides, outer, dtype) not in (None, memory.strides):
        raise ValueError(
            f"`copy=False` cannot share data of shape {shared.shape} and strides {shared.strides} "
            "in the layout asked for; pass copy=True"
        )
    layout.check_addressable(memory, dtype)
    headers.adopt(memory, dtype)
    return memory


def _from_pointer(
    ptr: Any,
    dtype: Any,
    shape: object,
    strides: object,
    capacity: int | None,
    deleter: Callable[[int, int], object] | None,
    device: Device,
) -> tuple[Memory, int]:
    outer = layout.checked_shape(shape)
    all_shape, size = outer + dtype._shape_, dtype._numpy_.itemsize
    all_strides = layout.memory_strides(strides, outer, dtype)
    if not hasattr(ptr, "__index__"):
        raise TypeError(f"`ptr` must be an address as an integer, not {type(ptr).__name__}")
    address = operator.index(ptr)
    needed = byte_range(all_shape, all_strides or layout.packed_strides(all_shape, size), size)[1]
    if address == 0 and needed == 0:
        return _nothing(all_shape, dtype, device), 0
    alignment = dtype._numpy_.alignment
    if not 0 < address < 2**64 or address % alignment:
        raise ValueError(
            f"`ptr` must be a non-null multiple of {alignment}, but it is {address:#x}"
        )
    if capacity is None:
        capacity = needed
    if capacity < needed:
        raise ValueError(f"`capacity` is {capacity} bytes, but the shape {outer} takes {needed}")
    on_release = None if deleter is None else functools.partial(deleter, address, capacity)
    memory = at_address(address, all_shape, dtype._numpy_, all_strides, on_release, device=device)
    if deleter is not None and isinstance(memory, GpuMemory):
        gpu_exchange.on_loan(memory)
    return memory, capacity


class _FixedAxes:
    """`array` with its `ndim` given: `array2d(dtype=T)`, `array2d[T]` or `array2d(data)`."""

    _array_type_: ArrayType

    def __init_subclass__(cls, ndim: int) -> None:
        cls._array_type_ = ArrayType(Any, ndim)

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        return functools.partial(array, ndim=cls._array_type_.ndim)(*arguments, **keywords)

    def __class_getitem__(cls, dtype: Any) -> ArrayType:
        return ArrayType(dtype, cls._array_type_.ndim)


if TYPE_CHECKING:
    AnyArray: TypeAlias = array[Any, Any]  # What a function makes, for use with any annotation.
    array1d: TypeAlias = array[DType]
    array2d: TypeAlias = array[DType, Literal[2]]
    array3d: TypeAlias = array[DType, Literal[3]]
    array4d: TypeAlias = array[DType, Literal[4]]
else:
    AnyArray = array

    class array1d(_FixedAxes, ndim=1):
        """An array with one axis."""

    class array2d(_FixedAxes, ndim=2):
        """An array with two axes."""

    class array3d(_FixedAxes, ndim=3):
        """An array with three axes."""

    class array4d(_FixedAxes, ndim=4):
        """An array with four axes."""
