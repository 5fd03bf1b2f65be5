"""ALCHEMI, unmodified: neighbour lists and forces in a crystal, through JAX and through PyTorch."""

import functools
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import ENGINE, wp
from benchmarks.workload import Trial, Workload, timed
from benchmarks.workloads import _crystal
from benchmarks.workloads._crystal import ALPHA, CUTOFF, DAMPING, MOST_NEIGHBOURS, Crystal
from benchmarks.workloads.first_steps import FirstStep

FRAMEWORKS = {"jax": "JAX", "torch": "PyTorch"}
Step = Callable[[], np.ndarray]


class Binding:
    """The library's interface for one framework, and the little of that framework that it needs."""

    def __init__(self, name: str) -> None:
        if ENGINE.package == "treadle":
            wp.as_warp()
        self.name, self.framework = name, importlib.import_module(name)
        if name == "jax":
            self.framework.config.update("jax_enable_x64", True)
        self.neighbours = self._module("neighbors")
        self.electrostatics = self._module("interactions.electrostatics")
        self.dispersion = self._module("interactions.dispersion")

    def _module(self, name: str) -> ModuleType:
        return importlib.import_module(f"nvalchemiops.{self.name}.{name}")

    def tensor(self, x: np.ndarray) -> Any:
        return (self.framework.numpy.asarray if self.name == "jax" else self.framework.tensor)(x)

    def numpy(self, x: Any) -> np.ndarray:
        return np.asarray(x if self.name == "jax" else x.detach())

    def compiled(self, function: Callable) -> Callable:
        return self.framework.jit(function) if self.name == "jax" else function

    def gradient(self, function: Callable, count: int = 1) -> Callable:
        """By the first `count` arguments. It can be differentiated again."""
        if self.name == "jax":
            return self.framework.grad(function, range(count))

        def gradients(*args: Any) -> Any:
            is_nested = args[0].requires_grad
            inputs = [x if is_nested else x.detach().requires_grad_() for x in args[:count]]
            value = function(*inputs, *args[count:])
            return self.framework.autograd.grad(value, inputs, create_graph=is_nested)

        return gradients

    def operands(self, crystal: Crystal) -> list[Any]:
        """Those of the function that `coulomb` gives."""
        arrays = crystal.positions, crystal.charges, crystal.cell[None], *crystal.neighbour_matrix()
        return list(map(self.tensor, arrays))

    def coulomb(self, method: str, side: int, fineness: int = 1, **options: Any) -> Callable:
        """`method` is "ewald" or "pme"."""
        if method == "ewald":
            bounds = (round(1.5 * side * fineness),) * 3
            function = functools.partial(self.electrostatics.ewald_summation, miller_bounds=bounds)
        else:
            mesh = (4 * side * fineness,) * 3
            function = functools.partial(
                self.electrostatics.particle_mesh_ewald, mesh_dimensions=mesh
            )

        def call(x: Any, q: Any, cell: Any, matrix: Any, shifts: Any) -> Any:
            listed = {"neighbor_matrix": matrix, "neighbor_matrix_shifts": shifts}
            return function(x, q, cell, alpha=ALPHA, **listed, **options)

        return call

    def d3(self, **options: Any) -> Callable:
        tables = {name: self.tensor(x) for name, x in _crystal.made_up_d3_tables().items()}
        return functools.partial(self.dispersion.dftd3, **DAMPING, d3_params=tables, **options)


def step_of(binding: Binding, method: str, crystal: Crystal) -> Step:
    """It gives each atom's number of neighbours, or the gradient of the energy."""
    x, _, cell, matrix, shifts = operands = binding.operands(crystal)
    if method in ("naive", "cell_list"):
        options = {"cell": cell, "pbc": binding.tensor(np.ones((1, 3), bool)), "method": method}
        search = functools.partial(binding.neighbours.neighbor_list, x, CUTOFF, **options)
        return lambda: binding.numpy(search(max_neighbors=MOST_NEIGHBOURS)[1])
    if method == "d3":
        d3, numbers = binding.compiled(binding.d3()), binding.tensor(crystal.numbers)
        listed = {"cell": cell, "neighbor_matrix": matrix, "neighbor_matrix_shifts": shifts}
        return lambda: -binding.numpy(d3(x, numbers, **listed)[1])
    if binding.name == "jax":
        # Under `jax.grad` the library leaves most of the work to XLA, and for Ewald all of it.
        forces = binding.compiled(binding.coulomb(method, crystal.side, compute_forces=True))
        return lambda: -binding.numpy(forces(*operands)[1])
    energies = binding.coulomb(method, crystal.side)
    gradient = binding.gradient(lambda *args: energies(*args).sum())
    return lambda: binding.numpy(gradient(*operands)[0])


def summary_of(result: np.ndarray) -> np.ndarray:
    return _crystal.slopes_of(result) if result.dtype.kind == "f" else result


def expected_of(method: str, crystal: Crystal) -> np.ndarray:
    if method in ("naive", "cell_list"):
        return crystal.neighbour_counts()
    if method == "d3":
        energy = functools.partial(crystal.dispersion_energy, cell=crystal.cell)
    else:
        energy = functools.partial(
            crystal.coulomb_energy, charges=crystal.charges, cell=crystal.cell
        )
    return _crystal.slopes_by_differences(energy, crystal.positions)


@dataclass(frozen=True, kw_only=True)
class Atoms(Workload):
    binding: str
    method: str

    def prepare(self, size: int) -> Trial:
        step, latest = step_of(Binding(self.binding), self.method, Crystal(size)), {}
        measure = timed(lambda: latest.update(result=step()))
        return Trial(measure, lambda: [summary_of(latest["result"])])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return [expected_of(self.method, Crystal(size))]


@dataclass(frozen=True, kw_only=True)
class FirstAtoms(FirstStep):
    script: str = "benchmarks.first_atoms"

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return 2 * [expected_of(self.way.partition(":")[2], Crystal(size))]


def _workloads(binding: str, method: str, what: str, side: int, error: float) -> list[Workload]:
    name = f"alchemi-{method.replace('_', '-')}-{binding}"
    description = f"ALCHEMI through {FRAMEWORKS[binding]}: {what}, {side**3:,} ions in float64"
    common: dict[str, Any] = {
        "size": side,
        "small_size": 4,
        "tolerance": Tolerance(error),
        "packages": ("treadle", "warp"),
        # It sums over blocks of 256 threads, and Warp's CPU gives it blocks of one.
        "peers_may_be_wrong": (binding, method) == ("jax", "d3"),
    }
    return [
        Atoms(name=name, description=description, binding=binding, method=method, **common),
        FirstAtoms(
            name=f"first-{name}",
            description=f"{description}; the first call, with an empty cache",
            way=f"{binding}:{method}",
            **common,
        ),
    ]


_PAIRS = [
    _workloads(binding, *each)
    for binding in FRAMEWORKS
    for each in [
        ("naive", "neighbours, from all pairs", 10, 0.0),
        ("cell_list", "neighbours, from a cell list", 16, 0.0),
        ("ewald", "Ewald forces", 8, 1e-3),
        ("pme", "particle-mesh Ewald forces", 16, 1e-2),
        ("d3", "DFT-D3 forces", 16, 1e-3),
    ]
]
WORKLOADS, FIRST_STEPS = map(list, zip(*_PAIRS, strict=True))
