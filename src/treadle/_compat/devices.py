"""Warp's calls about devices that do nothing here, or whose answers never change."""

from treadle._devices.devices import DeviceLike, get_device

__all__ = [
    "get_cuda_toolkit_version",
    "init",
    "is_cpu_available",
    "is_cubql_available",
    "is_mempool_enabled",
    "is_mempool_supported",
]


def is_mempool_supported(device: DeviceLike) -> bool:
    """Whether `device` has CUDA memory pools."""
    return get_device(device).is_mempool_supported


def is_mempool_enabled(device: DeviceLike) -> bool:
    """Whether `device` allocates from a CUDA memory pool."""
    return get_device(device).is_mempool_enabled


def init() -> None:
    """Accepted for Warp programs. Treadle sets itself up on first use."""


def is_cpu_available() -> bool:
    """Whether kernels can run on the CPU, which they always can."""
    return True


def get_cuda_toolkit_version() -> tuple[int, int] | None:
    """None, since Treadle uses no CUDA toolkit."""
    return None


def is_cubql_available() -> bool:
    """Whether a tree may be given the constructor "cubql". It may: one builder serves for all."""
    return True
