"""Drops a batch of mass-spring cloths on a ball: one kernel under `jit`, `vmap` and `scan`.

The kernel moves one particle of one cloth by one step. `wp.jax_kernel` makes it a JAX function,
`scan` repeats it, and `vmap` gives each cloth its own stiffness and wind, all in one launch a step.
The result is checked against the same physics in jax.numpy.

Units are metres and seconds, and every particle has unit mass.
"""

import itertools
import sys
import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from common.flags import Flag, parse
from common.progress import Progress, stage
from drawing.cloths import draw_cloths

import treadle as wp

DT = 1e-3
STEPS_A_CALL = 50  # Progress is shown between calls.
GRAVITY = wp.vec3(0.0, 0.0, -9.81)
DRAG = 4.0  # Pulls a particle towards the velocity of the wind.
DAMPING = 50.0  # Slows the stretching of a spring.
RADIUS = 0.22  # Of the ball, which is at the origin.
HARDNESS = 1e5  # The ball's push, per metre of depth.
FRICTION = 500.0  # The ball's grip on what touches it.

# Rows and columns to a spring's far end, and its relative stiffness: stretch, shear and bend.
SPRINGS = (0, 1, 1.0), (1, 0, 1.0), (1, 1, 0.02), (1, -1, 0.02), (0, 2, 0.1), (2, 0, 0.1)

Grid = wp.array2d[wp.vec3]
State = tuple[jax.Array, jax.Array]  # Positions and velocities.


@wp.func
def spring_force(
    x: Grid, v: Grid, i: int, j: int, di: int, dj: int, stiffness: float, damping: float
):
    n = x.shape[0]
    if not (0 <= i + di < n and 0 <= j + dj < n):
        return wp.vec3(0.0)
    offset = x[i + di, j + dj] - x[i, j]
    direction = wp.normalize(offset)
    stretch = wp.length(offset) - wp.sqrt(float(di * di + dj * dj)) / float(n - 1)
    speed = wp.dot(v[i + di, j + dj] - v[i, j], direction)
    return direction * (stiffness * stretch + damping * speed)


@wp.func
def ball_force(x: wp.vec3, v: wp.vec3):
    depth = wp.max(RADIUS - wp.length(x), 0.0)
    return HARDNESS * depth * wp.normalize(x) - FRICTION * wp.min(depth / 0.001, 1.0) * v


@wp.kernel
def step(
    x: Grid, v: Grid, stiffness: float, damping: float, wind: wp.vec3, x_next: Grid, v_next: Grid
):
    """Advances one particle of one cloth."""
    i, j = wp.tid()
    force = GRAVITY + DRAG * (wind - v[i, j]) + ball_force(x[i, j], v[i, j])
    for di, dj, share in SPRINGS:
        force += spring_force(x, v, i, j, di, dj, share * stiffness, damping)
        force += spring_force(x, v, i, j, -di, -dj, share * stiffness, damping)
    velocity = v[i, j] + DT * force
    x_next[i, j] = x[i, j] + DT * velocity
    v_next[i, j] = velocity


# Now an ordinary JAX function: (x, v, stiffness, damping, wind) -> (x_next, v_next).
step_treadle = wp.jax_kernel(step, num_outputs=2)


def step_jnp(
    x: jax.Array, v: jax.Array, stiffness: float, damping: float, wind: jax.Array
) -> State:
    """The same step in jax.numpy."""
    n = len(x)
    distance = jnp.linalg.norm(x, axis=-1, keepdims=True)
    depth = jnp.maximum(RADIUS - distance, 0.0)
    force = jnp.array(list(GRAVITY)) + DRAG * (wind - v)
    force += HARDNESS * depth * x / distance - FRICTION * jnp.minimum(depth / 0.001, 1.0) * v
    for di, dj, share in SPRINGS:
        near = jnp.s_[: n - di, max(-dj, 0) : n - max(dj, 0)]
        far = jnp.s_[di:, max(dj, 0) : n + min(dj, 0)]
        offset = x[far] - x[near]
        length = jnp.linalg.norm(offset, axis=-1, keepdims=True)
        direction = offset / length
        stretch = length - (di * di + dj * dj) ** 0.5 / (n - 1)
        speed = jnp.sum((v[far] - v[near]) * direction, axis=-1, keepdims=True)
        pull = direction * (share * stiffness * stretch + damping * speed)
        force = force.at[near].add(pull).at[far].add(-pull)
    v = v + DT * force
    return x + DT * v, v


def flat_cloth(resolution: int) -> jax.Array:
    """The positions of a slack cloth, just above the ball."""
    side = jnp.linspace(-0.5, 0.5, resolution)
    return jnp.stack(jnp.broadcast_arrays(side[:, None], side, RADIUS + 0.02), axis=-1)


def simulate(
    step_function: Callable, steps: int, state: State, stiffness: float, wind: jax.Array
) -> State:
    """One cloth's state after some steps."""

    def advance(state: State, _: None) -> tuple[State, None]:
        return tuple(step_function(*state, stiffness, DAMPING, wind)), None

    return jax.lax.scan(advance, state, length=steps)[0]


def run_batch(
    label: str,
    step_function: Callable,
    resolution: int,
    steps: int,
    stiffness: jax.Array,
    wind: jax.Array,
) -> tuple[np.ndarray, float]:
    """The last positions of cloths that start flat and at rest, and the seconds that they took."""
    x = jnp.stack([flat_cloth(resolution)] * len(stiffness))
    state = x, jnp.zeros_like(x)
    calls = [min(STEPS_A_CALL, left) for left in range(steps, 0, -STEPS_A_CALL)]
    compiled = {}
    with stage(f"Compiling {label}"):  # Ahead of the run, so that it is not timed.
        for count in set(calls):
            batched = jax.jit(jax.vmap(partial(simulate, step_function, count)))
            compiled[count] = batched.lower(state, stiffness, wind).compile()

    start = time.perf_counter()
    with Progress(f"Running {label}", steps) as progress:
        for count in calls:
            state = jax.block_until_ready(compiled[count](state, stiffness, wind))
            progress.advance(count=count)
    return np.asarray(state[0]), time.perf_counter() - start


def main() -> None:
    options = parse(
        __doc__,
        resolution=Flag("particles along a side", default=40, quick=11, least=2),
        steps=Flag("time steps of 1 ms", default=1000, quick=300, least=1),
    )
    cases = list(itertools.product([0.3, 1.2], [5e4, 1.5e5, 4e5]))
    wind = jnp.array([[speed, 0.3 * speed, 0.0] for speed, _ in cases])
    stiffness = jnp.array([k for _, k in cases])
    print(f"{len(cases)} cloths of {options.resolution}² particles, {options.steps} steps")

    job = options.resolution, options.steps, stiffness, wind
    positions, seconds = run_batch("Treadle", step_treadle, *job)
    expected, jnp_seconds = run_batch("jax.numpy", step_jnp, *job)
    gap = np.linalg.norm(positions - expected, axis=-1).mean()
    print(f"Treadle ran {jnp_seconds / seconds:.1f} times as fast.")
    print(f"The two results are {gap:.1e} m apart, on average.")

    titles = [f"stiffness {k:,.0f}, wind {speed:g} m/s" for speed, k in cases]
    draw_cloths(positions, RADIUS, titles, options.output)
    if not gap < 1e-3:  # Folding magnifies rounding errors, but not as far as this.
        sys.exit("The two results should agree to a millimetre, and do not.")


if __name__ == "__main__":
    main()
