"""Queues of work on a GPU, and the events that order one after another."""

import functools
from typing import Any, NoReturn

from treadle import _native
from treadle._devices.devices import DeviceLike, Gpu, ScopedDevice, get_gpu
from treadle._scopes import Scope, Undo

__all__ = [
    "Event",
    "ScopedStream",
    "Stream",
    "get_event_elapsed_time",
    "get_stream",
    "record_event",
    "set_stream",
    "synchronize_event",
    "synchronize_stream",
    "wait_event",
    "wait_stream",
]


class Event:
    """A point in a stream's work. Only events with `enable_timing` can be timed."""

    def __init__(self, device: DeviceLike = None, *, enable_timing: bool = False) -> None:
        self.device = get_gpu(device)
        self.enable_timing = bool(enable_timing)
        self._native = _native.CudaEvent(self.device._native, self.enable_timing)
        self._is_recorded = False

    @property
    def cuda_event(self) -> int:
        """The `CUevent`."""
        return self._native.handle

    @property
    def is_complete(self) -> bool:
        """Whether the work before it has finished."""
        self.device._needs_host("`Event.is_complete`")
        return self._native.is_complete()

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Event cannot be copied or pickled")


class Stream:
    """Runs its work in order, and alongside that of other streams.

    Args:
        priority: -1 for high, or 0.
        cuda_stream: Another library's `CUstream` to use in place of a new one. It must outlive
            this object.
    """

    def __init__(
        self, device: DeviceLike = None, priority: int = 0, *, cuda_stream: int | None = None
    ) -> None:
        if type(priority) is not int:
            raise TypeError(f"`priority` must be the integer -1 or 0, not {priority!r}")
        if cuda_stream is not None and (type(cuda_stream) is not int or cuda_stream < 0):
            raise TypeError(f"`cuda_stream` must be a handle as an integer, not {cuda_stream!r}")
        self.device = get_gpu(device)
        self.priority = min(max(priority, -1), 0)
        self._native = _native.CudaStream(self.device._native, self.priority, cuda_stream)
        if self.device._stream is None and cuda_stream is not None:
            self.device.stream  # noqa: B018  (`synchronize` visits the devices that have one.)

    @property
    def cuda_stream(self) -> int:
        """The `CUstream`."""
        return self._native.handle

    @property
    def is_complete(self) -> bool:
        """Whether all its work has finished."""
        self._needs_host("`Stream.is_complete`")
        return self._native.is_complete()

    @property
    def is_capturing(self) -> bool:
        """Whether its work goes into a graph."""
        return self._native.is_capturing()

    def record_event(self, event: Event | None = None) -> Event:
        """Mark the work so far with `event`, or with a new one."""
        event = Event(self.device) if event is None else _checked("event", event, Event)
        if event.device is not self.device:
            raise RuntimeError(
                f"`event` is for {event.device}, and cannot be recorded on a stream of "
                f"{self.device}; make it with that device"
            )
        self._native.record(event._native)
        event._is_recorded = True
        return event

    def wait_event(self, event: Event) -> None:
        """Hold back later work until `event` is complete. The caller does not wait."""
        self._native.wait(_checked("event", event, Event)._native)

    def wait_stream(self, other_stream: "Stream", event: Event | None = None) -> None:
        """Hold back later work until what `other_stream` has been given so far has finished."""
        self.wait_event(_checked("other_stream", other_stream, Stream).record_event(event))

    def _needs_host(self, what: str) -> None:
        if self.is_capturing:
            raise RuntimeError(
                f"{what} cannot be captured in a graph, which runs later; move it outside the "
                "capture"
            )

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Stream cannot be copied or pickled")

    def __repr__(self) -> str:
        return f"<treadle stream on {self.device}>"


def _checked(parameter: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"`{parameter}` must be a treadle.{kind.__name__}, not {value!r}")
    return value


def stream_on(device: DeviceLike, stream: object) -> Stream:
    """The stream that a `device` and a `stream` argument stand for. Either may be None."""
    if stream is None:
        return get_gpu(device).stream
    found: Stream = _checked("stream", stream, Stream)
    if device is not None and found.device != device:
        raise RuntimeError(f"`stream` belongs to {found.device}, not to {device}")
    return found


