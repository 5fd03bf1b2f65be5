"""What a step of training costs: `jit(value_and_grad)` of a loss, through `jax_kernel`.

The loss is the squared distance of a model's output from a target, and is differentiated by every
array of floats that the model takes. The right answer is that of the model's twin in float64.

To profile one:

    row = WORKLOADS["train-dense"]  # From `benchmarks.workloads`.
    step = jax.jit(jax.value_and_grad(loss_of(row.model)))
    step(*jax.device_put(row.arguments(row.size)))
"""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import ENGINE, wp
from benchmarks.workload import Trial, Workload, against, jitted, uniform, widened
from benchmarks.workloads import nbody, springs

STEPS = 50
DIFFUSION, REACTION = 0.2, 0.05
SOFTENING = 0.01
STIFFNESS = 100.0
TRIPS = 1000
DT = 0.002


class Arguments(NamedTuple):
    """Those of a loss. The model takes the variables, then the indices."""

    variables: list[np.ndarray]
    target: np.ndarray
    indices: Sequence[np.ndarray] = ()


def loss_of(model: Callable) -> Callable:
    def loss(variables, target, indices):
        return ((model(*variables, *indices) - target) ** 2).sum()

    return loss


@wp.kernel
def react(u: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
    i, j = wp.tid()
    n = u.shape[0]
    m = u.shape[1]
    here = u[i, j]
    around = u[(i + n - 1) % n, j] + u[(i + 1) % n, j] + u[i, (j + m - 1) % m] + u[i, (j + 1) % m]
    out[i, j] = here + DIFFUSION * (around - 4.0 * here) + REACTION * here * (1.0 - here * here)


def periodic(u):
    import jax

    step = wp.jax_kernel(react)
    return jax.lax.scan(lambda u, _: (step(u)[0], None), u, length=STEPS)[0]


def periodic_problem(rng: np.random.Generator, n: int) -> Arguments:
    return Arguments([uniform(rng, -1, 1, n, n)], uniform(rng, -1, 1, n, n))


@wp.kernel
def conduct(
    u: wp.array3d(dtype=float), rate: wp.array3d(dtype=float), out: wp.array3d(dtype=float)
):
    i, j, k = wp.tid()
    around = u[wp.max(i - 1, 0), j, k] + u[wp.min(i + 1, u.shape[0] - 1), j, k]
    around += u[i, wp.max(j - 1, 0), k] + u[i, wp.min(j + 1, u.shape[1] - 1), k]
    around += u[i, j, wp.max(k - 1, 0)] + u[i, j, wp.min(k + 1, u.shape[2] - 1)]
    out[i, j, k] = u[i, j, k] + rate[i, j, k] * (around - 6.0 * u[i, j, k])


def clamped(u, rate):
    return wp.jax_kernel(conduct)(u, rate)[0]


def clamped_problem(rng: np.random.Generator, n: int) -> Arguments:
    variables = [uniform(rng, 0, 1, n, n, n), uniform(rng, 0.05, 0.15, n, n, n)]
    return Arguments(variables, uniform(rng, 0, 1, n, n, n))


@wp.kernel
def convolve(
    image: wp.array2d(dtype=float), weights: wp.array2d(dtype=float), out: wp.array2d(dtype=float)
):
    i, j = wp.tid()
    total = float(0.0)
    for a in range(5):
        for b in range(5):
            total += weights[a, b] * image[i + a, j + b]
    out[i, j] = total


def convolution(image, weights):
    shape = (image.shape[0] - 4, image.shape[1] - 4)
    return wp.jax_kernel(convolve, launch_dims=shape)(image, weights)[0]


def convolution_problem(rng: np.random.Generator, n: int) -> Arguments:
    variables = [uniform(rng, 0, 1, n + 4, n + 4), uniform(rng, -0.2, 0.2, 5, 5)]
    return Arguments(variables, uniform(rng, 0, 1, n, n))


@wp.kernel
def layer(
    x: wp.array2d(dtype=float),
    weights: wp.array2d(dtype=float),
    bias: wp.array(dtype=float),
    out: wp.array2d(dtype=float),
):
    i, j = wp.tid()
    total = bias[j]
    for k in range(x.shape[1]):
        total += x[i, k] * weights[k, j]
    out[i, j] = wp.tanh(total)


def dense(x, weights, bias):
    return wp.jax_kernel(layer, launch_dims=(len(x), len(bias)))(x, weights, bias)[0]


def dense_problem(rng: np.random.Generator, n: int) -> Arguments:
    x, weights = uniform(rng, -1, 1, 2 * n, n), uniform(rng, -0.1, 0.1, n, n)
    return Arguments([x, weights, uniform(rng, -0.1, 0.1, n)], uniform(rng, -1, 1, 2 * n, n))


def pairs(position, mass):
    return wp.jax_kernel(nbody.gravity)(position, mass, SOFTENING)[0]


def pairs_problem(rng: np.random.Generator, n: int) -> Arguments:
    position, mass, _ = nbody.problem(rng, n).inputs
    return Arguments([position, mass], uniform(rng, -1, 1, n, 3))


def cloth(position, rest_length, ends):
    forces = wp.jax_kernel(springs.spring_forces, launch_dims=len(ends), output_dims=len(position))
    return forces(position, ends, rest_length, STIFFNESS)[0]


def cloth_problem(rng: np.random.Generator, n: int) -> Arguments:
    position, ends, rest_length, _ = springs.problem(rng, n).inputs
    return Arguments([position, rest_length], uniform(rng, -1, 1, n * n, 3), [ends])


@wp.kernel
def sample(
    points: wp.array(dtype=wp.vec2), image: wp.array2d(dtype=float), out: wp.array(dtype=float)
):
    s = wp.tid()
    p = points[s]
    i = int(wp.floor(p[0]))
    j = int(wp.floor(p[1]))
    down = p[0] - float(i)
    across = p[1] - float(j)
    upper = wp.lerp(image[i, j], image[i, j + 1], across)
    lower = wp.lerp(image[i + 1, j], image[i + 1, j + 1], across)
    out[s] = wp.lerp(upper, lower, down)


def bilinear(points, image):
    return wp.jax_kernel(sample)(points, image)[0]


def bilinear_problem(rng: np.random.Generator, n: int) -> Arguments:
    variables = [uniform(rng, 0, n - 1.001, 2 * n * n, 2), uniform(rng, 0, 1, n, n)]
    return Arguments(variables, uniform(rng, 0, 1, 2 * n * n))


@wp.kernel
def swing(
    start: wp.array(dtype=float),
    stiffness: wp.array(dtype=float),
    damping: wp.array(dtype=float),
    out: wp.array(dtype=float),
):
    i = wp.tid()
    angle = start[i]
    speed = float(0.0)
    for _ in range(TRIPS):
        speed -= DT * (stiffness[i] * wp.sin(angle) + damping[i] * speed)
        angle += DT * speed
    out[i] = angle


def pendulums(start, stiffness, damping):
    return wp.jax_kernel(swing)(start, stiffness, damping)[0]


def pendulums_problem(rng: np.random.Generator, n: int) -> Arguments:
    variables = [uniform(rng, -1, 1, n), uniform(rng, 5, 10, n), uniform(rng, 0.1, 0.5, n)]
    return Arguments(variables, uniform(rng, -1, 1, n))


@dataclass(frozen=True, kw_only=True)
class Training(Workload):
    kernel: Any
    model: Callable
    """Calls the kernel. Its twin has the same name, in `benchmarks.peers.jax_models`."""
    problem: Callable[[np.random.Generator, int], Arguments]
    packages: tuple[str, ...] = ("treadle", "jax")
    tolerance: Tolerance = Tolerance(error=1e-4)

    @property
    def twin(self) -> Callable:
        return getattr(importlib.import_module("benchmarks.peers.jax_models"), self.model.__name__)

    def arguments(self, size: int) -> Arguments:
        return self.problem(np.random.default_rng(0), size)

    def prepare(self, size: int) -> Trial:
        return self.prepare_model(self.twin if ENGINE.is_peer else self.model, size)

    def prepare_model(self, model: Callable, size: int) -> Trial:
        import jax

        loss, arguments = loss_of(model), self.arguments(size)
        step = jitted(jax.value_and_grad(loss), arguments)
        return against(step, jitted(loss, arguments), "its forward pass")

    def expected(self, size: int) -> Sequence[np.ndarray]:
        import jax

        with jax.enable_x64():
            step = jax.jit(jax.value_and_grad(loss_of(self.twin)))
            results = step(*jax.tree.map(widened, self.arguments(size)))
            return [np.asarray(leaf) for leaf in jax.tree.leaves(results)]


WORKLOADS = [
    Training(
        name="train-periodic",
        description=f"a periodic stencil on 256² cells, in a scan of {STEPS} steps",
        size=256,
        small_size=19,
        kernel=react,
        model=periodic,
        problem=periodic_problem,
    ),
    Training(
        name="train-clamped",
        description="a clamped 7-point stencil with a coefficient field, 128³ cells",
        size=128,
        small_size=11,
        kernel=conduct,
        model=clamped,
        problem=clamped_problem,
    ),
    Training(
        name="train-convolution",
        description="5 × 5 learnt weights over 1,024² pixels",
        size=1024,
        small_size=19,
        kernel=convolve,
        model=convolution,
        problem=convolution_problem,
    ),
    Training(
        name="train-dense",
        description="a dense layer of 256 × 256 weights with tanh, on a batch of 512",
        size=256,
        small_size=19,
        kernel=layer,
        model=dense,
        problem=dense_problem,
    ),
    Training(
        name="train-pairs",
        description="all pairs of 2,048 bodies",
        size=2048,
        small_size=37,
        kernel=nbody.gravity,
        model=pairs,
        problem=pairs_problem,
    ),
    Training(
        name="train-springs",
        description="261k springs of a cloth of 256² points",
        size=256,
        small_size=9,
        kernel=springs.spring_forces,
        model=cloth,
        problem=cloth_problem,
    ),
    Training(
        name="train-bilinear",
        description="524k samples of 512² pixels, at random places",
        size=512,
        small_size=9,
        kernel=sample,
        model=bilinear,
        problem=bilinear_problem,
    ),
    Training(
        name="train-loop",
        description=f"4,096 pendulums, each with a loop of {TRIPS:,} steps",
        size=4096,
        small_size=19,
        kernel=swing,
        model=pendulums,
        problem=pendulums_problem,
    ),
]
