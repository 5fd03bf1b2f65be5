"""Value and gradient: a launch on a `Tape`, then `backward`.

The gradient is that of a random weighted sum of the output, with respect to every input array of
floats. Off the clock, the inputs' gradients are zeroed and the weights are put in the output's
`grad`, where a later kernel would leave them.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import ENGINE, wp
from benchmarks.workload import Launch, Trial, Workload, against, kernel_arguments, uniform, widened
from benchmarks.workloads import nbody, springs, stencil


def taped(kernel: Any, dim: Any, inputs: list[Any], output: Any, weights: np.ndarray) -> Trial:
    """Its answers are the output, then the gradient of each input that requires one."""
    variables = [each for each in inputs if getattr(each, "requires_grad", False)]

    def measure() -> float:
        output.zero_()
        output.grad.assign(weights)
        for variable in variables:
            variable.grad.zero_()
        start = time.perf_counter()
        with wp.Tape() as tape:
            wp.launch(kernel, dim=dim, inputs=inputs, outputs=[output])
        tape.backward()
        return time.perf_counter() - start

    return Trial(measure, lambda: [output.numpy(), *(each.grad.numpy() for each in variables)])


@dataclass(frozen=True, kw_only=True)
class Gradient(Workload):
    forward: Launch
    reference: Callable[..., Sequence[np.ndarray]]
    """The gradients in NumPy, from the kernel's inputs and the weights of its output."""
    packages: tuple[str, ...] = ("treadle", "warp")
    peers_may_be_wrong: bool = True

    def prepare(self, size: int) -> Trial:
        kernel, problem = self.forward.kernel, self.forward.seeded_problem(size)
        inputs, [output] = kernel_arguments(kernel, problem, requires_grad=True)
        trial = taped(kernel, problem.dim, inputs, output, _weights(*problem.outputs))
        if ENGINE.is_peer:
            return trial
        return against(trial, self.forward.prepare(size), "its forward launch")

    def expected(self, size: int) -> Sequence[np.ndarray]:
        _, inputs, outputs = self.forward.seeded_problem(size)
        gradients = self.reference(*map(widened, [*inputs, _weights(*outputs)]))
        return [*self.forward.expected(size), *gradients]


def _weights(output: np.ndarray) -> np.ndarray:
    return uniform(np.random.default_rng(1), -1, 1, *output.shape)


def nbody_gradients(position, mass, softening, weights):
    by_position, by_mass = np.zeros_like(position), np.zeros_like(mass)
    for i, (p, weight) in enumerate(zip(position, weights, strict=True)):
        d = position - p
        r2 = np.einsum("jk,jk->j", d, d) + softening
        falloff, along = 1 / (r2 * np.sqrt(r2)), d @ weight
        by_d = (mass * falloff)[:, None] * (weight - (3 * along / r2)[:, None] * d)
        by_position += by_d
        by_position[i] -= by_d.sum(axis=0)
        by_mass += along * falloff
    return by_position, by_mass


def springs_gradients(position, ends, rest_length, stiffness, weights):
    a, b = ends.T
    d, weight = position[b] - position[a], stiffness * (weights[a] - weights[b])
    length = np.linalg.norm(d, axis=1)
    along = np.einsum("sk,sk->s", d, weight) / length
    by_d = weight.T * (1 - rest_length / length) + d.T * (along * rest_length / length**2)
    n = len(position)
    return np.stack([np.bincount(b, row, n) - np.bincount(a, row, n) for row in by_d], 1), -along


def stencil_gradients(u, rate, weights):
    inner = np.pad(weights[1:-1, 1:-1, 1:-1], 1)
    around = sum(np.roll(inner, shift, axis) for axis in range(3) for shift in (-1, 1))
    return [weights + rate * (around - 6 * inner)]


WORKLOADS = [
    Gradient(
        name=f"grad-{forward.name}",
        description=f"value and gradient: {forward.description}",
        size=forward.size,
        small_size=forward.small_size,
        forward=forward,
        reference=reference,
        tolerance=Tolerance(error=1e-5, drift=1e-4),
    )
    for forward, reference in [
        (nbody.WORKLOAD, nbody_gradients),
        (springs.WORKLOAD, springs_gradients),
        (stencil.WORKLOAD, stencil_gradients),
    ]
]
