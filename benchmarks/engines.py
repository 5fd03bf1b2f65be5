"""The engines that are compared: a package, and the settings that it runs with."""

import os
import sys
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()

_VARIABLE = "BENCHMARK_ENGINE"


@dataclass(frozen=True)
class Engine:
    name: str
    package: str
    description: str
    config: dict[str, object] = field(default_factory=dict)
    """Assigned to the attributes of the package's `config` module."""
    exact_sums: bool = False
    """Whether atomic adds round once. If so, `Tolerance.drift` does not excuse an error."""
    sections: tuple[str, ...] | None = None
    """The sections that its settings can affect, if not all. It runs others only if named first."""
    on_gpu: bool = False
    jax_platform: str = "cpu"

    @property
    def is_peer(self) -> bool:
        return self.package != "treadle"

    def matters_in(self, section: str) -> bool:
        return self.sections is None or section in self.sections

    def version(self) -> str | None:
        """The installed version of the package, or None if it is missing."""
        if self.package == "cupy":  # Its distribution is named for a version of CUDA.
            name = metadata.packages_distributions().get("cupy", ["cupy"])[0]
        else:
            name = "warp-lang" if self.package == "warp" else self.package
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            return "from this checkout" if name == "treadle" else None

    def environment(self, cache: Path) -> dict[str, str]:
        """Variables that make a process run this engine on its device and cache under `cache`."""
        return {
            _VARIABLE: self.name,
            "TREADLE_CACHE_DIR": str(cache / "treadle"),
            "WARP_CACHE_PATH": str(cache / "warp"),
            "NUMBA_CACHE_DIR": str(cache / "numba"),
            "JAX_ENABLE_COMPILATION_CACHE": "false",
            "JAX_PLATFORMS": self.jax_platform,
            "JAX_DEFAULT_MATMUL_PRECISION": "highest",  # A GPU would round float32 to 10 bits.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "TI_SKIP_VERSION_CHECK": "ON",  # Otherwise Taichi calls home.
            "TI_OFFLINE_CACHE_FILE_PATH": str(cache / "taichi"),
            "ENABLE_TAICHI_HEADER_PRINT": "False",
            "GT4PY_BUILD_CACHE_DIR": str(cache / "gt4py"),
            "GT4PY_BUILD_CACHE_LIFETIME": "persistent",
            # gt4py runs the CMake and Ninja that it installs.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "CUPY_CACHE_DIR": str(cache / "cupy"),
            **({} if self.on_gpu else {"CUDA_VISIBLE_DEVICES": ""}),
        }

    def adopt(self, cache: Path) -> None:
        """Dedicates this process to the engine."""
        if "benchmarks.language" in sys.modules:
            raise RuntimeError(f"too late to adopt {self.name}: `wp` is already bound")
        os.environ.update(self.environment(cache))


ENGINES = {
    engine.name: engine
    for engine in (
        Engine("treadle", "treadle", "default settings, with bounds checks", exact_sums=True),
        Engine("warp", "warp", "default settings; it runs a CPU launch on one thread"),
        Engine("numba", "numba", "parallel=True, float32, fused multiply-add, no bounds checks"),
        Engine("jax", "jax", "jitted jax.numpy, donated outputs, no bounds checks"),
        Engine("taichi", "taichi", "arch=cpu, fields, fast_math=False, no bounds checks"),
        Engine("gt4py", "gt4py", "gtfn_cpu, with static sizes", sections=("fields",)),
        Engine("gt4py-dace", "gt4py", "run_dace_cpu, with static sizes", sections=("fields",)),
        Engine(
            "inexact",
            "treadle",
            "deterministic=NOT_GUARANTEED",
            {"deterministic": "not_guaranteed"},
            sections=("scatter", "determinism"),
        ),
        Engine("unsafe", "treadle", "no bounds checks", {"check_bounds": False}, True),
        Engine("1-core", "treadle", "one thread", {"num_threads": 1}, True),
        Engine("scalar", "treadle", "one thread, one lane", {"num_threads": 1, "lanes": 1}, True),
        Engine("races", "treadle", "checked for races", {"check_races": True}, True),
    )
}
KERNEL_PACKAGES = "treadle", "warp", "numba", "jax", "taichi"
DEFAULT_ENGINES = ("treadle", "warp", "numba", "jax", "taichi", "gt4py", "inexact")

GPU_ENGINES = {
    engine.name: replace(engine, on_gpu=True, jax_platform="cuda")
    for engine in (
        replace(ENGINES["treadle"], name="gpu"),
        Engine("warp-gpu", "warp", "default settings: native atomics, no bounds checks"),
        Engine("cupy", "cupy", "the same kernels in CUDA C++: native atomics, no bounds checks"),
        replace(ENGINES["jax"], name="jax-gpu", sections=("training",)),
        replace(ENGINES["inexact"], name="native"),
        replace(ENGINES["unsafe"], name="unchecked"),
    )
}


def current_engine() -> Engine:
    """The engine that this process has adopted, or else Treadle."""
    return (ENGINES | GPU_ENGINES)[os.environ.get(_VARIABLE, "treadle")]
