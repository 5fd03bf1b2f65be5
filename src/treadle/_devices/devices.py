"""Where arrays live and kernels run. The driver is loaded only once a GPU could be meant."""

import collections
import functools
import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from treadle import _native
from treadle._devices import recording
from treadle._devices.allocation import Allocator, BuiltInAllocator
from treadle._devices.quarantine import Quarantine
from treadle._llvm.target import OLDEST_GPU, gpu_architectures
from treadle._scopes import Scope, Undo

if TYPE_CHECKING:
    from treadle._devices.streams import Stream

__all__ = [
    "Device",
    "DeviceLike",
    "ScopedDevice",
    "get_cuda_device",
    "get_cuda_device_count",
    "get_cuda_devices",
    "get_cuda_driver_version",
    "get_cuda_supported_archs",
    "get_device",
    "get_devices",
    "get_preferred_device",
    "is_cuda_available",
    "is_device_available",
    "set_device",
    "synchronize",
    "synchronize_device",
]


class Device:
    """A place for arrays and launches. `get_device` returns it; it equals its alias."""

    alias = "cpu"
    name = "CPU"
    ordinal = -1
    is_cpu = True
    is_cuda = False
    arch = 0
    sm_count = 0
    pci_bus_id: str | None = None
    is_uva = False
    is_primary = False
    is_mempool_supported = False
    is_mempool_enabled = False
    _custom_allocator: Allocator | None = None

    @functools.cached_property
    def default_allocator(self) -> Allocator:
        """The usual source of memory, for an allocator to wrap."""
        return BuiltInAllocator(self)

    def get_allocator(self) -> Allocator:
        """As `get_device_allocator`."""
        return self.default_allocator if self._custom_allocator is None else self._custom_allocator

    @property
    def is_capturing(self) -> bool:
        """Whether work is being captured, and so does not run yet."""
        return recording.capture() is not None

    @property
    def has_stream(self) -> bool:
        """Whether this is a GPU that has been used."""
        return False

    @property
    def stream(self) -> "Stream":
        """The stream that takes a GPU's work unless another is named."""
        raise RuntimeError(_NO_STREAMS)

    @stream.setter
    def stream(self, stream: "Stream") -> None:
        self.set_stream(stream)

    def set_stream(self, stream: "Stream", sync: bool = True) -> None:
        """Make `stream` a GPU's current one. With `sync`, it first waits for the last."""
        raise RuntimeError(_NO_STREAMS)

    def can_access(self, other: "DeviceLike") -> bool:
        """Whether kernels here may take arrays that are on `other`."""
        return get_device(other) is self

    def _taker(self) -> recording.Capture | None:
        """The capture that takes the work that this device is given now."""
        return recording.capture()

    def __eq__(self, other: object) -> bool:
        return self.alias == (other.alias if isinstance(other, Device) else other)

    def __hash__(self) -> int:
        return hash(self.alias)

    def __reduce__(self) -> tuple[Any, ...]:
        return get_device, (self.alias,)

    def __str__(self) -> str:
        return self.alias

    def __repr__(self) -> str:
        return repr(self.alias)