class using(Scope[None]):
    """Makes it its device's stream for a while, and orders nothing."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def _undoing(self) -> Undo:
        gpu = self._stream.device
        return functools.partial(setattr, gpu, "_stream", gpu.stream)

    def _begin(self) -> None:
        self._stream.device._stream = self._stream


@functools.cache
def _stream_aside(gpu: Gpu) -> Stream:
    return Stream(gpu)


class at_once(using):
    """The work inside, on memory that nothing else uses yet, is done now, even in a capture."""

    def __init__(self, gpu: Gpu) -> None:
        super().__init__(_stream_aside(gpu))

    def _end(self, has_failed: bool) -> None:
        if not has_failed:
            self._stream._native.synchronize()


class ScopedStream(Scope[Stream | None]):
    """Makes `stream` and its device current inside a `with` block. None changes nothing.

    With `sync_enter` it first waits for the device's last stream, and with `sync_exit` that one
    waits for it afterwards. The caller never waits.
    """

    def __init__(
        self, stream: Stream | None, sync_enter: bool = True, sync_exit: bool = False
    ) -> None:
        self.stream: Stream | None = None if stream is None else stream_on(None, stream)
        self.sync_enter, self.sync_exit = sync_enter, sync_exit
        self._outer: list[Stream] = []

    def _undoing(self) -> Undo:
        if self.stream is None:
            return lambda: None
        gpu, depth = self.stream.device, len(self._outer)
        outer, restore_device = gpu.stream, ScopedDevice(gpu)._undoing()

        def undo() -> None:
            restore_device()
            gpu.set_stream(outer, sync=False)
            del self._outer[depth:]

        return undo

    def _begin(self) -> Stream | None:
        if self.stream is not None:
            gpu = self.stream.device
            self._outer.append(gpu.stream)
            gpu.set_stream(self.stream, self.sync_enter)
            ScopedDevice(gpu)._begin()
        return self.stream

    def _end(self, has_failed: bool) -> None:
        if self.stream is not None and self.sync_exit:
            self._outer[-1].wait_stream(self.stream)


def get_stream(device: DeviceLike = None) -> Stream:
    """The current stream of a GPU."""
    return get_gpu(device).stream


def set_stream(stream: Stream, device: DeviceLike = None, sync: bool = False) -> None:
    """Make `stream` a GPU's current one. With `sync`, it first waits for the last."""
    get_gpu(device).set_stream(_checked("stream", stream, Stream), sync)


def record_event(event: Event | None = None) -> Event:
    """`Stream.record_event` on the current stream."""
    return get_stream().record_event(event)


def wait_event(event: Event) -> None:
    """`Stream.wait_event` on the current stream."""
    get_stream().wait_event(event)


def wait_stream(other_stream: Stream, event: Event | None = None) -> None:
    """`Stream.wait_stream` on the current stream."""
    get_stream().wait_stream(other_stream, event)


def synchronize_stream(stream_or_device: Stream | DeviceLike = None) -> None:
    """Wait for a stream, or for a GPU's current one."""
    given = stream_or_device
    stream = given if isinstance(given, Stream) else get_stream(given)
    stream._needs_host("`synchronize_stream`")
    stream._native.synchronize()


def synchronize_event(event: Event) -> None:
    """Wait until the work before `event` has finished."""
    _checked("event", event, Event).device._needs_host("`synchronize_event`")
    event._native.synchronize()


def get_event_elapsed_time(start_event: Event, end_event: Event, synchronize: bool = True) -> float:
    """The milliseconds between two events. Without `synchronize`, both must be complete."""
    for name, event in ("start_event", start_event), ("end_event", end_event):
        if not _checked(name, event, Event).enable_timing:
            raise RuntimeError(f"`{name}` keeps no time; make it with enable_timing=True")
        if not event._is_recorded:
            raise RuntimeError(f"`{name}` has not been recorded; pass it to record_event() first")
    if synchronize:
        synchronize_event(start_event)
        synchronize_event(end_event)
    return end_event._native.milliseconds_since(start_event._native)
