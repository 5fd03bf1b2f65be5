"""Reading, filling and copying the elements of arrays."""

import builtins
import operator
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np

from treadle._arrays import conversion, headers, holdings, labelled, layout, moves, records, runs
from treadle._arrays.memory import Memory, before_writing
from treadle._arrays.storage import Storage
from treadle._arrays.views import Views
from treadle._devices import recording, streams
from treadle._devices.devices import Device, DeviceLike, get_device
from treadle._types import concrete_type, is_struct_type, type_name
from treadle._types.indexed import IndexedValue

# NumPy is slow to repeat a few components, so a large fill repeats a run of this many elements.
_RUN = 512


class Contents(Views):
    @property
    def _has_no_values_yet_(self) -> bool:
        """For fields, which then hold the array itself, and not a view of its memory."""
        return recording.is_symbolic()

    def list(self) -> builtins.list[Any]:
        """Copies of the elements, in row-major order."""
        recording.needs_host("`.list()`")
        if is_struct_type(self.dtype):
            return records.instances(self._memory, self.dtype, self._over)
        flat = moves.on_host(self._memory, "`.list()`").reshape(self.size, *self.dtype._shape_)
        if self.dtype._shape_:
            return [self.dtype._from_components_(element) for element in flat]
        return builtins.list(flat.tolist())

    def fill_(self, value: Any) -> None:
        """Set every element to `value`. A single number fills every component."""
        writable_memory("the array", self)
        element = conversion.one_element(value, self.dtype)
        with _filling(self, element):
            self._fill(element)

    def _fill(self, element: Memory) -> None:
        memory = self._memory
        if moves.is_at_hand(memory):
            before_writing(memory)
        if is_struct_type(self.dtype):
            moves.fill(as_bytes(memory), as_bytes(element))
            holdings.hold(memory, sources=[element])
        elif not moves.is_at_hand(memory):
            moves.fill(memory, element)
        elif element.ndim == 0:
            memory.fill(element)
        elif self.is_contiguous and self.size > _RUN:
            flat = memory.reshape(self.size, *element.shape)
            head = _RUN + self.size % _RUN
            flat[:head] = element
            flat[head:].reshape(-1, _RUN, *element.shape)[...] = flat[:_RUN]
        else:
            memory[...] = element

    def zero_(self) -> None:
        """Set every element to zero."""
        memory = as_bytes(writable_memory("the array", self))
        zero = np.zeros((), memory.dtype)
        with _filling(self, zero):
            moves.fill(memory, zero)

    def assign(self, src: Any) -> None:
        """Copy in the elements of an array, NumPy array or list, from the first element on."""
        if not isinstance(src, Storage | IndexedValue):
            numbers = conversion.elements("src", src, self.dtype)
            shape = layout.grouped_shape(numbers.shape, self.dtype)
            numbers = numbers.reshape(shape + self.dtype._shape_)
            if self.device.is_cuda or recording.is_symbolic():
                # The work runs later, and must see the values as they are now.
                constants = moves.scratch(numbers.shape, numbers.dtype, device=self.device)
                moves.fill(as_bytes(constants), as_bytes(numbers))
                holdings.hold(constants, sources=[numbers])
                numbers = constants
            src = self._over(numbers, self.dtype)
        copy(self, src)

    def _clone(
        self, requires_grad: bool | None, device: Device | None = None, pinned: bool = False
    ) -> Self:
        made = self._allocate(self.shape, self.dtype, False, device or self.device, pinned)
        moves.copy(as_bytes(made._memory), as_bytes(self._memory))
        holdings.hold(made._memory, sources=[self._memory])
        if requires_grad is not False and (tape := recording.tape()):
            made.requires_grad = requires_grad or self.requires_grad
            with tape.copying(made, self, 0, 0, self.size):
                pass  # New memory has nothing to save, so it is not too late.
        elif requires_grad is not False and self._grad is not None:
            made._set_grad(self._grad._clone(False, device, pinned))
        elif requires_grad:
            made.requires_grad = True
        return made

    def contiguous(self) -> Self:
        """This array if it is contiguous, else a contiguous copy."""
        return self if self.is_contiguous else self._clone(None)

    def to(self, device: DeviceLike, requires_grad: bool | None = None) -> Self:
        """This array if it is on `device` and `requires_grad` already agrees, else a copy."""
        if (target := get_device(device)) is self.device and requires_grad in (
            None,
            self.requires_grad,
        ):
            return self
        return self._clone(requires_grad, target)

    def _without_derivative_(self) -> Self:
        """A copy, for `stop_gradient`."""
        with recording.paused():
            made = self._allocate(self.shape, self.dtype, False, self.device)
            if (capture := recording.capture()) and capture.is_symbolic:
                capture.custom(lambda: copy(made, self), lambda: None, (), (), ())
            else:
                copy(made, self)
        return made


def _filling(target: Storage, values: Memory) -> AbstractContextManager[None]:
    return (
        recording.UNRECORDED if (tape := recording.tape()) is None else tape.filling(target, values)
    )


