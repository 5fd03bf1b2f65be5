"""The processor that code is made for."""

import functools
import os
from typing import NamedTuple

OLDEST_GPU = 75

# For each architecture, a version of PTX that knows it. CUDA 12.0 reads 8.0.
_PTX_VERSIONS = {
    75: 80,
    80: 80,
    86: 80,
    87: 80,
    89: 80,
    90: 80,
    100: 86,
    103: 88,
    110: 90,
    120: 87,
    121: 88,
}
_PTX_FOR_MANY_PARAMETERS = 81

# What the emitter must know of the levels of x86-64. LLVM finds the rest from the name.
_LEVEL_FEATURES = {"x86-64-v3": "+avx,+avx2", "x86-64-v4": "+avx,+avx2,+avx512f"}


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def lanes(self) -> int:
        """How many 32-bit values fill a SIMD register."""
        return 16 if self.has("avx512f") else 8 if self.has("avx") else 4

    @property
    def has_mask_registers(self) -> bool:
        return self.has("avx512f")


@functools.cache
def host_target() -> Target:
    # Imported late: loading LLVM would double the time that importing Treadle takes.
    from llvmlite import binding

    # For testing code for older processors on a newer one, as in "x86-64-v2".
    if cpu := os.environ.get("TREADLE_CPU"):
        return Target(binding.get_process_triple(), cpu, _LEVEL_FEATURES.get(cpu, ""))
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return Target(binding.get_process_triple(), binding.get_host_cpu_name(), features)


def gpu_architectures() -> list[int]:
    return list(_PTX_VERSIONS)


def gpu_target(arch: int, many_parameters: bool = False) -> Target:
    version = _PTX_VERSIONS[arch]
    if many_parameters:
        version = max(version, _PTX_FOR_MANY_PARAMETERS)
    return Target("nvptx64-nvidia-cuda", f"sm_{arch}", f"+ptx{version}")
