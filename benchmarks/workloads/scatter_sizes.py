"""Scatters through computed indices, from a few items to many, in order and shuffled."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import wp
from benchmarks.workload import Problem, Trial, Workload, kernel_arguments, uniform, widened, zeros
from benchmarks.workloads import (
    _particle_to_plane,
    _splat,
    _tetrahedra,
    histogram,
    particle_to_grid,
    springs,
)


class Kind(NamedTuple):
    name: str
    items: str
    kernel: Any
    reference: Callable[..., None]
    problem: Callable[[np.random.Generator, int], Problem]
    """Takes the number of items, and lists them in the order of their cells."""


@dataclass(frozen=True, kw_only=True)
class SizedScatter(Workload):
    kind: Kind
    is_shuffled: bool
    small_size: int = 203
    packages: tuple[str, ...] = ("treadle", "warp")
    tolerance: Tolerance = Tolerance(error=3e-6, drift=2e-5)

    def prepare(self, size: int) -> Trial:
        kernel = self.kind.kernel
        inputs, outputs = kernel_arguments(kernel, self._problem(size))

        def measure() -> float:
            for output in outputs:
                output.zero_()
            start = time.perf_counter()
            wp.launch(kernel, dim=size, inputs=inputs, outputs=outputs)
            return time.perf_counter() - start

        return Trial(measure, lambda: [output.numpy() for output in outputs])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        _, inputs, outputs = self._problem(size)
        outputs = [widened(output) for output in outputs]
        self.kind.reference(*map(widened, inputs), *outputs)
        return outputs

    def _problem(self, size: int) -> Problem:
        rng = np.random.default_rng(0)
        problem = self.kind.problem(rng, size)
        if not self.is_shuffled:
            return problem
        order = rng.permutation(size)
        inputs = [x[order] if x.shape[:1] == (size,) else x for x in problem.inputs]
        return problem._replace(inputs=inputs)


def _springs(rng: np.random.Generator, count: int) -> Problem:
    side = math.isqrt(count // 4) + 2
    _, (position, ends, rest_length, stiffness), outputs = springs.problem(rng, side)
    return Problem(count, [position, ends[:count], rest_length[:count], stiffness], outputs)


def _by_cell(position: np.ndarray) -> np.ndarray:
    return position[np.lexsort(position.astype(np.int32).T[::-1])]


def _particles(rng: np.random.Generator, count: int, dimensions: int) -> Problem:
    """Two particles to a cell along each axis, in the middle half of each axis of the grid."""
    side = round(count ** (1 / dimensions))
    position = _by_cell(uniform(rng, side / 4, 3 * side / 4, count, dimensions))
    inputs = [position, uniform(rng, -1, 1, count, dimensions), uniform(rng, 0.5, 1.5, count)]
    shape = (side,) * dimensions
    return Problem(count, inputs, [zeros(*shape), zeros(*shape, dimensions)])


def _weights(rng: np.random.Generator, count: int) -> Problem:
    """Sixteen weights to a cell."""
    _, (bins, weights), outputs = histogram.problem(rng, count, count // 16)
    return Problem(count, [np.sort(bins), weights], outputs)


def _points(rng: np.random.Generator, count: int) -> Problem:
    """Four points to a pixel."""
    side = math.isqrt(count // 4)
    position = _by_cell(uniform(rng, 0, side - 1.01, count, 2))
    return Problem(count, [position, uniform(rng, -1, 1, count)], [zeros(side, side)])


_KINDS = [
    Kind("cloth", "springs", springs.spring_forces, springs.reference, _springs),
    Kind(
        "p2g2",
        "particles in 2-D",
        _particle_to_plane.transfer,
        _particle_to_plane.reference,
        partial(_particles, dimensions=2),
    ),
    Kind(
        "p2g3",
        "particles in 3-D",
        particle_to_grid.transfer,
        _particle_to_plane.reference,
        partial(_particles, dimensions=3),
    ),
    Kind("bins", "weights", histogram.histogram, histogram.reference, _weights),
    Kind("tets", "tetrahedra", _tetrahedra.forces, _tetrahedra.reference, _tetrahedra.problem),
    Kind("splat", "points", _splat.splat, _splat.reference, _points),
]
_SIZES = {"2k": 2_000, "20k": 20_000, "250k": 250_000, "4m": 4_000_000}

WORKLOADS = [
    SizedScatter(
        name=f"{kind.name}-{label}-{order}",
        description=f"{size:,} {kind.items}, {order}",
        size=size,
        kind=kind,
        is_shuffled=order == "mixed",
    )
    for kind in _KINDS
    for label, size in _SIZES.items()
    for order in ("sorted", "mixed")
]
