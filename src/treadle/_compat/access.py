"""Warp's switches for memory pools and for access between devices. Here none can be changed.

A GPU always allocates from its pool, and a kernel takes only arrays on its own device. To ask for
what already holds is harmless, and to ask for anything else is an error.
"""

from typing import Any, Self

from treadle._devices.devices import Device, DeviceLike, get_device

__all__ = [
    "ScopedMempool",
    "ScopedMempoolAccess",
    "ScopedPeerAccess",
    "can_access",
    "is_mempool_access_enabled",
    "is_mempool_access_supported",
    "is_peer_access_enabled",
    "is_peer_access_supported",
    "set_mempool_access_enabled",
    "set_mempool_enabled",
    "set_peer_access_enabled",
]


def can_access(device: DeviceLike, resource: Any) -> bool:
    """Whether kernels on `device` may take the array `resource`: whether it is on that device."""
    home = getattr(resource, "device", None)
    if not isinstance(home, Device) or not hasattr(resource, "numpy"):
        raise TypeError(f"`resource` must be an array, not {resource!r}")
    return get_device(device).can_access(home)


def is_peer_access_supported(target_device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether one GPU's kernels may take another's arrays: only if they are the same GPU."""
    target = get_device(target_device)
    return get_device(peer_device) is target and target.is_cuda


is_peer_access_enabled = is_peer_access_supported
is_mempool_access_supported = is_mempool_access_enabled = is_peer_access_supported


def set_peer_access_enabled(
    target_device: DeviceLike, peer_device: DeviceLike, enable: bool
) -> None:
    """It is an error to turn it on between two devices."""
    target, peer = get_device(target_device), get_device(peer_device)
    if enable and not (target.is_cuda and peer.is_cuda):
        raise ValueError("direct access is only supported between CUDA devices; copy with .to()")
    if enable and target is not peer:
        raise RuntimeError(
            f"Treadle does not support access from {peer} to arrays on {target}; copy with .to()"
        )


set_mempool_access_enabled = set_peer_access_enabled


def set_mempool_enabled(device: DeviceLike, enable: bool) -> None:
    """It is an error to turn it on for the CPU, or off for a GPU."""
    if enable and get_device(device).is_cpu:
        raise ValueError("memory pools are only supported on CUDA devices")
    if not enable and get_device(device).is_cuda:
        raise RuntimeError(
            "Treadle cannot turn a GPU's memory pool off; use `set_device_allocator` to supply "
            "other memory"
        )


class _Unchanging:
    def __exit__(self, *exception: object) -> None:
        """There is nothing to put back."""


class ScopedMempool(_Unchanging):
    """`set_mempool_enabled`, as a `with` block."""

    def __init__(self, device: DeviceLike, enable: bool) -> None:
        self.device, self.enable = get_device(device), enable

    def __enter__(self) -> Self:
        set_mempool_enabled(self.device, self.enable)
        return self


class ScopedPeerAccess(_Unchanging):
    """`set_peer_access_enabled`, as a `with` block."""

    def __init__(self, target_device: DeviceLike, peer_device: DeviceLike, enable: bool) -> None:
        self.target_device, self.peer_device = get_device(target_device), get_device(peer_device)
        self.enable = enable

    def __enter__(self) -> Self:
        set_peer_access_enabled(self.target_device, self.peer_device, self.enable)
        return self


ScopedMempoolAccess = ScopedPeerAccess
