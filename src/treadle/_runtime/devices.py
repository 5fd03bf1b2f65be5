"""Where arrays live and kernels run. So far that is always the CPU."""

from typing import Any

from treadle._runtime import recording

__all__ = [
    "Device",
    "DeviceLike",
    "ScopedDevice",
    "get_cuda_device_count",
    "get_cuda_devices",
    "get_cuda_driver_version",
    "get_cuda_supported_archs",
    "get_cuda_toolkit_version",
    "get_device",
    "get_devices",
    "get_preferred_device",
    "init",
    "is_cpu_available",
    "is_cuda_available",
    "is_device_available",
    "is_mempool_enabled",
    "is_mempool_supported",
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
    is_mempool_supported = False
    is_mempool_enabled = False

    @property
    def is_capturing(self) -> bool:
        """Whether this thread's work is being captured, and so does not run yet."""
        return recording.capture() is not None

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


DeviceLike = Device | str | None

CPU = Device()


def get_device(ident: DeviceLike = None) -> Device:
    """The device that `ident` names, or the current one for None."""
    if not isinstance(ident, DeviceLike):
        raise TypeError(f'`device` must be a Device, a name such as "cpu", or None, not {ident!r}')
    if ident is None or ident == CPU:
        return CPU
    if str(ident).partition(":")[0] == "cuda":
        raise RuntimeError(f'Treadle has no CUDA back end for device {ident!r}; use device="cpu"')
    raise ValueError(f'there is no device {ident!r}; use device="cpu"')


def set_device(ident: DeviceLike) -> None:
    """Make `ident` the current device."""
    get_device(ident)


def get_devices() -> list[Device]:
    """Every device that can be used."""
    return [CPU]


class ScopedDevice:
    """Makes `device` the current device inside a `with` block."""

    def __init__(self, device: DeviceLike) -> None:
        self.device = get_device(device)

    def __enter__(self) -> Device:
        return self.device

    def __exit__(self, *exception: object) -> None:
        """The only device stays current, so there is nothing to restore."""


def is_cpu_available() -> bool:
    """Whether kernels can run on the CPU."""
    return any(device.is_cpu for device in get_devices())


def is_cuda_available() -> bool:
    """Whether kernels can run on a CUDA device."""
    return any(device.is_cuda for device in get_devices())


def is_device_available(device: DeviceLike) -> bool:
    """Whether `device` is one of `get_devices()`."""
    return device in get_devices()


def get_preferred_device() -> Device:
    """The device that is current at first."""
    return CPU


def get_cuda_devices() -> list[Device]:
    """Every CUDA device that can be used."""
    return [device for device in get_devices() if device.is_cuda]


def get_cuda_device_count() -> int:
    """How many CUDA devices can be used."""
    return len(get_cuda_devices())


def get_cuda_driver_version() -> tuple[int, int] | None:
    """None, since Treadle loads no CUDA driver."""
    return None


def get_cuda_toolkit_version() -> tuple[int, int] | None:
    """None, since Treadle uses no CUDA toolkit."""
    return None


def get_cuda_supported_archs() -> list[int]:
    """The CUDA architectures that Treadle can compile for: none."""
    return []


def is_mempool_supported(device: DeviceLike) -> bool:
    """Whether `device` has CUDA memory pools."""
    return get_device(device).is_mempool_supported


def is_mempool_enabled(device: DeviceLike) -> bool:
    """Whether `device` allocates from a CUDA memory pool."""
    return get_device(device).is_mempool_enabled


def init() -> None:
    """Accepted for Warp programs. Treadle sets itself up on first use."""


def synchronize() -> None:
    """Wait for all launches. A CPU launch has already finished when it returns."""


def synchronize_device(device: DeviceLike = None) -> None:
    """Wait for the launches on `device`. A CPU launch has already finished when it returns."""
    get_device(device)