class Gpu(Device):
    """A CUDA device. It gets a context, the primary one, when it is first given work."""

    is_cpu = False
    is_cuda = is_uva = is_primary = is_mempool_supported = is_mempool_enabled = True

    def __init__(self, ordinal: int) -> None:
        self._native = native = _native.cuda_device(ordinal)
        self.alias, self.ordinal, self.name = f"cuda:{ordinal}", ordinal, native.name
        self.arch, self.sm_count, self.pci_bus_id = native.arch, native.sm_count, native.pci_bus_id
        self.total_memory = native.total_memory
        self._stream: Stream | None = None
        self._capture: recording.Capture | None = None
        self._postponed: list[Callable[[], object]] = []
        # Other libraries' memory that we have dropped, but that queued work may still use.
        self._on_loan: collections.deque[tuple[_native.CudaEvent, object]] = collections.deque()
        self._quarantine = Quarantine(native)

    @property
    def free_memory(self) -> int:
        """The bytes that nobody has taken."""
        return self._native.free_memory()

    @property
    def context(self) -> int:
        """The `CUcontext`."""
        return self._native.context()

    @property
    def is_capturing(self) -> bool:
        return self._capture is not None or (self.has_stream and self.stream.is_capturing)

    @property
    def has_stream(self) -> bool:
        return self._stream is not None

    @property
    def stream(self) -> "Stream":
        if self._stream is None:
            from treadle._devices.streams import Stream

            with _lock:
                self._stream = self._stream or Stream(self)
        return self._stream

    @stream.setter
    def stream(self, stream: "Stream") -> None:
        self.set_stream(stream)

    def set_stream(self, stream: "Stream", sync: bool = True) -> None:
        from treadle._devices.streams import stream_on

        stream = stream_on(self, stream)
        if sync and self._stream not in (None, stream):
            stream.wait_stream(self.stream)
        self._stream = stream

    def _taker(self) -> recording.Capture | None:
        if recording.capture():
            raise RuntimeError(
                f"work on {self} cannot join a capture on the CPU or a `jax_callable`; pass the "
                "array as an argument, or capture on its device"
            )
        return self._capture if self._capture is not None and self.stream.is_capturing else None

    def _needs_host(self, what: str) -> None:
        """Call it before waiting for this device."""
        recording.needs_host(what)
        if self.is_capturing:
            raise RuntimeError(
                f"{what} cannot be captured in a graph: it waits for {self}, and a graph runs "
                "later; move it outside the capture"
            )

    def _outside_capture(self, work: Callable[[], object]) -> None:
        """For finalisers, which run at any moment, and whose work belongs in no graph."""
        if self.is_capturing:
            self._postponed.append(work)
        else:
            with recording.replaced_by(None):
                work()

    def _catch_up(self) -> None:
        self._quarantine.release()
        while self._postponed:
            self._postponed.pop()()
        for _ in range(len(self._on_loan)):
            try:
                loan = self._on_loan.popleft()
            except IndexError:  # Another thread has got there first.
                return
            if not loan[0].is_complete():
                return self._on_loan.appendleft(loan)

    def _give_back(self, owner: object) -> None:
        """Holds `owner` until the work that any stream has now is finished."""

        def hold() -> None:
            (done := _native.CudaEvent(self._native)).record_after_all_streams()
            self._on_loan.append((done, owner))

        self._outside_capture(hold)

    def _synchronize(self, what: str) -> None:
        self._needs_host(what)
        self._native.synchronize()
        self._catch_up()

    def __eq__(self, other: object) -> bool:
        return self is other or other == self.alias or (other == "cuda" and self is _current_gpu())

    __hash__ = Device.__hash__


DeviceLike = Device | str | None

CPU = Device()

_NO_STREAMS = 'the CPU has no streams or events; name a CUDA device, such as "cuda:0"'
_lock = threading.RLock()
_gpus: dict[int, Gpu] = {}
_current: Device | None = None  # None stands for the preferred device, until somebody asks.

# Empty just when the CPU is known to be current, which is all that an ordinary launch asks.
may_be_on_gpu = [True]


@functools.cache
def _census() -> tuple[int, str]:
    """How many GPUs there are, and otherwise why there is none."""
    try:
        return _native.cuda_device_count(), "the CUDA driver finds no GPU"
    except RuntimeError as error:
        return 0, str(error)


def gpu_at(ordinal: int) -> Gpu:
    if ordinal not in _gpus:
        count, why_none = _census()
        if not count:
            raise RuntimeError(f'cannot use "cuda:{ordinal}": {why_none}; use device="cpu"')
        if not 0 <= ordinal < count:
            raise ValueError(f'there is no device "cuda:{ordinal}"; the last is "cuda:{count - 1}"')
        _gpus.setdefault(ordinal, Gpu(ordinal))
    return _gpus[ordinal]


def gpus_in_use() -> list[Gpu]:
    return [gpu for gpu in list(_gpus.values()) if gpu.has_stream]


def _current_gpu() -> Gpu:
    if isinstance(_current, Gpu):
        return _current
    usable = _usable_gpus()
    return usable[0] if usable else gpu_at(0)


