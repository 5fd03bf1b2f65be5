"""`python -m treadle`: shows what Treadle finds on this machine, or clears the kernel cache."""

import argparse as _argparse
import sys as _sys

import treadle as _treadle
from treadle import _native
from treadle import config as _config
from treadle._devices import devices as _devices
from treadle._llvm import cache as _cache
from treadle._llvm.target import host_target as _host_target


def _kernels(count: int) -> str:
    return "1 kernel" if count == 1 else f"{count:,} kernels"


def _cache_use() -> str:
    try:
        sizes = _cache.sizes()
    except OSError as error:
        return f"not in use: {error.strerror}"
    used, limit = sum(sizes) / 2**20, _config.cache_max_bytes / 2**20
    return f"{_kernels(len(sizes))}, {used:,.1f} of {limit:,.1f} MiB"


def _facts() -> list[tuple[str, str]]:
    target = _host_target()
    gpus = [
        (gpu.alias, f"{gpu.name}, sm_{gpu.arch}, {gpu.total_memory / 2**30:.1f} GiB")
        for gpu in map(_devices.get_gpu, _devices.get_cuda_devices())
    ]
    forced = f"; TREADLE_LANES asks for {_config.lanes}" if _config.lanes else ""
    return [
        ("treadle", _treadle.__version__),
        ("cpu", f"{target.cpu}, {target.triple}"),
        *(gpus or [("cuda", f"none: {_devices._census()[1]}")]),
        ("simd", f"{32 * target.lanes} bits, {target.lanes} lanes of float32{forced}"),
        ("threads", f"{_config.num_threads}; cores available: {_native.available_cores()}"),
        ("cache", f"{_config.cache_dir}: {_cache_use()}"),
    ]


def _main() -> None:
    parser = _argparse.ArgumentParser(
        prog="python -m treadle",
        description="Show the devices, the SIMD width, the threads and the kernel cache.",
    )
    parser.add_argument("--clear-cache", action="store_true", help="delete the compiled kernels")
    if not parser.parse_args().clear_cache:
        print("\n".join(f"{label:<9}{text}" for label, text in _facts()))
        return
    try:
        count = _cache.clear()
    except OSError as error:
        _sys.exit(f"cannot clear the kernel cache in {_config.cache_dir}: {error.strerror}")
    print(f"deleted {_kernels(count)} from {_config.cache_dir}")


if __name__ == "__main__":
    _main()
