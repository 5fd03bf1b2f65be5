"""What an array is: typed memory, the words that describe it to a kernel, and a gradient."""

import ctypes
import math
import struct
from typing import Any, Self

import numpy as np

from treadle._arrays import (
    capsules,
    gpu_exchange,
    gradient_owners,
    headers,
    holdings,
    layout,
    moves,
)
from treadle._arrays.allocators import kind_on_gpu
from treadle._arrays.display import Displayed, fetched
from treadle._arrays.gpu_memory import GpuMemory
from treadle._arrays.memory import (
    Memory,
    Shape,
    address_of,
    allocate,
    before_writing,
    borrow,
    byte_range,
    device_of,
    is_pinned,
    on_gpu,
)
from treadle._devices import recording
from treadle._devices.allocation import MemoryKind
from treadle._devices.devices import CPU, Device
from treadle._types import ArrayType, concrete_type, is_struct_type, type_name
from treadle._types.brain_float import is_bfloat16
from treadle._types.foreign import ctype_of
from treadle._types.jax_values import copied_to_jax, unpacking_remedy
from treadle._types.structs import holds_arrays


class Storage(Displayed):
    """The state of an array. What `_descriptor` repeats is read-only, so the two cannot differ."""

    # The launchers read these. A descriptor is the address, the extents and the strides. An array
    # has only the one for its kind of device, so the other kind's launcher cannot take it.
    _array_type_ = ArrayType(Any, None)
    _descriptor: bytes | None
    _cuda_descriptor: bytes | None = None
    _cuda_ordinal: int | None = None
    _writable: bool

    # The array's axes, then those of an element's components.
    _memory: Memory
    _shape: Shape
    _capacity: int | None = None
    _grad: Any = None
    _is_detached = False  # Whether it has been told to drop its gradient.
    _is_foreign = False  # Whether it stands for another library's array, which may change unseen.
    _has_data = True
    _stated_shape: Any = None

    pinned: bool = False
    retain_grad: bool = False

    def _bind(self, memory: Memory, array_type: ArrayType) -> None:
        ndim = memory.ndim if array_type.ndim is None else array_type.ndim
        shape = memory.shape[:ndim]
        layout.check_extents(shape)
        self._memory = memory
        self._shape = shape
        self._array_type_ = array_type
        self._writable = memory.flags.writeable
        self._descriptor = struct.pack(
            f"=Q{2 * ndim}q", address_of(memory), *shape, *memory.strides[:ndim]
        )
        if isinstance(memory, GpuMemory):
            self._cuda_ordinal = memory.device.ordinal
            self._descriptor, self._cuda_descriptor = None, self._descriptor

    @property
    def memory_kind(self) -> MemoryKind:
        """Where the memory came from."""
        if isinstance(self._memory, GpuMemory):
            return kind_on_gpu(self._memory)
        return MemoryKind.PINNED if is_pinned(self._memory) else MemoryKind.HOST

    @property
    def _words(self) -> bytes:
        """The descriptor, on any device."""
        return self._descriptor or self._cuda_descriptor or b""

    def _words_for_host(self) -> bytes:
        """The descriptor, for a function that is called from Python, and so runs on the CPU."""
        device = self.device if self.device.is_cuda else holdings.stray_device(self._memory, CPU)
        if device is not None:
            raise RuntimeError(
                f"a function that is called from Python cannot reach arrays on {device}; move "
                'them with .to("cpu"), or call it in a kernel'
            )
        return self._words

    def _reaches_read_only(self) -> bool:
        """Whether it, or any array that its structs hold, is read-only."""
        return bool(holdings.read_only_boundaries([self._memory]))

    def _note_described(self) -> None:
        holdings.note_described(self._memory)

    @classmethod
    def _over(cls, memory: Memory, dtype: Any) -> Self:
        """An array on `memory`, whose last axes are already the packed components of `dtype`."""
        made = object.__new__(cls)
        made._bind(memory, ArrayType(dtype, memory.ndim - len(dtype._shape_)))
        return made

    @classmethod
    def _allocate(
        cls, shape: Shape, dtype: Any, zeroed: bool, device: Device = CPU, pinned: bool = False
    ) -> Self:
        memory = allocate(shape + dtype._shape_, dtype._numpy_, None, zeroed, device, pinned)
        return cls._over(memory, dtype)

    @classmethod
    def _shared(cls, value: object, array_type: ArrayType) -> Self:
        """Any library's array as one of the concrete `array_type`, on the same memory."""
        dtype, ndim = array_type.dtype, array_type.ndim
        assert ndim is not None
        if isinstance(value, cls):
            if value._array_type_ is not array_type:
                remedy = value._way_to(array_type)
                raise TypeError(f"expected {array_type}, but got {value._array_type_}; {remedy}")
            return value
        memory = borrow(value)
        if memory is None:
            remedy = unpacking_remedy(value) or f"pass treadle.array(…, dtype={type_name(dtype)})"
            raise TypeError(f"expected {array_type}, but got {type(value).__name__}; {remedy}")
        if memory.dtype != dtype._numpy_:
            raise TypeError(
                f"expected {array_type}, but got an array of {memory.dtype}; "
                f"convert it to {dtype._numpy_}"
            )
        if len(layout.checked_outer_shape(memory, dtype)) != ndim:
            raise TypeError(
                f"expected {array_type}, but got an array of shape {memory.shape}; "
                f"reshape it to rank {ndim + len(dtype._shape_)}"
            )
        layout.check_addressable(memory, dtype)
        headers.adopt(memory, dtype)
        shared = cls._over(memory, dtype)
        shared._is_foreign = shared._writable
        return shared

    def _before_writing(self) -> None:
        """Lets an array that holds no values start to."""

    def _way_to(self, array_type: ArrayType) -> str:
        """How to make this an `array_type` that has the same numbers, and not just the bits."""
        dtype, name = array_type.dtype, type_name(array_type.dtype)
        if self.dtype is dtype:
            return "change its axes with .reshape()"
        outer = layout.outer_shape(self._memory.shape, dtype)
        has_structs = is_struct_type(dtype) or is_struct_type(self.dtype)
        if has_structs or outer is None or len(outer) != array_type.ndim:
            return "make it with that dtype"
        if self.dtype._numpy_ == dtype._numpy_ and not (self.dtype._shape_ and dtype._shape_):
            return f"make it with that dtype, or regroup its numbers with .view({name})"
        return f"make it with that dtype, or convert it with treadle.array(….numpy(), dtype={name})"

    @property
    def dtype(self) -> Any:
        """The type of an element."""
        return self._array_type_.dtype

    @property
    def shape(self) -> Shape:
        """The extent of each axis. The components of a vector or matrix are not axes.

        An array made with no data can be assigned one, to describe others. It stays empty.
        """
        return self._stated_shape or self._shape

    @shape.setter
    def shape(self, shape: Shape) -> None:
        if self._has_data:
            raise AttributeError(f"the shape of {self!r} cannot be set; use .reshape()")
        self._stated_shape = tuple(shape)

    @property
    def strides(self) -> Shape:
        """The bytes from one element to the next along each axis."""
        return self._memory_strides()[: self.ndim]

    def _memory_strides(self) -> Shape:
        """NumPy's strides for an empty array differ between its versions."""
        memory = self._memory
        return (
            memory.strides if memory.size else layout.packed_strides(memory.shape, memory.itemsize)
        )

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def ptr(self) -> int | None:
        """The address of the first element, or None if there is none."""
        return address_of(self._memory) if self._memory.size else None

    @property
    def capacity(self) -> int:
        """The bytes that may be addressed from `ptr` on."""
        memory = self._memory
        return self._capacity or byte_range(memory.shape, memory.strides, memory.itemsize)[1]

    @property
    def device(self) -> Device:
        """Where the elements are."""
        return device_of(self._memory)

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements are in row-major order without gaps."""
        return self._memory.flags.c_contiguous

    @property
    def grad(self) -> Any:
        """The array that holds this one's gradient, or None."""
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None and not isinstance(grad, Storage):
            raise TypeError(f"`grad` must be a Treadle array or None, not {type(grad).__name__}")
        if grad is not None and (grad.dtype is not self.dtype or grad.shape != self.shape):
            raise ValueError(f"`grad` must have the shape and dtype of {self!r}, but is {grad!r}")
        if grad is not None and grad.device is not self.device:
            raise ValueError(f"`grad` must be on {self.device} too, but is on {grad.device}")
        self._set_grad(grad)

    def _set_grad(self, grad: Any) -> None:
        if grad is not None:
            gradient_owners.note(self)
        elif self._grad is not None:
            self._is_detached = True
        self._grad = grad

    @property
    def requires_grad(self) -> bool:
        """Whether there is a `grad`. Setting it makes one of zeros, or drops it."""
        return self._grad is not None

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        if not required:
            self._set_grad(None)
        elif self._grad is None:
            # With its axes in the same order in memory, it can follow this array's views.
            order = sorted(range(self.ndim), key=lambda axis: -abs(self.strides[axis]))
            dtype = concrete_type(self.dtype)
            shape = tuple(self.shape[axis] for axis in order)
            zeros = self._allocate(shape, dtype, True, self.device, self.pinned)._memory
            self._set_grad(self._over(np.moveaxis(zeros, range(self.ndim), order), dtype))

    def _set_options(self, requires_grad: bool, pinned: bool, retain_grad: bool) -> None:
        self.pinned = bool(pinned) and self._cuda_ordinal is None
        if requires_grad:
            self.requires_grad = True
        if retain_grad and not self.requires_grad:
            raise ValueError("`retain_grad` needs a gradient to keep; pass requires_grad=True")
        self.retain_grad = bool(retain_grad)

    def numpy(self) -> Memory:
        """The elements, with a vector's or matrix's components as last axes.

        On the CPU it is a view of the same memory. From a GPU it is a copy, after all its work.
        """
        if self._cuda_ordinal is not None:
            copied = moves.on_host(self._memory, "`.numpy()`")
            holdings.hold(copied, sources=[self._memory])
            return copied
        if recording.recorders:
            recording.needs_host("`.numpy()`")
            if tape := recording.tape():
                tape.expose(self._memory)
        before_writing(self._memory)
        return self._memory.view()

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if self._cuda_ordinal is not None:
            raise AttributeError("an array on a GPU has no `__array_interface__`")
        if is_bfloat16(self._memory.dtype):
            raise AttributeError("`__array_interface__` has no name for bfloat16")
        recording.needs_host("converting an array with NumPy")
        before_writing(self._memory)
        interface: dict[str, Any] = self._memory.__array_interface__
        return interface if self.size else {**interface, "strides": self._memory_strides()}

    @property
    def __array__(self) -> Any:
        """For bfloat16, and to give NumPy a clear error for an array on a GPU."""
        if self._cuda_ordinal is not None:
            return self._memory.__array__
        if not is_bfloat16(self._memory.dtype):
            raise AttributeError("an array on the CPU needs no `__array__`")
        return lambda *args, **options: self.numpy().__array__(*args, **options)

    def __jax_array__(self) -> Any:
        return copied_to_jax(self.numpy())

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not isinstance(self._memory, GpuMemory):
            raise AttributeError("an array on the CPU has no `__cuda_array_interface__`")
        return gpu_exchange.to_interface(self._memory)

    def cptr(self) -> Any:
        """A ctypes pointer to the elements of a contiguous array. Nothing checks its use."""
        recording.needs_host("`.cptr()`")
        if self._cuda_ordinal is not None:
            raise RuntimeError(f'{self!r} is out of the reach of ctypes; call .to("cpu") first')
        if not self.is_contiguous:
            raise ValueError(f"{self!r} is not contiguous; call .contiguous() first")
        return self._memory.ctypes.data_as(ctypes.POINTER(ctype_of(concrete_type(self.dtype))))

    def __ctype__(self) -> Self:
        """What `Launch.set_params_from_ctypes` takes for an array, which here is the array."""
        return self

    def __dlpack__(self, stream: Any = None, **options: Any) -> Any:
        recording.needs_host("exporting an array with DLPack")
        memory = self._memory
        # Before version 1.0, DLPack cannot say that memory is read-only, but allows a copy.
        is_old = (options.get("max_version") or (0, 0))[0] < 1
        needs_copy = is_old and not self._writable and options.get("copy") is not False
        if on_gpu(memory):
            if tuple(options.get("dl_device") or ()) == (capsules.DLPACK_CPU, 0):
                if options.get("copy") is False:
                    raise BufferError(f"{self!r} can reach the CPU only as a copy")
                return capsules.exported(self.numpy(), **options)
            remote: Any = moves.copied(memory) if needs_copy or options.get("copy") else memory
            return gpu_exchange.to_capsule(remote, stream, **options)
        if needs_copy:
            memory = memory.copy()
        return capsules.exported(memory, stream=stream, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        if self._cuda_ordinal is not None:
            return gpu_exchange.DLPACK_CUDA, self._cuda_ordinal
        return self._memory.__dlpack_device__()

    def __copy__(self) -> Self:
        alias = object.__new__(type(self))
        vars(alias).update(vars(self))
        return alias

    def __getstate__(self) -> dict[str, Any]:
        recording.needs_host("pickling or deeply copying an array")
        if holds_arrays(self.dtype):
            raise TypeError(
                f"the elements of {self!r} hold addresses, which cannot be pickled or deeply "
                "copied; use its .list()"
            )
        elements = moves.on_host(self._memory, "pickling or deeply copying an array")
        return {**vars(self), "_memory": elements, "device": self.device}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickling and deep copying move the elements, so the descriptor is made afresh."""
        vars(self).update(state, _capacity=None)
        device = vars(self).pop("device", CPU)
        memory = allocate(self._memory.shape, self._memory.dtype, None, False, device, self.pinned)
        moves.fill(memory, self._memory)
        self._bind(memory, self._array_type_)
        if self._grad is not None:
            gradient_owners.note(self)

    def __len__(self) -> int:
        return self._shape[0]

    def _has_elements(self) -> bool:
        return "_memory" in vars(self) and bool(self.size)  # A hollow array has no memory.

    def _block(self, key: tuple[slice, ...]) -> Any:
        return fetched(self._memory[key])

    def __str__(self) -> str:
        elements = moves.on_host(self._memory, "printing an array")
        return str(elements) if self.size else repr(self)

    def _title(self) -> str:
        where = "" if self._cuda_ordinal is None else f", device={self.device!r}"
        return f"array(shape={self.shape}, dtype={type_name(self.dtype)}{where})"
