"""Facts about this installation and this machine, under Warp's names."""

import hashlib
import platform
import sys
from typing import Any

from treadle import config
from treadle._devices.devices import DeviceLike, get_cuda_driver_version, get_device, get_devices
from treadle._kernel import Kernel
from treadle._llvm.target import host_target

__all__ = [
    "clear_lto_cache",
    "get_cpu_kernel_cache_key",
    "get_cuda_max_cluster_dim",
    "get_libmathdx_version",
    "print_diagnostics",
]


def _version_of(package: str) -> str | None:
    from importlib import metadata  # Slow to import.

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def print_diagnostics() -> dict[str, Any]:
    """Print, and return, the versions, devices and settings that a bug report should give."""
    from llvmlite import binding

    target, driver = host_target(), get_cuda_driver_version()
    facts = {
        "treadle": sys.modules["treadle"].__version__,
        "warp_python": config.version,
        "llvm": ".".join(map(str, binding.llvm_version_info)),
        **{name: _version_of(name) for name in ("llvmlite", "numpy", "jax", "jaxlib", "torch")},
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cuda_driver": driver and ".".join(map(str, driver)),
        "cpu_name": target.cpu,
        "cpu_features": sorted(x[1:] for x in target.features.split(",") if x.startswith("+")),
        "devices": [{"alias": x.alias, "name": x.name} for x in get_devices()],
        **{name: getattr(config, name) for name in config.__all__},
    }
    for name, fact in facts.items():
        shown = ", ".join(map(str, fact)) if isinstance(fact, list) else fact
        print(f"{name + ':':27}{shown}")
    return facts


def get_cpu_kernel_cache_key(*, cpu_compiler_flags: str | None = None) -> str:
    """A name for a saved copy of `config.cache_dir`. It changes with the compiler and the
    processor, as the cache's entries do. `cpu_compiler_flags` has no effect."""
    from treadle._llvm.cache import compiler_fingerprint

    digest = hashlib.sha256(repr((compiler_fingerprint(), host_target())).encode()).hexdigest()
    version = sys.modules["treadle"].__version__
    return f"{version}-{platform.system()}-{platform.machine()}-{digest[:8]}"


def get_libmathdx_version() -> tuple[int, int, int] | None:
    """None, since Treadle does not use MathDx."""
    return None


def clear_lto_cache() -> None:
    """Accepted for Warp programs. That cache is for MathDx, so Treadle has none."""


def get_cuda_max_cluster_dim(
    kernel: Kernel,
    device: DeviceLike = None,
    *,
    block_dim: int | None = None,
    dynamic_smem_bytes: int = 0,
) -> int:
    """1, since Treadle never groups blocks into clusters."""
    if not isinstance(kernel, Kernel):
        raise TypeError(f"`kernel` must be a kernel, not {kernel!r}")
    get_device(device)
    return 1