def _usable_gpus() -> list[Gpu]:
    return [gpu for gpu in map(gpu_at, range(_census()[0])) if gpu.arch >= OLDEST_GPU]


def _make_current(device: Device | None) -> None:
    global _current
    _current = device
    may_be_on_gpu[:] = [] if device is CPU else [True]


def get_device(ident: DeviceLike = None) -> Device:
    """The device that `ident` names: "cpu", "cuda:1", "cuda" for the current or first GPU, or
    None for the current device."""
    if not isinstance(ident, DeviceLike):
        raise TypeError(f'`device` must be a Device, a name such as "cpu", or None, not {ident!r}')
    if ident is CPU or ident == "cpu" or (ident is None and _current is CPU):
        return CPU
    if isinstance(ident, str) and not re.fullmatch("cuda(:[0-9]+)?", ident):
        raise ValueError(f'there is no device {ident!r}; use device="cpu" or device="cuda:0"')
    if recording.is_symbolic():
        return CPU
    if ident is None:
        if _current is None:
            _make_current(get_preferred_device())
        return _current or CPU
    if isinstance(ident, Device):
        return ident
    return _current_gpu() if ident == "cuda" else gpu_at(int(ident.removeprefix("cuda:")))


def get_gpu(ident: DeviceLike) -> Gpu:
    if not isinstance(device := get_device(ident), Gpu):
        raise RuntimeError(_NO_STREAMS)
    return device


def get_cuda_device(ordinal: int | None = None) -> Device:
    """The GPU with that number, or the current one."""
    if ordinal is not None and type(ordinal) is not int:
        raise TypeError(f"`ordinal` must be an integer or None, not {ordinal!r}")
    return _current_gpu() if ordinal is None else gpu_at(ordinal)


def set_device(ident: DeviceLike) -> None:
    """Make `ident` the current device, for every thread."""
    _make_current(get_device(ident))


def get_devices() -> list[Device]:
    """Every device that can be used."""
    return [CPU, *_usable_gpus()]


class ScopedDevice(Scope[Device]):
    """Makes `device` the current device inside a `with` block."""

    def __init__(self, device: DeviceLike) -> None:
        self.device = get_device(device)

    def _undoing(self) -> Undo:
        outer = _current
        return lambda: _make_current(outer)

    def _begin(self) -> Device:
        _make_current(self.device)
        return self.device


def is_cuda_available() -> bool:
    """Whether kernels can run on a CUDA device. If not, `get_device("cuda")` says why."""
    return bool(_usable_gpus())


def is_device_available(device: DeviceLike) -> bool:
    """Whether `device` is one of `get_devices()`."""
    return CPU == device or device in _usable_gpus()


def get_preferred_device() -> Device:
    """The device that is current at first: the first GPU, or else the CPU."""
    return [*_usable_gpus(), CPU][0]


def get_cuda_devices() -> list[Device]:
    """Every CUDA device that can be used."""
    return [*_usable_gpus()]


def get_cuda_device_count() -> int:
    """How many CUDA devices can be used."""
    return len(_usable_gpus())


def get_cuda_driver_version() -> tuple[int, int] | None:
    """The CUDA version of the driver, such as (12, 4), or None if there is none to use."""
    try:
        major, minor = divmod(_native.cuda_driver_version(), 1000)
    except RuntimeError:
        return None
    return major, minor // 10


def get_cuda_supported_archs() -> list[int]:
    """The architectures that `Kernel.ptx` takes. The driver adapts the code to later ones."""
    return list(gpu_architectures())


def synchronize() -> None:
    """Wait for Treadle's work on every device, and raise the first check that has failed in it."""
    for gpu in gpus_in_use():
        gpu._synchronize("`synchronize`")


def synchronize_device(device: DeviceLike = None) -> None:
    """Wait for Treadle's work on `device`. A CPU launch has already finished when it returns."""
    if device is None and not _gpus:
        return
    if isinstance(found := get_device(device), Gpu):
        found._synchronize("`synchronize_device`")