def as_bytes(memory: Memory) -> Memory:
    """Records as opaque items, which NumPy copies whole instead of field by field."""
    return memory if memory.dtype.names is None else memory.view(f"V{memory.itemsize}")


def check_array(parameter: str, value: object) -> None:
    if labelled.holds_our_array(value):
        raise TypeError(
            f"`{parameter}`: a field would lose its coordinates here; pass its `.ndarray`"
        )
    if not isinstance(value, Storage):
        raise TypeError(
            f"`{parameter}` must be a Treadle array, not {type(value).__name__}; "
            "wrap it with treadle.array() or treadle.from_dlpack()"
        )


def writable_memory(what: str, target: Storage) -> Memory:
    target._before_writing()
    if not target._writable:
        raise ValueError(f"{what} is on read-only memory; write to a treadle.clone() of it")
    return target._memory


def _count(parameter: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"`{parameter}` must be an integer, not {value!r}")
    if (count := operator.index(value)) < 0:
        raise ValueError(f"`{parameter}` cannot be negative, but it is {count}")
    return count


def _transfer(dest: Storage, src: Storage, dest_offset: int, src_offset: int, count: int) -> None:
    target = writable_memory("`dest`", dest)
    if not recording.is_symbolic():  # JAX must know where the floats are in any temporary.
        target = as_bytes(target)
    source = src._memory.view(target.dtype)
    if dest.shape == src.shape and count == src.size:
        moves.copy(target, moves.reshaped(source, target.shape))
    else:
        run = runs.read(source, src.ndim, src_offset, count)
        runs.write(
            target, dest.ndim, dest_offset, moves.reshaped(run, (count, *dest.dtype._shape_))
        )
    holdings.hold(dest._memory, sources=[src._memory])


def _copy_indexed(dest: Any, src: Any, dest_offset: int, src_offset: int, count: int) -> None:
    if dest_offset or src_offset or count not in (0, src.size) or dest.size != src.size:
        raise RuntimeError(
            f"an indexed array is copied whole, with no offset or `count`, to or from as many "
            f"elements; here `src` has {src.size} and `dest` has {dest.size}"
        )
    values = src if isinstance(src, Storage) else src.contiguous()
    if isinstance(dest, Storage):
        copy(dest, values)
    else:
        dest._copy_from_(values)


def copy(
    dest: Any,
    src: Any,
    dest_offset: int = 0,
    src_offset: int = 0,
    count: int = 0,
    stream: streams.Stream | None = None,
) -> None:
    """Copy `count` elements of `src`, or with 0 all from `src_offset` on, into `dest`.

    Offsets count elements in row-major order. The arrays may overlap and may have any strides.
    If both have gradients, those are copied too, except on a tape, where they flow back.
    A copy that involves a GPU is queued on `stream`, or on that GPU's current one.
    """
    if labelled.holds_our_array(dest) and labelled.holds_our_array(src):
        dest, src = labelled.arrays_to_copy(dest, src)
    for name, value in ("dest", dest), ("src", src):
        if not isinstance(value, IndexedValue):
            check_array(name, value)
    if stream is not None:
        if dest.device.is_cpu and src.device.is_cpu and not isinstance(stream, streams.Stream):
            raise ValueError("`stream` must be None: the CPU has no streams")
        stream = streams.stream_on(None, stream)
        devices = dest.device, src.device
        if stream.device not in devices and any(device.is_cuda for device in devices):
            raise ValueError(f"`stream` belongs to {stream.device}, where neither array is")
        with streams.using(stream):
            return copy(dest, src, dest_offset, src_offset, count)
    if isinstance(dest, IndexedValue) or isinstance(src, IndexedValue):
        return _copy_indexed(dest, src, dest_offset, src_offset, count)
    new, old = concrete_type(dest.dtype), concrete_type(src.dtype)
    if new is not old and (
        new._length_ != old._length_
        or not layout.same_but_for_sign(new._numpy_, old._numpy_)
        or headers.places(new) != headers.places(old)
    ):
        raise TypeError(
            f"`src` holds {type_name(old)} and `dest` holds {type_name(new)}; convert "
            "with dest.assign(src.numpy()), or reinterpret the bytes with .view()"
        )
    dest_offset, src_offset = _count("dest_offset", dest_offset), _count("src_offset", src_offset)
    count = _count("count", count) or max(src.size - src_offset, 0)
    for name, array, offset in (("src", src, src_offset), ("dest", dest, dest_offset)):
        if offset + count > array.size:
            raise ValueError(
                f"`{name}` has {array.size} elements, too few for {count} from offset {offset}"
            )
    places = dest_offset, src_offset, count
    if tape := recording.tape():
        writable_memory("`dest`", dest)
        with tape.copying(dest, src, *places):
            _transfer(dest, src, *places)
        return
    _transfer(dest, src, *places)
    if dest.requires_grad and src.requires_grad:
        _transfer(dest.grad, src.grad, *places)
