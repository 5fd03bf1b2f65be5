"""Recovers the stiffness and damping of a batch of cloths from how they move.

Each cloth is stretched, let go and dropped on a ball. `jax.grad` runs back through every step of
the kernel in cloth.py, and optax improves the guesses. The fit runs twice, on 1 thread and on 2,
and must end on the same bits.
"""

import itertools
import sys
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import optax
from cloth import State, flat_cloth, step_treadle
from common.flags import Flag, parse
from common.progress import Progress
from drawing.fit import draw_fit

import treadle as wp

# A row for each cloth: stiffness, damping.
TRUTH = np.array(list(itertools.product([400, 800, 1600, 3200], [4, 16])), np.float32)
FIRST_GUESS = 1000.0, 8.0
WIND = 0.3, 0.1, 0.0


def trajectory(material: jax.Array, start: jax.Array, steps: int) -> jax.Array:
    """The positions of one cloth after each step."""
    stiffness, damping = material

    def advance(state: State, _: None) -> tuple[State, jax.Array]:
        x, v = step_treadle(*state, stiffness, damping, WIND)
        return (x, v), x

    return jax.lax.scan(advance, (start, jnp.zeros_like(start)), length=steps)[1]


def fit(resolution: int, steps: int, iterations: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the loss and the guess of each cloth, at each iteration."""
    start = flat_cloth(resolution) * jnp.array([1.1, 1.05, 1.0])
    simulate = jax.vmap(lambda material: trajectory(material, start, steps))
    observed = jax.jit(simulate)(TRUTH)
    schedule = optax.cosine_decay_schedule(0.2, iterations)
    optimiser = optax.adam(schedule, b1=0.7, b2=0.9)

    # Logarithms keep the guesses positive, and put them on one scale.
    def loss(logarithms: jax.Array) -> tuple[jax.Array, jax.Array]:
        squares = jnp.sum((simulate(jnp.exp(logarithms)) - observed) ** 2, axis=-1)
        losses = jnp.sqrt(squares.mean(axis=(1, 2, 3)) + 1e-18)  # The slope at 0 is infinite.
        return losses.sum(), losses

    @jax.jit
    def improve(logarithms: jax.Array, state: optax.OptState) -> tuple:
        gradient, losses = jax.grad(loss, has_aux=True)(logarithms)
        update, state = optimiser.update(gradient, state)
        return optax.apply_updates(logarithms, update), state, losses

    logarithms = jnp.log(jnp.full(TRUTH.shape, jnp.array(FIRST_GUESS)))
    state = optimiser.init(logarithms)
    for _ in range(iterations):
        guesses = np.exp(logarithms)
        logarithms, state, losses = improve(logarithms, state)
        yield np.asarray(losses), guesses


def fit_on(threads: int, resolution: int, steps: int, iterations: int) -> list[np.ndarray]:
    wp.config.num_threads = threads
    history = []
    title = f"Fitting on {threads} threads" if threads > 1 else f"Fitting on {threads} thread"
    with Progress(title, iterations) as progress:
        for losses, guesses in fit(resolution, steps, iterations):
            history.append((losses, guesses))
            progress.advance(f"loss {losses.mean():.1e} m")
    return [np.array(column) for column in zip(*history, strict=True)]


def main() -> None:
    options = parse(
        __doc__,
        resolution=Flag("particles along a side", default=12, quick=6, least=2),
        steps=Flag("time steps of 1 ms", default=200, quick=100, least=2),
        iterations=Flag("steps of the optimiser", default=60, quick=60, least=2),
    )
    print(f"{len(TRUTH)} cloths of {options.resolution}² particles, {options.steps} steps")
    job = options.resolution, options.steps, options.iterations
    _, serial_guesses = fit_on(1, *job)
    losses, guesses = fit_on(2, *job)

    print("\n stiffness     found   damping     found")
    for (stiffness, damping), found in zip(TRUTH, guesses[-1], strict=True):
        print(f"{stiffness:10.1f}{found[0]:10.1f}{damping:10.3f}{found[1]:10.3f}")
    print(f"The worst guess is off by {np.abs(guesses[-1] / TRUTH - 1).max():.3%}.")
    draw_fit(losses, guesses, TRUTH, options.output)
    if guesses.tobytes() != serial_guesses.tobytes():
        sys.exit("The fits on 1 and 2 threads should have the same bits, and do not.")
    print("On 1 and 2 threads, every guess has the same bits.")


if __name__ == "__main__":
    main()
