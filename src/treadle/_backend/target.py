"""The processor that code is made for."""

import functools
import os
from typing import NamedTuple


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
        return Target(binding.get_process_triple(), cpu, "+avx" * (cpu == "x86-64-v3"))
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return Target(binding.get_process_triple(), binding.get_host_cpu_name(), features)
